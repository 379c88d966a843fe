//! What probes call on first use: a lane for their thread, and an id for their region.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

use tare_wire::mix;
use tare_wire::regions::{Lane, MAX_LANES, MAX_NAME_BYTES, MAX_REGIONS, Node, Regions};
use tare_wire::shared::{Shared, Shortfall};

use crate::local::local;
use crate::sys::{self, Lock};
use crate::{arch, connection, lifecycle, threads};

/// Ids by parent and name, with open addressing. It is never more than half full, and nothing leaves it.
static INDEX: [AtomicU16; 2 * MAX_REGIONS] = [const { AtomicU16::new(0) }; 2 * MAX_REGIONS];
static ADDING: Lock<()> = Lock::new(());
/// Whether the thread that is forking got the lock. It cannot if it forks from a signal handler.
static HELD_FOR_FORK: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
extern "C" fn tare_probe_lane_v1() -> Option<&'static Lane> {
    lifecycle::start_once();
    let shared = connection::view()?.shared;
    if local().lane.get().is_none() {
        local().lane.set(Some(claim_lane(shared)));
        threads::clean_up_at_exit();
    }
    local().lane.get()
}

fn claim_lane(shared: &Shared) -> &Lane {
    let (regions, tid) = (&shared.regions, sys::tid());
    let free =
        regions.lane_owners.iter().position(|owner| owner.compare_exchange(0, tid, AcqRel, Relaxed).is_ok());
    let Some(index) = free else {
        shared.header.note(Shortfall::RegionThreads);
        return &regions.lanes[MAX_LANES];
    };
    regions.lanes_used.fetch_max(index as u32 + 1, Release);
    &regions.lanes[index]
}

/// The counters stay: the lane's next thread adds to them.
pub fn release_lane(regions: &Regions) {
    if let Some((index, lane)) = own_lane(regions) {
        local().lane.set(None);
        set_lane(lane, (0, 0), 0);
        regions.lane_owners[index].store(0, Release);
    }
}

fn own_lane(regions: &Regions) -> Option<(usize, &'static Lane)> {
    let lane = local().lane.get()?;
    Some((regions.lanes[..MAX_LANES].iter().position(|other| core::ptr::eq(other, lane))?, lane))
}

fn set_lane(lane: &Lane, (current, python_current): (u32, u32), generator_chain: u64) {
    lane.current.store(current, Relaxed);
    lane.python_current.store(python_current, Relaxed);
    lane.generator_chain.store(generator_chain, Relaxed);
}

fn lane_state(lane: &Lane) -> (u32, u32) {
    (lane.current.load(Relaxed), lane.python_current.load(Relaxed))
}

/// The answer of [`look_up`], which is also left in `known` for the probe's next entry.
///
/// # Safety
/// `name` must be readable for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn tare_probe_region_v1(
    parent: u32,
    name: *const u8,
    length: usize,
    known: &AtomicU64,
) -> u32 {
    // SAFETY: the caller vouches for the name.
    let answer = unsafe { look_up(parent, name, length, false) };
    // Overwriting would have threads under different parents fight over one cache line.
    if known.load(Relaxed) == 0 {
        known.store(u64::from(parent.wrapping_add(1)) << 32 | u64::from(answer), Release);
    }
    answer
}

/// # Safety
/// `name` must be readable for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn tare_agent_python_region(parent: u32, name: *const u8, length: usize) -> u32 {
    // SAFETY: the caller vouches for the name.
    unsafe { look_up(parent, name, length, true) }
}

