//! The reader of Python's objects, for each version, over memory that holds anything and changes meanwhile.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(tare_heap::made::read_and_check(bytes)));
