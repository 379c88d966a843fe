//! Reads one object: its size, its fields and its attributes.

use tare_wire::memory::Memory;
use tare_wire::python::layout::{BYTES_DATA, IS_HEAP_TYPE, OBJECT_SIZE, STRING_LENGTH};

use super::containers::Keys;
use super::names::Scope;
use super::types::{FLAGS, Family, INLINE_VALUES, IS_COLLECTED, MANAGED_DICT, MANAGED_WEAK_LIST, Type};
use super::{ALIGNMENT, Role, Walk, is_pointer};
use crate::graph::{Label, Shape};

/// Of a cell, and of a weak reference its callback.
const CONTENT: u16 = 16;
const CALLBACK: u16 = 24;
const STATIC_TYPE_BYTES: u64 = 408;
const MOST_UNKNOWN_ITEMS: u64 = 1 << 12;

impl Walk<'_> {
    /// Its shape and its reference count, or nothing if it is gone. `keys` is for a dictionary.
    pub(super) fn object(&mut self, object: u64, keys: Keys) -> Option<(Shape, u32)> {
        // The page may be older than the reference to it.
        let (kind, count) = self.header(object).or_else(|| {
            self.memory.forget(object);
            self.header(object)
        })?;
        let kind = self.types.all[kind].clone();
        let bytes = self.contents(object, &kind, keys).unwrap_or_else(|| {
            self.partly_read += 1;
            kind.basic_size
        });
        // A cell is also linked straight from its function, and the table of interned strings does not count.
        let is_sole = count == 1
            && kind.family != Family::Cell
            && (kind.family != Family::Text || self.string_state(object).is_some_and(|state| state & 3 == 0));
        Some((Shape { type_name: kind.name, bytes, is_sole }, count))
    }

    fn contents(&mut self, object: u64, kind: &Type, keys: Keys) -> Option<u64> {
        let (inline, outside) = self.built_in_part(object, kind, keys)?;
        let mut bytes = inline.next_multiple_of(ALIGNMENT) + outside.next_multiple_of(ALIGNMENT);
        for &(offset, label) in kind.members.iter().filter(|it| u64::from(it.0) < inline) {
            let word = self.memory.field(object, offset)?;
            self.link(word, label);
        }
        for &offset in kind.unknown.iter().filter(|&&offset| u64::from(offset) < inline) {
            // An instance may be shorter than its type says, as a time without a zone is.
            let word = self.memory.field(object, offset).unwrap_or(0);
            if !self.link_if_object(word, Label::UNKNOWN) && kind.family == Family::Other {
                bytes +=
                    self.unknown_block(word, if kind.flags & IS_COLLECTED == 0 { 0 } else { 2 }).unwrap_or(0);
            }
        }
        bytes += self.attributes(object, kind, inline).unwrap_or(0);
        // It matters only for telling whether the class is garbage.
        if self.counts.is_some() && kind.flags & IS_HEAP_TYPE != 0 {
            self.link(kind.address, Label::UNKNOWN);
        }
        let has_links = kind.flags & IS_COLLECTED != 0 && !self.is_free_threaded;
        let is_managed = kind.flags & (MANAGED_DICT | MANAGED_WEAK_LIST) != 0;
        Some(bytes + 16 * (u64::from(has_links) + u64::from(is_managed)))
    }

    /// The bytes from the object's address on, and those of the blocks that it owns.
    fn built_in_part(&mut self, object: u64, kind: &Type, keys: Keys) -> Option<(u64, u64)> {
        let with_items = |count: u64| (count < 1 << 40).then(|| kind.basic_size + kind.item_size * count);
        let outside = match kind.family {
            Family::Integer => {
                let size = self.field(object, OBJECT_SIZE)?;
                let digits = if self.minor >= 12 { size >> 3 } else { (size as i64).unsigned_abs() };
                return Some((self.checked_size(object, with_items(digits.max(1))?)?, 0));
            }
            Family::Bytes => {
                let length = self.field(object, OBJECT_SIZE)?;
                let size = self.checked_size(object, with_items(length)?)?;
                self.note_large(self.python.shifted(object) + u64::from(BYTES_DATA), length);
                return Some((size, 0));
            }
            Family::Text => return self.string(object, kind),
            Family::Tuple => {
                let length = self.field(object, OBJECT_SIZE)?;
                let size = self.checked_size(object, with_items(length)?)?;
                return self.tuple(object).map(|()| (size, 0));
            }
            Family::Code => {
                self.note_names(object);
                let length = self.field(object, OBJECT_SIZE)?;
                return Some((self.checked_size(object, with_items(length)?)?, 0));
            }
            Family::Type if self.field(object, FLAGS)? & IS_HEAP_TYPE == 0 => {
                return Some((STATIC_TYPE_BYTES + u64::from(self.layout.header_excess), 0));
            }
            Family::Generator => return Some((with_items(self.generator(object, Scope::Object)?)?, 0)),
            Family::Coroutine => return Some((with_items(self.generator(object, Scope::Task)?)?, 0)),
            Family::Frame => return Some((with_items(self.frame_object(object)?)?, 0)),
            Family::Other if kind.item_size > 0 => {
                // Not every such type keeps the count of its items where the built-in ones do.
                let size = self.field(object, OBJECT_SIZE).and_then(with_items);
                let size = size.and_then(|size| self.checked_size(object, size)).unwrap_or(kind.basic_size);
                if kind.flags & IS_COLLECTED != 0 {
                    let first = kind.basic_size & !7;
                    self.link_objects_in(object + first, ((size - first) / 8).min(MOST_UNKNOWN_ITEMS));
                }
                return Some((size, 0));
            }
            Family::List => self.list(object)?,
            Family::Dict => self.dict(object, keys, false)?,
            Family::OrderedDict => self.dict(object, keys, true)?,
            Family::Set => self.set(object)?,
            Family::Deque => self.deque(object)?,
            Family::ByteArray => self.byte_array(object)?,
            Family::Array => self.array(object)?,
            Family::NumpyArray => self.numpy_array(object)?,
            Family::Tensor => self.tensor(object).map(|()| 0)?,
            Family::Function => self.closure(object).map_or(0, |()| 0),
            Family::Cell => self.link_field(object, CONTENT, Label::UNNAMED).map(|()| 0)?,
            Family::WeakReference => self.link_field(object, CALLBACK, Label::UNKNOWN).map(|()| 0)?,
            Family::Other | Family::Number | Family::Type | Family::Module => 0,
        };
        Some((kind.basic_size, outside))
    }

    pub(super) fn link_field(&mut self, object: u64, offset: u16, label: Label) -> Option<()> {
        self.field(object, offset).map(|word| self.link(word, label))
    }

    fn string(&mut self, object: u64, kind: &Type) -> Option<(u64, u64)> {
        let (state, length) = (self.string_state(object)?, self.field(object, STRING_LENGTH)?);
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 0x20 != 0, state & 0x40 != 0);
        let characters = (width <= 4 && length < 1 << 40).then(|| (length + 1) * u64::from(width))?;
        // Any other keeps the length of its copy in UTF-8 where the characters of ASCII begin.
        let utf8 = if is_ascii { 0 } else { self.field(object, self.layout.ascii_data)?.min(4 * length) };
        if !is_compact {
            let data = self.field(object, self.layout.wide_data)?;
            return Some((kind.basic_size, self.checked_size(data, characters)? + utf8));
        }
        let header = if is_ascii { self.layout.ascii_data } else { self.layout.wide_data };
        let header = u64::from(header + self.layout.header_excess);
        let size = self.checked_size(object, header + characters)?;
        self.note_large(object + header, characters);
        Some((size, utf8))
    }

    /// Returns the bytes of the values, where an instance has them without a dictionary.
    fn attributes(&mut self, object: u64, kind: &Type, inline: u64) -> Option<u64> {
        let is_of_instance = !matches!(kind.family, Family::Module | Family::Type);
        let role = Role::Namespace(Keys::Names { is_of_instance });
        if kind.flags & MANAGED_DICT == 0 {
            let offset = match kind.dict_offset {
                0 => return None,
                from_end @ ..0 => inline.next_multiple_of(8).checked_add_signed(from_end)?,
                offset => offset as u64,
            };
            let dict = self.memory.word(object + Some(offset).filter(|&offset| offset < inline)?)?;
            self.link_as(dict, Label::UNNAMED, role);
            return None;
        }
        let dict = self.memory.word(object - if self.is_free_threaded { 8 } else { 24 })?;
        self.link_as(dict, Label::UNNAMED, role);
        let values = match self.minor {
            11 if dict == 0 => self.memory.word(object - 32)?,
            12 if dict & 1 == 1 => dict.checked_add(1)?,
            13.. if kind.flags & INLINE_VALUES != 0 => object + kind.basic_size,
            _ => return None,
        };
        let keys = self.field(kind.address, self.layout.shared_keys).filter(|_| is_pointer(values))?;
        self.split_values(
            keys,
            values,
            (dict == 0 || dict & 1 == 1).then_some(Keys::Names { is_of_instance }),
        )
    }
}
