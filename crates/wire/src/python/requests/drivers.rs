//! Finds the statement that a driver without Python frames is running, on its caller's value stack.
//!
//! A running frame does not say how much of that stack is in use. But a call's result replaces its callable, so a
//! driver's method that is still there, in a thread that has let go of the GIL, is being called.

use super::super::Kind;
use super::super::layout::FRAME_INSTRUCTION;
use super::{Objects, Spot};
use crate::memory::Memory;

const MOST_SLOTS: u32 = 32;
/// Where a method's descriptor, and a bound method, have their `PyMethodDef`.
const DESCRIBED: u16 = 40;
const BOUND: u16 = 16;
/// From a cursor of `sqlite3` to its statement's object, and from there to SQLite's own.
const CURSOR_STATEMENT: u16 = 72;
const PREPARED: u16 = 16;
/// The part of that in which SQLite's releases keep its text.
const TEXT_PLACES: core::ops::Range<u16> = 160..400;

pub(super) enum Running {
    /// The object that was passed as its text.
    Argument(u64),
    /// The address of its text, which ends in NUL.
    Prepared(u64),
    Commit,
}

impl Objects<'_> {
    pub(super) fn running_statement(self, memory: &mut impl Memory, spot: Spot) -> Option<Running> {
        let (python, minor) = (self.python, self.python.symbols.minor_version());
        let first = python.variable_count(memory, spot.code)?;
        let size = memory.narrow_field(python.shifted(spot.code), python.layout.code_first_line - 4)?;
        let slots =
            u16::try_from(first).ok()?..u16::try_from(first.checked_add(size.min(MOST_SLOTS))?).ok()?;
        (slots.end < 1 << 12).then_some(())?;
        let instruction = memory.field(spot.frame, FRAME_INSTRUCTION)?;
        let opcode = memory.narrow_field(instruction & !7, instruction as u16 & 7)? as u8;
        let is_looping = [93, 93, 72, 70, 68].get(usize::from(minor).checked_sub(11)?) == Some(&opcode);
        slots.rev().find_map(|slot| {
            let object = python.local(memory, spot.frame, slot)?;
            let (method, receiver, argument) = match self.kind(memory, object)? {
                Kind::SqliteCursor if is_looping => return self.prepared(memory, object),
                Kind::Descriptor if !is_looping => {
                    (DESCRIBED, python.local(memory, spot.frame, slot + 1)?, 2)
                }
                Kind::BuiltIn if !is_looping && minor >= 13 => (BOUND, python.receiver(memory, object)?, 2),
                // Before 3.13 the result goes below a bound method.
                Kind::BuiltIn
                    if !is_looping && python.local(memory, spot.frame, slot.checked_sub(1)?).is_none() =>
                {
                    (BOUND, python.receiver(memory, object)?, 1)
                }
                _ => return None,
            };
            let kind = self
                .kind(memory, receiver)
                .filter(|it| matches!(it, Kind::SqliteCursor | Kind::NativeDriver))?;
            let name = memory.field(python.shifted(object), method).and_then(|it| memory.word(it))?;
            match memory.c_text(name, &mut [0; 16]) {
                b"execute" | b"executemany" | b"executescript" => {
                    let argument = python.local(memory, spot.frame, slot + argument)?;
                    // As in `execute(*arguments)`.
                    Some(Running::Argument(python.element(memory, argument, 0).unwrap_or(argument)))
                }
                b"fetchone" | b"fetchmany" | b"fetchall" if kind == Kind::SqliteCursor => {
                    self.prepared(memory, receiver)
                }
                b"commit" => Some(Running::Commit),
                _ => None,
            }
        })
    }

    /// A cursor has a statement for as long as it has rows left.
    fn prepared(self, memory: &mut impl Memory, cursor: u64) -> Option<Running> {
        let statement = memory.field(self.python.shifted(cursor), CURSOR_STATEMENT)?;
        let prepared = memory.field(self.python.shifted(statement), PREPARED)?;
        let is_query = |&at: &u16| {
            let mut start = [0; 64];
            let text = memory.field(prepared, at).map_or(&[][..], |text| memory.c_text(text, &mut start));
            text.trim_ascii_start().get(..6).is_some_and(|word| word.eq_ignore_ascii_case(b"select"))
        };
        let at = self.hints.recall("text of a statement", 0, || TEXT_PLACES.step_by(8).find(is_query))?;
        memory.field(prepared, at).map(Running::Prepared)
    }
}
