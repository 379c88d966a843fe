//! Gives each of one image's blocks, and each patch of its arenas, a stack.

use rustc_hash::FxHashMap;
use tare_core::model::{Holdings, ProcessId, ProfileBuilder, StackId, part};

use super::held::Held;
use super::hosts::{Hosts, Library};
use crate::event::{Block, Patch, PeakParts};

/// Of the samples with page faults since the arenas were last read.
const MOST_FILLERS: usize = 4096;

/// The stack of a row, if its record has come.
pub type Rows<'a> = &'a dyn Fn(u32) -> Option<Option<StackId>>;

#[derive(Clone, Copy)]
struct Placed {
    serial: u32,
    stack: Option<StackId>,
    born_ns: u64,
    bytes: u64,
}

/// A sample with page faults.
struct Filler {
    time_ns: u64,
    stack: StackId,
    /// Its part of the rise in memory that came next, since a fault may be of one page or of 512.
    weight: Option<u64>,
}

#[derive(Default)]
pub struct Blocks {
    pub hosts: Hosts,
    held: Held,
    slots: FxHashMap<u32, Placed>,
    /// Those whose row's record is still in the ring.
    unplaced: FxHashMap<u32, Block>,
    /// For a slot: a block's serial, and each row that was seen filling it, with the bytes resident then.
    marks: FxHashMap<u32, (u32, Vec<(u32, u64)>)>,
    patches: FxHashMap<u64, Placed>,
    /// Since the arenas were last read.
    fillers: Vec<Filler>,
    /// Who last filled each allocator's arenas.
    last_fillers: FxHashMap<Library, StackId>,
    /// The image's anonymous memory when the arenas were last read.
    bytes_at_arenas: u64,
    /// An exec has put another image in its place, so nothing is held at its end.
    is_replaced: bool,
}

impl Blocks {
    fn stack(
        &mut self,
        builder: &mut ProfileBuilder,
        rows: Rows,
        slot: u32,
        block: &Block,
    ) -> Option<Option<StackId>> {
        let lot = u64::from(slot) << 32 | u64::from(block.serial);
        Some(rows(block.row)?.map(|stack| self.hosts.graft(builder, stack, block.born_ns, lot)))
    }

    pub fn change(
        &mut self,
        builder: &mut ProfileBuilder,
        rows: Rows,
        time_ns: u64,
        changes: Vec<(u32, Option<Block>)>,
    ) {
        self.held.advance_to(time_ns);
        for (slot, block) in changes {
            if let Some(gone) = self.slots.remove(&slot) {
                self.held.change(gone.stack, -(gone.bytes as i64));
            }
            self.unplaced.remove(&slot);
            self.unplaced.extend(block.map(|block| (slot, block)));
        }
        for (slot, block) in std::mem::take(&mut self.unplaced) {
            let Some(stack) = self.stack(builder, rows, slot, &block) else {
                self.unplaced.insert(slot, block);
                continue;
            };
            self.held.change(stack, block.bytes as i64);
            self.slots.insert(
                slot,
                Placed { serial: block.serial, stack, born_ns: block.born_ns, bytes: block.bytes },
            );
        }
    }

    pub fn mark(&mut self, slot: u32, serial: u32, row: u32, bytes: u64) {
        let marks = self.marks.entry(slot).or_default();
        if marks.0 != serial {
            *marks = (serial, Vec::new());
        }
        marks.1.push((row, bytes));
    }

    pub fn note_faults(&mut self, time_ns: u64, stack: StackId) {
        if self.fillers.len() == MOST_FILLERS {
            self.fillers.drain(..MOST_FILLERS / 2);
        }
        self.fillers.push(Filler { time_ns, stack, weight: None });
    }

    pub fn note_rise(&mut self, bytes: u64) {
        let first = self.fillers.partition_point(|filler| filler.weight.is_some());
        let weight = bytes / (self.fillers.len() - first).max(1) as u64;
        self.fillers[first..].iter_mut().for_each(|filler| filler.weight = Some(weight));
    }

    /// The lines and the weights of the samples that had page faults, in the library if one is named.
    fn fillers(&mut self, builder: &mut ProfileBuilder, library: Option<Library>) -> Vec<(StackId, u64)> {
        let mut last_weight = 0;
        let line = |&Filler { time_ns, stack, weight }: &Filler| {
            last_weight = weight.unwrap_or(last_weight);
            let is_inside = library.is_none_or(|library| self.hosts.is_inside(builder, stack, library));
            is_inside.then(|| (self.hosts.line_of(builder, stack, time_ns), last_weight + 1))
        };
        self.fillers.iter().filter_map(line).collect()
    }

