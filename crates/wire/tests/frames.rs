//! Walks over made-up frames of CPython 3.12.

use tare_wire::memory::Memory;
use tare_wire::python::{Interpreter, Symbols};

const STATE: u64 = 0x100;
const FIRST_FRAME: u64 = 0x1000;

/// Interpreter's own frames, each of which links to the next. The last links to one of them, or to none.
struct Chain {
    length: u64,
    back_to: Option<u64>,
    reads: usize,
}

impl Memory for Chain {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        self.reads += 1;
        let frame = |index| FIRST_FRAME + 128 * index;
        Some(match address.checked_sub(FIRST_FRAME).map(|offset| (offset / 128, offset % 128)) {
            None if address == 8 => FIRST_FRAME,
            // The state's pointer to its current frame is at the address 8.
            None => u64::from(address == STATE + 56) * 8,
            Some((index, 8)) if index + 1 < self.length => frame(index + 1),
            Some((_, 8)) => self.back_to.map_or(0, frame),
            Some((_, 64)) => 3 << 48,
            Some(_) => 0,
        })
    }
}

#[test]
fn frames_in_a_cycle_make_no_sense_and_are_soon_given_up() {
    for length in 1..40 {
        for back_to in (0..length).map(Some).chain([None]) {
            let chain = &mut Chain { length, back_to, reads: 0 };
            let python =
                Interpreter::inspect(Symbols { version: 0x030c << 16, ..Symbols::default() }, chain).unwrap();
            let mut frames = 0;
            assert_eq!(python.walk(chain, STATE, |_, _, _| frames += 1).is_some(), back_to.is_none());
            assert_eq!(python.touch_frames(chain, STATE, drop).is_some(), back_to.is_none());
            assert!(frames >= length && chain.reads < 1000);
        }
    }
}
