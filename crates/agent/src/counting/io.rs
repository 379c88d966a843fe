//! Hooks for reads, writes and seeks. C's stdio calls the kernel without them, and shows as unattributed.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use tare_wire::mix;
use tare_wire::record::Record;
use tare_wire::session::COUNT_IO;
use tare_wire::shared::View;

use super::{Hook, Map, real_functions, reset, rows};
use crate::arch::syscall;
use crate::connection::write_patiently;
use crate::sys::{self, Lock};

#[derive(Clone, Copy)]
enum Operation {
    Read,
    Write,
    Seek,
    /// The kernel counts it as both a read and a write.
    Transfer {
        to: c_int,
    },
}

/// The real call is outside the hook: it may block for long, and cancellation may unwind through it.
macro_rules! hooks {
    ($($real:ident = $symbol:literal $name:ident($($argument:ident: $kind:ty),*) => $file:ident, $operation:expr;)*) => {
        real_functions! {
            CLOSE = c"close": fn(c_int) -> c_int;
            $($real = $symbol: fn($($kind),*) -> isize;)*
        }
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> isize {
            // SAFETY: the arguments are passed on as they came.
            let result = $real.get().map_or(-1, |real| unsafe { real($($argument),*) });
            count($file, $operation, result);
            result
        })*
    };
}

type Data = *mut c_void;

hooks! {
    READ = c"read" read(file: c_int, data: Data, size: usize) => file, Operation::Read;
    READ_CHK = c"__read_chk" __read_chk(file: c_int, data: Data, size: usize, room: usize) => file, Operation::Read;
    PREAD = c"pread" pread(file: c_int, data: Data, size: usize, at: i64) => file, Operation::Read;
    PREAD64 = c"pread64" pread64(file: c_int, data: Data, size: usize, at: i64) => file, Operation::Read;
    PREAD_CHK = c"__pread_chk" __pread_chk(file: c_int, data: Data, size: usize, at: i64, room: usize) => file, Operation::Read;
    PREAD64_CHK = c"__pread64_chk" __pread64_chk(file: c_int, data: Data, size: usize, at: i64, room: usize) => file, Operation::Read;
    READV = c"readv" readv(file: c_int, parts: Data, count: c_int) => file, Operation::Read;
    PREADV = c"preadv" preadv(file: c_int, parts: Data, count: c_int, at: i64) => file, Operation::Read;
    PREADV64 = c"preadv64" preadv64(file: c_int, parts: Data, count: c_int, at: i64) => file, Operation::Read;
    PREADV2 = c"preadv2" preadv2(file: c_int, parts: Data, count: c_int, at: i64, flags: c_int) => file, Operation::Read;
    PREADV64V2 = c"preadv64v2" preadv64v2(file: c_int, parts: Data, count: c_int, at: i64, flags: c_int) => file, Operation::Read;
    WRITE = c"write" write(file: c_int, data: Data, size: usize) => file, Operation::Write;
    PWRITE = c"pwrite" pwrite(file: c_int, data: Data, size: usize, at: i64) => file, Operation::Write;
    PWRITE64 = c"pwrite64" pwrite64(file: c_int, data: Data, size: usize, at: i64) => file, Operation::Write;
    WRITEV = c"writev" writev(file: c_int, parts: Data, count: c_int) => file, Operation::Write;
    PWRITEV = c"pwritev" pwritev(file: c_int, parts: Data, count: c_int, at: i64) => file, Operation::Write;
    PWRITEV64 = c"pwritev64" pwritev64(file: c_int, parts: Data, count: c_int, at: i64) => file, Operation::Write;
    PWRITEV2 = c"pwritev2" pwritev2(file: c_int, parts: Data, count: c_int, at: i64, flags: c_int) => file, Operation::Write;
    PWRITEV64V2 = c"pwritev64v2" pwritev64v2(file: c_int, parts: Data, count: c_int, at: i64, flags: c_int) => file, Operation::Write;
    LSEEK = c"lseek" lseek(file: c_int, at: i64, whence: c_int) => file, Operation::Seek;
    LSEEK64 = c"lseek64" lseek64(file: c_int, at: i64, whence: c_int) => file, Operation::Seek;
    SENDFILE = c"sendfile" sendfile(to: c_int, file: c_int, at: Data, size: usize) => file, Operation::Transfer { to };
    SENDFILE64 = c"sendfile64" sendfile64(to: c_int, file: c_int, at: Data, size: usize) => file, Operation::Transfer { to };
    COPY_RANGE = c"copy_file_range" copy_file_range(file: c_int, at: Data, to: c_int, to_at: Data, size: usize, flags: u32) => file, Operation::Transfer { to };
}

