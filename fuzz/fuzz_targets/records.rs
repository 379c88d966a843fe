//! Any words as a record. What decodes must come back the same through a ring.

#![no_main]

use std::sync::atomic::AtomicU64;

use tare_wire::record::Record;
use tare_wire::ring::{Cursors, Reader, Ring};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let body: Vec<u64> = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let Some(record) = Record::decode(&body) else { return };

    let cursors = Cursors::default();
    let words: Vec<_> = (0..(body.len() + 8).next_power_of_two()).map(|_| AtomicU64::new(0)).collect();
    let (ring, mut again) = (Ring::new(&cursors, &words), Vec::new());
    assert!(record.write(&ring));
    assert!(Reader::default().next(&ring, &mut again));
    assert_eq!(Record::decode(&again), Some(record));
});
