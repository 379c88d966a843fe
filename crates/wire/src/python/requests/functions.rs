//! Tells which row of the known functions a code object is.

use super::super::layout::*;
use super::super::{Kind, MAX_TEXT_CHARACTERS};
use super::known::{ASGI, KNOWN, Known, Role, WSGI};
use super::notes::Fact;
use super::paths::{Objects, Spot};
use crate::memory::Memory;

/// What a function is known as.
#[derive(Clone, Copy)]
pub struct Acquaintance {
    pub(super) known: &'static Known,
    /// The place of the application's first argument.
    pub(super) first: u16,
}

impl Acquaintance {
    pub fn role(self) -> Role {
        self.known.role
    }

    fn is(self, row: usize) -> bool {
        KNOWN.get(row).is_some_and(|row| core::ptr::eq(self.known, row))
    }

    pub fn is_template(self) -> bool {
        self.known.tells(Fact::Template)
    }

    /// Its variables may not be bound when it starts.
    pub fn is_job(self) -> bool {
        self.known.tells(Fact::Job)
    }
}

impl Objects<'_> {
    #[inline]
    pub fn acquaintance(self, memory: &mut impl Memory, code: u64, key: u64) -> Option<Acquaintance> {
        let [row, first] = self.hints.recall("function", key, || self.recognise(memory, code))?.to_le_bytes();
        Some(Acquaintance { known: KNOWN.get(usize::from(row))?, first: first.into() })
    }

    #[inline]
    pub fn known_frame(self, memory: &mut impl Memory, frame: u64) -> Option<(Spot, Acquaintance)> {
        let code = self.python.code_of(memory, frame)?;
        let key = self.python.code_key(memory, code)?;
        Some((Spot { frame, code, key }, self.acquaintance(memory, code, key)?))
    }

    /// For code that is seen only once.
    pub fn role_of(self, memory: &mut impl Memory, code: u64) -> Option<Role> {
        Some(KNOWN.get(usize::from(self.recognise(memory, code)? as u8))?.role)
    }

    /// Its row, and in the high byte the place of its first argument.
    #[cold]
    fn recognise(self, memory: &mut impl Memory, code: u64) -> Option<u16> {
        let (python, fields) = (self.python, self.python.shifted(code));
        let (name, file) = (memory.field(fields, CODE_NAME)?, memory.field(fields, CODE_FILE)?);
        let length = memory.field(python.shifted(name), STRING_LENGTH)?;
        let is_it = |known: &'static Known| {
            let mut names = known.functions_of_length(length);
            names.any(|it| python.is_text(memory, name, it) == Some(true))
                && self.ends_with(memory, file, known.file())
        };
        if let Some(row) = KNOWN.iter().position(is_it) {
            return Some(row as u16);
        }
        let arguments = u64::from(memory.narrow_field(fields, python.layout.code_first_line - 16)?);
        let names = memory.field(fields, CODE_VARIABLES)?;
        let is_coroutine = memory.narrow_field(fields, CODE_FLAGS)? & CO_COROUTINE != 0;
        let mut is_named = |index, name| {
            python.element(memory, names, index).and_then(|it| python.is_text(memory, it, name)) == Some(true)
        };
        // A method has `self` before them.
        let first = arguments.wrapping_sub(if is_coroutine { 3 } else { 2 });
        let row = match () {
            _ if first > 1 => return Some(u16::MAX),
            _ if is_coroutine && is_named(first, "scope") => ASGI,
            _ if !is_coroutine && (is_named(first, "environ") || is_named(first + 1, "start_response")) => {
                WSGI
            }
            _ => return Some(u16::MAX),
        };
        Some((first as u16) << 8 | row as u16)
    }

    fn ends_with(self, memory: &mut impl Memory, string: u64, end: &str) -> bool {
        let length = self.text(memory, string, MAX_TEXT_CHARACTERS).map_or(0, Iterator::count);
        let text = self.text(memory, string, MAX_TEXT_CHARACTERS);
        text.zip(length.checked_sub(end.len())).is_some_and(|(text, start)| text.skip(start).eq(end.bytes()))
    }

    /// Whether a frame that is about to start is an application's call for a request. The names of its arguments may deceive.
    pub fn is_request(self, memory: &mut impl Memory, spot: Spot, it: Acquaintance) -> bool {
        let mut methods = it.known.paths().filter(|(fact, _)| *fact == Fact::Method);
        let has_method = methods.any(|(_, path)| self.at(memory, spot, it.first, path).is_some());
        let mut second =
            || self.variable(memory, spot.frame, it.first + 1).and_then(|it| self.kind(memory, it));
        let is_callable = |kind| {
            matches!(
                kind,
                Kind::Function | Kind::Method | Kind::BuiltIn | Kind::Partial | Kind::CythonFunction
            )
        };
        it.is_job() || has_method && (!it.is(WSGI) || second().is_some_and(is_callable))
    }

    pub fn is_generator(self, memory: &mut impl Memory, code: u64) -> bool {
        memory
            .narrow_field(self.python.shifted(code), CODE_FLAGS)
            .is_some_and(|flags| flags & CO_GENERATOR != 0)
    }
}
