//! The ring and its records, in good order and after the program has scribbled on them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tare_wire::python::{CodeAddresses, Excerpt, Frame, Frames, Text};
use tare_wire::record::{Record, SampleHead, Segment};
use tare_wire::ring::{Cursors, Reader, Ring};

fn storage(words: usize) -> (Cursors, Vec<AtomicU64>) {
    (Cursors::default(), (0..words).map(|_| AtomicU64::new(0)).collect())
}

fn next(reader: &mut Reader, ring: &Ring) -> Option<Vec<u64>> {
    let mut body = Vec::new();
    reader.next(ring, &mut body).then_some(body)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn records_come_back_as_written(bytes: Vec<u8>, words: Vec<u64>, number: u64, small: u32) {
        let (cursors, cells) = storage(512);
        let (ring, mut reader) = (Ring::new(&cursors, &cells), Reader::default());
        let frames = Frames(words.as_chunks().0);
        let text = Text { width: 2, data: &bytes[..] };
        let head = SampleHead { tid: small, cpu_ns: number, fill_row: Some(small), is_first: true, ..Default::default() };
        let records = [
            Record::Start { cpu_ns: number, is_attached: true, rank: None, python: Default::default(), command: &bytes, folder: b"/" },
            Record::Module { end: 9, build: 8, bias: number, path: &bytes },
            Record::Code { key: number, first_line: small, name: text, file: text, positions: &bytes, addresses: CodeAddresses { code: number, globals: 8 } },
            Record::Sample { head, frames, stack: &words, notes: b"noted" },
            Record::StackRow { row: small, frames, addresses: &words },
            Record::FileRow { row: small, path: &bytes },
            Record::CallRow { row: small, code: number, offset: 6 },
            Record::Filled { slot: small, serial: 1, row: 2, bytes: number },
            Record::Reserved { start: number, size: 3, caller: 4, shared: Some(Segment { file: 5, row: Some(6) }) },
            Record::Unmapped { start: 5, size: number },
            Record::Faulted { tid: small },
            Record::Tail { tid: small, function: 7, cpu_ns: number },
            Record::NoProfiling { first_line: small, name: &bytes, file: b"" },
        ];
        for record in records.iter().cycle().take(40) {
            prop_assert!(record.write(&ring));
            let body = next(&mut reader, &ring).unwrap();
            prop_assert_eq!(Record::decode(&body), Some(*record));
        }
    }

    #[test]
    fn a_scribbled_ring_recovers(scribbles in prop::collection::vec((0..258usize, prop_oneof![any::<u64>(), 0..300u64]), 1..40)) {
        let (cursors, cells) = storage(256);
        let (ring, mut reader) = (Ring::new(&cursors, &cells), Reader::default());
        let record = Record::Module { end: 9, build: 8, bias: 7, path: b"/usr/lib/libm.so.6" };
        while record.write(&ring) {}
        for (place, value) in scribbles {
            cells.iter().chain([&cursors.head, &cursors.tail]).nth(place).unwrap().store(value, Relaxed);
        }
        for _ in 0..300 {
            match next(&mut reader, &ring) {
                Some(body) => drop(Record::decode(&body)),
                None => reader.skip_damage(&ring),
            }
        }
        prop_assert!(!reader.is_behind(&ring));
        prop_assert!(record.write(&ring));
        let body = next(&mut reader, &ring).unwrap();
        prop_assert_eq!(Record::decode(&body), Some(record));
    }

    #[test]
    fn whatever_decodes_fits_in_the_body(kind in 0..10u64, rest in prop::collection::vec(prop_oneof![any::<u64>(), 0..20u64], 0..40)) {
        let body = [&[kind], &rest[..]].concat();
        if let Some(record) = Record::decode(&body) {
            let (cursors, cells) = storage(64);
            prop_assert!(record.write(&Ring::new(&cursors, &cells)));
            prop_assert!(cursors.head.load(Relaxed) as usize <= body.len() + 2);
        }
    }

    #[test]
    fn an_excerpt_keeps_both_ends(total in 1..5000usize) {
        let mut excerpt = Excerpt::default();
        let frame = |index: usize| Frame::Code { key: 9, offset: index as u32 };
        (0..total).for_each(|index| excerpt.push(frame(index)));
        let kept: Vec<Frame> = excerpt.take().iter().collect();
        prop_assert_eq!(kept.len(), total.min(Excerpt::MAX_FRAMES));
        let outer = kept.iter().rev().take_while(|&&frame| frame != Frame::Gap);
        prop_assert!(outer.zip((0..total).rev()).all(|(&kept, index)| kept == frame(index)));
        prop_assert_eq!((kept[0], kept[kept.len() - 1]), (frame(0), frame(total - 1)));
        prop_assert_eq!(kept.contains(&Frame::Gap), total > Excerpt::MAX_FRAMES);
    }
}

#[test]
fn concurrent_writers_lose_and_mix_nothing() {
    // The first wraps around, and the second is rewound.
    [1024, 1 << 16].into_iter().for_each(write_and_read_at_once);
}

#[test]
fn a_ring_that_is_kept_empty_touches_only_its_front() {
    let (cursors, cells) = storage(1 << 18);
    let (ring, mut reader) = (Ring::new(&cursors, &cells), Reader::default());
    for code in 0..100_000 {
        let record = Record::CallRow { row: 1, code, offset: 2 };
        assert!(record.write(&ring));
        reader.rewind(&ring);
        assert_eq!(Record::decode(&next(&mut reader, &ring).unwrap()), Some(record));
        reader.rewind(&ring);
    }
    let touched = cells.iter().rposition(|cell| cell.load(Relaxed) != 0).unwrap() as u64 + 1;
    assert!(touched < 20_000 && reader.touched_bytes(&ring) == 8 * touched, "{touched}");
}

fn write_and_read_at_once(words: usize) {
    const EACH: u64 = 10_000;
    let (cursors, cells) = storage(words);
    let (ring, mut reader) = (Ring::new(&cursors, &cells), Reader::default());
    std::thread::scope(|scope| {
        for row in 0..3 {
            scope.spawn(move || {
                for code in 0..EACH {
                    while !(Record::CallRow { row, code, offset: !code }).write(&ring) {
                        std::thread::yield_now();
                    }
                }
            });
        }
        let mut expected = [0; 3];
        while expected != [EACH; 3] {
            let Some(body) = next(&mut reader, &ring) else {
                reader.rewind(&ring);
                std::thread::yield_now();
                continue;
            };
            let Some(Record::CallRow { row, code, offset }) = Record::decode(&body) else {
                panic!("{body:?}")
            };
            assert_eq!((code, offset), (expected[row as usize], !code));
            expected[row as usize] += 1;
        }
    });
}
