//! Counts Python's objects by wrapping its allocators as `malloc` is, large blocks and frees included.
//!
//! That is slower than `objects.rs`, and serves where that cannot: when every allocation counts, and without the GIL,
//! where the collector finds objects by walking mimalloc's heaps, so that none can be moved.

use core::ffi::c_void;
use core::ops::Range;

use super::blocks;
use super::cpython::{self, Allocator, Context, DOMAINS, SET_ALLOCATOR};
use crate::peek::Peek;
use crate::{modules, python};

static REAL: spin::Once<[Allocator; 2]> = spin::Once::new();
static CODE: spin::Once<Range<u64>> = spin::Once::new();

pub fn locate(peek: &mut Peek) {
    let is_free_threaded = python::interpreter().is_some_and(|python| python.is_free_threaded());
    let function = SET_ALLOCATOR.known().filter(|_| is_free_threaded);
    if let Some(code) = function.and_then(|function| modules::around(peek, function as usize as u64)) {
        CODE.call_once(|| code);
    }
}

/// Whether this is an address in a free-threaded interpreter's own code.
pub fn is_pythons(caller: u64) -> bool {
    CODE.get().is_some_and(|code| code.contains(&caller))
}

pub fn start() {
    let Some((real, set)) = cpython::allocators().zip(SET_ALLOCATOR.known()) else { return };
    let [memory, objects] = *REAL.call_once(|| real);
    for (domain, allocator) in DOMAINS.into_iter().zip([wrapped::<0>(memory), wrapped::<1>(objects)]) {
        // SAFETY: the function copies the structure. Each wrapper passes its call on, so blocks from before are freed as ever.
        unsafe { set(domain, (&raw const allocator).cast()) };
    }
}

fn wrapped<const DOMAIN: usize>(Allocator { context, .. }: Allocator) -> Allocator {
    Allocator {
        context,
        malloc: malloc::<DOMAIN>,
        calloc: calloc::<DOMAIN>,
        realloc: realloc::<DOMAIN>,
        free: free::<DOMAIN>,
    }
}

#[inline(always)]
fn real(domain: usize) -> &'static Allocator {
    // SAFETY: the wrappers are installed only after it is set.
    unsafe { &REAL.get_unchecked()[domain] }
}

unsafe extern "C" fn malloc<const DOMAIN: usize>(context: Context, size: usize) -> *mut c_void {
    // SAFETY: the arguments are passed on as they came.
    blocks::allocate(size, || unsafe { (real(DOMAIN).malloc)(context, size) } as usize) as _
}

unsafe extern "C" fn calloc<const DOMAIN: usize>(context: Context, count: usize, each: usize) -> *mut c_void {
    // SAFETY: as above.
    blocks::allocate(count.saturating_mul(each), || unsafe { (real(DOMAIN).calloc)(context, count, each) }
        as usize) as _
}

unsafe extern "C" fn realloc<const DOMAIN: usize>(
    context: Context,
    old: *mut c_void,
    size: usize,
) -> *mut c_void {
    // SAFETY: as above.
    let resize = || unsafe { (real(DOMAIN).realloc)(context, old, size) } as usize;
    // Unlike libc's, it never frees.
    blocks::reallocate(old as usize, size.max(1), resize) as _
}

unsafe extern "C" fn free<const DOMAIN: usize>(context: Context, block: *mut c_void) {
    if blocks::may_be_block(block as usize) {
        blocks::freeing(block as usize);
    }
    // SAFETY: as above.
    unsafe { (real(DOMAIN).free)(context, block) }
}
