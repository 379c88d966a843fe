//! Decides how long the reader rests between polls.
//!
//! The rest grows with the recording's age. All that goes into the choice is smoothed: a rest that followed from what was just
//! seen would bias the shares.

use std::ops::Range;

use crate::clock::{aged, youth};

const MILLISECOND: u64 = 1_000_000;
/// The mean time between polls: short where it makes regions or waits sharper, else long to spare the cores.
pub const SHORT_POLL_NS: u64 = MILLISECOND;
pub const LONG_POLL_NS: u64 = 8 * MILLISECOND;
/// A step that holds an event loop for 150 ms is then mostly seen by two polls, which quickens the next.
const LOOP_POLL_NS: u64 = 64 * MILLISECOND;
/// The mean time between polls grows to the first of these while the run is young, and to the second at last.
const LONGEST_POLL_NS: [u64; 2] = [32 * MILLISECOND, 160 * MILLISECOND];
/// However many threads there are, the reader rests this many times as long as a poll took.
const REST_FACTOR: f64 = 25.0;
/// A program that gets less than this part of the cores that it could use is crowded out.
const CROWDED: f64 = 0.6;
/// A program that has filled the machine for so many polls in a row is taken to go on so.
const FULL_POLLS: u32 = 12;
/// Between these ages of the recording, the reader's share of a core falls to one of those below.
const SETTLING_NS: [f64; 2] = [2e9, 4.5e9];
/// A script that ends by then would feel each poll. After that they look for aliasing, which takes some hundreds.
const BRIEF_NS: Range<u64> = 48 * MILLISECOND..1000 * MILLISECOND;
const FIRST_SHARE: f64 = 0.08;
const KEEPING_UP_SHARE: f64 = 0.008;
/// These are the final ones, which a young recording exceeds.
const CALM_SHARE: f64 = 0.001;
const LIVELY_SHARE: f64 = 0.003;
/// Polls of an attached program are its samples too. A service, which is watched for longer, gets the second.
const ATTACHED_SHARES: [f64; 2] = [0.007, 0.004];

/// What one poll found.
#[derive(Clone, Copy, Default)]
pub struct Signs {
    pub running_threads: usize,
    /// Those of an attached program among them that had no core, and so gave no sample.
    pub queued_threads: usize,
    /// A thread has begun to wait, or a process has come.
    pub has_changes: bool,
    pub has_regions: bool,
    /// The samples themselves are taken at polls.
    pub has_nudges: bool,
    /// Counts, the kernel's samples or long steps of an event loop are followed, which needs a steady pace.
    pub must_keep_up: bool,
    /// An event loop has made steps lately.
    pub has_steps: bool,
    /// How many threads of other programs were ready to run, where that is read.
    pub other_threads: usize,
    /// Running threads are sampled at each poll.
    pub is_attached: bool,
    /// Reading them takes its whole allowance, so the polls must take less.
    pub has_many_tasks: bool,
    /// The CPU time of the poll, and of all that the reader did since the one before, waking included.
    pub poll_ns: u64,
    pub cycle_ns: u64,
}

pub struct Interval {
    cores: f64,
    busy_cores: f64,
    queued_threads: f64,
    other_threads: f64,
    /// The latest polls in a row at which an attached program had a thread for every core.
    full_polls: u32,
    /// At the last poll.
    running_threads: f64,
    /// The share of the latest polls that found changes.
    changes: f64,
    poll_ns: f64,
    cycle_ns: f64,
}

fn follow(mean: &mut f64, value: f64, polls: f64) {
    *mean += (value - *mean) / polls;
}

/// A virtual machine can stall for a tenth of a second and count that as CPU time. Resting for it would miss seconds.
fn follow_cost(mean_ns: &mut f64, cost_ns: u64, polls: f64) {
    follow(mean_ns, (cost_ns as f64).min(8.0 * *mean_ns + 2.0 * MILLISECOND as f64), polls);
}

impl Interval {
    pub fn new(cores: usize) -> Self {
        Self {
            cores: cores as f64,
            busy_cores: 0.0,
            queued_threads: 0.0,
            other_threads: 0.0,
            full_polls: 0,
            running_threads: 0.0,
            changes: 0.0,
            poll_ns: 0.0,
            cycle_ns: 0.0,
        }
    }

    /// Whether the rings, which have room for the samples of all cores, fill at half that pace or less.
    pub fn has_spare_room(&self) -> bool {
        2.0 * self.running_threads <= self.cores
    }

