//! Opens files that are not tare's own. The program may overwrite, replace or delete them at any moment, so they are
//! never mapped, and are closed as soon as they have been read.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Only a regular file. Opening a pipe would wait for its writer or wake it, and a device might do anything.
pub fn open(path: impl AsRef<Path>) -> Option<File> {
    let open = |path: &Path, flags| File::options().read(true).custom_flags(flags).open(path).ok();
    let found = open(path.as_ref(), libc::O_PATH)?;
    // Without the flag it would wait for the holder of a lease.
    let reopen = || open(format!("/proc/self/fd/{}", found.as_raw_fd()).as_ref(), libc::O_NONBLOCK);
    found.metadata().ok()?.is_file().then(reopen)?
}

/// An empty buffer for this many bytes of a file. Its pages come in one call, at a third of the cost of a fault for each.
pub fn room(length: usize) -> Option<Vec<u8>> {
    let (mut bytes, page) = (Vec::<u8>::new(), rustix::param::page_size());
    bytes.try_reserve_exact(length).ok()?;
    let skipped = bytes.as_ptr().addr().wrapping_neg() % page;
    if length >= 4 * page {
        let (start, whole) = (bytes.as_mut_ptr().wrapping_add(skipped), (length - skipped) / page * page);
        // SAFETY: the pages lie within the buffer, and keep their contents. Before Linux 5.14 the call does nothing.
        _ = unsafe { rustix::mm::madvise(start.cast(), whole, rustix::mm::Advice::LinuxPopulateWrite) };
    }
    Some(bytes)
}
