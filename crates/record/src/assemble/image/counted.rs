//! Takes in the counts of one image.

use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::model::{Cost, Metric, ProfileBuilder, StackId, part};

use super::Image;
use crate::assemble::Common;
use crate::assemble::blocks::Blocks;
use crate::assemble::counts::{Subject, Totals};
use crate::assemble::hosts;
use crate::assemble::stacks::Frames;
use crate::event::{CountEvent, Counts, RowSubject, Sample};
use tare_symbols::native::NativeFrame;

#[derive(Default)]
pub struct Counted {
    subjects: FxHashMap<u32, Subject>,
    counts: Counts,
    blocks: Blocks,
    /// The threads whose next sample stands for page faults.
    faulted: FxHashSet<u32>,
    latest_ns: u64,
    counted_ns: u64,
    /// For each row of a library's thread: the bytes that it has allocated, and how many of them went to lines.
    library_rows: FxHashMap<u32, (u64, u64)>,
    allocated_for_lines: FxHashMap<StackId, u64>,
}

impl Counted {
    /// What a library's thread has allocated since the last counts goes to the lines that were in the library meanwhile.
    fn take_counts(&mut self, builder: &mut ProfileBuilder, mut counts: Counts) {
        const MOMENTS: u64 = 16;
        let (hosts, since_ns) =
            (&mut self.blocks.hosts, std::mem::replace(&mut self.counted_ns, self.latest_ns));
        for (&number, stack) in
            self.subjects.iter().filter_map(|(number, subject)| Some((number, subject.stack()??)))
        {
            let Some(row) = counts.rows.get_mut(number as usize).filter(|row| row.amount > 0) else {
                continue;
            };
            if !hosts.is_a_librarys(builder, stack) {
                continue;
            }
            let (seen, moved) = self.library_rows.entry(number).or_default();
            let bytes = row.amount.saturating_sub(std::mem::replace(seen, row.amount));
            let moments =
                (1..=MOMENTS).map(|moment| since_ns + part(self.latest_ns - since_ns, moment, MOMENTS));
            let grafted =
                moments.filter(|_| bytes > 0).map(|time_ns| hosts.graft(builder, stack, time_ns, time_ns));
            let lines: Vec<_> = grafted.filter(|&grafted| grafted != stack).collect();
            for (index, &line) in (0..).zip(&lines) {
                let share =
                    part(bytes, index + 1, lines.len() as u64) - part(bytes, index, lines.len() as u64);
                let sum = self.allocated_for_lines.entry(line).or_default();
                (*sum, *moved) = (sum.saturating_add(share), moved.saturating_add(share));
            }
            row.amount = row.amount.saturating_sub(*moved);
        }
        self.counts = counts;
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.subjects
            .values()
            .filter_map(|subject| subject.stack()?)
            .chain(self.blocks.stacks())
            .chain(self.allocated_for_lines.keys().copied())
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        self.blocks.renumber(stacks);
        for (stack, bytes) in std::mem::take(&mut self.allocated_for_lines) {
            *self.allocated_for_lines.entry(stacks[stack as usize]).or_default() += bytes;
        }
        for subject in self.subjects.values_mut() {
            if let Subject::Stack(Some(stack)) = subject {
                *stack = stacks[*stack as usize];
            }
        }
    }
}

impl Image {
    pub fn count(&mut self, event: CountEvent, common: &mut Common) {
        let Counted { subjects, blocks, latest_ns, .. } = &mut self.counted;
        let (builder, rows) = (&mut common.stacks.builder, &|row| subjects.get(&row)?.stack());
        match event {
            CountEvent::Blocks { time_ns, changes } => {
                *latest_ns = time_ns.max(*latest_ns);
                blocks.change(builder, rows, time_ns, changes);
            }
            CountEvent::Filled { slot, serial, row, bytes } => blocks.mark(slot, serial, row, bytes),
            CountEvent::Faulted { tid } => _ = self.counted.faulted.insert(tid),
            CountEvent::Rose { bytes } => blocks.note_rise(bytes),
            CountEvent::Arenas { time_ns, anonymous_bytes, patches } => {
                let library = |address| {
                    let (binary, _) = self.space.find(address)?;
                    hosts::library(&binary.home, &binary.path.to_string_lossy())
                };
                blocks.fill(builder, rows, library, (time_ns, anonymous_bytes), &patches);
            }
            CountEvent::AtPeak(peak) => {
                common.totals.add_to_peak(peak.number, self.process, blocks.parts(builder, rows, &peak))
            }
            CountEvent::Released { by_exec } => blocks.release(by_exec),
            CountEvent::Row { row, subject } => {
                let subject = self.subject(subject, common);
                self.counted.subjects.extend(subject.map(|subject| (row, subject)));
            }
            CountEvent::Counted(counts) => self.counted.take_counts(builder, *counts),
        }
    }

    pub fn count_sample(&mut self, sample: &Sample, stack: Option<StackId>, common: &mut Common) {
        let (counted, builder) = (&mut self.counted, &mut common.stacks.builder);
        let Some(stack) = stack.filter(|_| common.has_blocks) else { return };
        counted.latest_ns = counted.latest_ns.max(sample.time_ns);
        let start_ns = sample.time_ns.saturating_sub(sample.cpu_ns / 2);
        counted.blocks.hosts.see(builder, sample.tid, start_ns, stack);
        if counted.faulted.remove(&sample.tid) {
            counted.blocks.note_faults(start_ns, stack);
        }
        if let Some(row) = sample.fill_row {
            let filler = counted.blocks.hosts.line_of(builder, stack, start_ns);
            counted.subjects.insert(row, Subject::Stack(Some(filler)));
        }
    }

    /// For a thread that has begun to wait, or has ended.
    pub fn count_move(&mut self, tid: u32, common: &Common) {
        let counted = &mut self.counted;
        match self.threads.get(&tid).and_then(|thread| thread.parked_at).filter(|_| common.has_blocks) {
            Some(stack) => counted.blocks.hosts.see(&common.stacks.builder, tid, counted.latest_ns, stack),
            None => counted.blocks.hosts.forget(tid),
        }
    }

    pub fn add_counts(&self, totals: &mut Totals) {
        totals.add(self.process, &self.counted.subjects, &self.counted.counts);
        for (&stack, &bytes) in &self.counted.allocated_for_lines {
            totals.add_usage(self.process, Some(stack), Cost::of(Metric::Allocated, bytes));
        }
        totals.add_holdings(self.process, self.counted.blocks.holdings(self.process));
    }

    /// Nothing if the record of its code was lost.
    fn subject(&mut self, subject: RowSubject, common: &mut Common) -> Option<Subject> {
        let stacks = &mut common.stacks;
        match subject {
            RowSubject::Stack { frames, addresses } => {
                let known = addresses.iter().filter_map(|address| self.space.find(address.wrapping_sub(1)));
                let native: Vec<_> = known.map(|code| NativeFrame { code: Some(code), end: None }).collect();
                let frames = Frames {
                    in_python: self.has_python_frames,
                    python: &frames,
                    native: &native,
                    is_cut: false,
                };
                Some(Subject::Stack(stacks.intern(&mut self.python, &frames)))
            }
            RowSubject::File(path) => Some(Subject::File(path)),
            RowSubject::Calls { code, offset: None } => {
                self.python.function(&mut stacks.builder, code).map(Subject::Function)
            }
            RowSubject::Calls { code, offset: Some(offset) } => {
                self.python.site(&mut stacks.builder, &mut stacks.sources, code, offset).map(Subject::Site)
            }
        }
    }
}
