//! Memory that is made of arbitrary bytes, for the fuzzer and for tests.
//!
//! Random words would hardly ever pass for an object. So it has real types, and objects with real headers, and the bytes
//! choose each of their fields and then damage any word at all.

use std::ops::Range;

use tare_core::model::heap::{Amount, Heap, ProcessHeap, Reading};
use tare_core::model::saved::Saved;
use tare_core::report::{Format, Style};
use tare_wire::python::Symbols;
use tare_wire::python::layout::Layout;

use crate::source::Pages;
use crate::{Familiar, Source};

const START: u64 = 0x10_0000;
const INTERPRETER: u64 = START + 0x400;
const THREAD: u64 = START + 0x1000;
const TYPES: u64 = START + 0x2000;
const TYPE_BYTES: u64 = 0x400;
const OBJECTS: u64 = START + 0x9000;
const OBJECT_BYTES: u64 = 0x100;
const OBJECT_COUNT: u64 = 64;
const END: u64 = OBJECTS + OBJECT_COUNT * OBJECT_BYTES;
const MOST_OBJECTS: usize = 2000;
/// Far more than the reader's own bounds allow.
const MOST_READS: u32 = 2_000_000;

const READY: u64 = 1 << 12;
const COLLECTED: u64 = READY | 1 << 14;
/// The name, the flags, and the sizes of an instance and of an item.
const KINDS: [(&str, u64, u64, u64); 24] = [
    ("type", COLLECTED | 1 << 31, 920, 40),
    ("code", READY, 192, 2),
    ("dict", COLLECTED | 1 << 29, 48, 0),
    ("str", READY | 1 << 28, 64, 0),
    ("int", READY | 1 << 24, 24, 4),
    ("list", COLLECTED | 1 << 25, 40, 0),
    ("tuple", COLLECTED | 1 << 26, 24, 8),
    ("bytes", READY | 1 << 27, 33, 1),
    ("bytearray", READY, 56, 0),
    ("set", COLLECTED, 200, 0),
    ("collections.deque", COLLECTED, 216, 0),
    ("collections.OrderedDict", COLLECTED, 112, 0),
    ("module", COLLECTED, 56, 0),
    ("function", COLLECTED, 144, 0),
    ("cell", COLLECTED, 24, 0),
    ("generator", COLLECTED, 80, 8),
    ("coroutine", COLLECTED, 80, 8),
    ("frame", COLLECTED, 120, 8),
    ("weakref.ReferenceType", COLLECTED, 64, 0),
    ("array.array", COLLECTED, 64, 0),
    ("numpy.ndarray", READY, 96, 0),
    ("torch._C.TensorBase", COLLECTED, 48, 0),
    ("Instance", COLLECTED | 1 << 9 | 1 << 4 | 1 << 2, 16, 0),
    ("unknown", COLLECTED, 64, 8),
];

struct Made {
    words: Vec<u64>,
    reads: u32,
    /// The places and values of words that change, one with each read.
    changes: Vec<(u64, u64)>,
}

impl Made {
    fn set(&mut self, address: u64, word: u64) {
        self.words[(address - START) as usize / 8] = word;
    }
}

impl Source for Made {
    fn read(&mut self, address: u64, words: &mut [u64]) -> usize {
        self.reads += 1;
        assert!(address.is_multiple_of(8) && self.reads < MOST_READS, "the reader does not end");
        if let Some((address, word)) = self.changes.pop() {
            self.set(address, word);
        }
        let there = address.checked_sub(START).and_then(|offset| self.words.get(offset as usize / 8..));
        words.iter_mut().zip(there.unwrap_or_default()).map(|(word, &found)| *word = found).count()
    }

    fn is_data(&self, address: u64) -> bool {
        (START..END).contains(&address)
    }

    fn anonymous(&self) -> Vec<Range<u64>> {
        std::iter::once(START..END).collect()
    }

    fn resident(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        Some(range.start.max(START)..range.end.min(END)).filter(|it| !it.is_empty()).into_iter().collect()
    }
}

fn object(number: u8) -> u64 {
    OBJECTS + u64::from(number) % OBJECT_COUNT * OBJECT_BYTES + 32
}

fn kind(number: u8) -> u64 {
    TYPES + u64::from(number) % KINDS.len() as u64 * TYPE_BYTES
}

/// Words that mean something to the reader take two bytes, so that mutations find them.
fn word(next: &mut impl FnMut() -> u8) -> u64 {
    let (choice, value) = (next(), next());
    match choice % 16 {
        0..3 => 0,
        3..6 => u64::from(value % 8),
        6..11 => object(value),
        11 => object(value) + 8 * u64::from(choice / 16),
        12 => kind(value),
        // The shape of a dictionary's keys, or the state of a string.
        13 => [0x0303, 0x01_0303, 0x02_0303, 0x65][usize::from(value % 4)],
        14 => (1u64 << (value % 64)).wrapping_sub(u64::from(choice / 128)),
        _ => u64::from(value).wrapping_neg(),
    }
}

