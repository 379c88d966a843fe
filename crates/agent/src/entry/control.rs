//! What probes, tare's Python extension and its comparison worker call.

use core::ffi::{CStr, c_char};
use core::slice::from_raw_parts;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use tare_wire::record::Record;
use tare_wire::regions::{Lane, MAX_NAME_BYTES};
use tare_wire::session::Session;
use tare_wire::shared::Shared;

use crate::local::local;
use crate::{connection, launch, lifecycle, python, regions};

#[unsafe(no_mangle)]
extern "C" fn tare_probe_lane_v1() -> Option<&'static Lane> {
    super::start_once();
    if local().lane.get().is_none() {
        local().lane.set(Some(regions::claim_lane(connection::view()?)));
        launch::clean_up_at_exit();
    }
    local().lane.get()
}

/// The answer of [`regions::look_up`], which is also left in `known` for the probe's next entry.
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
    let answer = regions::look_up(parent, unsafe { from_raw_parts(name, length.min(MAX_NAME_BYTES)) }, false);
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
    regions::look_up(parent, unsafe { from_raw_parts(name, length.min(MAX_NAME_BYTES)) }, true)
}

/// Marks a Python function `no_profiling`. Says whether there was room to tell tare.
///
/// # Safety
/// Each pointer must be readable for its length.
#[unsafe(no_mangle)]
unsafe extern "C" fn tare_agent_no_profiling(
    name: *const u8,
    name_length: usize,
    file: *const u8,
    file_length: usize,
    first_line: u32,
) -> bool {
    // SAFETY: the caller vouches for both strings.
    let (name, file) = unsafe { (from_raw_parts(name, name_length), from_raw_parts(file, file_length)) };
    connection::own_view().is_none() || connection::write(&Record::NoProfiling { first_line, name, file })
}

/// Where a `PyThreadState` keeps the chain of its running generators, or zero if that is unknown.
#[unsafe(no_mangle)]
extern "C" fn tare_agent_generator_chain(state: u64) -> u64 {
    python::interpreter().map_or(0, |python| python.generator_chain(state))
}

/// Starts recording a process that was not started under tare. Says whether that worked.
///
/// # Safety
/// `session` must end in NUL.
#[unsafe(no_mangle)]
unsafe extern "C" fn tare_agent_attach(session: *const c_char) -> bool {
    // SAFETY: the caller vouches for the string.
    let session = unsafe { CStr::from_ptr(session) }.to_str().ok().and_then(Session::parse);
    session.and_then(|session| lifecycle::attach(session, super::process::redirect)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn tare_agent_detach() {
    lifecycle::detach();
}

#[unsafe(no_mangle)]
extern "C" fn tare_agent_resume() {
    lifecycle::set_paused(false);
}

#[unsafe(no_mangle)]
extern "C" fn tare_agent_pause() {
    lifecycle::set_paused(true);
}

/// The shared memory, once there is any.
#[unsafe(no_mangle)]
extern "C" fn tare_agent_shared() -> Option<&'static Shared> {
    connection::view().map(|view| view.shared)
}

/// Which layout [`tare_agent_shared`] has: an extension that expects another must keep out.
#[unsafe(no_mangle)]
extern "C" fn tare_agent_layout() -> u64 {
    tare_wire::shared::LAYOUT
}
