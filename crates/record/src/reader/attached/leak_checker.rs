//! Recognises LeakSanitizer, which AddressSanitizer includes. It traces its own process, and ends the program with an error if
//! tare holds a thread just then. Nothing announces that moment in time, so such a process is never stopped.

use super::family::stat;
use crate::native::{Binaries, Mappings};

/// Its allocator reserves more than this before `main`, so few other programs need to be searched.
const RESERVED_BYTES: u64 = 1 << 40;
/// A younger process may be yet to reserve that.
const STARTED_NS: u64 = 1_000_000_000;
/// Symbols can be stripped, but its messages stay.
const MESSAGE: &[u8] = b"LeakSanitizer has encountered a fatal error";

/// `None` while it is too early to say.
pub fn is_in(pid: u32, age_ns: u64) -> Option<bool> {
    if stat(pid)?.vsize < RESERVED_BYTES {
        return (age_ns > STARTED_NS).then_some(false);
    }
    let (mappings, binaries) = (Mappings::new(pid), &mut Binaries::default());
    let candidates = ["libasan.", "liblsan.", "libclang_rt."]
        .into_iter()
        .flat_map(|name| mappings.executable_and(name, binaries));
    let mut constants = candidates.filter_map(|(_, binary)| binary.section(".rodata"));
    Some(constants.any(|bytes| memchr::memmem::find(&bytes, MESSAGE).is_some()))
}
