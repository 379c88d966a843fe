//! Tells the real allocator's own calls from the program's.

use crate::arch;
use crate::local::local;

/// Whether this is the real allocator's own call, such as its `mmap`, which must not be counted a second time.
///
/// It goes by the stack pointer, since a flag would stay set for good after a jump out of the allocator.
#[inline(always)]
pub fn is_inside_allocator() -> bool {
    const DEEPEST_BYTES: u64 = 32 << 10;
    (1..DEEPEST_BYTES).contains(&local().allocator_frame.get().wrapping_sub(arch::stack_pointer()))
}

#[inline(always)]
pub fn inside_allocator<T>(real: impl FnOnce() -> T) -> T {
    local().allocator_frame.set(arch::stack_pointer());
    let result = real();
    local().allocator_frame.set(0);
    result
}
