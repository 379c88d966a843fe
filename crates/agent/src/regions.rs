//! What probes need on first use: a lane for their thread, and an id for their region.

use core::sync::atomic::AtomicU16;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use tare_wire::memory::Memory;
use tare_wire::mix;
use tare_wire::regions::{Lane, MAX_LANES, MAX_REGIONS, Node, Regions};
use tare_wire::shared::{Shortfall, View};

use crate::local::local;
use crate::{arch, connection, sys};

/// Ids by parent and name, with open addressing. It is never more than half full, and nothing leaves it.
#[unsafe(link_section = ".bss.tables")]
static INDEX: [AtomicU16; 2 * MAX_REGIONS] = [const { AtomicU16::new(0) }; 2 * MAX_REGIONS];
/// For the threads that found no other. Nobody reads it.
// SAFETY: a lane is atomics, for which zero is valid.
#[unsafe(link_section = ".bss.tables")]
static SPARE_LANE: Lane = unsafe { core::mem::zeroed() };

/// A lane's `current` and `python_current`.
type LaneState = (u32, u32);

pub fn claim_lane(view: &View) -> &'static Lane {
    if connection::is_withdrawn() {
        return &SPARE_LANE;
    }
    let (regions, tid) = (&view.shared.regions, sys::tid());
    let free =
        regions.lane_owners.iter().position(|owner| owner.compare_exchange(0, tid, AcqRel, Relaxed).is_ok());
    let Some((index, lane)) = free.and_then(|index| Some((index, connection::lane(index)?))) else {
        free.into_iter().for_each(|index| regions.lane_owners[index].store(0, Release));
        view.shared.header.note(Shortfall::RegionThreads);
        return &SPARE_LANE;
    };
    regions.lanes_used.fetch_max(index as u32 + 1, Release);
    lane
}

/// The counters stay: the lane's next thread adds to them.
pub fn release_lane(regions: &Regions) {
    if let Some((index, lane)) = own_lane() {
        local().lane.set(None);
        set_lane(lane, (0, 0), 0);
        regions.lane_owners[index].store(0, Release);
    }
}

fn own_lane() -> Option<(usize, &'static Lane)> {
    let lane = local().lane.get()?;
    Some((connection::lane_index(lane)?, lane))
}

pub fn own_state() -> LaneState {
    local().lane.get().map_or((0, 0), state_of)
}

/// For the signal handler, which has no thread-locals.
pub fn open_region(regions: &Regions, tid: u32, memory: &mut impl Memory) -> u32 {
    let lane = regions.owners().position(|owner| owner == tid).and_then(connection::lane);
    lane.map_or(0, |lane| regions.open_region(lane, memory))
}

fn set_lane(lane: &Lane, (current, python_current): LaneState, generator_chain: u64) {
    lane.current.store(current, Relaxed);
    lane.python_current.store(python_current, Relaxed);
    lane.generator_chain.store(generator_chain, Relaxed);
}

fn state_of(lane: &Lane) -> LaneState {
    (lane.current.load(Relaxed), lane.python_current.load(Relaxed))
}

/// The counter to bump in the high half, and the region to be in in the low. Both are the id of `name` under
/// `parent`, but past the limit the thread stays in `parent` and bumps counter 0, which nobody reads.
pub fn look_up(parent: u32, name: &[u8], is_python: bool) -> u32 {
    let Some(view) = connection::view() else { return 0 };
    let found = find_or_add(view, parent, name, is_python);
    match found.and_then(|id| view.shared.regions.node(id)) {
        Some(node) => note_stack_depth(node),
        None => view.shared.header.note(Shortfall::Regions),
    }
    found.map_or(parent, |id| id << 16 | id)
}

#[inline]
pub fn note_stack_depth(node: &Node) {
    let depth = local().stack.get().depth(arch::stack_pointer()).unwrap_or(0);
    if depth > node.stack_bytes.load(Relaxed) {
        node.stack_bytes.fetch_max(depth, Relaxed);
    }
}

fn find_or_add(view: &View, parent: u32, name: &[u8], is_python: bool) -> Option<u32> {
    let regions = &view.shared.regions;
    let has_name = |node: &Node| node.name(view.names).eq(name.iter().copied());
    let hash = name.iter().fold(parent.into(), |hash, &byte| mix(hash, byte.into())) as usize;
    let mut added = None;
    for cell in (0..INDEX.len()).map(|step| &INDEX[hash.wrapping_add(step) % INDEX.len()]) {
        let mut id = cell.load(Acquire);
        if id == 0 {
            // Recursion goes back into the open region of that name, so the tree stays small.
            if let Some((open, _)) = regions.ancestry(parent).find(|(_, node)| has_name(node)) {
                return Some(open);
            }
            added = added.or_else(|| regions.add(view.names, parent, name, is_python));
            match cell.compare_exchange(0, added? as u16, AcqRel, Acquire) {
                Ok(_) => return added,
                Err(rival) => id = rival,
            }
        }
        if regions.node(id.into()).is_some_and(|node| node.parent.load(Relaxed) == parent && has_name(node)) {
            return Some(id.into());
        }
    }
    None
}

/// A child keeps the region that it was forked in, across `connect`.
pub fn carry_into_child<T>(state: LaneState, connect: impl FnOnce() -> T) -> T {
    let own = own_lane().map(|(index, lane)| (index, lane, lane.generator_chain.load(Relaxed)));
    let connected = connect();
    if let Some(((index, lane, chain), view)) = own.zip(connection::view().filter(|_| connection::is_owner()))
    {
        set_lane(lane, state, chain);
        view.shared.regions.lane_owners[index].store(sys::tid(), Relaxed);
        view.shared.regions.lanes_used.fetch_max(index as u32 + 1, Relaxed);
    }
    connected
}

/// A later recording of the same process keeps every thread's lane across `connect`, but no counts.
pub fn carry_into_recording<T>(connect: impl FnOnce() -> T) -> T {
    let Some(regions) = connection::view().map(|view| &view.shared.regions) else { return connect() };
    let mut kept = [None; MAX_LANES];
    for (index, (kept, owner)) in kept.iter_mut().zip(regions.owners()).enumerate() {
        *kept = connection::lane(index)
            .map(|lane| (owner, lane, state_of(lane), lane.generator_chain.load(Relaxed)));
    }
    let connected = connect();
    for (index, (owner, lane, state, chain)) in
        kept.into_iter().enumerate().filter_map(|(index, kept)| Some((index, kept?)))
    {
        set_lane(lane, state, chain);
        regions.lane_owners[index].store(owner, Relaxed);
        regions.lanes_used.fetch_max(index as u32 + 1, Relaxed);
    }
    connected
}
