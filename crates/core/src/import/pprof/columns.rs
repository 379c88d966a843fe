//! Decides which of a pprof file's values stand for which metric.

use super::Strings;
use crate::import::{Fault, damaged};
use crate::model::{Cost, Measured, Metric, Note};
use crate::report::export::pprof::{value_type, wire};
use crate::wording::shorten;

pub struct Columns {
    /// For each value of a sample, its metric and what to multiply it by.
    metrics: Vec<Option<(Metric, u64)>>,
    pub measured: Measured,
    pub notes: Vec<Note>,
}

fn nanoseconds(unit: &str) -> Option<u64> {
    let power =
        ["nanoseconds", "microseconds", "milliseconds", "seconds"].iter().position(|&known| known == unit);
    power.map(|power| 1000u64.pow(power as u32))
}

impl Columns {
    pub(super) fn of(message: &wire::Profile, strings: &mut Strings) -> Result<Self, Fault> {
        let mut names = Vec::new();
        for column in &message.sample_type {
            names.push((strings.get(column.kind)?, strings.get(column.unit)?));
        }
        let position = |metric| names.iter().position(|&name| name == value_type(metric));
        let mut metrics = vec![None; names.len()];
        // Reports take the metrics of a group to be measured together, and would show an absent one as zero.
        for group in [&[Metric::Samples][..], &[Metric::Cpu], &Metric::WAITING, &Metric::MEMORY, &Metric::IO]
        {
            let found: Option<Vec<usize>> = group.iter().map(|&metric| position(metric)).collect();
            found.into_iter().flatten().zip(group).for_each(|(at, &metric)| metrics[at] = Some((metric, 1)));
        }

        let mut notes = Vec::new();
        let mut unused = (0..names.len()).filter(|&at| metrics[at].is_none());
        let other_time = unused.find_map(|at| Some((at, nanoseconds(names[at].1)?)));
        if let (None, Some((at, factor))) = (position(Metric::Cpu), other_time) {
            metrics[at] = Some((Metric::Cpu, factor));
            let name = shorten(names[at].0, 40);
            let message =
                format!("These times are the file's values for {name:?}, which need not be CPU time.");
            notes.extend((name != "cpu").then(|| Note::new("wall_clock_times", message)));
        }
        let measured: Measured = metrics.iter().flatten().map(|column| column.0).collect();
        if measured == Measured::default() {
            return Err(Fault::Unusable("holds neither times nor sample counts. Record a CPU profile"));
        }
        let left_out = names.iter().zip(&metrics).filter(|(_, metric)| metric.is_none());
        let left_out: Vec<_> =
            left_out.map(|(name, _)| format!("{:?}", shorten(name.0, 40))).take(10).collect();
        let message =
            format!("The file's values for {} were left out. pprof shows them.", left_out.join(", "));
        notes.extend((!left_out.is_empty()).then(|| Note::new("profiles_left_out", message)));
        Ok(Self { metrics, measured, notes })
    }

    /// What belongs to a thread, and what belongs to a process.
    pub fn costs(&self, values: &[i64]) -> Result<[Cost; 2], Fault> {
        if values.len() != self.metrics.len() {
            return damaged(format!(
                "a sample has {} values in place of {}",
                values.len(),
                self.metrics.len()
            ));
        }
        let mut costs: [Cost; 2] = Default::default();
        for (&value, &column) in values.iter().zip(&self.metrics) {
            let Some((metric, factor)) = column else { continue };
            let Ok(value) = u64::try_from(value) else {
                return Err(Fault::Unusable(
                    "is a difference of two profiles. Give those two to `tare diff`",
                ));
            };
            let is_counted = Metric::MEMORY.contains(&metric) || Metric::IO.contains(&metric);
            if value > 0 {
                costs[usize::from(is_counted)][metric] = value.saturating_mul(factor);
            }
        }
        Ok(costs)
    }
}
