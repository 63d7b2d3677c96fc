//! No `DUMP` payload may panic the reader, and whatever it accepts must be a set.
#![no_main]

use crc_fast::CrcAlgorithm;
use zstore::rdb;

libfuzzer_sys::fuzz_target!(|value: &[u8]| {
    // The fuzzer could not find a valid footer by itself.
    let mut payload = [value, &14_u16.to_le_bytes()].concat();
    payload.extend(crc_fast::checksum(CrcAlgorithm::Crc64Redis, &payload).to_le_bytes());
    if let Ok(members) = rdb::decode_dump(&payload) {
        let store = zstore::Store::new();
        assert_eq!(store.zload("key", &members, None).unwrap(), members.len());
        let again = rdb::decode_dump(&rdb::dump(&store.snapshot("key")).unwrap()).unwrap();
        assert!(again == store.zrevrange("key", 0, -1));
    }
});
