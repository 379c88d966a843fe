//! Follows references from the modules, then from the threads' frames, and at last from what nothing known refers to.
//!
//! Each of those three is a *tier*. An object belongs to the first tier that reaches it, so a global does not lose its bytes to
//! a local variable that also has it, nor to garbage.

mod assemble;
mod blocks;
mod buffers;
mod containers;
mod frames;
mod header;
mod instances;
mod names;
mod roots;
mod strays;
mod survey;
mod torch;
mod types;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use tare_wire::python::layout::Layout;
use tare_wire::python::{Interpreter, Symbols};

use self::containers::Keys;
use self::names::Names;
use self::survey::Survey;
use self::types::Types;
use crate::graph::{Graph, Interner, Label, Node, ROOT, References, Shape};
use crate::slots::{Slot, Slots};
use crate::source::{PAGE, Pages, Source};
use crate::tables::AHEAD;
use crate::waiting::Waiting;
use crate::{Progress, Stop};

/// After so many objects, the cache is emptied and progress is told.
const ROUND: usize = 1 << 15;
const REFERENCES_PER_OBJECT: usize = 6;
/// No process has an address above it, so sums of one and an offset do not overflow.
const HIGHEST: u64 = 1 << 56;
/// Allocators hand out multiples of it.
const ALIGNMENT: u64 = 16;

/// What only an object's referrer knows of it.
#[derive(Clone, Copy)]
enum Role {
    /// A dictionary whose keys are names.
    Namespace(Keys),
    /// One of PyTorch's C++ objects.
    Native(torch::Class),
}

struct Walk<'a> {
    memory: Pages<'a>,
    python: Interpreter,
    layout: Layout,
    minor: u8,
    is_free_threaded: bool,
    types: Types,
    names: Names,
    classes: FxHashMap<u64, Option<torch::Class>>,
    slots: Slots,
    survey: Survey,
    /// The latest targets, whose slots are taken together.
    linked: Vec<Slot>,
    waiting: Waiting,
    /// These are read right after their referrer.
    with_roles: Vec<(Slot, Role)>,
    /// The starts of the buffers that were counted, and the large ones in full.
    buffers: FxHashSet<u64>,
    large_buffers: Vec<Range<u64>>,

    /// By node. The references' targets are slots until all is read.
    slot_of: Vec<Slot>,
    shape_of: Vec<u32>,
    references: References,
    labels: Vec<Label>,
    shapes: Interner<Shape>,
    /// Each with the first node of its tier.
    roots: Vec<(Slot, Label, Node)>,
    /// The first node of each tier.
    tiers: Vec<Node>,
    /// The reference counts of the last tier's nodes, once that has begun.
    counts: Option<Vec<u32>>,
    partly_read: u64,

    most_objects: usize,
    progress: Progress<'a>,
}

/// Also returns how much of the buffers is not resident.
pub fn read(
    source: &mut dyn Source,
    symbols: Symbols,
    most_objects: usize,
    progress: Progress,
) -> Result<(Graph, u64), Stop> {
    let mut memory = Pages::new(source);
    let python = Interpreter::inspect(symbols, &mut memory).ok_or(Stop::UnknownLayout)?;
    let layout =
        Layout::of(symbols.minor_version(), symbols.runtime, &mut memory).ok_or(Stop::UnknownLayout)?;
    let mut walk = Walk {
        types: Types::new(&python, &mut memory).ok_or(Stop::UnknownLayout)?,
        memory,
        python,
        layout,
        minor: symbols.minor_version(),
        is_free_threaded: python.is_free_threaded(),
        names: Names::new(),
        classes: FxHashMap::default(),
        slots: Slots::new(),
        survey: Survey::default(),
        linked: Vec::new(),
        waiting: Waiting::default(),
        with_roles: Vec::new(),
        buffers: FxHashSet::default(),
        large_buffers: Vec::new(),
        slot_of: vec![0],
        shape_of: vec![0],
        references: References { ends: vec![0], ..References::default() },
        labels: Vec::new(),
        shapes: Interner::starting_with(Shape::default()),
        roots: Vec::new(),
        tiers: Vec::new(),
        counts: None,
        partly_read: 0,
        most_objects: most_objects.min(u32::MAX as usize / (2 * REFERENCES_PER_OBJECT)),
        progress,
    };
    for find_roots in [Walk::modules, Walk::threads, Walk::strays] {
        walk.tiers.push(walk.slot_of.len() as Node);
        walk.memory.forget_all();
        find_roots(&mut walk)?;
        walk.drain()?;
    }
    let untouched_bytes = walk.untouched_bytes();
    Ok((walk.into_graph(), untouched_bytes))
}

