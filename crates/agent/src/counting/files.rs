//! Which file a descriptor is. The answer is kept until a hook sees the descriptor closed or replaced.

use core::ffi::{CStr, c_int, c_uint, c_void};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tare_wire::mix;
use tare_wire::record::Record;
use tare_wire::shared::View;

use super::{Map, real_functions, reset, rows};
use crate::connection::write_patiently;
use crate::sys::{self, Lock};

/// One more than a descriptor in the high half, and its file's row in the low.
static DESCRIPTORS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

struct Files {
    /// By a hash of the path.
    rows: Map<u64, u32>,
    path: [u8; 4096],
}

const fn empty() -> Files {
    Files { rows: Map::with_hasher(rustc_hash::FxBuildHasher), path: [0; 4096] }
}

static FILES: Lock<Files> = Lock::new(empty());

pub fn forget() {
    reset(&FILES, empty());
    forget_descriptor(None);
}

fn known(file: c_int) -> &'static AtomicU64 {
    &DESCRIPTORS[file as usize % DESCRIPTORS.len()]
}

/// `None` stands for all of them.
fn forget_descriptor(file: Option<c_int>) {
    match file {
        Some(file) => known(file).store(0, Relaxed),
        None => DESCRIPTORS.iter().for_each(|known| known.store(0, Relaxed)),
    }
}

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

#[inline]
pub fn row(view: &View, file: c_int) -> Option<u32> {
    let (tag, known) = (u64::try_from(file).ok()? + 1, known(file));
    let entry = known.load(Relaxed);
    if entry >> 32 == tag {
        return Some(entry as u32);
    }
    look_up(view, file).inspect(|&row| known.store(tag << 32 | u64::from(row), Relaxed))
}

#[cold]
fn look_up(view: &View, file: c_int) -> Option<u32> {
    let Files { rows, path } = &mut *FILES.lock();
    // Each pipe and socket has a number of its own, which would give a server a row for every connection.
    let path: &[u8] = match sys::read_link(link_name(file, &mut [0; 32]), path) {
        [] => return None,
        path if path.starts_with(b"pipe:") => b"[pipe]",
        path if path.starts_with(b"socket:") => b"[socket]",
        path => path,
    };
    let key = path.iter().fold(0, |key, &byte| mix(key, byte.into()));
    rows.get(&key).copied().or_else(|| {
        rows.try_reserve(1).ok()?;
        let row = rows::new_row(view)?;
        write_patiently(view, &Record::FileRow { row, path });
        Some(*rows.entry(key).or_insert(row))
    })
}

fn link_name(file: c_int, buffer: &mut [u8; 32]) -> &CStr {
    let places = (0..=file.checked_ilog10().unwrap_or(0)).rev();
    let digits = places.map(|place| b'0' + (file / 10i32.pow(place) % 10) as u8);
    buffer.iter_mut().zip(b"/proc/self/fd/".iter().copied().chain(digits)).for_each(|(to, from)| *to = from);
    CStr::from_bytes_until_nul(buffer).unwrap_or_default()
}
