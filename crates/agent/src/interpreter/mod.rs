//! Gets into a running interpreter, for the builds that hear of its calls: those for counting and for requests.
//!
//! An audit hook is the one way in that touches neither `sys.path` nor any module. It may be added only once the
//! interpreter has chosen its allocator, which later frees the hook. Start-up goes through `sys.modules` soon after
//! that, and drops the iterator. Code objects would not do: without the GIL, only the collector frees them.

// Each of the builds uses a part.
#![allow(dead_code)]

pub mod cpython;
pub mod events;

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use self::cpython::Object;
use crate::python;

pub type Deallocate = unsafe extern "C" fn(Object);

static REAL_DROP_ITERATOR: AtomicUsize = AtomicUsize::new(0);
static ON_ENTRY: AtomicUsize = AtomicUsize::new(0);

/// The address of a type's `tp_dealloc`.
pub fn deallocator(kind: u64) -> Option<u64> {
    Some(python::interpreter().filter(|_| kind != 0)?.shifted(kind) + 48)
}

fn iterator_deallocator() -> Option<u64> {
    deallocator(cpython::ITEMS_ITERATOR.load(Relaxed) as u64)
}

/// # Safety
/// `slot` must be a function pointer in a loaded library's static data, and `new` must do that function's job.
pub unsafe fn replace(slot: Option<u64>, new: usize, old: &AtomicUsize) {
    // SAFETY: static types and their tables are writable data.
    if let Some(slot) = slot.map(|slot| unsafe { AtomicUsize::from_ptr(slot as *mut usize) }) {
        old.store(slot.load(Relaxed), Relaxed);
        slot.store(new, Relaxed);
    }
}

/// `on_entry` is called once, with the GIL, and may add an audit hook.
pub fn wait_for_start(on_entry: unsafe fn()) {
    ON_ENTRY.store(on_entry as usize, Relaxed);
    // SAFETY: the wrapper calls the old function.
    unsafe { replace(iterator_deallocator(), drop_iterator as Deallocate as usize, &REAL_DROP_ITERATOR) }
}

unsafe extern "C" fn drop_iterator(iterator: Object) {
    let real = REAL_DROP_ITERATOR.load(Relaxed);
    // SAFETY: Python has called this, and both functions were stored with these types.
    unsafe {
        replace(iterator_deallocator(), real, &AtomicUsize::new(0));
        core::mem::transmute::<usize, Deallocate>(real)(iterator);
        core::mem::transmute::<usize, unsafe fn()>(ON_ENTRY.load(Relaxed))();
    }
}

/// # Safety
/// `event` must end in NUL.
#[inline]
pub unsafe fn is_event(event: *const c_char, name: &CStr) -> bool {
    // SAFETY: the comparison stops at the first byte that differs.
    (0..).zip(name.to_bytes_with_nul()).all(|(at, &byte)| unsafe { *event.add(at) } as u8 == byte)
}
