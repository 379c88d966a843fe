//! Follows a path from a frame's variable through attributes and items, in few reads.
//!
//! Each step checks an object's class before it looks inside. So a thread that has the GIL may follow one in its own
//! frames without the kernel's help.

use super::super::layout::*;
use super::super::objects::{CONTENT, IS_BYTES, IS_STRING, MOST_BASES, Table};
use super::super::{Frame, Interpreter, Kind, Suspended, Text};
use super::Hints;
use crate::memory::Memory;

const TYPE_MEMBERS: u16 = 240;
/// Of a `PyMemberDef`, which has a name, a type and an offset.
const MEMBER_BYTES: u64 = 40;
const OBJECT_MEMBERS: [u32; 2] = [6, 16];
const MOST_MEMBERS: u64 = 128;
const MOST_VARIABLES: u16 = 256;
/// Larger dictionaries are not those of a request.
const MOST_ENTRIES: u64 = 512;
const NOWHERE: u16 = u16::MAX;

/// A Python frame.
#[derive(Clone, Copy, Default)]
pub struct Spot {
    pub frame: u64,
    pub code: u64,
    pub key: u64,
}

/// Reads one process's objects, and remembers where things were.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub python: &'a Interpreter,
    pub hints: &'a Hints,
}

impl Objects<'_> {
    pub fn kind(self, memory: &mut impl Memory, object: u64) -> Option<Kind> {
        let class = self.python.type_of(memory, object)?;
        let search = || self.python.kind_of_class(memory, class).map(|kind| kind as u16);
        Kind::ALL.get(usize::from(self.hints.recall("kind", class, search)?)).copied()
    }

    pub fn variable(self, memory: &mut impl Memory, frame: u64, index: u16) -> Option<u64> {
        let object = self.python.local(memory, frame, index)?;
        match self.kind(memory, object)? {
            Kind::Cell => memory.field(self.python.shifted(object), CONTENT).filter(|&content| content != 0),
            _ => Some(object),
        }
    }

    /// `first` is the place of the variable that `$` stands for.
    pub fn at(self, memory: &mut impl Memory, spot: Spot, first: u16, path: &'static str) -> Option<u64> {
        let (name, rest) = path.split_at(path.find(['.', '[', '>']).unwrap_or(path.len()));
        let search = || {
            let names = memory.field(self.python.shifted(spot.code), CODE_VARIABLES)?;
            let count = self.python.variable_count(memory, spot.code)?.min(MOST_VARIABLES.into()) as u16;
            let is_it = |&index: &u16| {
                let found = self.python.element(memory, names, index.into());
                found.and_then(|found| self.python.is_text(memory, found, name)) == Some(true)
            };
            Some((0..count).find(is_it).unwrap_or(NOWHERE))
        };
        let index = if name == "$" { first } else { self.hints.recall(name, spot.key, search)? };
        let object = self.variable(memory, spot.frame, Some(index).filter(|&index| index != NOWHERE)?)?;
        self.follow(memory, object, rest)
    }

    pub fn follow(self, memory: &mut impl Memory, mut object: u64, mut path: &'static str) -> Option<u64> {
        while let Some((sign, rest)) = path.split_at_checked(1) {
            let name;
            (name, path) = match sign {
                "[" => rest.split_once(']')?,
                _ => rest.split_at(rest.find(['.', '[', '>']).unwrap_or(rest.len())),
            };
            object = match (sign, name.as_bytes()) {
                ("[", &[digit @ b'0'..=b'9']) => self.python.element(memory, object, (digit - b'0').into()),
                (">", _) => self.in_generator(memory, object, name),
                ("[", _) => self.python.dict(memory, object).and_then(|table| self.item(memory, table, name)),
                _ => self.attribute(memory, object, name),
            }
            .filter(|&object| object != 0)?;
        }
        Some(object)
    }

    fn in_generator(self, memory: &mut impl Memory, generator: u64, name: &'static str) -> Option<u64> {
        (self.kind(memory, generator)? == Kind::Generator).then_some(())?;
        let Suspended { frame: Frame::Code { key, .. }, address, code, .. } =
            self.python.suspended(memory, generator)?
        else {
            return None;
        };
        self.at(memory, Spot { frame: address, code, key }, 0, name)
    }

    fn attribute(self, memory: &mut impl Memory, object: u64, name: &'static str) -> Option<u64> {
        let class = self.python.type_of(memory, object)?;
        // Another class may take over the address of one that was freed, though not its name too.
        let subject = crate::mix(class, self.python.type_parts(memory, class)?.0);
        match self.hints.recall(name, subject, || self.slot(memory, class, name))? {
            NOWHERE => {
                self.python.attributes(memory, object).and_then(|table| self.item(memory, table, name))
            }
            offset => memory.field(object, offset),
        }
    }

    /// Where instances keep an attribute that is in `__slots__`, or a member of a C type.
    fn slot(self, memory: &mut impl Memory, mut class: u64, name: &str) -> Option<u16> {
        for _ in 0..MOST_BASES {
            let first = memory.field(self.python.shifted(class), TYPE_MEMBERS)?;
            for member in (0..MOST_MEMBERS).map(|index| first.wrapping_add(index * MEMBER_BYTES)) {
                let Some(found) = memory.word(member).filter(|&found| found != 0) else { break };
                if memory.c_text(found, &mut [0; 32]) == name.as_bytes()
                    && OBJECT_MEMBERS.contains(&memory.narrow_field(member, 8)?)
                {
                    return memory.field(member, 16)?.try_into().ok();
                }
            }
            class = self.python.type_parts(memory, class)?.1;
            if class == 0 {
                break;
            }
        }
        Some(NOWHERE)
    }

    fn item(self, memory: &mut impl Memory, table: Table, name: &'static str) -> Option<u64> {
        let mut value_at = |index: u64| {
            let key = table.key(memory, index)?;
            self.is_name(memory, key, table.has_only_strings(), name)?.then_some(())?;
            Some((index, table.entry(memory, index)?.1))
        };
        let last = self.hints.get(name, 0).map(u64::from);
        let mut places =
            last.filter(|&index| index < table.length).into_iter().chain(0..table.length.min(MOST_ENTRIES));
        let (index, value) = places.find_map(&mut value_at)?;
        if last != Some(index) {
            self.hints.set(name, 0, index as u16);
        }
        Some(value)
    }

    /// An interned name lives about as long as the program, so one that differs is read only once.
    fn is_name(
        self,
        memory: &mut impl Memory,
        key: u64,
        is_string: bool,
        name: &'static str,
    ) -> Option<bool> {
        if self.hints.get(name, key).is_some()
            || !is_string && self.python.flags(memory, key)? & IS_STRING == 0
        {
            return Some(false);
        }
        let is_it = self.python.is_text(memory, key, name)?;
        if !is_it && memory.narrow_field(self.python.shifted(key), STRING_STATE)? & 3 != 0 {
            self.hints.set(name, key, 0);
        }
        Some(is_it)
    }

    /// The first letters of a `str` as UTF-8, or the first of some `bytes`.
    pub(super) fn text<'m, M: Memory>(
        self,
        memory: &'m mut M,
        object: u64,
        most: u64,
    ) -> Option<impl Iterator<Item = u8> + use<'m, M>> {
        let (flags, fields) = (self.python.flags(memory, object)?, self.python.shifted(object));
        let (is_bytes, start, width, length) = if flags & IS_BYTES != 0 {
            (true, fields.checked_add(BYTES_DATA.into())?, 1, memory.field(fields, OBJECT_SIZE)?.min(most))
        } else {
            (flags & IS_STRING != 0).then_some(())?;
            let Text { width, data } = self.python.characters(memory, object, most)?;
            (false, data.address, Some(width).filter(|width| [1, 2, 4].contains(width))?, data.length as u64)
        };
        let addresses = (start..start.checked_add(length)?).step_by(width.into());
        let points = addresses.map_while(move |at| {
            Some(memory.narrow_field(at & !7, at as u16 & 7)? & (u32::MAX >> (32 - 8 * u32::from(width))))
        });
        Some(points.flat_map(move |point| {
            let mut bytes = [point as u8, 0, 0, 0];
            let letter = char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
            let length = if is_bytes { 1 } else { letter.encode_utf8(&mut bytes).len() };
            bytes.into_iter().take(length)
        }))
    }
}
