//! The walker of CPython's frames, for each version, over memory that holds anything.

#![no_main]

use std::collections::BTreeMap;

use tare_wire::memory::Memory;
use tare_wire::python::{Excerpt, Frame, Interpreter, Symbols};

const RUNTIME: u64 = 0x1_0000;
const CODE_TYPE: u64 = 0x2_0000;
const TID: u32 = 4242;
/// Far more than the walker's own bounds allow, and still a small part of a second.
const MOST_READS: u32 = 4_000_000;

/// Words that mean something to the walker have short names, so that mutations find them.
#[derive(Debug, arbitrary::Arbitrary)]
enum Word {
    Unmapped,
    Zero,
    Small(u8),
    Pointer(u8),
    Near(i16),
    CodeType,
    Tid,
    Any(u64),
}

#[derive(Debug, arbitrary::Arbitrary)]
struct Process {
    minor: u8,
    /// Whether a word keeps its value, which makes cycles, or changes under the walker.
    holds_still: bool,
    state: u64,
    /// What the reads find, in the order in which they are made.
    words: Vec<Word>,
}

struct Made {
    words: std::vec::IntoIter<Word>,
    seen: BTreeMap<u64, Option<u64>>,
    holds_still: bool,
    reads: u32,
}

impl Memory for Made {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        assert!(address.is_multiple_of(8));
        self.reads += 1;
        assert!(self.reads < MOST_READS, "the walker does not end");
        if let Some(&word) = self.seen.get(&address) {
            return word;
        }
        let word = match self.words.next()? {
            Word::Unmapped => None,
            Word::Zero => Some(0),
            Word::Small(value) => Some(value.into()),
            Word::Pointer(page) => Some(0x10_0000 + 4096 * u64::from(page)),
            Word::Near(offset) => Some(address.wrapping_add_signed(offset.into())),
            Word::CodeType => Some(CODE_TYPE),
            Word::Tid => Some(TID.into()),
            Word::Any(word) => Some(word),
        };
        if self.holds_still {
            self.seen.insert(address, word);
        }
        word
    }
}

libfuzzer_sys::fuzz_target!(|process: Process| {
    let Process { minor, holds_still, state, words } = process;
    let seen = [(RUNTIME, Some(u64::from_ne_bytes(*b"xdebugpy")))].into();
    let memory = &mut Made { words: words.into_iter(), seen, holds_still, reads: 0 };
    let version = 3 << 24 | u64::from(10 + minor % 7) << 16;
    let symbols = Symbols { version, runtime: RUNTIME, code_type: CODE_TYPE, ..Symbols::default() };
    let Some(interpreter) = Interpreter::inspect(symbols, memory) else { return };

    let state = interpreter.find_state(memory, TID).unwrap_or(state);
    let mut frames = Vec::new();
    _ = interpreter.walk(memory, state, |memory, frame, code| {
        assert_eq!(Frame::from_words(frame.to_words()), Some(frame));
        if let Frame::Code { .. } = frame
            && frames.len() < 16
            && let Some(parts) = interpreter.code_parts(memory, code)
        {
            assert!(
                [parts.name.data, parts.file.data, parts.positions].iter().all(|at| at.length <= 1 << 20)
            );
        }
        frames.push(frame);
    });
    let mut excerpt = Excerpt::of(frames.len());
    let kept = frames.into_iter().filter_map(|frame| excerpt.keep(frame)).count();
    assert_eq!(kept, excerpt.frames());
    _ = interpreter.running_code(memory, state);
});
