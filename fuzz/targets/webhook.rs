#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| codeindex_fuzz::check_webhook(input));
