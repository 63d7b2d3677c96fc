//! Files and payloads: those of real servers, our own, and broken ones.

mod rdb_support;

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rdb_support::{content, fill, load, saved};
use zstore::rdb::{self, Error, Kind, LoadOptions, Loaded, Progress, Skipped};
use zstore::{Encoding, ManualClock, PackedLimits, Store};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.rdb"))
}

fn sample_deadline() -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(7_258_118_400_123)
}

/// The sorted sets in every fixture, which `compat/samples.py` gave the servers.
fn sample_store() -> Store {
    let mut integers = vec![0, 12, 13];
    for edge in [7, 12, 15, 23, 31, 62].map(|bits| 1_i64 << bits) {
        integers.extend([edge, edge - 1, -edge, -edge - 1]);
    }
    let inf = f64::INFINITY;
    let scores = [-inf, f64::MIN, -2.5, 0.0, 5e-324, 0.1, 1.0 / 3.0, 1e17, inf];
    let odd: [&[u8]; 6] = [b"", b"\0\xff\r\n", "é".as_bytes(), b"007", b"-0", b"1.5"];

    let store = Store::new();
    let add = |key: &[u8], member: &[u8], score| assert!(store.zadd(key, member, score).unwrap());
    for key in [b"small", b"large"] {
        for &number in &integers {
            add(key, number.to_string().as_bytes(), number as f64);
        }
        for (index, score) in scores.into_iter().enumerate() {
            add(key, format!("s{index}").as_bytes(), score);
        }
        odd.iter().for_each(|member| add(key, member, 1.0));
    }
    for index in 0..130 {
        add(b"large", format!("m{index}").as_bytes(), f64::from(index / 3));
    }
    for len in [63, 64, 300, 4095, 4096, 16378, 20000] {
        add(b"long", &vec![b'x'; len], len as f64);
        add(b"long-compact", &vec![b'x'; len], len as f64);
    }
    add(b"expiring", b"a", 1.0);
    add(b"12345", b"integer key", 1.0);
    add(b"", b"empty key", 1.0);
    add(&b"k\0\xff\n".repeat(20), b"compressed key", 1.0);
    store.expire_at("expiring", sample_deadline());
    store
}

fn import(bytes: &[u8]) -> Result<(Loaded, Skipped), Error> {
    rdb::import_from(bytes, &LoadOptions::new(), |_| {})
}

fn with_checksum(parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = parts.concat();
    bytes.extend(crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Redis, &bytes).to_le_bytes());
    bytes
}

/// A file of these records, the first of which is at offset 9.
fn file(records: &[&[u8]]) -> Vec<u8> {
    with_checksum(&[b"REDIS0011", &records.concat(), b"\xff"])
}

const ONE: &[u8] = &1_f64.to_le_bytes();
/// The set `k`, in which `a` has the score 1.
const SET: &[u8] = b"\x05\x01k\x01\x01a\0\0\0\0\0\0\xf0\x3f";

#[test]
fn the_file_of_the_first_release_still_opens() {
    let loaded = rdb::load(fixture("zstore-0.1.0"), &LoadOptions::new(), |_| {}).unwrap();
    assert!(content(&loaded.store) == content(&sample_store()));
}

#[test]
fn import_takes_the_sets_and_counts_the_rest_from_every_server() {
    // Hashes, arrays, module values and function libraries, which not all have.
    for (server, [hashes, arrays, modules, functions]) in [
        ("redis-6.2.6", [2, 0, 0, 0]),
        ("redis-7.0.12", [2, 0, 0, 1]),
        ("redis-7.4.7", [4, 0, 0, 1]),
        ("redis-8.6.2", [4, 0, 1, 1]),
        ("redis-8.8.0", [4, 2, 1, 1]),
        ("valkey-9.1.0", [4, 0, 0, 1]),
    ] {
        let (loaded, skipped) = rdb::import(fixture(server), &LoadOptions::new(), |_| {}).unwrap();
        assert!(content(&loaded.store) == content(&sample_store()), "{server}");

        let mut expected = vec![
            (0, Kind::String, 6),
            (0, Kind::List, 1),
            (0, Kind::Set, 3),
            (0, Kind::Hash, hashes),
            (0, Kind::Stream, 1),
            (0, Kind::Array, arrays),
            (0, Kind::Module, modules),
            (0, Kind::Function, functions),
            (3, Kind::SortedSet, 1),
        ];
        expected.retain(|&(_, _, count)| count > 0);
        let groups = skipped.iter().map(|group| (group.database, group.kind, group.count));
        assert_eq!(groups.collect::<Vec<_>>(), expected, "{server}");

        let refusal = rdb::load(fixture(server), &LoadOptions::new(), |_| {});
        assert!(matches!(refusal, Err(Error::Foreign { .. })), "{server}");
    }
}

