//! Which region each thread is in. Probes store an id and bump a counter; tare reads both from outside.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::durations::Durations;
use crate::memory::Memory;

/// Distinct pairs of name and parent. Id 0 means "in no region".
pub const MAX_REGIONS: usize = 16_384;
pub const MAX_LANES: usize = 256;
pub const MAX_NAME_BYTES: usize = 1024;
const GENERATOR_SETS: usize = 4096;

/// Where `_PyErr_StackItem` keeps its link, in every supported Python.
pub(crate) const PREVIOUS_ITEM: u16 = 8;

#[repr(C, align(4096))]
pub struct Regions {
    /// The highest id in use.
    pub last_id: AtomicU32,
    pub name_bytes_used: AtomicU32,
    /// No lane past this many has been used.
    pub lanes_used: AtomicU32,
    /// The measured cost of a Python region's enter and exit.
    pub python_probe_ns: AtomicU32,
    /// The thread that holds each lane, or zero.
    pub lane_owners: [AtomicU32; MAX_LANES],
    pub generators: Generators,
    pub nodes: [Node; MAX_REGIONS],
    pub durations: Durations,
}

#[repr(C)]
pub struct Node {
    /// Set last. A node whose writer was forked away or jumped out of never gets it.
    pub is_ready: AtomicU32,
    pub parent: AtomicU32,
    pub name_start: AtomicU32,
    pub name_length: AtomicU32,
    pub is_python: AtomicU32,
    /// For [`Durations::count`].
    pub histogram: AtomicU32,
    pub allocations: AtomicU64,
    pub heap_bytes: AtomicU64,
    pub peak_heap_bytes: AtomicU64,
    pub stack_bytes: AtomicU64,
}

/// One thread's probe state. `current` and `entries` keep their offsets for good: released probes use them.
#[repr(C, align(4096))]
pub struct Lane {
    pub current: AtomicU32,
    /// What Python's probes last stored in `current`. Any other value there is a native region.
    pub python_current: AtomicU32,
    /// The address of the thread state's `exc_info`, which heads the chain of running generators.
    pub generator_chain: AtomicU64,
    pub entries: [AtomicU64; MAX_REGIONS],
}

const _: () = assert!(core::mem::offset_of!(Lane, entries) == 16);

/// The innermost open region of each generator or coroutine that has one.
///
/// Such a region counts only while its generator runs, and Python gives no cheap notice of a `yield`.
/// So it is kept here and not in the lane, under the address of the generator's exception state.
#[repr(C)]
pub struct Generators {
    pub open: AtomicU32,
    /// An address in the high 48 bits and a region in the low 16.
    pub sets: [[AtomicU64; 8]; GENERATOR_SETS],
}

impl Generators {
    fn set(&self, generator: u64) -> &[AtomicU64; 8] {
        &self.sets[crate::mix(0, generator) as usize % GENERATOR_SETS]
    }

    fn cell(&self, generator: u64) -> Option<&AtomicU64> {
        self.set(generator).iter().find(|cell| cell.load(Relaxed) >> 16 == generator)
    }

    pub fn get(&self, generator: u64) -> Option<u32> {
        self.cell(generator).map(|cell| u32::from(cell.load(Relaxed) as u16))
    }

    /// Says whether there was room. Writers must take turns.
    pub fn insert(&self, generator: u64, region: u32) -> bool {
        let cell = self.cell(generator).or_else(|| {
            let free = self.set(generator).iter().find(|cell| cell.load(Relaxed) == 0)?;
            self.open.fetch_add(1, Relaxed);
            Some(free)
        });
        cell.map(|cell| cell.store(generator << 16 | u64::from(region), Relaxed)).is_some()
    }

    pub fn remove(&self, generator: u64) {
        if let Some(cell) = self.cell(generator) {
            cell.store(0, Relaxed);
            self.open.fetch_sub(1, Relaxed);
        }
    }
}

impl Node {
    pub fn name<'a>(&self, names: &'a [AtomicU8]) -> impl Iterator<Item = u8> + use<'a> {
        let start = self.name_start.load(Relaxed) as usize;
        let length = MAX_NAME_BYTES.min(self.name_length.load(Relaxed) as usize);
        names.get(start..start + length).unwrap_or_default().iter().map(|byte| byte.load(Relaxed))
    }

    fn fill(&self, parent: u32, name_start: u32, name_length: u32, is_python: u32) {
        self.parent.store(parent, Relaxed);
        self.name_start.store(name_start, Relaxed);
        self.name_length.store(name_length, Relaxed);
        self.is_python.store(is_python, Relaxed);
        self.is_ready.store(1, Release);
    }
}

