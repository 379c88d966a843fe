//! Has the kernel sample a thread that runs no Python code, on the thread's own clock.

use std::io;

use tare_sys::Snapshot;
use tare_sys::perf::StackSampler;

/// Of CPU time. It is prime, so that it keeps step with no clock.
const PERIOD_NS: u64 = 7_900_033;
/// The scheduler's count of a running thread's time is up to a tick old.
const LONGEST_TICK_NS: u64 = 10_000_000;

pub struct Periodic(StackSampler);

impl Periodic {
    pub fn open(tid: u32) -> io::Result<Self> {
        StackSampler::periodic(tid, PERIOD_NS).map(Self)
    }

    /// The new samples, each with its CPU time. One without a snapshot is of time in the kernel. `unbilled_ns` is what the
    /// thread has run beyond its samples so far, if that is known.
    pub fn take(
        &mut self,
        unbilled_ns: Option<i64>,
        stack_top: u64,
    ) -> impl Iterator<Item = (Option<Snapshot>, u64)> + use<> {
        let snapshots = self.0.take(stack_top);
        let is_all = self.0.has_kernel_time || StackSampler::was_full(snapshots.len());
        let (each_ns, in_kernel) = share_out(unbilled_ns, snapshots.len() as u64, is_all);
        let seen = snapshots.into_iter().map(move |snapshot| (Some(snapshot), each_ns));
        seen.chain((0..in_kernel).map(|_| (None, PERIOD_NS)))
    }
}

/// The time that each of `count` snapshots stands for, and the periods that ended in the kernel and so have none. Unless
/// they stand for all the time, giving them more than a period would put system calls down to the code between them.
fn share_out(unbilled_ns: Option<i64>, count: u64, is_all: bool) -> (u64, u64) {
    let Some(unbilled_ns) = unbilled_ns else { return (PERIOD_NS, 0) };
    let at_most = |more_ns: u64| more_ns.saturating_add_signed(unbilled_ns) / count.max(1);
    if is_all {
        return (at_most(0), 0);
    }
    let each_ns = at_most(LONGEST_TICK_NS).min(PERIOD_NS);
    let left_ns = (unbilled_ns.max(0) as u64).saturating_sub(count * each_ns);
    (each_ns, (left_ns / PERIOD_NS).saturating_sub(1))
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn periods_without_a_snapshot_go_to_the_kernel(seed: u64, kernel_share in 0.0..1.0) {
            const TICK_NS: u64 = 4_000_000;
            let mut random = SmallRng::seed_from_u64(seed);
            let (mut ran_ns, mut missed, mut seen_ns, mut in_kernel) = (0, 0, 0, 0);
            for _ in 0..500 {
                let earlier = ran_ns / PERIOD_NS;
                ran_ns += random.random_range(0..12_000_000);
                let periods = ran_ns / PERIOD_NS - earlier;
                let count = (0..periods).filter(|_| !random.random_bool(kernel_share)).count() as u64;
                let unbilled_ns = (ran_ns / TICK_NS * TICK_NS) as i64 - (seen_ns + in_kernel * PERIOD_NS) as i64;
                let (each_ns, more) = share_out(Some(unbilled_ns), count, false);
                (missed, seen_ns, in_kernel) = (missed + periods - count, seen_ns + count * each_ns, in_kernel + more);
            }
            proptest::prop_assert!(in_kernel <= missed && missed <= in_kernel + 2);
            proptest::prop_assert!(ran_ns.abs_diff(seen_ns + in_kernel * PERIOD_NS) < 3 * PERIOD_NS);
        }
    }
}