#[test]
fn a_refusal_names_the_first_foreign_key_as_plain_text() {
    let bytes = file(&[SET, b"\x00\x04a\n\x1b\"\x01v", b"\x00\x01b\x01v"]);
    let message = load(&bytes).unwrap_err().to_string();
    let expected = r#"found "a\n\x1b\"" of type string in database 0 at offset 23"#;
    assert!(message.starts_with(expected), "{message}");
    let report = import(&bytes).unwrap().1.to_string();
    assert_eq!(report, r#"2 of type string in database 0, first "a\n\x1b\"""#);

    let message = load(&file(&[b"\xfe\x02", SET])).unwrap_err().to_string();
    assert!(message.contains(r#""k" of type zset in database 2"#), "{message}");
}

#[test]
fn records_of_modules_and_clusters_are_passed_and_reported() {
    // Each of the five kinds of module value, and the end tag.
    let values: &[u8] = b"\x01\x07\x02\x07\x03four\x04eight...\x05\x02hi\x00";
    let module_id: &[u8] = b"\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03";
    let slot_sizes: &[u8] = b"\xf4\x41\x00\x01\x00";
    let (redis, valkey): (&[u8], &[u8]) = (b"REDIS0014", b"VALKEY080");
    let cases: [(&[&[u8]], _, _); 3] = [
        (&[redis, b"\xf7", module_id, values], Kind::ModuleData, "ReJSON-RL"),
        (&[redis, b"\xf3\x01spec", values], Kind::ModuleData, "k"),
        (&[valkey, b"\xf3\x03job\x01\x00\x41\x00"], Kind::SlotImport, "job"),
    ];
    for (start, kind, name) in cases {
        let bytes = with_checksum(&[&start.concat(), SET, slot_sizes, b"\xff"]);
        let (loaded, skipped) = import(&bytes).unwrap();
        assert_eq!(loaded.store.zscore("k", "a"), Some(1.0));
        let groups: Vec<_> = skipped.iter().map(|group| (group.kind, &group.first_key[..])).collect();
        assert_eq!(groups, [(kind, name.as_bytes())]);
        assert!(matches!(load(&bytes), Err(Error::Foreign { .. })));
    }
}

#[test]
fn old_forms_load_text_scores_deadlines_in_seconds_and_no_checksum() {
    let set = b"\xfd\xff\xff\xff\x7f\x03\x01k\x03\x01a\x032.5\x01b\xfe\x01c\xff\xff";
    let options = LoadOptions::new().clock(ManualClock::new(UNIX_EPOCH));
    for (header, checksum) in [(b"REDIS0004", &[][..]), (b"REDIS0009", &[0; 8])] {
        let bytes = [&header[..], set, checksum].concat();
        let store = rdb::load_from(&bytes[..], &options, |_| {}).unwrap().store;
        let scores = [2.5, f64::INFINITY, f64::NEG_INFINITY].map(Some);
        assert_eq!(store.zmscore("k", ["a", "b", "c"]), scores);
        let deadline = UNIX_EPOCH + Duration::from_secs(0x7fff_ffff);
        assert_eq!(store.snapshot("k").deadline(), Some(deadline));
    }
}

#[test]
fn sets_of_every_size_come_back_equal_with_steady_progress() {
    let store = sample_store();
    // Sizes around that of the parts into which a save is cut.
    for len in [32_767, 32_768, 32_769, 100_000] {
        fill(&store, &format!("large:{len}"), len);
    }
    (0..5000).for_each(|index| fill(&store, &format!("small:{index}"), 1 + index % 20));
    store.zadd("huge member", vec![7; 3 << 20], 1.0).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("dump.rdb");
    let (mut saving, mut loading) = (Vec::new(), Vec::new());
    let totals = rdb::save(&store, &path, |report| saving.push(report)).unwrap();
    let loaded = rdb::load(&path, &LoadOptions::new(), |report| loading.push(report)).unwrap();

    assert!(content(&loaded.store) == content(&store));
    assert_eq!(loaded.totals, totals);
    assert_eq!(totals.keys, store.dbsize() as u64);
    assert_eq!(totals.bytes, fs::metadata(&path).unwrap().len());
    for reports in [saving, loading] {
        assert!(reports.len() >= 8);
        assert!(reports.is_sorted_by_key(Progress::fraction));
        assert!(reports[0].fraction() < Some(0.5));
        let last = reports.last().unwrap();
        assert_eq!((last.done, last.fraction()), (totals, Some(1.0)));
    }
}

#[test]
fn the_mark_that_ends_a_streamed_dump_is_accepted_and_nothing_else_is() {
    let mark = "0123456789abcdef0123456789abcdef01234567";
    let ending_in = |end: &str| [&file(&[SET])[..], end.as_bytes()].concat();
    let loaded = load(&ending_in(mark)).unwrap();
    assert_eq!(loaded.store.zscore("k", "a"), Some(1.0));
    assert_eq!(loaded.totals.bytes, ending_in(mark).len() as u64);
    for end in [&mark[1..], &format!("{mark}0"), &mark.replace('a', "g"), &mark.repeat(2)] {
        let message = load(&ending_in(end)).unwrap_err().to_string();
        assert!(message.contains("more data follows the end"), "{end}: {message}");
    }
}

#[test]
fn an_empty_store_comes_back_empty() {
    assert_eq!(load(&saved(&Store::new())).unwrap().store.dbsize(), 0);
}

#[test]
fn a_reader_that_trickles_and_is_interrupted_loses_nothing() {
    struct Trickle<'a>(&'a [u8], bool);
    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.1 = !self.1;
            if self.1 {
                return Err(io::ErrorKind::Interrupted.into());
            }
            self.0.read(&mut buffer[..1])
        }
    }
    let bytes = saved(&sample_store());
    let loaded = rdb::load_from(Trickle(&bytes, false), &LoadOptions::new(), |_| {}).unwrap();
    assert!(content(&loaded.store) == content(&sample_store()));
}