    /// Deals the patches that have grown out among the samples that had page faults meanwhile, both in their order.
    /// `library` tells whose code an address is.
    pub fn fill(
        &mut self,
        builder: &mut ProfileBuilder,
        rows: Rows,
        library: impl Fn(u64) -> Option<Library>,
        (time_ns, anonymous_bytes): (u64, u64),
        patches: &[Patch],
    ) {
        self.held.advance_to(time_ns);
        let mut grown = FxHashMap::<Option<Library>, Vec<&Patch>>::default();
        for patch in patches {
            let before = self.patches.remove(&patch.number);
            before.iter().for_each(|before| self.held.change(before.stack, -(before.bytes as i64)));
            // A patch stays with the line that filled most of it.
            match (before.filter(|before| patch.bytes < 2 * before.bytes), patch.row.and_then(rows)) {
                (Some(before), _) => self.put(patch, before.stack, before.born_ns),
                (_, Some(stack)) => self.put(patch, stack, time_ns),
                _ => grown.entry(library(patch.allocator)).or_default().push(patch),
            }
        }
        for (library, patches) in grown {
            let mut fillers = self.fillers(builder, library);
            if fillers.is_empty() {
                // A fill may be over between two samples, or be the work of whoever the library gave the memory to.
                fillers = self.fillers(builder, None);
            }
            let last = library.and_then(|library| self.last_fillers.get(&library)).copied();
            self.last_fillers.extend(library.zip(fillers.last().map(|filler| filler.0)));
            let (whole, mut fillers) = (fillers.iter().map(|filler| filler.1).sum(), fillers.into_iter());
            let (mut stack, mut reached) = (last, 0);
            for (index, patch) in (0..).zip(&patches) {
                while reached <= part(whole, 2 * index + 1, 2 * patches.len() as u64)
                    && let Some((next, weight)) = fillers.next()
                {
                    (stack, reached) = (Some(next), reached + weight);
                }
                self.put(patch, stack, time_ns);
            }
        }
        self.fillers.clear();
        self.bytes_at_arenas = anonymous_bytes;
    }

    fn put(&mut self, patch: &Patch, stack: Option<StackId>, born_ns: u64) {
        if patch.bytes > 0 {
            self.held.change(stack, patch.bytes as i64);
            self.patches.insert(patch.number, Placed { serial: 0, stack, born_ns, bytes: patch.bytes });
        }
    }

    /// What each stack had resident.
    pub fn parts(
        &mut self,
        builder: &mut ProfileBuilder,
        rows: Rows,
        peak: &PeakParts,
    ) -> Vec<(StackId, u64)> {
        let mut parts = FxHashMap::<StackId, u64>::default();
        let mut credit = |stack: Option<StackId>, bytes: u64| {
            stack.into_iter().for_each(|stack| *parts.entry(stack).or_default() += bytes)
        };
        for (slot, block) in &peak.blocks {
            let placed = self
                .slots
                .get(slot)
                .filter(|placed| placed.serial == block.serial)
                .map(|placed| placed.stack);
            let (mut stack, mut credited) =
                (placed.or_else(|| self.stack(builder, rows, *slot, block)).flatten(), 0);
            let marks = self.marks.get(slot).filter(|marks| marks.0 == block.serial);
            // Growth after the last mark goes with that mark.
            for &(row, bytes) in marks.iter().flat_map(|marks| &marks.1) {
                stack = rows(row).flatten().or(stack);
                credit(stack, bytes.min(block.bytes).saturating_sub(credited));
                credited = credited.max(bytes.min(block.bytes));
            }
            credit(stack, block.bytes - credited);
        }
        self.patches.values().for_each(|patch| credit(patch.stack, patch.bytes));

        // The arenas may have filled further since they were read, and the image be gone by now.
        let sum: u64 = parts.values().sum();
        let rise = peak.anonymous_bytes.saturating_sub(sum.max(self.bytes_at_arenas));
        let libraries: Vec<Library> = self.last_fillers.keys().copied().collect();
        let fillers: Vec<_> =
            libraries.into_iter().flat_map(|library| self.fillers(builder, Some(library))).collect();
        let whole = fillers.iter().map(|filler| filler.1).sum();
        fillers
            .iter()
            .for_each(|&(stack, weight)| *parts.entry(stack).or_default() += part(rise, weight, whole));
        // Small blocks are an estimate, and may never have been touched.
        parts.into_iter().map(|(stack, bytes)| (stack, part(bytes, peak.anonymous_bytes, sum))).collect()
    }

    pub fn release(&mut self, is_replaced: bool) {
        self.held.release();
        self.is_replaced = is_replaced;
    }

    pub fn holdings(&self, process: ProcessId) -> Holdings {
        let survivors = self.slots.values().chain(self.patches.values()).filter(|_| !self.is_replaced);
        self.held.clone().finish(process, survivors.map(|block| (block.stack, block.born_ns, block.bytes)))
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        let fillers =
            self.fillers.iter().map(|filler| filler.stack).chain(self.last_fillers.values().copied());
        self.held.stacks().chain(self.hosts.stacks()).chain(fillers)
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        self.held.renumber(stacks);
        self.hosts.renumber(stacks);
        let placed =
            self.slots.values_mut().chain(self.patches.values_mut()).flat_map(|placed| &mut placed.stack);
        let fillers =
            self.fillers.iter_mut().map(|filler| &mut filler.stack).chain(self.last_fillers.values_mut());
        placed.chain(fillers).for_each(|stack| *stack = stacks[*stack as usize]);
    }
}
