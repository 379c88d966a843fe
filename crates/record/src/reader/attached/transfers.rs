//! Knows the system calls that a stop would end halfway, as a signal would. No restart can mend those, since a part of
//! their data has gone, so a thread that is seen to make one is not stopped.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

use procfs::process::Io;
use procfs::{FromRead, ProcResult};

/// A pipe takes this much whole or not at all, and the random devices give it.
const WHOLE_BYTES: u64 = 4096;

/// Whether it moves data to or from something that can keep it waiting halfway.
pub fn can_be_cut(pid: u32, call: i64, arguments: [u64; 6]) -> bool {
    let [file, second, third, fourth, ..] = arguments;
    let has = |flags: u64, flag: i32| flags & flag as u64 != 0;
    let file = match call {
        libc::SYS_write if third > WHOLE_BYTES => file,
        libc::SYS_writev | libc::SYS_sendfile | libc::SYS_vmsplice => file,
        libc::SYS_splice => third,
        libc::SYS_sendto if third > WHOLE_BYTES && !has(fourth, libc::MSG_DONTWAIT) => file,
        libc::SYS_sendmsg if !has(third, libc::MSG_DONTWAIT) => file,
        libc::SYS_recvfrom if has(fourth, libc::MSG_WAITALL) => file,
        libc::SYS_recvmsg if has(third, libc::MSG_WAITALL) => file,
        libc::SYS_getrandom => return second > WHOLE_BYTES,
        _ => return false,
    };
    let is_stream = std::fs::metadata(format!("/proc/{pid}/fd/{file}")).is_ok_and(|file| !file.is_file());
    is_stream && flags(pid, file).is_ok_and(|flags| flags & libc::O_NONBLOCK == 0)
}

/// Whether a call that has returned moved less than it was asked to, as far as its arguments tell.
pub fn is_short(call: i64, arguments: [u64; 6], result: i64) -> bool {
    let wanted = match call {
        libc::SYS_write | libc::SYS_sendto | libc::SYS_recvfrom | libc::SYS_read => arguments[2],
        libc::SYS_sendfile => arguments[3],
        libc::SYS_getrandom => arguments[1],
        _ => return result > WHOLE_BYTES as i64,
    };
    result > 0 && (result as u64) < wanted
}

/// Whether it only fills a buffer with zeros or random bytes, which can be done again.
pub fn only_fills(pid: u32, call: i64, arguments: [u64; 6]) -> bool {
    let fillers = [5, 7, 8, 9].map(|minor| libc::makedev(1, minor));
    let is_filler =
        |file: std::fs::Metadata| file.file_type().is_char_device() && fillers.contains(&file.rdev());
    call == libc::SYS_getrandom
        || call == libc::SYS_read
            && std::fs::metadata(format!("/proc/{pid}/fd/{}", arguments[0])).is_ok_and(is_filler)
}

/// Whether a thread's writes so far were large on average, wherever they went.
pub fn writes_much(pid: u32, tid: u32) -> bool {
    Io::from_file(format!("/proc/{pid}/task/{tid}/io"))
        .is_ok_and(|io| io.wchar > WHOLE_BYTES.saturating_mul(io.syscw))
}

fn flags(pid: u32, file: u64) -> ProcResult<i32> {
    let facts = std::fs::read_to_string(format!("/proc/{pid}/fdinfo/{file}"))?;
    let flags = facts.lines().find_map(|line| line.strip_prefix("flags:")).unwrap_or_default();
    Ok(i32::from_str_radix(flags.trim(), 8)?)
}
