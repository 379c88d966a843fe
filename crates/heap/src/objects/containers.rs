//! Tuples, lists, dictionaries, sets and deques. Each reader returns the bytes of the blocks that the object owns.

use tare_wire::memory::Memory;
use tare_wire::python::layout::OBJECT_SIZE;

use super::{ALIGNMENT, Walk, is_pointer};
use crate::graph::Label;

const LIST_ITEMS: u16 = 24;
const LIST_CAPACITY: u16 = 32;
const DICT_USED: u16 = 16;
const DICT_KEYS: u16 = 32;
const DICT_VALUES: u16 = 40;
const KEYS_SHAPE: u16 = 8;
const KEYS_USABLE: u16 = 16;
const KEYS_COUNT: u16 = 24;
const KEYS_INDICES: u64 = 32;
const ORDERED_NODE_BYTES: u64 = 32;
const MOST_SHARED_KEYS: u64 = 64;
const SET_MASK: u16 = 32;
const SET_TABLE: u16 = 40;
const SET_SMALL_TABLE: u64 = 64;
const DEQUE_LAST_BLOCK: u16 = 32;
const DEQUE_LAST_INDEX: u16 = 48;
/// They lie between a link to the block before and one to the block after.
const BLOCK_ITEMS: u64 = 64;

/// A longer table is read past the cache, a piece at a time.
const SHORT_ENTRIES: u64 = 256;
const PIECE_ENTRIES: u64 = 1 << 14;
/// How often a table may move while it is read.
const MOST_MOVES: usize = 16;
const MOST_ENTRIES: u64 = 1 << 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    Data,
    Names { is_of_instance: bool },
}

#[derive(Clone, Copy)]
struct Table {
    start: u64,
    entries: u64,
    /// Of one entry.
    words: usize,
    /// Of the block that it is in, if that is the object's own.
    bytes: u64,
}

