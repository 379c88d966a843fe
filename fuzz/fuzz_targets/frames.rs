//! The walker of CPython's frames and the finder of their requests, for each version, over memory that holds anything.

#![no_main]

use std::collections::BTreeMap;

use arbitrary::Unstructured;
use tare_wire::memory::Memory;
use tare_wire::python::requests::{Finder, Guide, Hints, Notes, Objects};
use tare_wire::python::{Excerpt, Frame, Interpreter, Symbols};

const RUNTIME: u64 = 0x1_0000;
const CODE_TYPE: u64 = 0x2_0000;
const TID: u32 = 4242;
/// Far more than the walker's own bounds allow, and still a small part of a second.
const MOST_READS: u32 = 4_000_000;

/// Memory whose words are made from the input, in the order in which they are read.
///
/// The version in its type gives each layout a copy of the walker, and so coverage of its own to seek.
struct Made<'a, const MINOR: u64> {
    input: Unstructured<'a>,
    seen: BTreeMap<u64, Option<u64>>,
    /// Whether a word keeps its value, which makes cycles, or changes under the walker.
    holds_still: bool,
    reads: u32,
}

impl<const MINOR: u64> Memory for Made<'_, MINOR> {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        assert!(address.is_multiple_of(8));
        self.reads += 1;
        assert!(self.reads < MOST_READS, "the walker does not end");
        if let Some(&word) = self.seen.get(&address) {
            return word;
        }
        // Words that mean something to the walker take one byte, so that mutations find them.
        let byte = u64::from(self.input.bytes(1).ok()?[0]);
        let word = match (byte % 8, byte / 8) {
            (0, 0..16) => Some(0),
            (0, _) => None,
            (1, value) => Some(value),
            (2 | 3, words) => Some(8 * words),
            (4, page) => Some(4096 * (page + 1)),
            (5, _) => Some(CODE_TYPE),
            (6, 0..16) => Some(TID.into()),
            (6, _) => self.input.arbitrary::<i16>().ok().map(|by| address.wrapping_add_signed(by.into())),
            _ => self.input.arbitrary().ok(),
        };
        if self.holds_still {
            self.seen.insert(address, word);
        }
        word
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [minor, stillness, input @ ..] = bytes else { return };
    let walks = [walk::<11>, walk::<12>, walk::<13>, walk::<14>, walk::<15>];
    walks[usize::from(*minor) % walks.len()](input, *stillness < 32);
});

fn walk<const MINOR: u64>(input: &[u8], holds_still: bool) {
    let is_free_threaded = u64::from(MINOR >= 14 && input.len() % 2 == 1);
    let seen =
        [(RUNTIME, Some(u64::from_ne_bytes(*b"xdebugpy"))), (RUNTIME + 16, Some(is_free_threaded))].into();
    let memory = &mut Made::<MINOR> { input: Unstructured::new(input), seen, holds_still, reads: 0 };
    let version = 3 << 24 | MINOR << 16;
    let symbols = Symbols { version, runtime: RUNTIME, code_type: CODE_TYPE, ..Symbols::default() };
    let Some(interpreter) = Interpreter::inspect(symbols, memory) else { return };

    let state = interpreter.find_state(memory, TID).unwrap_or(4096);
    let mut frames = Vec::new();
    let (hints, mut notes) = (Hints::new(), Notes::default());
    let guide = Guide { has_native_drivers: true, tasks: 4096, variable: 8192 };
    let objects = Objects { python: &interpreter, hints: &hints };
    let mut finder = Finder::new(objects, guide, &mut notes).thorough();
    _ = interpreter.walk(memory, state, |memory, frame, addresses @ (_, code)| {
        if frames.len() < 16 {
            finder.see(memory, frame, addresses);
        }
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
    finder.finish_thread(memory, state, true);
    Finder::new(objects, guide, &mut notes).finish_task(memory, state);
    let mut excerpt = Excerpt::default();
    frames.iter().for_each(|&frame| excerpt.push(frame));
    assert_eq!(excerpt.take().iter().count(), frames.len().min(Excerpt::MAX_FRAMES));
    _ = interpreter.running_code(memory, state);
    look_into(&interpreter, memory, state);
}

/// What a dump reads of locks and variables.
fn look_into(python: &Interpreter, memory: &mut impl Memory, state: u64) {
    let [frame, code, object] = [0, 8, 16].map(|at| memory.field(state, at).unwrap_or(4096));
    let mut blocks = Vec::new();
    python.visit_with_blocks(memory, code, object as u32 % 256, |block| blocks.push(block));
    blocks.into_iter().for_each(|block| _ = python.kept_by(memory, frame, block));
    _ = (python.lock_address(memory, object), python.parked_on(memory, object));
    _ = (python.joined_at(memory, object), python.integer(memory, object), python.array(memory, object));
    assert!(python.bytes(memory, object, true, 2048).is_none_or(|bytes| bytes.length <= 2048));
}
