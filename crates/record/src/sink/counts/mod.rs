//! Adds up what the counting hooks saw.

mod blocks;
mod held;
mod hosts;
mod image;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tare_core::model::{
    Cost, FileUsage, FunctionId, Holdings, Io, Metric, ProcessId, Profile, SiteId, StackId, Usage, part,
};

use self::held::no_holdings;
pub use self::image::Counted;
use crate::event::Counts;
use crate::work::{HookTime, Work};

/// What one of an image's rows counts.
pub enum Subject {
    Stack(Option<StackId>),
    File(String),
    Function(FunctionId),
    Site(SiteId),
}

impl Subject {
    pub fn stack(&self) -> Option<Option<StackId>> {
        match self {
            Self::Stack(stack) => Some(*stack),
            _ => None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Totals {
    function_calls: FxHashMap<FunctionId, u64>,
    site_calls: FxHashMap<SiteId, u64>,
    usage: BTreeMap<(Option<ProcessId>, Option<StackId>), Cost>,
    files: BTreeMap<String, Io>,
    holdings: Holdings,
    /// How many points those had when they were last shrunk.
    shrunk_points: usize,
    peak_number: u64,
    peak_parts: Vec<(ProcessId, StackId, u64)>,
    peak_heap_bytes: u64,
    peak_file_bytes: u64,
    /// The agents' own reads.
    own_io: Io,
    hooks: HookTime,
}

impl Totals {
    /// `kernel_io` is what the kernel counted for all processes.
    pub fn work(&self, kernel_io: Option<Io>) -> Work {
        let own_bytes = self.own_io.read_bytes;
        let without_own = |io: Io| Io { read_bytes: io.read_bytes.saturating_sub(own_bytes), ..io };
        Work { io: kernel_io.map(without_own), hooks: self.hooks }
    }

    /// `agent_depth` is how many frames lie inside the agent's, if the sample has one of those.
    pub fn add_sample(&mut self, agent_depth: Option<usize>, cpu_ns: u64) {
        let sum_ns = match agent_depth {
            Some(0) => &mut self.hooks.inside_ns,
            Some(_) => &mut self.hooks.below_ns,
            None => &mut self.hooks.outside_ns,
        };
        *sum_ns = sum_ns.saturating_add(cpu_ns);
    }

    pub fn add(&mut self, process: ProcessId, subjects: &FxHashMap<u32, Subject>, counts: &Counts) {
        let add_calls = |calls: &mut u64, more: u64| *calls = calls.saturating_add(more);
        for (&row, subject) in subjects {
            let Some(row) = counts.rows.get(row as usize) else { continue };
            match *subject {
                Subject::Function(function) => {
                    add_calls(self.function_calls.entry(function).or_default(), row.amount)
                }
                Subject::Site(site) => add_calls(self.site_calls.entry(site).or_default(), row.amount),
                Subject::File(ref path) => *self.files.entry(path.clone()).or_default() += row.io,
                Subject::Stack(stack) => {
                    let usage = Cost::from(row.io)
                        .with(Metric::Allocated, row.amount)
                        .with(Metric::Copied, row.copied_bytes);
                    self.add_usage(process, stack, usage);
                }
            }
        }
        self.own_io += counts.own_io;
        self.peak_file_bytes = self.peak_file_bytes.max(counts.peak_file_bytes);
        self.holdings.sample_bytes = self.holdings.sample_bytes.max(counts.sample_bytes);
        self.peak_heap_bytes = self.peak_heap_bytes.max(counts.peak_heap_bytes);
    }

    pub fn add_usage(&mut self, process: ProcessId, stack: Option<StackId>, cost: Cost) {
        /// Beyond so many, as when a server keeps replacing its workers, rows no longer say which process they are of.
        const MOST_ROWS: usize = 100_000;
        if cost != Cost::default() {
            let process = Some(process).filter(|_| self.usage.len() < MOST_ROWS);
            *self.usage.entry((process, stack)).or_default() += cost;
        }
    }

    pub fn add_holdings(&mut self, process: ProcessId, holdings: Holdings) {
        const FEW_POINTS: usize = 10_000;
        if holdings.rows.is_empty() {
            return;
        }
        for row in holdings.rows.iter().filter(|row| !row.survivors.is_empty()) {
            let live_bytes = row.survivors.iter().map(|point| point.1).sum();
            self.add_usage(process, row.stack, Cost::of(Metric::Live, live_bytes));
        }
        self.holdings.append(holdings);
        if self.holdings.points() > 2 * self.shrunk_points.max(FEW_POINTS) {
            self.holdings.shrink();
            self.shrunk_points = self.holdings.points();
        }
    }

    pub fn add_to_peak(&mut self, number: u64, process: ProcessId, parts: Vec<(StackId, u64)>) {
        if std::mem::replace(&mut self.peak_number, number) != number {
            self.peak_parts.clear();
        }
        self.peak_parts.extend(parts.into_iter().map(|(stack, bytes)| (process, stack, bytes)));
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        let counted =
            self.usage.keys().map(|&(_, stack)| stack).chain(self.holdings.rows.iter().map(|row| row.stack));
        counted.flatten().chain(self.peak_parts.iter().map(|part| part.1))
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        let renumbered = |stack: Option<StackId>| stack.map(|stack| stacks[stack as usize]);
        for ((process, stack), cost) in std::mem::take(&mut self.usage) {
            *self.usage.entry((process, renumbered(stack))).or_default() += cost;
        }
        self.holdings.rows.iter_mut().for_each(|row| row.stack = renumbered(row.stack));
        self.peak_parts.iter_mut().for_each(|part| part.1 = stacks[part.1 as usize]);
    }

    pub fn fold(&mut self, processes: &[ProcessId]) {
        let new = |process: Option<ProcessId>| process.map(|process| processes[process as usize]);
        for ((process, stack), cost) in std::mem::take(&mut self.usage) {
            *self.usage.entry((new(process), stack)).or_default() += cost;
        }
        self.holdings.rows.iter_mut().for_each(|row| row.process = new(row.process));
        self.holdings.shrink();
        self.peak_parts.iter_mut().for_each(|part| part.0 = processes[part.0 as usize]);
    }

    /// `kernel_io` is what the kernel counted for all processes.
    pub fn fill(&self, profile: &mut Profile, kernel_io: Option<Io>) {
        self.function_calls
            .iter()
            .for_each(|(&id, &calls)| profile.functions[id as usize].calls = Some(calls));
        self.site_calls.iter().for_each(|(&id, &calls)| profile.sites[id as usize].calls = Some(calls));
        let mut usage = self.usage.clone();
        if profile.measured.has(Metric::Allocated) {
            let memory = &mut profile.memory;
            memory.peak_file_bytes = memory.peak_file_bytes.max(Some(self.peak_file_bytes));
            memory.peak_heap_bytes = memory.peak_heap_bytes.max(Some(self.peak_heap_bytes));
            // Each process's parts fit its own memory, which may be partly its parent's.
            let (peak_bytes, sum) =
                (memory.peak_anonymous_bytes.unwrap_or(0), self.peak_parts.iter().map(|part| part.2).sum());
            for &(process, stack, bytes) in &self.peak_parts {
                *usage.entry((Some(process), Some(stack))).or_default() +=
                    Cost::of(Metric::PeakResident, part(bytes, peak_bytes, sum));
            }
            memory.unattributed_bytes = memory.peak_anonymous_bytes.map(|peak| peak.saturating_sub(sum));
        }
        if profile.measured.has(Metric::Live) {
            profile.holdings.insert(no_holdings()).append(self.holdings.clone());
        }
        let rows = usage.into_iter().filter(|(_, usage)| *usage != Cost::default());
        profile.usage = rows.map(|((process, stack), cost)| Usage { process, stack, cost }).collect();
        profile.files = self.files.iter().map(|(path, &io)| FileUsage { path: path.clone(), io }).collect();

        let mut seen = self.own_io;
        profile.files.iter().filter(|file| !file.is_messages()).for_each(|file| seen += file.io);
        profile.unattributed_io =
            kernel_io.filter(|_| profile.measured.has(Metric::Reads)).map(|kernel| Io {
                reads: kernel.reads.saturating_sub(seen.reads),
                writes: kernel.writes.saturating_sub(seen.writes),
                seeks: 0,
                read_bytes: kernel.read_bytes.saturating_sub(seen.read_bytes),
                written_bytes: kernel.written_bytes.saturating_sub(seen.written_bytes),
            });
    }
}
