//! Adds up what the counting hooks saw.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tare_core::model::{Cost, FileUsage, FunctionId, Io, Metric, ProcessId, Profile, SiteId, StackId, Usage};

use crate::event::Counts;

/// What one of an image's rows counts.
pub enum Subject {
    Stack(Option<StackId>),
    File(String),
    Function(FunctionId),
    Site(SiteId),
}

#[derive(Clone, Default)]
pub struct Totals {
    function_calls: FxHashMap<FunctionId, u64>,
    site_calls: FxHashMap<SiteId, u64>,
    usage: BTreeMap<(ProcessId, Option<StackId>), Cost>,
    files: BTreeMap<String, Io>,
    peaks: Vec<Peak>,
    peak_file_bytes: u64,
    /// The agents' own reads.
    own_io: Io,
}

/// One image's memory at its highest.
#[derive(Clone)]
struct Peak {
    process: ProcessId,
    time_ns: u64,
    lifetime_ns: (u64, u64),
    anonymous_bytes: u64,
    heap_bytes: u64,
    parts: Vec<(Option<StackId>, u64)>,
}

impl Totals {
    pub fn add(&mut self, process: ProcessId, subjects: &FxHashMap<u32, Subject>, counts: &Counts) {
        let add_calls = |calls: &mut u64, more: u64| *calls = calls.saturating_add(more);
        let mut parts = Vec::new();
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
                    *self.usage.entry((process, stack)).or_default() += usage;
                    parts.extend((row.peak_resident_bytes > 0).then_some((stack, row.peak_resident_bytes)));
                }
            }
        }
        self.own_io += counts.own_io;
        self.peak_file_bytes = self.peak_file_bytes.max(counts.peak_file_bytes);
        if counts.peak_anonymous_bytes > 0 {
            let (time_ns, (start, end)) = (counts.peak_time_ns, counts.lifetime_ns);
            let (anonymous_bytes, heap_bytes) = (counts.peak_anonymous_bytes, counts.peak_heap_bytes);
            let lifetime_ns = (start.min(time_ns), end.max(time_ns));
            self.peaks.push(Peak { process, time_ns, lifetime_ns, anonymous_bytes, heap_bytes, parts });
        }
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.usage.keys().filter_map(|&(_, stack)| stack)
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        let renumbered = |stack: Option<StackId>| stack.map(|stack| stacks[stack as usize]);
        for ((process, stack), cost) in std::mem::take(&mut self.usage) {
            *self.usage.entry((process, renumbered(stack))).or_default() += cost;
        }
        self.peaks.iter_mut().flat_map(|peak| &mut peak.parts).for_each(|part| part.0 = renumbered(part.0));
    }

    /// `kernel_io` is what the kernel counted for all processes.
    pub fn fill(&self, profile: &mut Profile, kernel_io: Option<Io>) {
        self.function_calls
            .iter()
            .for_each(|(&id, &calls)| profile.functions[id as usize].calls = Some(calls));
        self.site_calls.iter().for_each(|(&id, &calls)| profile.sites[id as usize].calls = Some(calls));
        let mut usage = self.usage.clone();
        if profile.measured.has(Metric::Allocated) {
            let together = self.highest_together();
            for peak in &together {
                for &(stack, peak_resident_bytes) in &peak.parts {
                    *usage.entry((peak.process, stack)).or_default() +=
                        Cost::of(Metric::PeakResident, peak_resident_bytes);
                }
            }
            let sum = |bytes: fn(&Peak) -> u64| {
                together.iter().map(|peak| bytes(peak)).fold(0, u64::saturating_add)
            };
            let attributed =
                sum(|peak| peak.parts.iter().map(|&(_, bytes)| bytes).fold(0, u64::saturating_add));
            let memory = &mut profile.memory;
            memory.peak_file_bytes = memory.peak_file_bytes.max(Some(self.peak_file_bytes));
            memory.peak_anonymous_bytes =
                memory.peak_anonymous_bytes.max(Some(sum(|peak| peak.anonymous_bytes)));
            memory.peak_heap_bytes =
                self.peaks.iter().map(|peak| peak.heap_bytes).chain([sum(|peak| peak.heap_bytes)]).max();
            memory.unattributed_bytes =
                memory.peak_anonymous_bytes.map(|peak| peak.saturating_sub(attributed));
        }
        let rows = usage.into_iter().filter(|(_, usage)| *usage != Cost::default());
        profile.usage =
            rows.map(|((process, stack), cost)| Usage { process: Some(process), stack, cost }).collect();
        profile.files = self.files.iter().map(|(path, &io)| FileUsage { path: path.clone(), io }).collect();

        let mut seen = self.own_io;
        self.files.values().for_each(|&io| seen += io);
        profile.unattributed_io =
            kernel_io.filter(|_| profile.measured.has(Metric::Reads)).map(|kernel| Io {
                reads: kernel.reads.saturating_sub(seen.reads),
                writes: kernel.writes.saturating_sub(seen.writes),
                seeks: 0,
                read_bytes: kernel.read_bytes.saturating_sub(seen.read_bytes),
                written_bytes: kernel.written_bytes.saturating_sub(seen.written_bytes),
            });
    }

    /// The images that were alive at one moment and whose peaks add up to the most. Children that run one
    /// after another thus do not add up.
    fn highest_together(&self) -> Vec<&Peak> {
        const CANDIDATES: usize = 256;
        let alive_at = |time_ns| {
            self.peaks.iter().filter(move |peak| (peak.lifetime_ns.0..=peak.lifetime_ns.1).contains(&time_ns))
        };
        let mut largest: Vec<&Peak> = self.peaks.iter().collect();
        largest.sort_by_key(|peak| std::cmp::Reverse(peak.anonymous_bytes));
        let moments = largest.into_iter().take(CANDIDATES).map(|peak| peak.time_ns);
        let best = moments.max_by_key(|&time_ns| {
            alive_at(time_ns).map(|peak| u128::from(peak.anonymous_bytes)).sum::<u128>()
        });
        best.into_iter().flat_map(alive_at).collect()
    }
}
