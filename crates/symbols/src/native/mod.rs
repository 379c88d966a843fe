//! Native code: binaries, their symbols, and unwinding.

mod arch;
mod binary;
mod built_ins;
pub mod bundled;
mod bytes;
mod debug_info;
mod elf;
mod file;
mod frame_pointer;
mod gdb_jit;
pub mod home;
pub mod interpreter;
mod loaded;
mod mappings;
mod maps;
pub mod names;
mod overloads;
pub mod perf_map;
mod section;
mod space;
mod symbols;
mod unwind;
mod unwind_table;

pub use binary::{Binaries, Binary, Role};
pub use debug_info::Location;
pub use file::in_a_burst;
pub use gdb_jit::GdbJit;
pub use mappings::Mappings;
pub use maps::maps;
pub use space::AddressSpace;
pub use unwind::{MOST_FRAMES, NativeFrame, Unwinder};

/// Stands for the file of a function that was compiled as the program ran.
const JIT_FILE: &str = "[jit]";
