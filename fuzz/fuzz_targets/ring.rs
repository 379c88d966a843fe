//! A ring whose writers may die, in memory that the program may overwrite.

#![no_main]

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tare_wire::record::Record;
use tare_wire::ring::{Cursors, Reader, Ring};

const WORDS: usize = 64;

#[derive(Debug, arbitrary::Arbitrary)]
enum Step {
    Write(Vec<u64>),
    Read,
    Abandon { length: u8 },
    Overwrite { index: u8, word: u64 },
    Nudge { index: u8, by: i8 },
    MoveHead(i64),
    MoveTail(i64),
    SkipDamage,
}

fn read(reader: &mut Reader, ring: &Ring) -> Option<Vec<u64>> {
    let mut body = Vec::new();
    let found = reader.next(ring, &mut body);
    assert!(body.len() < WORDS);
    _ = Record::decode(&body);
    found.then_some(body)
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let (cursors, words) = (Cursors::default(), [const { AtomicU64::new(0) }; WORDS]);
    let (ring, mut reader) = (Ring::new(&cursors, &words), Reader::default());
    // Until something goes wrong, the ring is a queue.
    let (mut queue, mut is_intact) = (VecDeque::new(), true);
    for step in steps {
        is_intact &= matches!(step, Step::Write(_) | Step::Read);
        match step {
            Step::Write(body) => {
                if let Some(mut entry) = ring.reserve(body.len()) {
                    body.iter().for_each(|&word| entry.push(word));
                    queue.push_back(body);
                }
            }
            Step::Read => {
                let body = read(&mut reader, &ring);
                if is_intact {
                    assert_eq!(body, queue.pop_front());
                }
            }
            Step::Abandon { length } => std::mem::forget(ring.reserve(length.into())),
            Step::Overwrite { index, word } => words[usize::from(index) % WORDS].store(word, Relaxed),
            Step::Nudge { index, by } => {
                // Near the next entry's start, where its stamp and its length are.
                let place = cursors.tail.load(Relaxed).wrapping_add(u64::from(index % 4));
                words[place as usize % WORDS].fetch_add(by as u64, Relaxed);
            }
            Step::MoveHead(by) => _ = cursors.head.fetch_add(by as u64, Relaxed),
            Step::MoveTail(by) => _ = cursors.tail.fetch_add(by as u64, Relaxed),
            Step::SkipDamage => reader.skip_damage(&ring),
        }
    }
    // Whatever happened, the reader catches up.
    let is_caught_up = (0..4 * WORDS).any(|_| {
        if read(&mut reader, &ring).is_none() {
            reader.skip_damage(&ring);
        }
        !reader.is_behind(&ring)
    });
    assert!(is_caught_up);
});