/// The counter to bump in the high half, and the region to be in in the low. Both are the id of `name` under
/// `parent`, but past the limit the thread stays in `parent` and bumps counter 0, which nobody reads.
unsafe fn look_up(parent: u32, name: *const u8, length: usize, is_python: bool) -> u32 {
    let Some(shared) = connection::view().map(|view| view.shared) else { return 0 };
    // SAFETY: the caller vouches for the name.
    let name = unsafe { core::slice::from_raw_parts(name, length.min(MAX_NAME_BYTES)) };
    let regions = &shared.regions;
    let found = find(regions, parent, name).ok().or_else(|| {
        let _adding = lock_briefly()?;
        find(regions, parent, name).or_else(|cell| add(regions, cell, parent, name, is_python).ok_or(())).ok()
    });
    match found.and_then(|id| regions.node(id)) {
        Some(node) => note_stack_depth(node),
        None => shared.header.note(Shortfall::Regions),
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

/// Gives up rather than hang, should a signal handler enter a region while its thread holds the lock.
fn lock_briefly() -> Option<spin::mutex::SpinMutexGuard<'static, ()>> {
    for _ in 0..10_000 {
        if let Some(guard) = ADDING.try_lock() {
            return Some(guard);
        }
        sys::sleep_ns(50_000);
    }
    None
}

/// The region's id, or the free cell for it.
fn find(regions: &Regions, parent: u32, name: &[u8]) -> Result<u32, Option<&'static AtomicU16>> {
    let has_name = |node| regions.name(node).eq(name.iter().copied());
    let hash = name.iter().fold(parent.into(), |hash, &byte| mix(hash, byte.into())) as usize;
    let mut free = None;
    for cell in (0..INDEX.len()).map(|step| &INDEX[hash.wrapping_add(step) % INDEX.len()]) {
        let id = cell.load(Acquire).into();
        match regions.node(id) {
            Some(node) if node.parent.load(Relaxed) == parent && has_name(node) => return Ok(id),
            Some(_) => {}
            None => {
                free = Some(cell);
                break;
            }
        }
    }
    // Recursion goes back into the open region of that name, so the tree stays small.
    regions.ancestry(parent).find(|(_, node)| has_name(node)).map(|(id, _)| id).ok_or(free)
}

fn add(
    regions: &Regions,
    cell: Option<&AtomicU16>,
    parent: u32,
    name: &[u8],
    is_python: bool,
) -> Option<u32> {
    let (cell, id) = (cell?, regions.add(parent, name.iter().copied(), is_python)?);
    cell.store(id as u16, Release);
    Some(id)
}

pub fn before_fork() {
    if let Some(guard) = lock_briefly() {
        core::mem::forget(guard);
        HELD_FOR_FORK.store(true, Relaxed);
    }
    if let Some(view) = connection::view() {
        local().at_fork.set((view.shared.regions.last(), local().lane.get().map_or((0, 0), lane_state)));
    }
}

pub fn after_fork() {
    if HELD_FOR_FORK.swap(false, Relaxed) {
        // SAFETY: `before_fork` took the lock on this thread, and forgot its guard.
        unsafe { ADDING.force_unlock() };
    }
}

/// A child keeps its parent's ids, which probes remember, and the region that it was forked in.
pub fn carry_into_child(old: &Regions, new: &Regions) {
    let (last, state) = local().at_fork.get();
    carry_ids(old, new, last);
    if let Some((index, lane)) = own_lane(old) {
        set_lane(&new.lanes[index], state, lane.generator_chain.load(Relaxed));
        new.lane_owners[index].store(sys::tid(), Relaxed);
        new.lanes_used.store(index as u32 + 1, Relaxed);
    }
}

/// A later recording of the same process keeps the ids and every thread's lane, but no counts.
pub fn carry_into_recording(old: &Regions, new: &Regions) {
    carry_ids(old, new, old.last());
    for ((owner, lane), (new_owner, new_lane)) in old.used_lanes().zip(new.lane_owners.iter().zip(&new.lanes))
    {
        set_lane(new_lane, lane_state(lane), lane.generator_chain.load(Relaxed));
        new_owner.store(owner, Relaxed);
    }
    new.lanes_used.store(old.lanes_used.load(Relaxed), Relaxed);
}

fn carry_ids(old: &Regions, new: &Regions, last: u32) {
    for node in (1..=last).filter_map(|id| old.node(id)) {
        new.add(node.parent.load(Relaxed), old.name(node), node.is_python.load(Relaxed) != 0);
    }
    new.python_probe_ns.store(old.python_probe_ns.load(Relaxed), Relaxed);
    if old.generators.open.load(Relaxed) != 0 {
        for cell in
            old.generators.sets.as_flattened().iter().map(|cell| cell.load(Relaxed)).filter(|&cell| cell != 0)
        {
            new.generators.insert(cell >> 16, u32::from(cell as u16));
        }
    }
}
