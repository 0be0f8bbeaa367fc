#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| codeindex_fuzz::check_query(input));
