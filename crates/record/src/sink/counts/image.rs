//! Takes in the counts of one image.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::model::{Cost, Function, Metric, ProcessId, ProfileBuilder, StackId, part};

use super::blocks::Blocks;
use super::{Subject, Totals, hosts};
use crate::event::{CountEvent, Counts, RowSubject};
use crate::resolve::{Resolver, Tables};
use crate::sink::Common;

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

    pub fn apply(
        &mut self,
        event: CountEvent,
        process: ProcessId,
        resolver: &mut Resolver,
        common: &mut Common,
    ) {
        let Self { subjects, blocks, latest_ns, .. } = self;
        let (builder, rows) = (&mut common.tables.builder, &|row| subjects.get(&row)?.stack());
        match event {
            CountEvent::Blocks { time_ns, changes } => {
                *latest_ns = time_ns.max(*latest_ns);
                blocks.change(builder, rows, time_ns, changes);
            }
            CountEvent::Filled { slot, serial, row, bytes } => blocks.mark(slot, serial, row, bytes),
            CountEvent::Faulted { tid } => _ = self.faulted.insert(tid),
            CountEvent::Rose { bytes } => blocks.note_rise(bytes),
            CountEvent::Arenas { time_ns, anonymous_bytes, patches } => {
                let library = |address| {
                    let binary = resolver.binary_at(address)?;
                    let file = Some(binary.path.to_string_lossy().into_owned());
                    hosts::library(&Function { file, home: binary.home.clone(), ..Function::default() })
                };
                blocks.fill(builder, rows, library, (time_ns, anonymous_bytes), &patches);
            }
            CountEvent::AtPeak(peak) => {
                common.totals.add_to_peak(peak.number, process, blocks.parts(builder, rows, &peak))
            }
            CountEvent::Released { by_exec } => blocks.release(by_exec),
            CountEvent::Row { row, subject } => {
                let subject = resolve(subject, resolver, &mut common.tables);
                self.subjects.extend(subject.map(|subject| (row, subject)));
            }
            CountEvent::Counted(counts) => self.take_counts(builder, *counts),
        }
    }

    /// `when` is the later half of the sample's time.
    pub fn see_sample(
        &mut self,
        tid: u32,
        stack: StackId,
        when: Range<u64>,
        fill_row: Option<u32>,
        common: &mut Common,
    ) {
        if !common.has_blocks {
            return;
        }
        let builder = &mut common.tables.builder;
        self.latest_ns = self.latest_ns.max(when.end);
        self.blocks.hosts.see(builder, tid, when.start, stack);
        if self.faulted.remove(&tid) {
            self.blocks.note_faults(when.start, stack);
        }
        if let Some(row) = fill_row {
            let filler = self.blocks.hosts.line_of(builder, stack, when.start);
            self.subjects.insert(row, Subject::Stack(Some(filler)));
        }
    }

    /// For a thread that has begun to wait, or has ended.
    pub fn see_move(&mut self, tid: u32, parked_at: Option<StackId>, common: &Common) {
        match parked_at.filter(|_| common.has_blocks) {
            Some(stack) => self.blocks.hosts.see(&common.tables.builder, tid, self.latest_ns, stack),
            None => self.blocks.hosts.forget(tid),
        }
    }

    pub fn add_to(&self, totals: &mut Totals, process: ProcessId) {
        totals.add(process, &self.subjects, &self.counts);
        for (&stack, &bytes) in &self.allocated_for_lines {
            totals.add_usage(process, Some(stack), Cost::of(Metric::Allocated, bytes));
        }
        totals.add_holdings(process, self.blocks.holdings(process));
    }
}

/// Nothing if the record of its code was lost.
fn resolve(subject: RowSubject, resolver: &mut Resolver, tables: &mut Tables) -> Option<Subject> {
    match subject {
        RowSubject::Stack { frames, addresses } => {
            Some(Subject::Stack(resolver.frames(tables, &frames, &addresses)))
        }
        RowSubject::File(path) => Some(Subject::File(path)),
        RowSubject::Calls { code, offset: None } => resolver.function(tables, code).map(Subject::Function),
        RowSubject::Calls { code, offset: Some(offset) } => {
            resolver.site(tables, code, offset).map(Subject::Site)
        }
    }
}
