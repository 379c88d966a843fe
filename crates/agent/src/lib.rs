//! The library that tare preloads into a profiled program, or that `tare.profile()` loads into one.
//!
//! The program is sacred. The agent has no thread, keeps no file descriptor, never uses the program's
//! allocator, waits for nothing, and goes quiet on any failure. `tare-record` builds and embeds it.
//!
//! Each layer uses only those after it:
//!
//! 1. `entry`: every symbol that the program, the loader or the kernel calls.
//! 2. `lifecycle`, `launch` and `sampler`.
//! 3. `counting` and `requests`, each through its `mod.rs` alone, and `interpreter` below both.
//! 4. What they share: threads, signals, regions, modules, sandboxes, Python, workspaces and the connection to tare.
//! 5. `loader`, `arguments`, `space`, `sys`, and `arch`, which has all that is particular to x86-64.

#![cfg_attr(panic = "abort", no_std)]
// The unit tests leave out `entry`, whose hooks would take over their process, and so most of the code has no caller.
#![cfg_attr(test, allow(dead_code, unused_imports, unused_macros))]

mod arch;
mod arguments;
mod connection;
#[cfg(feature = "counting")]
mod counting;
#[cfg(not(test))]
mod entry;
#[cfg(feature = "interpreter")]
mod interpreter;
mod launch;
mod lifecycle;
mod loader;
mod local;
#[cfg(feature = "counting")]
mod meter;
mod modules;
mod own_file;
mod patch;
mod peek;
mod python;
mod regions;
#[cfg(feature = "requests")]
mod requests;
mod sampler;
mod sandbox;
mod signal;
mod signal_stack;
mod space;
mod sys;
mod threads;
mod timer;
mod workspace;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    workspace::abandon()
}
