//! The agent in this process, if there is one.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use tare_record::inside::agent_function;
use tare_wire::regions::Lane;
use tare_wire::shared::{LAYOUT, Shared};

pub struct Agent {
    pub shared: &'static Shared,
    pub lane: extern "C" fn() -> Option<&'static Lane>,
    pub generator_chain: extern "C" fn(u64) -> u64,
    region: unsafe extern "C" fn(u32, *const u8, usize) -> u32,
    no_profiling: unsafe extern "C" fn(*const u8, usize, *const u8, usize, u32) -> bool,
}

static AGENT: OnceLock<Agent> = OnceLock::new();

/// # Safety
/// `F` must be the function's pointer type.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    agent_function(name).map(|address| unsafe { std::mem::transmute_copy::<NonNull<c_void>, F>(&address) })
}

/// Looks for an agent that has shared memory: at import, and after one was loaded.
pub fn find() {
    // SAFETY: these are the signatures in every agent that has this layout.
    let look = || unsafe {
        (function::<extern "C" fn() -> u64>(c"tare_agent_layout")?() == LAYOUT).then_some(())?;
        Some(Agent {
            shared: function::<extern "C" fn() -> Option<&'static Shared>>(c"tare_agent_shared")?()?,
            lane: function(c"tare_probe_lane_v1")?,
            generator_chain: function(c"tare_agent_generator_chain")?,
            region: function(c"tare_agent_python_region")?,
            no_profiling: function(c"tare_agent_no_profiling")?,
        })
    };
    look().into_iter().for_each(|agent| _ = AGENT.set(agent));
}

/// The agent, even if its recording has ended.
#[inline]
pub fn loaded() -> Option<&'static Agent> {
    AGENT.get()
}

#[inline]
pub fn recording() -> Option<&'static Agent> {
    loaded().filter(|agent| agent.shared.header.stopped.load(Relaxed) == 0)
}

impl Agent {
    /// The counter to bump in the high half, and the region to be in in the low.
    pub fn region(&self, parent: u32, name: &str) -> u32 {
        // SAFETY: the name is valid for the call.
        unsafe { (self.region)(parent, name.as_ptr(), name.len()) }
    }

    pub fn fold(&self, name: &str, file: &str, first_line: u32) {
        // SAFETY: both strings are valid for the call.
        if !unsafe { (self.no_profiling)(name.as_ptr(), name.len(), file.as_ptr(), file.len(), first_line) } {
            self.shared.header.lost_samples.fetch_add(1, Relaxed);
        }
    }
}
