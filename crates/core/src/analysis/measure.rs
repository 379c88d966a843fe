//! What a view ranks by.

use crate::model::{Cost, Metric, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Cpu,
    /// Running, waiting and awaiting together.
    Wall,
    /// Waiting and awaiting.
    Wait,
    /// The part of the resident peak.
    Memory,
}

impl Measure {
    pub const NAMED: [(&str, Self); 4] =
        [("cpu", Self::Cpu), ("wall", Self::Wall), ("wait", Self::Wait), ("memory", Self::Memory)];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|known| known.0 == name).map(|known| known.1)
    }

    pub fn of(self, profile: &Profile, cost: &Cost) -> u64 {
        let waited = || cost[Metric::Wait].saturating_add(cost[Metric::Await]);
        match self {
            Self::Cpu => cost.size(profile),
            Self::Wall => cost[Metric::Cpu].saturating_add(waited()),
            Self::Wait => waited(),
            Self::Memory => cost[Metric::PeakResident],
        }
    }

    /// Why a profile cannot be ranked by it.
    pub fn lack(self, profile: &Profile) -> Option<&'static str> {
        match self {
            Self::Wall | Self::Wait if !profile.measured.has(Metric::Wait) => {
                Some("it has no waiting times; record with tare run or tare attach, or use --measure cpu")
            }
            Self::Memory if !profile.measured.has(Metric::PeakResident) => {
                Some("it has no memory by line; record with --leaks or --memory, and report on the whole run")
            }
            _ => None,
        }
    }
}
