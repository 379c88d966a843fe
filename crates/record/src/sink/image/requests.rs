//! Gathers the samples of each request that is counted, so that a slow one can be explained once it has ended.

use std::collections::BTreeMap;

use tare_core::model::{Cost, Entry, Metric, StackId};

use crate::sink::history::fewer;

/// Of requests that have not ended, or whose last samples came too late.
const MOST_OPEN: usize = 4096;
/// Then one request's stacks are joined.
const MOST_UNSORTED: usize = 256;

/// By serial number.
#[derive(Default)]
pub struct OpenRequests(BTreeMap<u64, Entry>);

impl OpenRequests {
    pub fn add(&mut self, serial: u64, stack: Option<StackId>, cost: &Cost) {
        let entry = self.0.entry(serial).or_default();
        entry.gil_ns += cost[Metric::GilWait];
        entry.ready_ns += cost[Metric::Ready];
        let time_ns = cost[Metric::Cpu] + cost.exclusive(Metric::Wait) + cost[Metric::Await];
        entry.spent.extend(stack.filter(|_| time_ns > 0).map(|stack| (stack, time_ns)));
        if entry.spent.len() > MOST_UNSORTED {
            entry.spent = fewer(entry.spent.drain(..));
        }
        if self.0.len() > MOST_OPEN {
            self.0.pop_first();
        }
    }

    /// An entry that has only what was sampled.
    pub fn end(&mut self, serial: u64) -> Entry {
        let entry = self.0.remove(&serial).unwrap_or_default();
        Entry { spent: fewer(entry.spent), ..entry }
    }

    pub fn stacks(&mut self) -> impl Iterator<Item = &mut StackId> {
        self.0.values_mut().flat_map(|entry| &mut entry.spent).map(|(stack, _)| stack)
    }
}
