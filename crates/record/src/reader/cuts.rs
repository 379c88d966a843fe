//! Says when one file of a continuous recording ends and the next begins.

use std::time::{Duration, UNIX_EPOCH};

use super::Reader;
use crate::event::{Cut, Event};
use crate::observe::memory::Timeline;
use crate::seconds;

/// The two clocks are read a moment apart, so less of a difference than this is no step of the wall clock.
const STEP_S: f64 = 0.25;

pub struct Cuts {
    period_ns: u64,
    due_ns: u64,
    /// When the recording began, by the wall clock as it goes now.
    epoch_unix_s: f64,
}

impl Cuts {
    pub fn new(period: Duration, epoch_unix_s: f64) -> Self {
        let period_ns = period.as_nanos().clamp(1, 1 << 62) as u64;
        let mut cuts = Self { period_ns, due_ns: 0, epoch_unix_s };
        cuts.plan(0);
        cuts
    }

    /// Periods of whole minutes keep to the wall clock's, so that a window such as 14:02 to 14:05 is of whole files.
    fn plan(&mut self, now_ns: u64) {
        let is_in_minutes = self.period_ns.is_multiple_of(60_000_000_000);
        let shift_ns = if is_in_minutes { (self.epoch_unix_s * 1e9) as u64 } else { 0 };
        self.due_ns = now_ns + self.period_ns - (now_ns + shift_ns) % self.period_ns;
    }

    /// `epoch_unix_s` is asked only if a cut is due.
    fn take(&mut self, now_ns: u64, epoch_unix_s: impl FnOnce() -> Option<f64>) -> Option<Cut> {
        (now_ns >= self.due_ns).then_some(())?;
        let stepped = epoch_unix_s().filter(|epoch_s| (epoch_s - self.epoch_unix_s).abs() > STEP_S);
        self.epoch_unix_s = stepped.unwrap_or(self.epoch_unix_s);
        self.plan(now_ns);
        Some(Cut { at_ns: now_ns, unix_s: self.epoch_unix_s + seconds(now_ns) })
    }
}

impl Reader {
    /// For right after the poll at `now`, up to which everything can be billed.
    pub(super) fn cut_if_due(&mut self, now: u64) {
        let clock = self.clock;
        let epoch_unix_s = || Some(UNIX_EPOCH.elapsed().ok()?.as_secs_f64() - seconds(clock.now_ns()));
        let Some(cut) = self.cuts.as_mut().and_then(|cuts| cuts.take(clock.at(now), epoch_unix_s)) else {
            return;
        };
        self.read_usage(now);
        self.targets.iter_mut().for_each(|target| target.flush_all(&mut self.outbox));
        self.report_progress(false);
        (self.timeline, self.memory.peaks) = (Timeline::starting_at(cut.at_ns), None);
        // What troubled a process that has ended says nothing of later files.
        (self.tally.shortfalls, self.tally.waits_unreadable) = Default::default();
        self.outbox.push(Event::Cut(cut));
        self.outbox.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cuts that polls every 50 ms find, in seconds by either clock. `epoch_s` has the seconds since the start.
    fn cuts(period_s: u64, length_s: u64, epoch_s: impl Fn(u64) -> f64) -> Vec<[f64; 2]> {
        let mut cuts = Cuts::new(Duration::from_secs(period_s), epoch_s(0));
        let poll = |poll: u64| cuts.take(poll * 50_000_000, || Some(epoch_s(poll / 20)));
        (1..=20 * length_s).filter_map(poll).map(|cut| [seconds(cut.at_ns), cut.unix_s]).collect()
    }

    #[test]
    fn only_whole_minutes_keep_to_the_clock() {
        assert_eq!(cuts(60, 130, |_| 615.0), [[45.0, 660.0], [105.0, 720.0]]);
        assert_eq!(cuts(7, 15, |_| 615.0), [[7.0, 622.0], [14.0, 629.0]]);
    }

    #[test]
    fn a_step_of_the_clock_is_followed_and_a_late_reading_is_not() {
        let stepped = cuts(60, 170, |second| if second < 70 { 615.0 } else { 505.0 });
        assert_eq!(stepped, [[45.0, 660.0], [105.0, 610.0], [155.0, 660.0]]);
        assert_eq!(cuts(7, 8, |second| 615.0 - second as f64 / 100.0), [[7.0, 622.0]]);
    }
}