#[test]
fn options_decide_the_form_of_sets_and_which_have_expired() {
    let limits = PackedLimits { members: 200, member_len: 64 };
    let options = LoadOptions::new().packed_limits(limits).clock(ManualClock::new(sample_deadline()));
    let loaded = rdb::load_from(&saved(&sample_store())[..], &options, |_| {}).unwrap();
    assert_eq!(loaded.store.encoding("large"), Some(Encoding::Packed));
    assert_eq!(loaded.expired, 1);
    assert_eq!(loaded.store.dbsize(), sample_store().dbsize() - 1);
}

#[test]
fn truncation_at_every_offset_is_reported_with_that_offset() {
    for server in ["redis-6.2.6", "redis-8.8.0"] {
        let bytes = fs::read(fixture(server)).unwrap();
        for len in 0..bytes.len() {
            match import(&bytes[..len]) {
                Err(Error::Truncated { offset }) => assert_eq!(offset, len as u64),
                other => panic!("{server} cut at {len}: {other:?}"),
            }
        }
    }
}

#[test]
fn a_flipped_bit_at_any_offset_is_noticed() {
    let mut bytes = fs::read(fixture("valkey-9.1.0")).unwrap();
    let mut random = fastrand::Rng::with_seed(6);
    for offset in 0..bytes.len() {
        let bit = 1 << random.u8(..8);
        bytes[offset] ^= bit;
        let error = import(&bytes).expect_err(&format!("bit {bit} at {offset}"));
        assert!(error.to_string().contains("offset"), "{error}");
        bytes[offset] ^= bit;
    }
}

