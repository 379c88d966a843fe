//! Hooks for the calls that close or replace a descriptor.

use core::ffi::{c_int, c_uint, c_void};

use crate::counting::forget_descriptor;
use crate::loader::real_functions;

/// Forgets both before and after the call, since another thread may use the number in between.
macro_rules! closers {
    ($($real:ident = $symbol:literal $name:ident($($argument:ident: $kind:ty),*) => $file:expr;)*) => {
        real_functions! { $($real = $symbol: fn($($kind),*) -> isize;)* }
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> isize {
            let file = $file;
            forget_descriptor(file);
            // SAFETY: the arguments are passed on as they came, and so is the whole register of the result.
            let result = $real.get().map_or(-1, |real| unsafe { real($($argument),*) });
            forget_descriptor(file);
            result
        })*
    };
}

type Pointer = *mut c_void;

closers! {
    CLOSE = c"close" close(file: c_int) => Some(file);
    DUP2 = c"dup2" dup2(from: c_int, file: c_int) => Some(file);
    DUP3 = c"dup3" dup3(from: c_int, file: c_int, flags: c_int) => Some(file);
    FCLOSE = c"fclose" fclose(stream: Pointer) => None;
    PCLOSE = c"pclose" pclose(stream: Pointer) => None;
    FREOPEN = c"freopen" freopen(path: Pointer, mode: Pointer, stream: Pointer) => None;
    FREOPEN64 = c"freopen64" freopen64(path: Pointer, mode: Pointer, stream: Pointer) => None;
    CLOSEDIR = c"closedir" closedir(folder: Pointer) => None;
    CLOSE_RANGE = c"close_range" close_range(first: c_uint, last: c_uint, flags: c_int) => None;
    CLOSEFROM = c"closefrom" closefrom(first: c_int) => None;
}
