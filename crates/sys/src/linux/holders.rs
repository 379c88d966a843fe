//! Reads from `/proc` which process has a file's lock, or the other end of a pipe.

use std::os::unix::fs::MetadataExt;

/// What the kernel calls the thing behind a descriptor: a path, or such as `pipe:[4711]`.
pub fn target(pid: u32, descriptor: i32) -> Option<String> {
    Some(std::fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?.to_string_lossy().into_owned())
}

pub fn metadata(pid: u32, descriptor: i32) -> Option<std::fs::Metadata> {
    std::fs::metadata(format!("/proc/{pid}/fd/{descriptor}")).ok()
}

/// Of all its threads. Nothing on a kernel that does not list them.
pub fn children(pid: u32) -> Vec<u32> {
    let lists = super::proc::threads(pid)
        .filter_map(|tid| std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).ok());
    lists.collect::<String>().split_ascii_whitespace().filter_map(|id| id.parse().ok()).collect()
}

fn info(pid: u32, descriptor: i32, field: &str) -> Option<String> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
    Some(text.lines().find_map(|line| line.strip_prefix(field))?.trim().to_owned())
}

/// The process that a pidfd stands for.
pub fn process_behind(pid: u32, descriptor: i32) -> Option<u32> {
    info(pid, descriptor, "Pid:")?.parse().ok()
}

/// `O_RDONLY`, `O_WRONLY` or `O_RDWR`.
pub fn access(pid: u32, descriptor: i32) -> Option<i32> {
    Some(i32::from_str_radix(&info(pid, descriptor, "flags:")?, 8).ok()? & libc::O_ACCMODE)
}

/// A process's descriptors, each with its target.
pub fn open_files(pid: u32) -> Vec<(i32, String)> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten();
    let descriptors = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    descriptors.filter_map(|descriptor| Some((descriptor, target(pid, descriptor)?))).collect()
}

/// The process whose lock keeps this one from locking a file.
pub fn file_lock_holder(pid: u32, descriptor: i32) -> Option<u32> {
    let inode = metadata(pid, descriptor)?.ino();
    let holder = blocking(&std::fs::read_to_string("/proc/locks").ok()?, pid, inode)?;
    // An `flock` belongs to the open file, which the process that took it may have passed on and closed.
    let has_file = |&(it, _): &(i32, String)| metadata(holder, it).is_some_and(|it| it.ino() == inode);
    let files = open_files(holder);
    (files.iter().any(has_file) || files.is_empty() && is_foreign(holder)).then_some(holder)
}

fn is_foreign(pid: u32) -> bool {
    std::fs::read_dir(format!("/proc/{pid}/fd"))
        .is_err_and(|it| it.kind() == std::io::ErrorKind::PermissionDenied)
}

/// Each lock that is held has a row, and those who wait for it follow with an arrow.
fn blocking(table: &str, pid: u32, inode: u64) -> Option<u32> {
    let mut holder = None;
    for row in table.lines() {
        let fields: Vec<_> = row.split_ascii_whitespace().collect();
        let [.., owner, file, _, _] = fields[..] else { continue };
        if fields.get(1) != Some(&"->") {
            holder = owner.parse().ok();
        } else if owner.parse() == Ok(pid)
            && file.rsplit(':').next().and_then(|it| it.parse().ok()) == Some(inode)
        {
            return holder.filter(|&holder| holder != 0);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_is_blocked_by_the_lock_that_it_is_listed_under() {
        let table = "1: POSIX  ADVISORY  WRITE 10 fe:00:77 0 9\n\
                     2: POSIX  ADVISORY  WRITE 11 fe:00:77 10 EOF\n\
                     2: -> POSIX  ADVISORY  WRITE 12 fe:00:77 10 EOF\n\
                     2:  -> POSIX  ADVISORY  WRITE 13 fe:00:77 10 EOF\n\
                     3: OFDLCK ADVISORY  WRITE -1 fe:00:78 0 EOF\n\
                     3: -> POSIX  ADVISORY  WRITE 14 fe:00:78 0 EOF\n\
                     cut";
        let found =
            [(12, 77), (13, 77), (14, 78), (12, 78), (10, 77)].map(|(pid, it)| blocking(table, pid, it));
        assert_eq!(found, [Some(11), Some(11), None, None, None]);
    }
}
