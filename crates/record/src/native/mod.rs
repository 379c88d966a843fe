//! Native code: binaries, their symbols, and unwinding.

mod binary;
mod bytes;
mod debug_info;
pub mod home;
pub mod names;
mod symbols;
mod unwind;

pub use binary::{Binaries, Binary, Role};
pub use debug_info::Location;
pub use unwind::{AddressSpace, MOST_FRAMES, NativeFrame, Unwinder};
