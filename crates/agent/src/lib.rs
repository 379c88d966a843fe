//! The library that tare preloads into a profiled program, or that `tare.profile()` loads into one.
//!
//! The program is sacred. The agent has no thread, keeps no file descriptor, never uses the program's
//! allocator, and goes quiet on any failure. `tare-record` builds it with the `agent` profile and embeds it.

#![cfg_attr(panic = "abort", no_std)]

#[cfg(feature = "counting")]
extern crate alloc;

mod arch;
mod connection;
#[cfg(feature = "counting")]
mod counting;
mod lifecycle;
mod local;
mod memory;
mod modules;
mod patch;
mod python;
mod regions;
mod sampler;
mod signal;
mod spawn;
mod sys;
mod threads;

#[link(name = "c")]
unsafe extern "C" {}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}

/// AddressSanitizer refuses to start behind a preloaded library unless told that it may.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
