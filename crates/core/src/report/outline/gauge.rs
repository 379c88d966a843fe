//! The figures of one measure, for the tables that can rank by any.

use super::time::{share_and_time, time_heading};
use crate::analysis::{Measure, Summary, tree};
use crate::model::{Cost, Metric};
use crate::wording::units::{bytes, percent, seconds};

#[derive(Clone, Copy)]
pub struct Gauge<'a> {
    pub summary: &'a Summary<'a>,
    pub measure: Measure,
}

impl Gauge<'_> {
    pub fn amount(self, cost: &Cost) -> u64 {
        self.measure.of(self.summary.profile, cost)
    }

    pub fn share(self, cost: &Cost) -> f64 {
        self.amount(cost) as f64 / self.amount(&self.summary.tree.all).max(1) as f64
    }

    pub fn heading(self) -> &'static str {
        let all = &self.summary.tree.all;
        match self.measure {
            Measure::Cpu => time_heading(self.summary),
            Measure::Wall => "wall",
            Measure::Wait if all[Metric::Await] > all[Metric::Wait] => "awaiting",
            Measure::Wait => "waiting",
            Measure::Memory => "at peak",
        }
    }

    pub fn figure(self, cost: &Cost) -> String {
        match self.measure {
            Measure::Cpu => share_and_time(self.summary, cost).swap_remove(1),
            Measure::Wall | Measure::Wait => seconds(tree::seconds(self.amount(cost))),
            Measure::Memory => bytes(self.amount(cost)),
        }
    }

    /// Only CPU time has a sampling margin.
    pub fn share_and_figure(self, cost: &Cost) -> Vec<String> {
        match self.measure {
            Measure::Cpu => share_and_time(self.summary, cost),
            _ => vec![percent(self.share(cost)), self.figure(cost)],
        }
    }
}