    /// The mean time until the next poll.
    pub fn next_ns(&mut self, signs: Signs, age_ns: u64) -> u64 {
        self.running_threads = signs.running_threads as f64;
        let is_full = signs.is_attached && self.running_threads >= self.cores;
        self.full_polls = if is_full { self.full_polls.saturating_add(1) } else { 0 };
        // Every poll now takes a core from the program, and the usual mean would need most of a second to say so.
        let is_behind = self.full_polls >= FULL_POLLS && self.busy_cores < self.cores - 0.1;
        let polls = if is_behind { 4.0 } else { 64.0 };
        follow(&mut self.busy_cores, signs.running_threads as f64, polls);
        follow(&mut self.queued_threads, signs.queued_threads as f64, polls);
        follow(&mut self.other_threads, signs.other_threads as f64, polls);
        follow(&mut self.changes, f64::from(signs.has_changes), 64.0);
        follow_cost(&mut self.poll_ns, signs.poll_ns, 16.0);
        follow_cost(&mut self.cycle_ns, signs.cycle_ns, 32.0);
        // On a full machine each poll takes a core from the program.
        let has_free_core = self.busy_cores < self.cores - 0.5;
        // Where other programs have the cores, most polls find no thread to sample, and take nothing from it.
        // The core that the reader itself has at a poll is no sign of that, nor are threads that queue for each other.
        let least_cores = (CROWDED * self.busy_cores.min(self.cores)).min(self.cores - 1.25);
        let is_crowded = self.busy_cores - self.queued_threads < least_cores && self.other_threads > 0.5;
        let is_young = (age_ns as f64) < SETTLING_NS[1];
        let is_lively = self.changes > if is_young { 0.003 } else { 0.1 };
        let is_brief = BRIEF_NS.contains(&age_ns)
            && self.busy_cores > 0.05
            && !(signs.is_attached || signs.must_keep_up || signs.has_steps);
        let usual_ns = match (has_free_core, signs.has_regions || signs.has_nudges) {
            _ if is_crowded => LONG_POLL_NS / 2,
            (false, _) if signs.is_attached => 5 * LONG_POLL_NS / 2,
            (true, true) => SHORT_POLL_NS,
            (true, false) if is_lively && !signs.is_attached => SHORT_POLL_NS,
            (false, true) => LONG_POLL_NS / 2,
            _ if is_brief && !is_lively => 2 * LONG_POLL_NS,
            (_, false) => LONG_POLL_NS,
        };
        let is_service = is_lively || signs.has_steps;
        let youth = youth(age_ns.max(SETTLING_NS[1] as u64));
        let longest_ns = aged(LONGEST_POLL_NS, age_ns);
        let longest_ns = if signs.has_steps { longest_ns.min(LOOP_POLL_NS) } else { longest_ns };
        let (steady_share, longest_ns) = match () {
            // Polls are all that times a native region's entries.
            _ if signs.has_regions && has_free_core => (FIRST_SHARE, SHORT_POLL_NS),
            _ if signs.has_nudges => (2.0 * KEEPING_UP_SHARE, LONG_POLL_NS / 2),
            _ if signs.has_many_tasks && !signs.has_regions => (KEEPING_UP_SHARE, 5 * LONG_POLL_NS / 2),
            _ if signs.has_regions || signs.must_keep_up => {
                (KEEPING_UP_SHARE, if is_crowded { LONG_POLL_NS / 2 } else { LONG_POLL_NS })
            }
            _ if is_crowded => (2.0 * ATTACHED_SHARES[0] * youth, longest_ns),
            _ if signs.is_attached => (ATTACHED_SHARES[usize::from(is_service)] * youth, longest_ns),
            _ if is_service => (LIVELY_SHARE * youth, longest_ns),
            _ => (CALM_SHARE * youth.min(2.0), longest_ns.max(2 * LONGEST_POLL_NS[0])),
        };
        let [first_ns, last_ns] = SETTLING_NS;
        let settled = ((age_ns as f64 - first_ns) / (last_ns - first_ns)).clamp(0.0, 1.0);
        let share = FIRST_SHARE * (steady_share / FIRST_SHARE).powf(settled);
        let thrifty_ns = ((self.cycle_ns / share) as u64).min(longest_ns);
        usual_ns.max(thrifty_ns).max((REST_FACTOR * self.poll_ns) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1000 * MILLISECOND;
    const BUSY: Signs = Signs {
        running_threads: 1,
        queued_threads: 0,
        has_changes: false,
        has_regions: false,
        has_nudges: false,
        must_keep_up: false,
        is_attached: false,
        has_steps: false,
        other_threads: 0,
        has_many_tasks: false,
        poll_ns: 10_000,
        cycle_ns: 40_000,
    };

    fn after(signs: Signs, age_ns: u64) -> u64 {
        let mut interval = Interval::new(2);
        (0..1000).map(|_| interval.next_ns(signs, age_ns)).last().unwrap()
    }

    #[test]
    fn a_long_run_is_polled_less_often() {
        let sleeper = Signs { has_changes: true, ..BUSY };
        assert_eq!([BUSY, sleeper].map(|signs| after(signs, SECOND)), [LONG_POLL_NS, SHORT_POLL_NS]);
        assert_eq!([BUSY, sleeper].map(|signs| after(signs, SECOND / 2)), [2 * LONG_POLL_NS, SHORT_POLL_NS]);
        // In thousandths of a core.
        let share =
            |signs, age_s| (1e8 / after(Signs { cycle_ns: 100_000, ..signs }, age_s * SECOND) as f64).round();
        assert_eq!([10, 20, 1000].map(|age_s| share(sleeper, age_s)), [6.0, 3.0, 3.0]);
        assert_eq!([10, 20, 1000].map(|age_s| share(BUSY, age_s)), [2.0, 1.0, 1.0]);
        let attached = [BUSY, sleeper].map(|signs| share(Signs { is_attached: true, ..signs }, 20));
        assert_eq!(attached, [7.0, 4.0]);
    }

    #[test]
    fn regions_and_event_loops_keep_their_pace() {
        assert_eq!(after(Signs { has_steps: true, cycle_ns: 900_000, ..BUSY }, 100 * SECOND), LOOP_POLL_NS);
        assert_eq!(after(Signs { has_regions: true, ..BUSY }, 100 * SECOND), SHORT_POLL_NS);
        assert_eq!(after(Signs { must_keep_up: true, ..BUSY }, 100 * SECOND), LONG_POLL_NS);
    }

    #[test]
    fn an_attached_program_is_sampled_less_often_on_a_full_machine() {
        let attached = Signs { is_attached: true, must_keep_up: true, ..BUSY };
        let rests_ns = [1, 2].map(|running_threads| after(Signs { running_threads, ..attached }, SECOND));
        assert_eq!(rests_ns, [LONG_POLL_NS, 5 * LONG_POLL_NS / 2]);
    }

    #[test]
    fn an_attached_program_that_fills_the_machine_is_soon_spared() {
        let (mut interval, idle) =
            (Interval::new(2), Signs { running_threads: 0, is_attached: true, ..BUSY });
        let mut last_of = |polls, running_threads| {
            let signs = Signs { running_threads, must_keep_up: true, ..idle };
            (0..polls).map(|_| interval.next_ns(signs, SECOND)).last().unwrap()
        };
        // A brief burst changes nothing, and nor does a brief pause.
        let rests_ns = [last_of(100, 0), last_of(10, 2), last_of(100, 0), last_of(24, 2), last_of(5, 0)];
        assert_eq!(rests_ns.map(|rest_ns| rest_ns / MILLISECOND), [8, 8, 8, 20, 20]);
    }

    #[test]
    fn a_program_that_others_crowd_out_is_polled_more_often() {
        let attached = Signs { is_attached: true, must_keep_up: true, ..BUSY };
        let cases = [(2, 2, 4), (2, 2, 0), (2, 1, 4), (16, 14, 4)];
        let rests_ns = cases.map(|(running_threads, queued_threads, other_threads)| {
            after(Signs { running_threads, queued_threads, other_threads, ..attached }, 100 * SECOND)
        });
        assert_eq!(rests_ns.map(|rest_ns| rest_ns / MILLISECOND), [4, 20, 20, 20]);
    }

    #[test]
    fn one_wait_in_a_long_run_does_not_change_the_pace() {
        let mut interval = Interval::new(2);
        let calm_ns = (0..1000).map(|_| interval.next_ns(BUSY, 10 * SECOND)).last();
        assert_eq!(Some(interval.next_ns(Signs { has_changes: true, ..BUSY }, 10 * SECOND)), calm_ns);
    }

    #[test]
    fn the_rings_are_drained_sooner_from_the_first_poll_that_finds_many_threads() {
        let mut interval = Interval::new(8);
        let has_room = [1, 4, 5, 1].map(|running_threads| {
            interval.next_ns(Signs { running_threads, ..BUSY }, 10 * SECOND);
            interval.has_spare_room()
        });
        assert_eq!(has_room, [true, true, false, true]);
    }

    #[test]
    fn one_stall_does_not_change_the_pace() {
        let (mut interval, stall_ns) = (Interval::new(2), 100 * MILLISECOND);
        let usual_ns = (0..1000).map(|_| interval.next_ns(BUSY, SECOND)).last();
        assert_eq!(
            Some(interval.next_ns(Signs { poll_ns: stall_ns, cycle_ns: stall_ns, ..BUSY }, SECOND)),
            usual_ns
        );
    }

    #[test]
    fn costly_polls_are_rare() {
        assert!(after(Signs { poll_ns: 4 * MILLISECOND, ..BUSY }, SECOND) > 99 * MILLISECOND);
    }
}
