//! All lines by their forecast, and whether more runs would still change that.

use super::growth::Shape;
use super::points::Design;
use super::row::Row;
use crate::analysis::diff::NOT_SAMPLED;
use crate::model::history::Estimate;
use crate::model::scale::{Run, Scale};

/// Without a value to forecast, it is so many times the largest one.
pub const DEFAULT_REACH: f64 = 100.0;
/// Runs go on until the exponents that matter have this margin. It widens in step with a power above 3.
const WANTED_MARGIN: f64 = 0.2;
/// A line matters with this share of the largest run, or that of the forecast.
const LARGE_NOW: f64 = 0.04;
const LARGE_THEN: f64 = 0.1;
/// Code with this share of the largest run is followed up while it looks steep enough to matter.
const NOTABLE: f64 = 0.01;

pub struct Outlook<'a> {
    pub scale: &'a Scale,
    /// The largest value that has a run.
    pub largest: f64,
    /// The value of the forecast.
    pub target: f64,
    pub rows: Vec<Row<'a>>,
}

impl<'a> Outlook<'a> {
    pub fn of(scale: &'a Scale) -> Self {
        let largest = scale.values[scale.runs.iter().map(|run| run.value).max().unwrap_or(0)];
        let target = scale.forecast.unwrap_or(largest * DEFAULT_REACH);
        let time = Design::of_time(scale, largest);
        let memory = (!scale.memory_runs.is_empty()).then(|| Design::of_memory(scale, largest));
        let row = |line| Row::of(line, &time, memory.as_ref(), target / largest);
        let mut outlook = Self { scale, largest, target, rows: scale.lines.iter().map(row).collect() };
        // A little is always missed, such as the loading of a program.
        let least_s = LARGE_NOW * outlook.last_cpu_s();
        outlook.rows.retain(|row| row.place.function != NOT_SAMPLED || row.cpu.last() >= least_s);
        outlook.rows.sort_by(|a, b| b.cpu.growth.expected().total_cmp(&a.cpu.growth.expected()));
        outlook
    }

    /// A figure's mean over the runs at a value.
    pub fn mean_at(&self, value: f64, figure: impl Fn(&Run) -> f64) -> Option<f64> {
        let runs = self.scale.runs.iter().filter(|run| self.scale.values[run.value] == value);
        let (count, sum) = runs.fold((0.0, 0.0), |(count, sum), run| (count + 1.0, sum + figure(run)));
        (count > 0.0).then(|| sum / count)
    }

    /// Of a whole run at the largest value.
    pub fn last_cpu_s(&self) -> f64 {
        self.mean_at(self.largest, |run| run.cpu_s).unwrap_or(0.0)
    }

    /// All lines together, each without an exponent at its least.
    pub fn expected_s(&self) -> f64 {
        self.rows.iter().fold(0.0, |sum, row| sum + row.cpu.growth.expected())
    }

    /// The same with its range, unless a line that matters has no exponent.
    pub fn total(&self) -> Option<Estimate> {
        let sum = |end: fn(Estimate) -> f64| self.rows.iter().map(|row| end(row.cpu.growth.forecast)).sum();
        let is_known = self.leaders().next().is_some() && self.leaders().all(|row| row.cpu.growth.is_known());
        is_known.then(|| Estimate {
            typical: self.expected_s(),
            low: sum(|it| it.low),
            high: sum(|it| it.high),
        })
    }

    /// The lines that the forecast rests on.
    pub(super) fn leaders(&self) -> impl Iterator<Item = &Row<'a>> {
        let least_s = LARGE_THEN * self.expected_s();
        let is_leader = move |row: &Row| row.cpu.growth.expected() >= least_s;
        let rows = self.rows.iter().enumerate().take_while(move |(at, row)| *at == 0 || is_leader(row));
        rows.map(|(_, row)| row)
    }

    /// Whether the exponents that matter are as well known as was wanted.
    pub fn is_settled(&self) -> bool {
        let (now_s, then_s, reach) = (self.last_cpu_s(), self.expected_s(), self.target / self.largest);
        let is_settled = |row: &Row| {
            let growth = &row.cpu.growth;
            let matters = row.cpu.last() >= LARGE_NOW * now_s || growth.expected() >= LARGE_THEN * then_s;
            let is_precise = growth.shape == Shape::Fixed
                || growth.is_known()
                    && growth.margin() <= WANTED_MARGIN * (growth.power.typical / 3.0).max(1.0);
            let is_suspect = |&(last_s, power): &(f64, f64)| {
                last_s >= NOTABLE * now_s
                    && last_s * reach.powf(power) > (LARGE_THEN * then_s).max(2.0 * growth.expected())
            };
            (is_precise || !matters) && !row.unknowns.iter().any(is_suspect)
        };
        self.rows.iter().all(is_settled)
    }
}
