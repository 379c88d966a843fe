//! Counts small Python objects, which the interpreter carves from arenas without calling `malloc`.
//!
//! An object adds to the bytes that its line allocated. Resident memory is followed by the arena: it belongs
//! to the line that needed a new one, which over many arenas is in proportion to what each line keeps.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::session::COUNT_MEMORY;

use super::blocks::{self, Block};
use super::cpython::function;
use super::{AllocationMeter, Hook, rows};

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
    if crate::sys::variable(c"PYTHONMALLOC").is_some_and(|name| name.starts_with("malloc")) {
        return;
    }
    // SAFETY: these are the functions' signatures, each fills its structure, and the GIL is held. The context
    // and the functions that free stay as they are, so blocks from before are freed as ever.
    let wrap = || unsafe {
        let get = function!(c"PyMem_GetAllocator" as unsafe extern "C" fn(c_int, *mut Allocator))?;
        let set = function!(c"PyMem_SetAllocator" as unsafe extern "C" fn(c_int, &Allocator))?;
        let get_arenas =
            function!(c"PyObject_GetArenaAllocator" as unsafe extern "C" fn(*mut ArenaAllocator))?;
        let set_arenas = function!(c"PyObject_SetArenaAllocator" as unsafe extern "C" fn(&ArenaAllocator))?;
        let allocators = DOMAINS.map(|domain| {
            let mut allocator = core::mem::MaybeUninit::uninit();
            get(domain, allocator.as_mut_ptr());
            allocator.assume_init()
        });
        let mut arenas = core::mem::MaybeUninit::uninit();
        get_arenas(arenas.as_mut_ptr());
        let (first, arenas) = REAL.call_once(|| (allocators[0], arenas.assume_init()));
        for (domain, allocator) in DOMAINS.into_iter().zip(allocators) {
            if core::ptr::fn_addr_eq(allocator.malloc, first.malloc) {
                set(domain, &Allocator { malloc, calloc, ..allocator });
            }
        }
        set_arenas(&ArenaAllocator { allocate: allocate_arena, ..*arenas });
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
    if let Some(hook) = Hook::measuring(COUNT_MEMORY)
        && let Some(row) = rows::get(hook.view, rows::of_this_stack(hook.view))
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
    let hook = Hook::measuring(COUNT_MEMORY);
    // SAFETY: the arguments are passed on as they came.
    let arena = unsafe { (real().1.allocate)(context, size) };
    if let Some(hook) = hook.filter(|_| !arena.is_null() && size >= SMALLEST_ARENA) {
        let region = blocks::count_in_region(&hook.view.shared.regions);
        blocks::add(
            hook.view,
            arena as u64,
            Block { size: size as u64, weight: size as u64, row: None, region },
            0,
        );
    }
    arena
}
