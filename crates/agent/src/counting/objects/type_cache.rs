//! Drops the samples that only CPython's cache of attribute lookups keeps alive.
//!
//! That cache holds each name in a place that follows from its address. A name that is made afresh for every lookup has the
//! address of an earlier one, and pushes that out. A sampled one has been moved, so it stays, and would read as a leak.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use tare_wire::memory::Memory;

use crate::counting::{blocks, cpython};
use crate::peek::Sure;
use crate::python;

const ENTRIES: u64 = 4096;
/// An entry is a type's version, a name and a value.
const ENTRY_BYTES: u64 = 24;
const NAME: u16 = 8;
const THREAD_INTERPRETER: u16 = 16;
/// The cache takes strings of up to 100 characters.
const NAME_BYTES: core::ops::Range<u64> = 42..176;

/// A sampled object, the block that it lies in, and its entry once that is known. Only the main GIL's holder touches one.
struct Watched([AtomicU64; 3]);

impl Watched {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 3])
    }

    fn replace(&self, new: [u64; 3]) -> [u64; 3] {
        let old = self.0.each_ref().map(|word| word.load(Relaxed));
        self.0.iter().zip(new).for_each(|(word, new)| word.store(new, Relaxed));
        old
    }
}

static CACHE: AtomicU64 = AtomicU64::new(0);
static NEWEST: Watched = Watched::new();
/// Those in the cache, for as long as the program has them too.
static CACHED: [Watched; 16] = [const { Watched::new() }; _];
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// `_PyRuntime`, which holds the main interpreter.
fn runtime() -> core::ops::Range<u64> {
    let symbols = python::symbols();
    symbols.runtime..symbols.runtime + symbols.runtime_size
}

/// No version publishes its place, but each entry is either empty or where its hash says.
pub fn locate() {
    // SAFETY: only `_PyRuntime` is read.
    let (mut statics, none) = (unsafe { Sure::new() }, cpython::NONE.load(Relaxed) as u64);
    let mut is_at = |start: u64| {
        (0..ENTRIES).all(|index| {
            let entry = start + index * ENTRY_BYTES;
            match statics.narrow_field(entry, 0).zip(statics.field(entry, NAME)) {
                Some((0, name)) => name == none,
                // From 3.13 on, a type's first lookup is hashed before the type has a version.
                Some((version, name)) => {
                    [version.into(), 0].iter().any(|it| (it ^ name >> 3) % ENTRIES == index)
                }
                None => false,
            }
        })
    };
    let mut starts = (runtime().start..runtime().end.saturating_sub(ENTRIES * ENTRY_BYTES)).step_by(8);
    CACHE.store(starts.find(|&start| is_at(start)).unwrap_or(0), Relaxed);
}

/// Settles the earlier samples, and takes in a new one. Only the object allocator may call it.
#[inline(never)]
pub fn watch(object: u64, block: u64, size: u64) -> Option<()> {
    // SAFETY: it reads the thread's own state, and then the main interpreter's cache and the names that it keeps alive.
    // The allocator's caller holds that interpreter's GIL.
    let mut memory = unsafe { Sure::new() };
    let cache = Some(CACHE.load(Relaxed)).filter(|&cache| cache != 0)?;
    runtime().contains(&memory.field(cpython::this_threads_state()?, THREAD_INTERPRETER)?).then_some(())?;

    let [earlier, earlier_block, _] =
        NEWEST.replace([object, block * u64::from(NAME_BYTES.contains(&size)), 0]);
    if earlier_block != block
        && blocks::is_block(earlier_block as usize)
        && let Some(entry) = (0..ENTRIES)
            .map(|index| cache + index * ENTRY_BYTES)
            .find(|&entry| memory.field(entry, NAME) == Some(earlier))
    {
        CACHED[NEXT.fetch_add(1, Relaxed) % CACHED.len()].replace([earlier, earlier_block, entry]);
    }
    for watched in &CACHED {
        let [name, block, entry] = watched.replace([0; 3]);
        if entry != 0 && memory.field(entry, NAME)? == name {
            match memory.narrow_field(name, 0)? {
                1 => blocks::freeing(block as usize),
                _references => _ = watched.replace([name, block, entry]),
            }
        }
    }
    Some(())
}
