//! A hash table that takes no lock and never moves an entry.
//!
//! It grows by levels, each four times as large as the one before. A key has a few neighbouring places in each, and
//! takes the first that is free. A writer that vanishes halfway costs one place, and two that race make two entries.

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use tare_wire::shared::Shortfall;

use super::{flags, resident};
use crate::space::{self, Lazy};

const LEVELS: usize = 8;
const PLACES: usize = 16;
const FREE: u64 = 0;
const BEING_FILLED: u64 = u64::MAX;

/// `V` must consist of atomics, of at most a word's alignment.
pub struct Table<V>([Lazy; LEVELS], PhantomData<V>);

pub struct Entry<V: 'static> {
    key: &'static AtomicU64,
    pub value: &'static V,
}

impl<V> Entry<V> {
    pub fn remove(&self) {
        self.key.store(FREE, Release);
    }
}

const fn bits(level: usize) -> usize {
    12 + 2 * level
}

/// The keys come first, close together, and then the values.
#[derive(Clone, Copy)]
struct Level(usize, NonNull<u8>);

impl Level {
    #[inline(always)]
    const fn length(level: usize) -> usize {
        (1 << bits(level)) + PLACES
    }

    #[inline(always)]
    fn entry<V>(self, place: usize) -> Entry<V> {
        let Self(level, start) = self;
        // SAFETY: callers stay below the level's length. It is never unmapped, and any bits are valid atomics.
        unsafe {
            let values = start.cast::<AtomicU64>().add(Self::length(level)).cast::<V>();
            Entry { key: start.cast().add(place).as_ref(), value: values.add(place).as_ref() }
        }
    }

    #[inline(always)]
    fn places<V: 'static>(self, key: u64) -> impl Iterator<Item = Entry<V>> {
        let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits(self.0))) as usize;
        (first..first + PLACES).map(move |place| self.entry(place))
    }
}

impl<V: 'static> Table<V> {
    pub const fn new() -> Self {
        Self([const { Lazy::new() }; LEVELS], PhantomData)
    }

    const fn bytes(level: usize) -> usize {
        (Level::length(level) * (8 + size_of::<V>())).next_multiple_of(crate::arch::PAGE as usize)
    }

    #[inline(always)]
    fn levels(&self) -> impl Iterator<Item = Level> {
        self.0.iter().enumerate().map_while(|(level, memory)| Some(Level(level, memory.get()?)))
    }

    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<Entry<V>> {
        self.levels().find_map(|level| level.places(key).find(|entry| entry.key.load(Acquire) == key))
    }

    /// `fill` writes the value before anyone can find it. A table without room is noted as a shortfall.
    #[inline]
    pub fn insert(&self, key: u64, fill: impl FnOnce(&V)) -> Option<()> {
        let is_claimed = |entry: &Entry<V>| {
            entry.key.load(Acquire) == FREE
                && entry.key.compare_exchange(FREE, BEING_FILLED, Acquire, Relaxed).is_ok()
        };
        let mut levels = self.0.iter().enumerate().map_while(|(level, memory)| {
            let bytes = Self::bytes(level);
            Some(Level(level, memory.get_or(bytes, || space::map(bytes, None))?))
        });
        let entry = levels.find_map(|level| level.places(key).find(is_claimed));
        let entry = flags::or_note(entry, Shortfall::Room)?;
        fill(entry.value);
        entry.key.store(key, Release);
        Some(())
    }

    /// A thread that holds an entry meanwhile reads zeros from it.
    pub fn wipe(&self) {
        self.levels()
            // SAFETY: a level is whole pages of atomics.
            .for_each(|Level(level, start)| _ = unsafe { space::replace(start, Self::bytes(level), None) });
    }

    pub fn resident_bytes(&self) -> u64 {
        self.levels()
            .map(|Level(level, start)| {
                resident::mapped_bytes(start.addr().get() as u64, Self::bytes(level) as u64)
            })
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// More than the first two levels hold.
    const KEYS: u64 = 30_000;

    /// As the addresses of blocks are.
    fn key(number: u64) -> u64 {
        0x7f00_0000_0000 + 48 * number
    }

    fn put(table: &Table<AtomicU64>, number: u64) {
        table.insert(key(number), |value| value.store(number, Relaxed)).unwrap();
    }

    fn get(table: &Table<AtomicU64>, number: u64) -> Option<u64> {
        table.find(key(number)).map(|entry| entry.value.load(Relaxed))
    }

    #[test]
    fn what_threads_insert_at_once_is_all_found_until_it_is_removed() {
        let table = &Table::new();
        std::thread::scope(|scope| {
            for first in 0..4 {
                scope.spawn(move || (first..KEYS).step_by(4).for_each(|number| put(table, number)));
            }
        });
        assert!(table.levels().count() > 2);
        (0..KEYS).step_by(3).for_each(|number| table.find(key(number)).unwrap().remove());
        for number in 0..KEYS {
            assert_eq!(get(table, number), (number % 3 != 0).then_some(number));
        }
        table.wipe();
        assert!((0..KEYS).all(|number| get(table, number).is_none()));
    }

    #[test]
    fn keys_that_come_and_go_do_not_make_it_grow() {
        let table = &Table::new();
        for number in 0..KEYS {
            put(table, number);
            table.find(key(number)).unwrap().remove();
        }
        assert_eq!(table.levels().count(), 1);
    }

    #[test]
    fn an_entry_is_not_found_before_its_value_is_written() {
        let table: Table<AtomicU64> = Table::new();
        table.insert(key(1), |_| assert!(table.find(key(1)).is_none())).unwrap();
        assert!(table.find(key(1)).is_some());
    }
}
