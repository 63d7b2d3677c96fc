#![no_main]

#[path = "../../tests/server/parser_laws.rs"]
mod parser_laws;

libfuzzer_sys::fuzz_target!(|input: &[u8]| parser_laws::check(input));
