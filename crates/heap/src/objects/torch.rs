//! PyTorch's C++ objects: a tensor's storage, and the graph that autograd keeps for it.
//!
//! Their layouts change with each release. So each is known by the type information behind its virtual table, and its
//! words are searched for others.

use tare_wire::memory::Memory;

use super::{Role, Walk, is_pointer};
use crate::graph::{Label, Shape};

/// The mangled beginnings of the classes that are followed.
const FOLLOWED: [&str; 3] = ["N3c1010TensorImplE", STORAGE, "N5torch8autograd"];
const STORAGE: &str = "N3c1011StorageImplE";
/// What is searched of an object whose allocator does not tell its size: enough to reach a tensor's storage.
const LEAST_BYTES: u64 = 48;
const MOST_BYTES: u64 = 4096;
const MOST_VECTOR_BYTES: u64 = 1 << 16;
/// From a storage's data: past its deleter and context, the device and then the size.
const STORAGE_DEVICE: u16 = 24;
const STORAGE_SIZE: u16 = 32;

#[derive(Clone, Copy)]
pub struct Class {
    name: u32,
    is_storage: bool,
}

impl Walk<'_> {
    /// The pointer is its first field, or in older releases its second.
    pub(super) fn tensor(&mut self, object: u64) -> Option<()> {
        for offset in [16, 24] {
            self.field(object, offset).map(|word| self.link_if_native(word))?;
        }
        Some(())
    }

    fn link_if_native(&mut self, word: u64) -> Option<()> {
        (is_pointer(word) && self.memory.source.is_data(word)).then_some(())?;
        // Virtual tables are in memory that cannot be written.
        let table = self.memory.word(word).filter(|&it| is_pointer(it) && !self.memory.source.is_data(it))?;
        let class = self.classes.get(&table).copied().unwrap_or_else(|| {
            let class = self.class_of(table);
            *self.classes.entry(table).or_insert(class)
        })?;
        self.link_as(word, Label::UNKNOWN, Role::Native(class));
        Some(())
    }

    fn class_of(&mut self, table: u64) -> Option<Class> {
        // A table for a second base class has that base's offset here, and its object begins elsewhere.
        self.memory.word(table - 16).filter(|&offset| offset == 0)?;
        let information = self.memory.word(table - 8)?;
        let mangled = self.memory.field(information, 8).and_then(|name| self.memory.c_string(name))?;
        FOLLOWED.iter().any(|start| mangled.starts_with(start)).then_some(())?;
        let name = cpp_demangle::Symbol::new(mangled.as_bytes()).ok()?.demangle().ok()?;
        Some(Class { name: self.types.names.number(name), is_storage: mangled == STORAGE })
    }

    pub(super) fn native(&mut self, object: u64, class: Class) -> Shape {
        // `make_shared` puts two words before it.
        let size = self.allocated_bytes(object).or_else(|| Some(self.allocated_bytes(object - 16)? - 16));
        let size = size.filter(|&size| size <= MOST_BYTES).unwrap_or(LEAST_BYTES);
        let owned = if class.is_storage { self.storage(object) } else { self.search_native(object, size) };
        Shape { type_name: class.name, bytes: size + 8 + owned.unwrap_or(0), is_sole: false }
    }

    /// Only what is on the CPU.
    fn storage(&mut self, object: u64) -> Option<u64> {
        // The reference counts take one word, or in older releases two.
        let second = self.memory.field(object, 16)?;
        let counts = if second == 0 || is_pointer(second) { 1 } else { 2 };
        let fields = object + 8 + 8 * counts;
        (self.memory.field(fields, STORAGE_DEVICE)? as u8 == 0).then_some(())?;
        let (start, bytes) = (self.memory.word(fields)?, self.memory.field(fields, STORAGE_SIZE)?);
        Some(self.buffer(start, bytes))
    }

    /// Returns the bytes of its vectors, each of which is three words: a start, an end, and the end of its room.
    fn search_native(&mut self, object: u64, size: u64) -> Option<u64> {
        let words: Vec<u64> = (1..size / 8).map_while(|index| self.memory.word(object + 8 * index)).collect();
        let mut bytes = 0;
        for (index, &start) in words.iter().enumerate() {
            if self.link_if_native(start).is_none()
                && let Some(&[end, room]) = words.get(index + 1..index + 3)
                && start < end
                && end <= room
                && room - start <= MOST_VECTOR_BYTES
                && let Some(allocated) =
                    self.allocated_bytes(start).filter(|&it| it.abs_diff(room - start) < 32)
            {
                bytes += allocated + 8;
                for address in (start..end).step_by(8) {
                    self.memory.word(address).map(|word| self.link_if_native(word))?;
                }
            }
        }
        Some(bytes)
    }
}
