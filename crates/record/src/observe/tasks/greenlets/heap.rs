//! Finds greenlets by the virtual table with which each one's state begins, since nothing lists them.
//!
//! An allocator mostly puts a new one where another was. So the blocks that have had one are read at each listing, and
//! the rest of the heap only now and then, within a budget.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashMap;
use tare_sys::memory::{Live, Still};
use tare_wire::memory::Memory;
use tare_wire::python::{GreenletLayout, Interpreter};

use super::sweep::{BLOCK_BYTES, Sweep, mappings, pool_class};
use crate::clock::thread_cpu_ns;
use crate::observe::YOUNG_NS;

/// Sweeps may take one part in so many of the time: at first, and later. What they leave is saved up, to a limit.
const SHARES: [u64; 2] = [20, 400];
const MOST_CREDIT_NS: i64 = 100_000_000;
/// The reader has other things to do.
const LONGEST_TURN_NS: u64 = 10_000_000;
/// Between two sweeps that nothing has asked for. It grows with the recording's age.
const PAUSE_NS: [u64; 2] = [50_000_000, 5_000_000_000];
/// A block is given up when it has had no greenlet for so long.
const VACANT_NS: u64 = 20_000_000_000;
/// Of pymalloc's size classes, those that a greenlet's state may have.
const CLASSES: RangeInclusive<u64> = 160..=GreenletLayout::MOST_BYTES as u64 + 32;
const MOST_TABLES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Main,
    Child,
}

/// One that has not been freed, as far as its block shows.
pub struct Found {
    pub greenlet: u64,
    pub is_suspended: bool,
    /// As in [`GreenletLayout::relatives`]. A main greenlet has none.
    pub relatives: Option<[u64; 2]>,
}

pub struct Heap {
    pid: u32,
    /// Where greenlet's extension is mapped.
    library: Range<u64>,
    tables: FxHashMap<u64, Option<Sort>>,
    pub layout: Option<GreenletLayout>,
    /// Nothing unless pymalloc is in use.
    classes: Option<RangeInclusive<u64>>,
    /// By its start, a block's end and when it last had a greenlet.
    blocks: BTreeMap<u64, (u64, u64)>,
    /// With what it has cost so far.
    sweep: Option<(Sweep, u64)>,
    /// There are signs of greenlets in unknown blocks.
    pub is_sweep_wanted: bool,
    /// The program has run since the last sweep began.
    pub is_stale: bool,
    due_ns: u64,
    credit_ns: i64,
    credited_ns: u64,
}

/// A copy of a block.
struct Block(u64, Vec<u64>);

impl Memory for Block {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        self.1.get((address.checked_sub(self.0)? / 8) as usize).copied()
    }
}

impl Heap {
    /// `class` is `greenlet.greenlet`, which lies in the extension, and `small` any small object.
    pub fn new(pid: u32, class: u64, small: u64) -> Option<Self> {
        let maps = mappings(pid);
        let home =
            maps.iter().find(|map| (map.address.0..map.address.1).contains(&class) && map.inode != 0)?;
        let parts = || maps.iter().filter(|map| (map.dev, map.inode) == (home.dev, home.inode));
        Some(Self {
            pid,
            library: parts().next()?.address.0..parts().next_back()?.address.1,
            tables: FxHashMap::default(),
            layout: None,
            classes: pool_class(&mut Live(pid), small).map(|_| CLASSES),
            blocks: BTreeMap::new(),
            sweep: None,
            is_sweep_wanted: true,
            is_stale: true,
            due_ns: 0,
            credit_ns: MOST_CREDIT_NS,
            credited_ns: 0,
        })
    }

    pub fn has_work(&self, now_ns: u64) -> bool {
        self.sweep.is_some() || self.is_sweep_wanted || self.is_stale && now_ns >= self.due_ns
    }

    /// Goes on with a sweep, as far as the budget allows. Says whether one came to its end.
    pub fn search(&mut self, python: Interpreter, now_ns: u64) -> bool {
        let share = SHARES[usize::from(now_ns >= YOUNG_NS)];
        let earned_ns = now_ns.saturating_sub(std::mem::replace(&mut self.credited_ns, now_ns)) / share;
        self.credit_ns = (self.credit_ns + earned_ns as i64).min(MOST_CREDIT_NS);
        if self.credit_ns <= 0 || !self.has_work(now_ns) {
            return false;
        }
        let before_ns = thread_cpu_ns();
        let has_ended = self.sweep_for(python, now_ns, LONGEST_TURN_NS);
        let cost_ns = thread_cpu_ns().saturating_sub(before_ns);
        self.credit_ns -= cost_ns as i64;
        self.sweep.iter_mut().for_each(|(_, sum_ns)| *sum_ns += cost_ns);
        if let Some((_, cost_ns)) = self.sweep.take_if(|_| has_ended) {
            self.due_ns = now_ns + (now_ns / 10).clamp(PAUSE_NS[0], PAUSE_NS[1]).max(2 * share * cost_ns);
        }
        has_ended
    }

