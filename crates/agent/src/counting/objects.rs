//! Counts small Python objects, which the interpreter carves from arenas without calling `malloc`.
//!
//! An object adds to the bytes that its line allocated. Resident memory is followed by the arena: it belongs
//! to the line that needed a new one, which over many arenas is in proportion to what each line keeps.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::session::COUNT_MEMORY;

use super::cpython::{GET_ALLOCATOR, GET_ARENA_ALLOCATOR, SET_ALLOCATOR, SET_ARENA_ALLOCATOR};
use super::live::Block;
use super::{blocks, flags, rows, stacks};
use crate::meter::AllocationMeter;

/// Larger objects go on to `malloc`.
const LARGEST_SMALL_OBJECT: usize = 512;
/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`, which share one allocator.
const DOMAINS: [c_int; 2] = [1, 2];

type Context = *mut c_void;

/// `PyMemAllocatorEx`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Allocator {
    context: usize,
    malloc: unsafe extern "C" fn(Context, usize) -> *mut c_void,
    calloc: unsafe extern "C" fn(Context, usize, usize) -> *mut c_void,
    realloc: usize,
    free: usize,
}

/// `PyObjectArenaAllocator`.
#[repr(C)]
#[derive(Clone, Copy)]
struct ArenaAllocator {
    context: usize,
    allocate: unsafe extern "C" fn(Context, usize) -> *mut c_void,
    free: usize,
}

/// One for the process, which is quicker to reach than a thread's own.
struct SharedMeter(AllocationMeter);

// SAFETY: these allocators are called with the GIL held. Interpreters with a GIL each can race on the meter's
// two words, which at worst moves a sample.
unsafe impl Sync for SharedMeter {}

static METER: SharedMeter = SharedMeter(AllocationMeter::new());
static REAL: spin::Once<(Allocator, ArenaAllocator)> = spin::Once::new();

pub fn start() {
    // With `malloc` as the object allocator, its hook sees everything.
    if crate::loader::variable(c"PYTHONMALLOC").is_some_and(|name| name.starts_with(b"malloc")) {
        return;
    }
    // SAFETY: each function fills or copies its structure, and the GIL is held. The context
    // and the functions that free stay as they are, so blocks from before are freed as ever.
    let wrap = || unsafe {
        let (get, set) = (GET_ALLOCATOR.known()?, SET_ALLOCATOR.known()?);
        let (get_arenas, set_arenas) = (GET_ARENA_ALLOCATOR.known()?, SET_ARENA_ALLOCATOR.known()?);
        let allocators = DOMAINS.map(|domain| {
            let mut allocator = core::mem::MaybeUninit::<Allocator>::uninit();
            get(domain, allocator.as_mut_ptr().cast());
            allocator.assume_init()
        });
        let mut arenas = core::mem::MaybeUninit::<ArenaAllocator>::uninit();
        get_arenas(arenas.as_mut_ptr().cast());
        let (first, arenas) = REAL.call_once(|| (allocators[0], arenas.assume_init()));
        for (domain, allocator) in DOMAINS.into_iter().zip(allocators) {
            if core::ptr::fn_addr_eq(allocator.malloc, first.malloc) {
                set(domain, core::ptr::from_ref(&Allocator { malloc, calloc, ..allocator }).cast());
            }
        }
        set_arenas(core::ptr::from_ref(&ArenaAllocator { allocate: allocate_arena, ..*arenas }).cast());
        Some(())
    };
    wrap();
}

#[inline(always)]
fn real() -> &'static (Allocator, ArenaAllocator) {
    // SAFETY: the wrappers are installed only after it is set.
    unsafe { REAL.get_unchecked() }
}

#[inline(always)]
fn meter(size: usize) {
    // The allocator hands out multiples of 16 bytes.
    let weight =
        if size <= LARGEST_SMALL_OBJECT { METER.0.weigh(size.next_multiple_of(16) as u64) } else { 0 };
    if weight != 0 {
        count(weight);
    }
}

#[cold]
fn count(weight: u64) {
    if flags::measuring(COUNT_MEMORY).is_some()
        && let Some(row) = stacks::row().and_then(rows::get)
    {
        row.amount.fetch_add(weight, Relaxed);
    }
}

unsafe extern "C" fn malloc(context: Context, size: usize) -> *mut c_void {
    meter(size);
    // SAFETY: the arguments are passed on as they came.
    unsafe { (real().0.malloc)(context, size) }
}

unsafe extern "C" fn calloc(context: Context, count: usize, each: usize) -> *mut c_void {
    meter(count.saturating_mul(each));
    // SAFETY: the arguments are passed on as they came.
    unsafe { (real().0.calloc)(context, count, each) }
}

/// Its bytes count as allocated when objects take them. The hook on `munmap` sees it go.
unsafe extern "C" fn allocate_arena(context: Context, size: usize) -> *mut c_void {
    // The interpreter's frame stack comes from here too, in small pieces, in the middle of a call.
    const SMALLEST_ARENA: usize = 256 << 10;
    // SAFETY: the arguments are passed on as they came.
    let arena = blocks::inside_allocator(|| unsafe { (real().1.allocate)(context, size) });
    if let Some(view) = flags::measuring(COUNT_MEMORY).filter(|_| !arena.is_null() && size >= SMALLEST_ARENA)
    {
        let region = blocks::count_in_region(&view.shared.regions);
        blocks::add(
            view,
            arena as u64,
            Block { size: size as u64, weight: size as u64, row: None, region },
            0,
        );
    }
    arena
}
