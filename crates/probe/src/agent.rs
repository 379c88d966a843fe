//! Finds tare's agent, if it is in the process.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::OnceLock;

thread_local! {
    /// The address of this thread's lane; or, if odd, the [`era`] in which there was none.
    pub static LANE: Cell<usize> = const { Cell::new(3) };
}

/// The agent's memory for one thread: the current region, and from byte 16 on a counter for each region.
#[derive(Clone, Copy)]
pub struct Lane(NonNull<AtomicU64>);

impl Lane {
    #[inline(always)]
    pub fn of_this_thread() -> Option<Self> {
        let address = LANE.with(Cell::get);
        if address & 1 == 0 {
            // SAFETY: the only even value that is ever stored there is a lane's address.
            return Some(Self(unsafe { NonNull::new_unchecked(address as *mut AtomicU64) }));
        }
        if address == era() {
            return None;
        }
        NonNull::new(ask_for_lane() as *mut AtomicU64).map(Self)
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

/// `tare.profile()` can load the agent at any time, and then moves the environment. So a thread that finds no agent
/// remembers where the environment was, and asks again once it is elsewhere.
#[inline(always)]
fn era() -> usize {
    #[cfg(all(target_os = "linux", not(miri)))]
    {
        extern "C" {
            static environ: AtomicUsize;
        }
        // SAFETY: every libc has this pointer, and it is not followed.
        unsafe { environ.load(Relaxed) | 1 }
    }
    #[cfg(not(all(target_os = "linux", not(miri))))]
    1
}

static AGENT: OnceLock<Agent> = OnceLock::new();

/// Zero if there is none.
#[cold]
fn ask_for_lane() -> usize {
    static ABSENT_IN: AtomicUsize = AtomicUsize::new(0);
    let era = era();
    if AGENT.get().is_none() && ABSENT_IN.load(Relaxed) != era {
        match find_agent() {
            Some(agent) => drop(AGENT.set(agent)),
            None => ABSENT_IN.store(era, Relaxed),
        }
    }
    let address = AGENT.get().map_or(0, |agent| (agent.lane)() as usize);
    LANE.with(|lane| lane.set(if address == 0 { era } else { address }));
    address
}

/// The counter to bump in the high half, and the region to be in in the low. The agent may fill `cell`.
#[cold]
pub fn ask_for_region(parent: u32, name: &str, cell: &AtomicU64) -> u32 {
    // SAFETY: the name and the cell are valid for the call, and the agent keeps neither.
    AGENT.get().map_or(0, |agent| unsafe { (agent.region)(parent, name.as_ptr(), name.len(), cell) })
}
