//! Counts large copies, and a sample of the small ones.

use core::sync::atomic::Ordering::Relaxed;

use tare_wire::session::COUNT_COPIES;
use tare_wire::shared::COPY_SAMPLE_BYTES;

use super::{flags, reentry, rows, stacks};
use crate::local::local;
use crate::meter::EXACT_BYTES;

#[inline(always)]
pub fn count_copy(length: u64) {
    #[cold]
    #[inline(never)]
    fn count(length: u64, weight: u64) {
        if flags::measuring(COUNT_COPIES).is_some()
            && !reentry::is_inside_allocator()
            && let Some(row) = stacks::row().and_then(rows::get)
        {
            match length {
                EXACT_BYTES.. => row.copied_bytes.fetch_add(length, Relaxed),
                _ => row.copy_samples.fetch_add(weight / COPY_SAMPLE_BYTES, Relaxed),
            };
        }
    }
    let weight = local().copy_meter.weigh(length);
    if weight != 0 {
        count(length, weight);
    }
}
