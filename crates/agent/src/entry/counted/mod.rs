//! The hooks of the counting run. Each passes its call on to whichever definition comes next.

mod allocations;
#[cfg(feature = "copies")]
mod copies;
mod descriptors;
mod io;
mod mappings;

/// Finds the real functions while that takes no lock: later a hook may be called from a signal handler.
pub fn prepare() {
    allocations::prepare();
    mappings::prepare();
    #[cfg(feature = "copies")]
    copies::prepare();
    io::prepare();
    descriptors::prepare();
}