fn is_pointer(word: u64) -> bool {
    word.is_multiple_of(8) && (PAGE..HIGHEST).contains(&word)
}

impl Walk<'_> {
    /// Adds a reference from the object that is being read, to what must be an object.
    #[inline]
    fn link(&mut self, address: u64, label: Label) {
        if let Some(slot) = self.add_reference(address, label) {
            self.linked.push(slot);
            if self.linked.len() == AHEAD {
                self.take_linked();
            }
        }
    }

    fn take_linked(&mut self) {
        self.slots.take_all(&mut self.linked);
        self.linked.drain(..).for_each(|slot| self.waiting.add(slot));
    }

    fn link_as(&mut self, address: u64, label: Label, role: Role) {
        if let Some(slot) = self.link_unread(address, label) {
            self.with_roles.push((slot, role));
        }
    }

    /// Returns the target's slot if this is the first reference to it.
    #[inline]
    fn link_unread(&mut self, address: u64, label: Label) -> Option<Slot> {
        self.add_reference(address, label).filter(|&slot| self.slots.take(slot))
    }

    #[inline]
    fn add_reference(&mut self, address: u64, label: Label) -> Option<Slot> {
        (is_pointer(address) && !self.has_too_many_references()).then_some(())?;
        let slot = self.slots.of(address)?;
        self.references.targets.push(slot);
        self.labels.push(label);
        Some(slot)
    }

    /// The same for a word that may be anything. Says whether it leads to an object.
    fn link_if_object(&mut self, word: u64, label: Label) -> bool {
        let is_object = is_pointer(word)
            && (self.slots.is_taken(word) || self.memory.source.is_data(word) && self.header(word).is_some());
        is_object.then(|| self.link(word, label)).is_some()
    }

    #[inline]
    fn has_too_many_references(&self) -> bool {
        self.labels.len() >= REFERENCES_PER_OBJECT * self.most_objects
    }

    /// Makes roots of the references that were added since the last object.
    fn take_roots(&mut self) {
        let first = self.references.ends.last().map_or(0, |&end| end as usize);
        let (found, tier) =
            (self.references.targets.drain(first..).zip(self.labels.drain(first..)), self.tiers.last());
        self.roots.extend(found.map(|(slot, label)| (slot, label, tier.copied().unwrap_or(ROOT))));
    }

    fn drain(&mut self) -> Result<(), Stop> {
        let mut batch = Vec::new();
        self.take_linked();
        while self.waiting.next_batch(&mut batch) {
            let mut fetched = 0..0;
            for (index, &slot) in batch.iter().enumerate() {
                if !fetched.contains(&(self.slots.address(slot) / PAGE)) {
                    fetched = self.run_of_pages(&batch[index..]);
                    self.memory.fetch(fetched.clone());
                }
                self.visit(slot, None)?;
                self.visit_those_with_roles()?;
            }
            self.take_linked();
            self.survey_new_pages();
        }
        self.check()
    }

    #[inline]
    fn visit_those_with_roles(&mut self) -> Result<(), Stop> {
        while let Some((slot, role)) = self.with_roles.pop() {
            self.visit(slot, Some(role))?;
        }
        Ok(())
    }

    /// The pages of a chunk's first objects, as far as each follows the last.
    fn run_of_pages(&self, slots: &[Slot]) -> Range<u64> {
        let mut pages = slots.iter().map(|&slot| self.slots.address(slot) / PAGE);
        let first = pages.next().unwrap_or(0);
        let mut end = first + 1;
        for page in pages {
            if page > end {
                break;
            }
            end = page + 1;
        }
        first..end
    }

    fn visit(&mut self, slot: Slot, role: Option<Role>) -> Result<(), Stop> {
        let address = self.slots.address(slot);
        let (shape, count) = match role {
            Some(Role::Native(class)) => (self.native(address, class), 0),
            Some(Role::Namespace(keys)) => self.object(address, keys).unwrap_or_default(),
            None => self.object(address, Keys::Data).unwrap_or_default(),
        };
        self.slot_of.push(slot);
        self.shape_of.push(self.shapes.number(shape));
        self.references.ends.push(self.labels.len() as u32);
        if let Some(counts) = &mut self.counts {
            counts.push(count);
        }
        if self.slot_of.len().is_multiple_of(ROUND) {
            self.survey_new_pages();
            self.memory.forget_all();
            self.memory.source.refresh();
            self.check()?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<(), Stop> {
        let objects = self.slot_of.len() + self.waiting.count();
        if objects > self.most_objects || self.has_too_many_references() || self.slots.is_full {
            return Err(Stop::TooLarge);
        }
        if (self.progress)(self.slot_of.len() as u64 - 1) { Ok(()) } else { Err(Stop::Cancelled) }
    }
}