impl Walk<'_> {
    /// Visits the entries of a table that may be resized meanwhile.
    fn table(
        &mut self,
        object: u64,
        locate: impl Fn(&mut Self) -> Option<Table>,
        mut visit: impl FnMut(&mut Self, &[u64]),
    ) -> Option<u64> {
        let is_sound = |it: &Table| it.entries == 0 || is_pointer(it.start) && it.entries < MOST_ENTRIES;
        if let Some(table) = locate(self).filter(|table| is_sound(table) && table.entries <= SHORT_ENTRIES) {
            let mut entry = [0; 3];
            for start in (table.start..).step_by(8 * table.words).take(table.entries as usize) {
                for (offset, word) in (0..).step_by(8).zip(&mut entry[..table.words]) {
                    *word = self.memory.field(start, offset)?;
                }
                visit(self, &entry[..table.words]);
            }
            return Some(table.bytes);
        }
        let afresh = |walk: &mut Self| {
            walk.memory.forget(object);
            if let Some(keys) = walk.field(object, DICT_KEYS) {
                walk.memory.forget(keys);
            }
            locate(walk).filter(is_sound)
        };
        let mut table = (0..MOST_MOVES).find_map(|_| afresh(self))?;
        let (wanted, mut done, mut moves, mut piece) = (table.entries, 0, 0, Vec::new());
        while done < wanted.min(table.entries) && !self.has_too_many_references() {
            let count = (wanted.min(table.entries) - done).min(PIECE_ENTRIES);
            piece.resize(count as usize * table.words, 0);
            let read = self.memory.source.read(table.start + 8 * done * table.words as u64, &mut piece);
            let now = afresh(self);
            if read == piece.len()
                && now.is_some_and(|now| (now.start, now.words) == (table.start, table.words))
            {
                piece.chunks_exact(table.words).for_each(|entry| visit(self, entry));
                done += count;
            } else {
                moves += 1;
                (moves < MOST_MOVES).then_some(())?;
            }
            table = now.unwrap_or(table);
        }
        Some(table.bytes)
    }

    pub(super) fn items(&mut self, object: u64, start: u64, entries: u64) -> Option<()> {
        let table = Table { start, entries, words: 1, bytes: 0 };
        self.table(object, |_| Some(table), |walk, entry| walk.link(entry[0], Label::ITEM)).map(drop)
    }

    /// The address of its first item, and their count.
    pub(super) fn tuple_items(&mut self, tuple: u64) -> Option<(u64, u64)> {
        let length = self.field(Some(tuple).filter(|&it| is_pointer(it))?, OBJECT_SIZE)?;
        Some((self.python.shifted(tuple) + if self.minor >= 14 { 32 } else { 24 }, length))
    }

    pub(super) fn tuple(&mut self, object: u64) -> Option<()> {
        let (start, length) = self.tuple_items(object)?;
        self.items(object, start, length)
    }

    pub(super) fn list(&mut self, object: u64) -> Option<u64> {
        let locate = |walk: &mut Self| {
            let (start, entries) = (walk.field(object, LIST_ITEMS)?, walk.field(object, OBJECT_SIZE)?);
            // While it is sorted, a list is empty and has a capacity of -1.
            let capacity = (walk.field(object, LIST_CAPACITY)? as i64).max(0) as u64;
            (entries <= capacity && capacity < MOST_ENTRIES).then_some(())?;
            Some(Table { start, entries, words: 1, bytes: walk.checked_size(start, 8 * capacity)? })
        };
        self.table(object, locate, |walk, entry| walk.link(entry[0], Label::ITEM))
    }

    pub(super) fn set(&mut self, object: u64) -> Option<u64> {
        let locate = |walk: &mut Self| {
            let (start, entries) =
                (walk.field(object, SET_TABLE)?, walk.field(object, SET_MASK)?.checked_add(1)?);
            let is_inline = start == walk.python.shifted(object) + SET_SMALL_TABLE;
            let bytes = if is_inline { 0 } else { entries.checked_mul(16)? };
            entries.is_power_of_two().then_some(Table { start, entries, words: 2, bytes })
        };
        // A removed entry has the hash -1.
        self.table(object, locate, |walk, it| {
            walk.link(if it[1] == u64::MAX { 0 } else { it[0] }, Label::ITEM)
        })
    }

    fn keys_table(&mut self, keys: u64) -> Option<Table> {
        let [size_bits, index_bits, kind, ..] = self.memory.field(keys, KEYS_SHAPE)?.to_le_bytes();
        (is_pointer(keys) && size_bits < 32 && index_bits <= size_bits + 3 && kind <= 2).then_some(())?;
        let capacity = (2u64 << size_bits) / 3;
        let entries = self.memory.field(keys, KEYS_COUNT).filter(|&count| count <= capacity)?;
        // Keys that are not all strings come after their hashes.
        let (words, before) = (if kind == 0 { 3 } else { 2 }, KEYS_INDICES + (1 << index_bits));
        // All empty dictionaries share one table.
        let bytes = if capacity == 0 { 0 } else { self.checked_size(keys, before + 8 * words * capacity)? };
        Some(Table { start: keys + before, entries, words: words as usize, bytes })
    }

    fn value_label(&mut self, key: u64, keys: Keys) -> Label {
        match keys {
            Keys::Data => Label::ITEM,
            Keys::Names { is_of_instance } => self.attribute_label(key, is_of_instance),
        }
    }

    pub(super) fn dict(&mut self, object: u64, keys: Keys, is_ordered: bool) -> Option<u64> {
        let values = self.field(object, DICT_VALUES)?;
        if values != 0 {
            let shared = self.field(object, DICT_KEYS).filter(|_| is_pointer(values))?;
            let bytes = self.split_values(shared, values, Some(keys))?;
            let is_in_instance = self.minor >= 13 && self.memory.byte(values + 2)? != 0;
            return Some(if is_in_instance { 0 } else { bytes });
        }
        let locate = |walk: &mut Self| walk.field(object, DICT_KEYS).and_then(|keys| walk.keys_table(keys));
        let bytes = self.table(object, locate, |walk, entry| {
            if let &[.., key @ (1..), value @ (1..)] = entry {
                walk.link(key, if keys == Keys::Data { Label::KEY } else { Label::UNKNOWN });
                let label = walk.value_label(key, keys);
                walk.link(value, label);
            }
        })?;
        if !is_ordered || bytes == 0 {
            return Some(bytes);
        }
        // It also has a node for each entry, and a pointer for each place in the hash table.
        let shape = self.field(object, DICT_KEYS).and_then(|keys| self.memory.field(keys, KEYS_SHAPE))?;
        let order = ORDERED_NODE_BYTES * self.field(object, DICT_USED)?.min(bytes) + (8 << (shape % 32));
        Some(bytes + order.min(3 * bytes))
    }

    /// Values whose keys their class has. Without `keys` they are only measured.
    pub(super) fn split_values(&mut self, shared: u64, values: u64, keys: Option<Keys>) -> Option<u64> {
        let table = self.keys_table(shared).filter(|table| table.entries <= MOST_SHARED_KEYS)?;
        let (first, capacity, is_valid) = if self.minor >= 13 {
            let [capacity, _, is_inline, is_valid, ..] = self.memory.word(values)?.to_le_bytes();
            (values + 8, capacity.into(), is_inline == 0 || is_valid != 0)
        } else {
            (values, table.entries + self.memory.field(shared, KEYS_USABLE)?.min(MOST_SHARED_KEYS), true)
        };
        if let Some(keys) = keys.filter(|_| is_valid) {
            for index in 0..table.entries.min(capacity) {
                let (key, value) =
                    (self.memory.word(table.start + 16 * index)?, self.memory.word(first + 8 * index)?);
                let label = self.value_label(key, keys);
                self.link(value, label);
            }
        }
        // They come with a byte each for their order.
        Some((9 * capacity + if self.minor >= 13 { 8 } else { 2 }).next_multiple_of(ALIGNMENT))
    }

    /// From its newest end, since a queue reuses the blocks at the other.
    pub(super) fn deque(&mut self, object: u64) -> Option<u64> {
        if self.field(object, OBJECT_SIZE)? > SHORT_ENTRIES {
            self.memory.forget_all();
        }
        let mut left = self.field(object, OBJECT_SIZE).filter(|&length| length < MOST_ENTRIES)?;
        let mut block = self.field(object, DEQUE_LAST_BLOCK)?;
        let mut end = self.field(object, DEQUE_LAST_INDEX)?.wrapping_add(1).min(BLOCK_ITEMS);
        let (mut blocks, mut mark) = (0u64, 0);
        // Blocks that were read at different moments may form a circle.
        while is_pointer(block) && block != mark && !self.has_too_many_references() {
            let count = left.min(end);
            self.items(object, block + 8 * (1 + end - count), count)?;
            (blocks, left, end) = (blocks + 1, left - count, BLOCK_ITEMS);
            mark = if blocks.is_power_of_two() { block } else { mark };
            block = if left == 0 { 0 } else { self.memory.word(block)? };
        }
        Some(blocks * 8 * (BLOCK_ITEMS + 2))
    }
}
