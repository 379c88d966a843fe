//! Counts small Python objects, which the interpreter carves from arenas without calling `malloc`.
//!
//! A sampled object is moved to a block from `malloc` before the program sees it. The interpreter hands any block that is
//! not its own to `free`, whose hook sees the end, so freeing all the others needs no hook.

mod type_cache;

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::session::{COUNT_COPIES, COUNT_MEMORY};
use tare_wire::shared::View;

use super::cpython::{
    self, Allocator, Context, DOMAINS, GET_ARENA_ALLOCATOR, SET_ALLOCATOR, SET_ARENA_ALLOCATOR,
};
use super::live::Block;
use super::{blocks, flags, reentry, rows, stacks};
use crate::local::local;
use crate::meter::AllocationMeter;

/// Larger objects go on to `malloc`.
const LARGEST_SMALL_OBJECT: usize = 512;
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
        let (get_arenas, set_arenas) = (GET_ARENA_ALLOCATOR.known()?, SET_ARENA_ALLOCATOR.known()?);
        let (allocators, set) = (cpython::allocators()?, SET_ALLOCATOR.known()?);
        let mut arenas = core::mem::MaybeUninit::<ArenaAllocator>::uninit();
        get_arenas(arenas.as_mut_ptr().cast());
        let (first, arenas) = REAL.call_once(|| (allocators[0], arenas.assume_init()));
        for (domain, allocator) in DOMAINS.into_iter().zip(allocators) {
            if core::ptr::fn_addr_eq(allocator.malloc, first.malloc) {
                set(domain, core::ptr::from_ref(&Allocator { malloc, calloc, realloc, ..allocator }).cast());
            }
        }
        type_cache::locate();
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

/// The allocator hands out multiples of 16 bytes.
#[inline(always)]
fn taken_bytes(size: usize) -> u64 {
    (size as u64).wrapping_add(15) & !15
}

/// Whether a region counts every object. A run for leaks alone must be light, and goes by the samples.
#[inline(always)]
fn counts_each() -> bool {
    flags::has(COUNT_COPIES) && local().lane.get().is_some()
}

#[inline(always)]
fn is_picked(size: usize) -> bool {
    size <= LARGEST_SMALL_OBJECT && (counts_each() || !METER.0.lets_pass(taken_bytes(size)))
}

/// `real` makes the object.
#[inline(always)]
fn sample(context: Context, size: usize, real: impl FnOnce() -> *mut c_void) -> *mut c_void {
    let (weight, before) = (METER.0.weigh(taken_bytes(size)), local().allocation_meter.reading());
    let object = real();
    // One that has shrunk to this size is in a block from `malloc`, and has had its chance there.
    let is_in_arena = !object.is_null() && local().allocation_meter.reading() == before;
    let Some(view) = flags::measuring(COUNT_MEMORY).filter(|_| is_in_arena) else { return object };
    blocks::count_in_region(
        &view.shared.regions,
        if counts_each() { 1 } else { weight / taken_bytes(size.max(1)) },
    );
    if weight > 0 { follow(view, context, object, Block::new(size as u64, weight, 0)) } else { object }
}

/// Returns the object's new address.
fn follow(view: &View, context: Context, object: *mut c_void, block: Block) -> *mut c_void {
    let resize = |object, size| {
        // SAFETY: the object is this allocator's, and nobody has its address yet. If that fails it stays as it is.
        Some(unsafe { (real().0.realloc)(context, object, size) }).filter(|moved| !moved.is_null())
    };
    let reading = local().allocation_meter.reading();
    local().inner_block.set(0);
    let object = reentry::inside_allocator(|| {
        resize(object, LARGEST_SMALL_OBJECT + 1)
            .map_or(object, |large| resize(large, block.size as usize).unwrap_or(large))
    });
    local().allocation_meter.turn_back_to(reading);
    // The debugging allocator puts a header in front of the object, and mimalloc never calls `realloc`.
    let start = local().inner_block.get();
    if (object as u64).wrapping_sub(start) < LARGEST_SMALL_OBJECT as u64 {
        blocks::add(view, start, block, block.size);
        type_cache::watch(object as u64, start, block.size);
    } else if let Some(row) = stacks::row().and_then(rows::get) {
        row.amount.fetch_add(block.weight, Relaxed);
    }
    object
}

/// These run tens of millions of times a second, so all but the picked calls end in a jump.
macro_rules! wrappers {
    ($($name:ident($($argument:ident: $kind:ty),*) => $size:expr;)*) => {
        $(unsafe extern "C" fn $name(context: Context, $($argument: $kind),*) -> *mut c_void {
            #[cold]
            #[inline(never)]
            extern "C" fn picked(context: Context, $($argument: $kind),*) -> *mut c_void {
                // SAFETY: the arguments are passed on as they came.
                sample(context, $size, || unsafe { (real().0.$name)(context, $($argument),*) })
            }
            if is_picked($size) {
                return picked(context, $($argument),*);
            }
            // SAFETY: as above.
            unsafe { (real().0.$name)(context, $($argument),*) }
        })*
    };
}

wrappers! {
    malloc(size: usize) => size;
    // The interpreter has refused a product that overflows.
    calloc(count: usize, each: usize) => count.wrapping_mul(each);
    realloc(old: *mut c_void, size: usize) => size;
}

/// A region's peak has the arenas; all else counts the objects in them. The hook on `munmap` sees it go.
unsafe extern "C" fn allocate_arena(context: Context, size: usize) -> *mut c_void {
    // The interpreter's frame stack comes from here too, in small pieces, in the middle of a call.
    const SMALLEST_ARENA: usize = 256 << 10;
    // SAFETY: the arguments are passed on as they came.
    let arena = reentry::inside_allocator(|| unsafe { (real().1.allocate)(context, size) });
    if let Some(view) = flags::measuring(COUNT_MEMORY).filter(|_| !arena.is_null() && size >= SMALLEST_ARENA)
    {
        let region = blocks::count_in_region(&view.shared.regions, 0);
        blocks::add(view, arena as u64, Block::new(size as u64, 0, region), 0);
    }
    arena
}