/// The file that a descriptor was last seen to be. libc closes some unseen, so its inode is checked each time.
struct Known {
    /// Zero after a `close`, since a new file may well get both the descriptor and the inode of a deleted one.
    identity: AtomicU64,
    row: AtomicU32,
}

static DESCRIPTORS: [Known; 1024] =
    [const { Known { identity: AtomicU64::new(0), row: AtomicU32::new(0) } }; 1024];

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
    DESCRIPTORS.iter().for_each(|known| known.identity.store(0, Relaxed));
}

fn known(file: c_int) -> &'static Known {
    &DESCRIPTORS[file as usize % DESCRIPTORS.len()]
}

#[unsafe(no_mangle)]
unsafe extern "C" fn close(file: c_int) -> c_int {
    known(file).identity.store(0, Relaxed);
    // SAFETY: the argument is passed on as it came.
    CLOSE.get().map_or(-1, |real| unsafe { real(file) })
}

#[inline(never)]
fn count(file: c_int, operation: Operation, result: isize) {
    let Some(hook) = Hook::measuring(COUNT_IO) else { return };
    let Some(file_row) = row_of_file(hook.view, file) else { return };
    let (stack_row, bytes) = (rows::of_this_stack(hook.view), result.max(0) as u64);
    let add = |operation, file_row| {
        for row in [stack_row, file_row].into_iter().filter_map(|row| rows::get(hook.view, row)) {
            let (calls, total) = match operation {
                Operation::Read | Operation::Transfer { .. } => (&row.reads, Some(&row.read_bytes)),
                Operation::Write => (&row.writes, Some(&row.written_bytes)),
                Operation::Seek => (&row.seeks, None),
            };
            calls.fetch_add(1, Relaxed);
            total.into_iter().for_each(|total| _ = total.fetch_add(bytes, Relaxed));
        }
    };
    add(operation, Some(file_row));
    if let Operation::Transfer { to } = operation {
        add(Operation::Write, row_of_file(hook.view, to));
    }
}

fn row_of_file(view: &View, file: c_int) -> Option<u32> {
    // SAFETY: zeros are a valid `stat`, and it is writable.
    let status = unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        (syscall(libc::SYS_fstat, [file as usize, &raw mut status as usize]) == 0).then_some(status)?
    };
    let (known, identity) = (known(file), mix(mix(file as u64, status.st_dev), status.st_ino) | 1);
    let mut files = FILES.lock();
    if known.identity.load(Relaxed) == identity {
        return Some(known.row.load(Relaxed));
    }
    let Files { rows, path } = &mut *files;
    // Each pipe and socket has a number of its own, which would give a server a row for every connection.
    let path = match status.st_mode & libc::S_IFMT {
        libc::S_IFSOCK => b"[socket]",
        _ => Some(sys::read_link(link_name(file, &mut [0; 32]), path))
            .filter(|path| !path.starts_with(b"pipe:"))
            .unwrap_or(b"[pipe]"),
    };
    let key = path.iter().fold(0, |key, &byte| mix(key, byte.into()));
    let row = rows.get(&key).copied().or_else(|| {
        rows.try_reserve(1).ok()?;
        let row = rows::new_row(view)?;
        write_patiently(view, &Record::FileRow { row, path });
        Some(*rows.entry(key).or_insert(row))
    })?;
    known.row.store(row, Relaxed);
    known.identity.store(identity, Relaxed);
    Some(row)
}

fn link_name(file: c_int, buffer: &mut [u8; 32]) -> &CStr {
    let places = (0..=file.checked_ilog10().unwrap_or(0)).rev();
    let digits = places.map(|place| b'0' + (file / 10i32.pow(place) % 10) as u8);
    buffer.iter_mut().zip(b"/proc/self/fd/".iter().copied().chain(digits)).for_each(|(to, from)| *to = from);
    CStr::from_bytes_until_nul(buffer).unwrap_or_default()
}
