//! Hooks for reads, writes and seeks. C's stdio calls the kernel without them, and shows as unattributed.

use core::ffi::{c_int, c_void};

use crate::counting::{Operation, count_io};
use crate::loader::real_functions;

/// Nothing is held across the real call: it may block for long, and cancellation may unwind through it.
macro_rules! hooks {
    ($($real:ident = $symbol:literal $name:ident($($argument:ident: $kind:ty),*) => $file:ident, $operation:expr;)*) => {
        real_functions! {
            $($real = $symbol: fn($($kind),*) -> isize;)*
        }
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> isize {
            // SAFETY: the arguments are passed on as they came.
            let result = $real.get().map_or(-1, |real| unsafe { real($($argument),*) });
            count_io($file, $operation, result);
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
    RECV = c"recv" recv(file: c_int, data: Data, size: usize, flags: c_int) => file, Operation::Receive { flags };
    RECV_CHK = c"__recv_chk" __recv_chk(file: c_int, data: Data, size: usize, room: usize, flags: c_int) => file, Operation::Receive { flags };
    RECVFROM = c"recvfrom" recvfrom(file: c_int, data: Data, size: usize, flags: c_int, peer: Data, length: Data) => file, Operation::Receive { flags };
    RECVFROM_CHK = c"__recvfrom_chk" __recvfrom_chk(file: c_int, data: Data, size: usize, room: usize, flags: c_int, peer: Data, length: Data) => file, Operation::Receive { flags };
    RECVMSG = c"recvmsg" recvmsg(file: c_int, message: Data, flags: c_int) => file, Operation::Receive { flags };
    SEND = c"send" send(file: c_int, data: Data, size: usize, flags: c_int) => file, Operation::Send;
    SENDTO = c"sendto" sendto(file: c_int, data: Data, size: usize, flags: c_int, peer: Data, length: u32) => file, Operation::Send;
    SENDMSG = c"sendmsg" sendmsg(file: c_int, message: Data, flags: c_int) => file, Operation::Send;
    LSEEK = c"lseek" lseek(file: c_int, at: i64, whence: c_int) => file, Operation::Seek;
    LSEEK64 = c"lseek64" lseek64(file: c_int, at: i64, whence: c_int) => file, Operation::Seek;
    SENDFILE = c"sendfile" sendfile(to: c_int, file: c_int, at: Data, size: usize) => file, Operation::Transfer { to };
    SENDFILE64 = c"sendfile64" sendfile64(to: c_int, file: c_int, at: Data, size: usize) => file, Operation::Transfer { to };
    COPY_RANGE = c"copy_file_range" copy_file_range(file: c_int, at: Data, to: c_int, to_at: Data, size: usize, flags: u32) => file, Operation::Transfer { to };
}
