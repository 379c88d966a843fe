//! Hears of the statements of drivers that are written in C, by standing in for a few functions in their tables of methods.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use tare_wire::memory::Memory;

use crate::interpreter::cpython::{self, Object};
use crate::peek::Sure;
use crate::{interpreter, python};

const TYPE_METHODS: u16 = 232;
/// Of a `PyMethodDef`, which has a name, a function and its flags.
const METHOD_BYTES: u64 = 32;
const TAKES_TUPLE: u32 = 1;
const TAKES_ONE: u32 = 8;
const TAKES_ARRAY: u32 = 0x80;
/// The count of an array then comes one argument later.
const TAKES_CLASS: u32 = 0x200;

/// Every calling convention has at most so many arguments, all in registers.
type Method = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> Object;

/// Each function that was replaced, and its flags.
static REAL: [(AtomicUsize, AtomicUsize); 8] = [const { (AtomicUsize::new(0), AtomicUsize::new(0)) }; _];

const FIRST_OF_CONNECTIONS: usize = 5;
/// The last call of a connection's method. Some releases pass it on to the cursor's.
static LAST_OF_CONNECTION: AtomicU64 = AtomicU64::new(0);

/// # Safety
/// The GIL must be held.
pub unsafe fn hook_new() {
    // SAFETY: the caller vouches for the GIL.
    unsafe {
        hook::<0>(c"_sqlite3", c"Cursor", b"execute");
        hook::<1>(c"_sqlite3", c"Cursor", b"executemany");
        hook::<2>(c"_sqlite3", c"Cursor", b"executescript");
        hook::<3>(c"psycopg2._psycopg", c"cursor", b"execute");
        hook::<4>(c"psycopg2._psycopg", c"cursor", b"executemany");
        hook::<5>(c"_sqlite3", c"Connection", b"execute");
        hook::<6>(c"_sqlite3", c"Connection", b"executemany");
        hook::<7>(c"_sqlite3", c"Connection", b"executescript");
    }
}

/// # Safety
/// The GIL must be held.
unsafe fn hook<const N: usize>(module: &CStr, class: &CStr, name: &[u8]) -> Option<()> {
    (REAL[N].0.load(Relaxed) == 0).then_some(())?;
    let (objects, item) = (python::objects()?, cpython::ITEM.known()?);
    // SAFETY: a look-up sets no error, and checks that it is given a dictionary. Only a class of the expected kind is
    // looked into, whose table ends with a null name, and lies in its library's data.
    unsafe {
        let memory = &mut Sure::new();
        let module = item(cpython::MODULES.known()?(), module.as_ptr()) as u64;
        let class =
            objects.python.attribute(memory, Some(module).filter(|&it| it != 0)?, class.to_str().ok()?)?;
        objects.python.is_native_driver(memory, class).then_some(())?;
        let first = memory.field(objects.python.shifted(class), TYPE_METHODS)?;
        let mut methods = (first..).step_by(METHOD_BYTES as usize).map_while(|method| {
            let found = memory.word(method).filter(|&found| found != 0)?;
            Some((method, memory.c_text(found, &mut [0; 16]) == name))
        });
        let (method, _) = methods.find(|&(_, is_it)| is_it)?;
        REAL[N].1.store(memory.narrow_field(method, 16)? as usize, Relaxed);
        interpreter::replace(Some(method + 8), stand_in::<N> as Method as usize, &REAL[N].0);
    }
    Some(())
}

unsafe extern "C" fn stand_in<const N: usize>(a: usize, b: usize, c: usize, d: usize, e: usize) -> Object {
    // SAFETY: Python has called this in place of that function, which ignores the arguments that it does not have.
    unsafe {
        count(REAL[N].1.load(Relaxed) as u32, b as u64, c, N >= FIRST_OF_CONNECTIONS);
        core::mem::transmute::<usize, Method>(REAL[N].0.load(Relaxed))(a, b, c, d, e)
    }
}

/// # Safety
/// The GIL must be held, and the arguments must be a method's with these flags.
#[inline(never)]
unsafe fn count(flags: u32, arguments: u64, length: usize, is_connections: bool) -> Option<()> {
    // SAFETY: the caller vouches for the GIL.
    let mut hook = unsafe { super::context() }?;
    let first = match flags & (TAKES_TUPLE | TAKES_ONE | TAKES_ARRAY | TAKES_CLASS) {
        TAKES_TUPLE => hook.objects.python.element(&mut hook.memory, arguments, 0),
        TAKES_ONE => Some(arguments),
        TAKES_ARRAY if length > 0 => hook.memory.word(arguments),
        _ => None,
    };
    let first = first.unwrap_or(0);
    let call = tare_wire::mix(
        hook.objects.python.running_instruction(&mut hook.memory, hook.state).unwrap_or(0),
        first,
    );
    (LAST_OF_CONNECTION.swap(if is_connections { call } else { 0 }, Relaxed) != call || is_connections)
        .then_some(())?;
    hook.count_statement(|finder, memory| finder.note_argument(memory, first))
}
