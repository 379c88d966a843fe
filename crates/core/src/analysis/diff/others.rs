//! What a diff says of a line besides its CPU time: waiting, awaiting and memory.

use serde::{Deserialize, Serialize};

use super::rows::Row;
use super::{Change, Diff};
use crate::analysis::tree::seconds;
use crate::model::{Metric, Profile};

/// A notable change is this part of the longer run or the higher peak, and that part of the line's own amount.
const OF_WHOLE: f64 = 0.02;
const OF_LINE: f64 = 0.05;
/// Polls and pages move a line's figures by less.
const LEAST_S: f64 = 0.05;
const LEAST_BYTES: f64 = (1 << 20) as f64;

/// Each is missing where that side did not measure it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Others {
    pub old_wait_s: Option<f64>,
    pub new_wait_s: Option<f64>,
    pub old_await_s: Option<f64>,
    pub new_await_s: Option<f64>,
    pub old_peak_bytes: Option<u64>,
    pub new_peak_bytes: Option<u64>,
    /// The longer of its two waits is for its own workers, so the change is among those of CPU time.
    #[serde(skip)]
    waits_for_workers: bool,
}

impl Others {
    /// `factors` scale the times. A peak does not add up over calls.
    pub(super) fn of(rows: &[Option<Row>; 2], profiles: [&Profile; 2], factors: [f64; 2]) -> Self {
        let amount = |side: usize, metric| {
            let amount = rows[side].as_ref().map_or(0, |row| row.cost[metric]);
            profiles[side].measured.has(metric).then_some(amount)
        };
        let times = |metric| [0, 1].map(|side| Some(seconds(amount(side, metric)?) * factors[side]));
        let ([old_wait_s, new_wait_s], [old_await_s, new_await_s]) =
            (times(Metric::Wait), times(Metric::Await));
        let [old_peak_bytes, new_peak_bytes] = [0, 1].map(|side| amount(side, Metric::PeakResident));
        let longer = rows[usize::from(new_wait_s > old_wait_s)].as_ref();
        let waits_for_workers = longer.is_some_and(|row| row.waits_for_workers);
        Self {
            old_wait_s,
            new_wait_s,
            old_await_s,
            new_await_s,
            old_peak_bytes,
            new_peak_bytes,
            waits_for_workers,
        }
    }
}

/// A line, with its old and its new amount in seconds or bytes.
pub type Amounts<'a> = (&'a Change, [f64; 2]);

/// The lines that have any of one measure, where both sides measured it.
pub struct Shift<'a> {
    /// The largest change first.
    pub notable: Vec<Amounts<'a>>,
    pub rest: Vec<Amounts<'a>>,
}

impl Shift<'_> {
    pub fn totals(&self) -> [f64; 2] {
        [0, 1].map(|side| self.notable.iter().chain(&self.rest).map(|line| line.1[side]).sum())
    }
}

impl Diff {
    pub fn waiting(&self) -> Shift<'_> {
        self.shift(self.least_s(), |it| {
            Some([it.old_wait_s?, it.new_wait_s?]).filter(|_| !it.waits_for_workers)
        })
    }

    pub fn awaiting(&self) -> Shift<'_> {
        self.shift(self.least_s(), |it| Some([it.old_await_s?, it.new_await_s?]))
    }

    pub fn memory(&self) -> Shift<'_> {
        let least =
            LEAST_BYTES.max(OF_WHOLE * self.old.peak_bytes.max(self.new.peak_bytes).unwrap_or(0) as f64);
        self.shift(least, |it| Some([it.old_peak_bytes? as f64, it.new_peak_bytes? as f64]))
    }

    fn least_s(&self) -> f64 {
        [self.old.wall_s, self.new.wall_s]
            .iter()
            .flatten()
            .map(|wall_s| OF_WHOLE * wall_s)
            .fold(LEAST_S, f64::max)
    }

    fn shift(&self, least: f64, amounts: impl Fn(Others) -> Option<[f64; 2]>) -> Shift<'_> {
        let size = |(_, [old, new]): &Amounts| (new - old).abs();
        let (mut notable, rest): (Vec<_>, _) = (self.lines.iter())
            .filter_map(|line| Some((line, amounts(line.others?).filter(|&amounts| amounts != [0.0; 2])?)))
            .partition(|line| size(line) >= least.max(OF_LINE * line.1[0].max(line.1[1])));
        notable.sort_by(|left, right| size(right).total_cmp(&size(left)));
        Shift { notable, rest }
    }
}
