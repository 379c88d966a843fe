//! Asks the kernel what is resident.

use core::sync::atomic::Ordering::Relaxed;

use tare_wire::shared::{Row, View};

use crate::arch::{PAGE, syscall};
use crate::sys;

pub fn page_faults(whose: i32) -> u64 {
    // SAFETY: zeros are a valid `rusage`, and it is writable.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        syscall(libc::SYS_getrusage, [whose as usize, &raw mut usage as usize]);
        (usage.ru_minflt + usage.ru_majflt) as u64
    }
}

/// The process's anonymous memory. Also notes the peak of mapped files.
pub fn anonymous_bytes(view: &View) -> u64 {
    let mut buffer = [0; 128];
    let line = sys::read_file(c"/proc/self/statm", &mut buffer);
    let (header, totals) = (&view.shared.header, &view.shared.header.counting);
    totals.own_reads.fetch_add(1, Relaxed);
    totals.own_read_bytes.fetch_add(line.len() as u64, Relaxed);
    let mut pages = line.split(|&byte| byte == b' ').skip(1).map(|field| sys::number(field).unwrap_or(0));
    let (resident, shared) = (pages.next().unwrap_or(0), pages.next().unwrap_or(0));
    let own_bytes = 8 * header.cursors.head.load(Relaxed).min(view.ring.capacity())
        + 8 * header.spill_cursors.head.load(Relaxed).min(tare_wire::shared::SPILL_WORDS as u64)
        + u64::from(totals.rows_used.load(Relaxed)) * size_of::<Row>() as u64;
    totals.peak_file_bytes.fetch_max((shared * PAGE).saturating_sub(own_bytes), Relaxed);
    resident.saturating_sub(shared) * PAGE
}

/// Needs a workspace's stack.
pub fn bytes(address: u64, size: u64) -> u64 {
    let mut pages = [0u8; 4096];
    let (end, chunk) = (address.saturating_add(size), pages.len() as u64 * PAGE);
    let in_chunk = |start: u64| {
        let length = chunk.min(end - start);
        // SAFETY: `pages` has a byte for each page of the range, and the kernel checks the range itself.
        let error = unsafe {
            syscall(libc::SYS_mincore, [start as usize, length as usize, pages.as_mut_ptr() as usize])
        };
        pages
            .iter()
            .take(if error == 0 { length.div_ceil(PAGE) as usize } else { 0 })
            .map(|&page| u64::from(page & 1))
            .sum::<u64>()
    };
    size.min(PAGE * (address / PAGE * PAGE..end).step_by(chunk as usize).map(in_chunk).sum::<u64>())
}