#[test]
fn broken_rules_are_named_with_their_offset_even_under_a_valid_checksum() {
    let huge: &[u8] = b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff";
    let nan = &f64::NAN.to_le_bytes();
    let long_key = [&b"\x05\x80\x00\x01\x00\x01"[..], &[b'k'; 65537]].concat();
    for (bytes, expected) in [
        (b"not a dump at all".to_vec(), "not an RDB file"),
        (b"REDIS0015\xff".to_vec(), "version 15 at offset 5"),
        (b"REDIS0080\xff".to_vec(), "version 80 at offset 5"),
        (b"VALKEY081\xff".to_vec(), "version 81 at offset 6"),
        (b"REDIS0011\xffchecksum".to_vec(), "checksum at offset 10"),
        ([file(&[]), vec![0]].concat(), "offset 18: more data"),
        (file(&[b"\x63"]), "unsupported type 99 at offset 9"),
        (file(&[SET, SET]), "offset 23: the same key"),
        (file(&[b"\x05\x01k\x02\x01a", ONE, b"\x01a", ONE]), "offset 9: a sorted set holds the same"),
        (file(&[b"\x05\x01k\x01\x01a", nan]), "offset 15: a score is not"),
        (file(&[b"\x11\x01k\x07\x07\0\0\0\x02\0\xff"]), "offset 12: invalid listpack"),
        (file(&[&long_key, b"\x01\x01a", ONE]), "refused the data at offset 9"),
        // Allocating from any of these lengths would abort the process.
        (file(&[b"\x05", huge]), "truncated"),
        (file(&[b"\x05\x01k", huge, b"\x20"]), "truncated"),
        (file(&[b"\x05\xc3\x02", huge, b"\x00k"]), "offset 10: invalid compressed"),
        (file(&[b"\xfb", huge, huge, b"\x63"]), "unsupported type 99"),
    ] {
        let message = load(&bytes).unwrap_err().to_string();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn a_fault_that_only_a_building_thread_sees_fails_a_large_load() {
    let store = Store::new();
    (0..10_000).for_each(|index| fill(&store, &index.to_string(), 10));
    let bytes = saved(&store);
    let many_sets = &bytes[9..bytes.len() - 9];
    assert_eq!(load(&file(&[SET, many_sets])).unwrap().totals.keys, 10_001);
    for (records, offset) in [([SET, SET, many_sets], 23), ([SET, many_sets, SET], 23 + many_sets.len())] {
        let message = load(&file(&records)).unwrap_err().to_string();
        assert_eq!(message, format!("damaged at offset {offset}: the same key is stored twice"));
    }
}

#[test]
fn a_large_set_loads_from_any_order_but_not_with_a_repeated_member() {
    let record = |numbers: &[u32]| {
        let mut record = [&b"\x05\x01k\x80"[..], &(numbers.len() as u32).to_be_bytes()].concat();
        for (index, number) in numbers.iter().enumerate() {
            let score = if index % 3 == 0 { -0.0 } else { index as f64 };
            record.extend([&b"\x14"[..], format!("{number:020}").as_bytes(), &score.to_le_bytes()].concat());
        }
        file(&[&record])
    };
    let options = LoadOptions::new().packed_limits(PackedLimits { members: 4096, member_len: 64 });
    let load = |numbers: &[u32]| rdb::load_from(&record(numbers)[..], &options, |_| {});
    for (len, encoding) in [(4000, Encoding::Packed), (5000, Encoding::Indexed), (70_000, Encoding::Indexed)] {
        let mut numbers: Vec<_> = (0..len).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut numbers);
        let store = load(&numbers).unwrap().store;
        assert_eq!((store.zcard("k"), store.encoding("k")), (numbers.len(), Some(encoding)));
        assert!(store.zrange("k", 0, -1).iter().is_sorted_by_key(|(member, score)| (score.to_bits(), member)));
        for (index, number) in numbers.iter().enumerate() {
            let score = if index % 3 == 0 { 0.0 } else { index as f64 };
            assert_eq!(store.zscore("k", format!("{number:020}")).map(f64::to_bits), Some(score.to_bits()));
        }

        numbers.push(numbers[1]);
        assert_eq!(
            load(&numbers).unwrap_err().to_string(),
            "damaged at offset 9: a sorted set holds the same member twice"
        );
    }
}

#[test]
fn every_set_survives_dump_and_restore() {
    let (source, target) = (sample_store(), Store::new());
    target.zadd("small", "replaced", 1.0).unwrap();
    for (key, set) in source.snapshot_all() {
        let len = rdb::restore(&target, &key, &rdb::dump(&set).unwrap(), set.deadline());
        assert_eq!(len.unwrap(), set.zcard());
    }
    assert!(content(&target) == content(&source));
    assert_eq!(rdb::dump(&source.snapshot("missing")), None);
}

#[test]
fn a_bad_payload_leaves_the_key_as_it_was() {
    let store = sample_store();
    let refusal = |payload: &[u8]| {
        let error = rdb::restore(&store, "large", payload, None).unwrap_err();
        error.to_string()
    };
    let mut payload = rdb::dump(&store.snapshot("small")).unwrap();
    for offset in 0..payload.len() {
        refusal(&payload[..offset]);
        payload[offset] ^= 1;
        assert!(refusal(&payload).contains("checksum"));
        payload[offset] ^= 1;
    }
    let cases: [(&[&[u8]], _); 6] = [
        (&[b"\x63\x0b\0"], "unsupported type 99"),
        (&[b"\x05\x01\x01a", ONE, b"\x0f\0"], "version 15"),
        (&[b"\x00\x01v\x0b\0"], "type string"),
        (&[b"\x05\x00\x0b\0"], "empty"),
        (&[b"\x05\x02\x01a", ONE, b"\x01a", ONE, b"\x0b\0"], "twice"),
        (&[b"\x05\x01\x01a", ONE, b"extra\x0b\0"], "more data"),
    ];
    for (parts, expected) in cases {
        assert!(refusal(&with_checksum(parts)).contains(expected), "{expected}");
    }
    assert!(content(&store) == content(&sample_store()));
}
