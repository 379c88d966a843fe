//! Finds the containers that no known reference leads to, and tells garbage from what native code holds.
//!
//! It searches the resident memory for their headers. The collector's lists would be shorter, but they are rewritten all
//! the time, and a free-threaded Python has none.

use std::ops::Range;

use tare_wire::memory::Memory;

use super::header::IS_TRACKED;
use super::names::Names;
use super::types::{Family, IS_COLLECTED};
use super::{Walk, is_pointer};
use crate::Stop;
use crate::graph::{Graph, Label, Node};

const PIECE_BYTES: u64 = 1 << 18;
/// A header with the collector's links before it, or a free-threaded one. Either ends with the type.
pub const HEADER_WORDS: usize = 4;
/// Headers begin at multiples of it.
pub const STEP_BYTES: u64 = 16;
/// The low bits of those links.
const LINK_FLAGS: u64 = 3;
/// Of a free-threaded header's second word, the bits that no object has set: unused flags, and those of its mutex.
const UNUSED_BITS: u64 = 0x80fc_fff0;

impl Walk<'_> {
    pub(super) fn strays(&mut self) -> Result<(), Stop> {
        self.counts = Some(Vec::new());
        let mut words = Vec::new();
        for run in self.unexplained() {
            for start in run.clone().step_by(PIECE_BYTES as usize) {
                let end = run.end.min(start + PIECE_BYTES + 4 * HEADER_WORDS as u64);
                words.resize((end - start) as usize / 8, 0);
                let read = self.memory.source.read(start, &mut words);
                self.memory.forget_all();
                for (at, header) in
                    (start..).step_by(STEP_BYTES as usize).zip(words[..read].windows(HEADER_WORDS).step_by(2))
                {
                    if let Some(object) = self.stray(at, header)
                        && let Some(slot) = self.slots.of(object)
                        && self.slots.take(slot)
                    {
                        self.waiting.add(slot);
                    }
                }
                self.drain()?;
            }
        }
        Ok(())
    }

    /// The resident memory outside the large buffers and the pages that are known to have no strays.
    fn unexplained(&mut self) -> Vec<Range<u64>> {
        self.memory.source.refresh();
        let mut buffers = self.without_strays();
        buffers.extend_from_slice(&self.large_buffers);
        buffers.sort_by_key(|buffer| buffer.start);
        let (mut buffers, mut runs) = (buffers.into_iter().peekable(), Vec::new());
        for mapping in self.memory.source.anonymous() {
            for mut run in self.memory.source.resident(mapping) {
                while let Some(buffer) = buffers.peek().filter(|buffer| buffer.start < run.end).cloned() {
                    runs.push(run.start..buffer.start);
                    run.start = run.start.max(buffer.end);
                    if buffer.end > run.end {
                        break;
                    }
                    buffers.next();
                }
                runs.push(run);
            }
        }
        runs.retain(|run| !run.is_empty());
        runs
    }

    /// If these words look like a container's header: the object's address, and whether the collector tracks it.
    #[inline]
    pub(super) fn possible_container(&self, at: u64, header: &[u64]) -> Option<(u64, bool)> {
        let &[first, second, third, kind] = header else { return None };
        is_pointer(kind).then_some(())?;
        if self.is_free_threaded {
            return (second & IS_TRACKED != 0 && second & UNUSED_BITS == 0 && first % 8 == 0)
                .then_some((at, true));
        }
        self.count_in(third)?;
        let is_tracked = is_pointer(first & !LINK_FLAGS) && is_pointer(second & !LINK_FLAGS);
        (is_tracked || first == 0 && second <= LINK_FLAGS).then_some((at + 16, is_tracked))
    }

    /// The address of the object, if these words are the header of a container that is new.
    #[inline]
    fn stray(&mut self, at: u64, header: &[u64]) -> Option<u64> {
        let (object, is_tracked) = self.possible_container(at, header)?;
        let &[first, _, _, kind] = header else { return None };
        (!self.slots.is_taken(object)).then_some(())?;
        let kind = self.type_at(kind)?;
        let (flags, family) = (self.types.all[kind].flags, self.types.all[kind].family);
        // Until 3.14, a dictionary of strings and numbers is not tracked.
        (flags & IS_COLLECTED != 0 && (is_tracked || family == Family::Dict)).then_some(())?;
        if is_tracked && !self.is_free_threaded {
            let next = Some(first & !LINK_FLAGS).filter(|&next| self.memory.source.is_data(next))?;
            // A block that was moved leaves a copy of its header, to which no neighbour leads back.
            (self.memory.field(next, 8)? & !LINK_FLAGS == at).then_some(())?;
        }
        self.header(object).map(|_| object)
    }
}

/// The last nodes have these reference counts. As in Python's collector, one whose count the others do not explain is held
/// from elsewhere, and all that such nodes do not reach is garbage.
pub fn held_from_outside(graph: &Graph, counts: &[u32], names: &mut Names) -> Vec<(Node, Label)> {
    let nodes = (graph.shape_of.len() - counts.len()) as Node..graph.shape_of.len() as Node;
    let mut unexplained = counts.to_vec();
    for &target in nodes.clone().flat_map(|node| graph.references.of(node)) {
        let count = &mut unexplained[(target - nodes.start) as usize];
        *count = count.saturating_sub(1);
    }
    let mut labels = vec![None; graph.type_names.len()];
    let mut root = |node: Node| {
        let kind = graph.shape(node).type_name as usize;
        let new = || names.label(format!("<{}>", graph.type_names[kind])).beginning();
        (node, *labels[kind].get_or_insert_with(new))
    };
    nodes.zip(unexplained).filter(|&(_, count)| count > 0).map(|(node, _)| root(node)).collect()
}