    /// Says whether it came to the end within this much CPU time.
    pub fn sweep_for(&mut self, python: Interpreter, now_ns: u64, most_ns: u64) -> bool {
        let end_ns = thread_cpu_ns() + most_ns;
        let (mut sweep, cost_ns) = self.sweep.take().unwrap_or_else(|| {
            (self.is_sweep_wanted, self.is_stale) = (false, false);
            (Sweep::begin(self.pid), 0)
        });
        let mut has_ended = false;
        while !has_ended && thread_cpu_ns() < end_ns {
            let blocks = sweep.step(self.classes.as_ref());
            has_ended = blocks.is_none();
            for block in blocks.into_iter().flatten() {
                for (greenlet, sort) in self.greenlets_in(block.start, &sweep.words(block.clone())) {
                    // More may be on their way, to blocks that this sweep has passed.
                    self.is_sweep_wanted |= self.blocks.insert(block.start, (block.end, now_ns)).is_none();
                    if sort == Sort::Main && self.layout.is_none() {
                        self.calibrate(python, greenlet);
                    }
                }
            }
        }
        self.sweep = Some((sweep, cost_ns));
        has_ended
    }

    fn calibrate(&mut self, python: Interpreter, main: u64) {
        let memory = &mut Still::new(self.pid);
        self.layout = GreenletLayout::of_main(python, memory, main);
        if let Some(class) = pool_class(memory, main).filter(|_| self.layout.is_some()) {
            // The others are a word or two longer.
            self.classes = Some(class..=class + 16);
        }
    }

    pub fn list(&mut self, now_ns: u64) -> Vec<Found> {
        let Some(layout) = self.layout else { return Vec::new() };
        let overhang = if self.classes.is_some() { 0 } else { GreenletLayout::MOST_BYTES.into() };
        let (mut found, mut blocks) = (Vec::new(), std::mem::take(&mut self.blocks));
        blocks.retain(|&start, (end, used_ns)| {
            let words = Live(self.pid).words(start, (*end - start + overhang) as usize / 8);
            let greenlets = self.greenlets_in(start, &words[..words.len().min((*end - start) as usize / 8)]);
            let block = &mut Block(start, words);
            for (greenlet, sort) in greenlets {
                let relatives = layout.relatives(block, greenlet);
                if relatives.is_some() == (sort == Sort::Child) {
                    let is_suspended = layout.top_frame(block, greenlet).is_some();
                    found.push(Found { greenlet, is_suspended, relatives });
                    *used_ns = now_ns;
                }
            }
            now_ns < *used_ns + VACANT_NS
        });
        self.blocks = blocks;
        // A mapping that grew has moved the start of its first block.
        found.sort_unstable_by_key(|it| it.greenlet);
        found.dedup_by_key(|it| it.greenlet);
        found
    }

    /// Every allocator aligns to two words.
    fn greenlets_in(&mut self, start: u64, words: &[u64]) -> Vec<(u64, Sort)> {
        debug_assert!(words.len() as u64 <= BLOCK_BYTES / 8);
        let library = self.library.clone();
        let candidates = words.iter().step_by(2).enumerate().filter(|(_, word)| library.contains(word));
        candidates
            .filter_map(|(index, &table)| Some((start + 16 * index as u64, self.sort(table)?)))
            .collect()
    }

    /// The word before a virtual table leads to the name of its class.
    fn sort(&mut self, table: u64) -> Option<Sort> {
        if self.tables.len() == MOST_TABLES {
            self.tables.clear();
        }
        *self.tables.entry(table).or_insert_with(|| {
            let memory = &mut Still::new(self.pid);
            let name = memory.word(table - 8).and_then(|class| memory.field(class, 8))?;
            match &memory.c_string(name, 32)[..] {
                b"N8greenlet12MainGreenletE" => Some(Sort::Main),
                b"N8greenlet12UserGreenletE" => Some(Sort::Child),
                _ => None,
            }
        })
    }
}