fn make(bytes: &[u8]) -> Option<(Made, Symbols)> {
    let mut bytes = bytes.iter().copied();
    let next = &mut || bytes.next().unwrap_or(0);
    let mut made = Made { words: vec![0; (END - START) as usize / 8], reads: 0, changes: Vec::new() };
    let (minor, excess) = [(11, 0), (12, 0), (13, 0), (14, 0), (14, 16), (15, 0)][usize::from(next() % 6)];
    // The offsets that the later versions publish: each gets a word of its own.
    (24..0x400).step_by(8).for_each(|place| made.set(START + place, place + 0x100));
    made.set(START, u64::from_ne_bytes(*b"xdebugpy"));
    made.set(START + 16, excess);
    let layout = Layout::of(minor, START, &mut Pages::new(&mut made))?;
    let starts = [
        (START, layout.first_interpreter, INTERPRETER),
        (INTERPRETER, layout.first_thread, THREAD),
        (INTERPRETER, layout.modules, object(0)),
        (THREAD, layout.thread_frame, object(next())),
    ];
    starts.into_iter().for_each(|(base, offset, word)| made.set(base + u64::from(offset), word));
    let header = |made: &mut Made, at: u64, kind: u64| {
        made.set(at + excess / 2, if excess == 0 { 1 } else { 1 << 32 | 1 << 24 });
        made.set(at + excess + 8, kind);
    };
    for (number, (name, flags, size, item_size)) in (0..).zip(KINDS) {
        let (fields, text) = (kind(number) + excess, kind(number) + TYPE_BYTES - 32);
        header(&mut made, kind(number), TYPES);
        let dict_offset = if name == "module" { 16 + excess } else { 0 };
        let values = [(24, text), (32, size + excess), (40, item_size), (168, flags), (288, dict_offset)];
        values.into_iter().for_each(|(offset, value)| made.set(fields + offset, value));
        made.set(fields + u64::from(layout.shared_keys), object(next()));
        for (at, letters) in (text..).step_by(8).zip(name.as_bytes().chunks(8)) {
            made.set(at, letters.iter().rev().fold(0, |word, &letter| word << 8 | u64::from(letter)));
        }
    }
    for at in (0..OBJECT_COUNT as u8).map(object) {
        (at - 32..at + 128).step_by(8).for_each(|address| made.set(address, word(next)));
        // The collector's links lead back, as a tracked object's do. A sixth have no header, and serve as tables.
        [at - 16, at - 8].into_iter().for_each(|link| made.set(link, at - 16));
        if let number @ ..216 = next() {
            header(&mut made, at, kind(if at == object(0) { 2 } else { number }));
        }
    }
    for _ in 0..next() {
        let address = START + 8 * (u64::from(u16::from_le_bytes([next(), next()])) % made.words.len() as u64);
        let (word, is_later) = (word(next), next() % 2 == 0);
        if is_later { made.changes.push((address, word)) } else { made.set(address, word) }
    }
    let version = 3 << 24 | u64::from(minor) << 16;
    Some((made, Symbols { version, runtime: START, code_type: kind(1), ..Symbols::default() }))
}

/// Reads that memory twice, and panics unless each byte is counted once and can be reported. Returns the second reading.
pub fn read_and_check(bytes: &[u8]) -> Option<Reading> {
    let (mut made, symbols) = make(bytes)?;
    let familiar = &mut Familiar::default();
    let earlier = crate::read(&mut made, symbols, MOST_OBJECTS, familiar, &mut |_| true).ok();
    let reading = crate::read(&mut made, symbols, MOST_OBJECTS, familiar, &mut |_| true).ok()?;
    let in_places = reading.places.iter().map(|place| place.held);
    assert_eq!(in_places.chain(reading.garbage.iter().map(|it| it.amount)).sum::<Amount>(), reading.total);
    assert_eq!(reading.types.iter().map(|it| it.amount).sum::<Amount>(), reading.total);
    let heap = Heap {
        processes: vec![ProcessHeap { pid: 1, earlier, reading: reading.clone() }],
        ..Heap::default()
    };
    assert_eq!(heap.validate(), Ok(()));
    let format = [Format::Text, Format::Json, Format::Html][bytes.len() % 3];
    assert!(format.render(&Saved::Heap(Box::new(heap)), Style::default()).is_ok());
    Some(reading)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn garbage_is_read_to_an_end_and_each_byte_counts_once() {
        let (random, mut types, mut torn) = (&mut SmallRng::seed_from_u64(1), BTreeSet::new(), 0);
        for length in 4500..5000 {
            let Some(reading) = read_and_check(&(0..length).map(|_| random.random()).collect::<Vec<u8>>())
            else {
                continue;
            };
            torn += reading.torn_objects;
            types.extend(reading.types.into_iter().map(|it| it.name));
        }
        assert!(torn > 0 && KINDS.iter().all(|kind| types.contains(kind.0)), "{types:?}");
    }
}
