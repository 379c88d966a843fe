//! pstats files, and the marshal format under them.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tare_fuzz::read_and_report(bytes));
