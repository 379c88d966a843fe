//! Finds tare's agent, if it is in the process.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::OnceLock;

const UNKNOWN: usize = 0;
const ABSENT: usize = 1;

thread_local! {
    /// The address of this thread's lane, or one of the two values above.
    pub static LANE: Cell<usize> = const { Cell::new(UNKNOWN) };
}

/// The agent's memory for one thread: the current region, and from byte 16 on a counter for each region.
#[derive(Clone, Copy)]
pub struct Lane(NonNull<AtomicU64>);

impl Lane {
    #[inline(always)]
    pub fn of_this_thread() -> Option<Self> {
        let mut address = LANE.with(Cell::get);
        if address <= ABSENT {
            if address == UNKNOWN {
                address = ask_for_lane();
            }
            if address == ABSENT {
                return None;
            }
        }
        NonNull::new(address as *mut AtomicU64).map(Self)
    }

    #[inline(always)]
    pub fn current(&self) -> &AtomicU32 {
        // SAFETY: the agent never unmaps a lane, and a lane starts with this field.
        unsafe { self.0.cast().as_ref() }
    }

    #[inline(always)]
    pub fn count_entry(&self, id: u32) {
        // SAFETY: the id comes from the agent, and a lane has a counter for each that it can give out.
        let entries = unsafe { &*self.0.as_ptr().add(2 + id as usize) };
        // Only this thread writes here, so a locked instruction would be wasted.
        entries.store(entries.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

struct Agent {
    lane: extern "C" fn() -> *mut c_void,
    region: unsafe extern "C" fn(u32, *const u8, usize, *const AtomicU64) -> u32,
}

#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static"), not(miri)))]
fn find_agent() -> Option<Agent> {
    extern "C" {
        fn dlsym(handle: *mut c_void, name: *const u8) -> *mut c_void;
    }
    // SAFETY: a null handle searches the whole process, the names end in NUL, and functions with these
    // versioned names have these signatures. A null pointer becomes `None`.
    unsafe {
        let find = |name: &[u8]| dlsym(std::ptr::null_mut(), name.as_ptr());
        let addresses = [find(b"tare_probe_lane_v1\0"), find(b"tare_probe_region_v1\0")];
        let found = addresses.iter().all(|address| !address.is_null());
        found.then(|| Agent {
            lane: std::mem::transmute::<*mut c_void, extern "C" fn() -> _>(addresses[0]),
            region: std::mem::transmute::<*mut c_void, unsafe extern "C" fn(_, _, _, _) -> _>(addresses[1]),
        })
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static"), not(miri))))]
fn find_agent() -> Option<Agent> {
    None
}

fn agent() -> Option<&'static Agent> {
    static AGENT: OnceLock<Option<Agent>> = OnceLock::new();
    AGENT.get_or_init(find_agent).as_ref()
}

#[cold]
fn ask_for_lane() -> usize {
    let address = agent().map_or(ABSENT, |agent| ABSENT.max((agent.lane)() as usize));
    LANE.with(|lane| lane.set(address));
    address
}

/// The counter to bump in the high half, and the region to be in in the low. The agent may fill `cell`.
#[cold]
pub fn ask_for_region(parent: u32, name: &str, cell: &AtomicU64) -> u32 {
    // SAFETY: the name and the cell are valid for the call, and the agent keeps neither.
    agent().map_or(0, |agent| unsafe { (agent.region)(parent, name.as_ptr(), name.len(), cell) })
}
