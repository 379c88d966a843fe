//! Shares out the peak of anonymous resident memory among the stacks that hold it.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::shared::View;

use super::blocks::Block;
use super::{EXACT_BYTES, Map, fills, own_heap, rows};
use crate::arch::{PAGE, syscall};
use crate::sys;

/// A peak is worked out anew when memory has risen by this part, which bounds both the error and the work.
const RISE_DIVISOR: u64 = 100;
const SMALLEST_STEP_BYTES: u64 = 512 << 10;

pub struct PeakWatch {
    anonymous_bytes: u64,
    /// How much of that the live blocks accounted for.
    attributed_bytes: u64,
    faults: u64,
    freed_bytes: u64,
    tests: u32,
    rows: Vec<u32>,
}

impl PeakWatch {
    pub const fn new() -> Self {
        Self {
            anonymous_bytes: 0,
            attributed_bytes: 0,
            faults: 0,
            freed_bytes: 0,
            tests: 0,
            rows: Vec::new(),
        }
    }

    /// Cheap tests, before `weight` bytes are freed. Little is lost by letting small frees pass; and memory rises
    /// only with the heap, or now and then unseen, and only through page faults.
    pub fn may_have_risen(&mut self, heap_bytes: u64, weight: u64) -> bool {
        let step = self.anonymous_bytes / RISE_DIVISOR;
        self.freed_bytes += weight;
        if self.freed_bytes < step.max(SMALLEST_STEP_BYTES) {
            return false;
        }
        (self.freed_bytes, self.tests) = (0, self.tests.wrapping_add(1));
        (heap_bytes > self.attributed_bytes + step || self.tests.is_multiple_of(16)) && {
            let faults = page_faults(libc::RUSAGE_SELF);
            core::mem::replace(&mut self.faults, faults) != faults
        }
    }

    pub fn update(&mut self, view: &View, live: &Map<u64, Block>) {
        let anonymous_bytes = anonymous_bytes(view);
        if anonymous_bytes <= self.anonymous_bytes + self.anonymous_bytes / RISE_DIVISOR {
            return;
        }
        let part = |row| rows::get(view, Some(row)).map(|row| &row.peak_resident_bytes);
        self.rows.drain(..).filter_map(part).for_each(|bytes| bytes.store(0, Relaxed));
        let mut attributed_bytes = 0;
        let mut credit = |row: u32, bytes: u64| {
            attributed_bytes += bytes;
            if bytes > 0
                && self.rows.try_reserve(1).is_ok()
                && part(row).is_some_and(|part| part.fetch_add(bytes, Relaxed) == 0)
            {
                self.rows.push(row);
            }
        };
        for (&address, block) in live {
            let Some(row) = block.row else { continue };
            if block.size < EXACT_BYTES {
                credit(row, block.weight);
            } else {
                fills::share_out(address, block.size, resident_bytes(address, block.size), row, &mut credit);
            }
        }
        // Pages that were only read, and small blocks that were never touched, are not the process's memory.
        if attributed_bytes > anonymous_bytes {
            let scaled = |bytes| {
                (u128::from(bytes) * u128::from(anonymous_bytes) / u128::from(attributed_bytes)) as u64
            };
            self.rows
                .iter()
                .filter_map(|&row| part(row))
                .for_each(|bytes| bytes.store(scaled(bytes.load(Relaxed)), Relaxed));
        }
        (self.anonymous_bytes, self.attributed_bytes) =
            (anonymous_bytes, attributed_bytes.min(anonymous_bytes));
        let totals = &view.shared.header.counting;
        totals.peak_anonymous_bytes.store(anonymous_bytes, Relaxed);
        totals.peak_time_ns.store(sys::clock_ns(libc::CLOCK_MONOTONIC), Relaxed);
    }
}

pub fn page_faults(whose: i32) -> u64 {
    // SAFETY: zeros are a valid `rusage`, and it is writable.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        syscall(libc::SYS_getrusage, [whose as usize, &raw mut usage as usize]);
        (usage.ru_minflt + usage.ru_majflt) as u64
    }
}

/// Also notes the peak of mapped files.
pub fn anonymous_bytes(view: &View) -> u64 {
    let mut buffer = [0; 128];
    let line = sys::read_file(c"/proc/self/statm", &mut buffer);
    let totals = &view.shared.header.counting;
    totals.own_reads.fetch_add(1, Relaxed);
    totals.own_read_bytes.fetch_add(line.len() as u64, Relaxed);
    let mut pages =
        line.split(|&byte| byte == b' ').skip(1).map(|field| str::from_utf8(field).ok()?.parse::<u64>().ok());
    let (resident, shared) = (pages.next().flatten().unwrap_or(0), pages.next().flatten().unwrap_or(0));
    let ring_bytes = 8 * view.shared.header.cursors.head.load(Relaxed).min(view.ring.capacity());
    totals.peak_file_bytes.fetch_max((shared * PAGE).saturating_sub(ring_bytes), Relaxed);
    (resident.saturating_sub(shared) * PAGE).saturating_sub(own_heap::bytes())
}

pub fn resident_bytes(address: u64, size: u64) -> u64 {
    let mut pages = [0u8; 1024];
    let (end, chunk) = (address + size, pages.len() as u64 * PAGE);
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