impl Regions {
    pub fn last(&self) -> u32 {
        self.last_id.load(Acquire).min(MAX_REGIONS as u32 - 1)
    }

    pub fn node(&self, id: u32) -> Option<&Node> {
        self.nodes.get(id as usize).filter(|_| id != 0)
    }

    /// A node whose parent and name may be read.
    pub fn ready_node(&self, id: u32) -> Option<&Node> {
        self.node(id).filter(|node| node.is_ready.load(Acquire) != 0)
    }

    /// A region and those around it, innermost first.
    pub fn ancestry(&self, id: u32) -> impl Iterator<Item = (u32, &Node)> {
        let with_node = |id| Some((id, self.node(id)?));
        core::iter::successors(with_node(id), move |(id, node)| {
            with_node(Some(node.parent.load(Relaxed)).filter(|parent| parent < id)?)
        })
    }

    /// Adds a region, unless the table is full. Two threads may add the same one, which tare merges by name.
    pub fn add(&self, names: &[AtomicU8], parent: u32, name: &[u8], is_python: bool) -> Option<u32> {
        let take = |used: &AtomicU32, amount: usize, limit: usize| {
            let more =
                |used: u32| Some(used as usize + amount).filter(|&end| end <= limit).map(|end| end as u32);
            used.fetch_update(Relaxed, Relaxed, more).ok()
        };
        let start = take(&self.name_bytes_used, name.len(), names.len())?;
        let id = take(&self.last_id, 1, MAX_REGIONS - 1)? + 1;
        names.get(start as usize..)?.iter().zip(name).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
        self.node(id)?.fill(parent, start, name.len() as u32, is_python.into());
        Some(id)
    }

    /// Takes over another table's ids, which probes remember, without its counts.
    pub fn inherit(&self, names: &[AtomicU8], old: &Self, old_names: &[AtomicU8]) {
        let last = old.last();
        for (node, old) in (1..=last).filter_map(|id| self.node(id).zip(old.ready_node(id))) {
            let [parent, start, length, is_python] =
                [&old.parent, &old.name_start, &old.name_length, &old.is_python]
                    .map(|field| field.load(Relaxed));
            let room = names.get(start as usize..).unwrap_or_default();
            room.iter().zip(old.name(old_names)).for_each(|(cell, byte)| cell.store(byte, Relaxed));
            node.fill(parent, start, length, is_python);
        }
        self.last_id.store(last, Release);
        self.name_bytes_used.store(old.name_bytes_used.load(Relaxed), Relaxed);
        self.python_probe_ns.store(old.python_probe_ns.load(Relaxed), Relaxed);
        if old.generators.open.load(Relaxed) != 0 {
            let cells = old.generators.sets.as_flattened().iter().map(|cell| cell.load(Relaxed));
            for cell in cells.filter(|&cell| cell != 0) {
                self.generators.insert(cell >> 16, u32::from(cell as u16));
            }
        }
    }

    /// For each lane that has been used, the thread that holds it now, or zero.
    pub fn owners(&self) -> impl Iterator<Item = u32> {
        self.lane_owners.iter().map(|owner| owner.load(Relaxed)).take(self.lanes_used.load(Relaxed) as usize)
    }

    /// The region that the lane's thread is in right now.
    #[inline]
    pub fn open_region(&self, lane: &Lane, memory: &mut impl Memory) -> u32 {
        let current = lane.current.load(Relaxed);
        if self.generators.open.load(Relaxed) == 0 || current != lane.python_current.load(Relaxed) {
            return current;
        }
        running_generators(lane.generator_chain.load(Relaxed), memory)
            .find_map(|generator| self.generators.get(generator))
            .unwrap_or(current)
    }
}

/// The generators that a thread is running, innermost first.
pub fn running_generators(chain: u64, memory: &mut impl Memory) -> impl Iterator<Item = u64> {
    const DEEPEST: usize = 256;
    let mut item = memory.word(chain);
    // The last item is the thread's own, and has no link.
    core::iter::from_fn(move || {
        let generator = item?;
        item = memory.field(generator, PREVIOUS_ITEM).filter(|&previous| previous != 0);
        item.map(|_| generator)
    })
    .take(DEEPEST)
}
