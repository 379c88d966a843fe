//! What is inside a pprof file.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tare_fuzz::read_and_report(bytes));
