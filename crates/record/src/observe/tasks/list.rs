//! Lists a process's tasks.

use rustc_hash::{FxHashMap, FxHashSet};
use tare_sys::memory::Still;
use tare_wire::memory::Memory;
use tare_wire::python::{Interpreter, State};

use super::Python;
use tare_symbols::native::interpreter::{TaskLists, task_lists};

/// Further ones are not seen.
pub const MOST_TASKS: usize = 1 << 20;
const NEXT: u16 = 0;
const PREVIOUS: u16 = 8;
/// So many nodes in the order of the last listing show that the walk has reached tasks that it knows.
const KNOWN_RUN: usize = 16;
/// One listing in so many walks every list to its end, to drop the tasks that have ended.
const WHOLE_WALKS: u32 = 64;

pub struct TaskList {
    /// Of weak references. From 3.14 on it has only the tasks of classes that are written in Python.
    set: u64,
    lists: Option<TaskLists>,
    /// For `Guide::tasks`.
    pub running: u64,
    /// The nodes of the last listing, by their list's head.
    earlier: FxHashMap<u64, Vec<u64>>,
    listings: u32,
}

impl TaskList {
    /// Nothing until the program has imported asyncio.
    pub fn find(python: &mut Python) -> Option<Self> {
        let minor = python.interpreter.symbols().minor_version();
        let mut inquiry = python.objects.inquire(python.interpreter, python.pid);
        let weak_set =
            inquiry.global("asyncio.tasks", if minor == 11 { "_all_tasks" } else { "_scheduled_tasks" })?;
        // The module has a set of its own until it takes that of `_asyncio`, and defines this afterwards.
        inquiry.global("asyncio.tasks", "_c_register_task")?;
        let set = inquiry.attribute(weak_set, "data")?;
        let lists = (minor >= 14).then(|| task_lists(python.pid)).flatten();
        let running =
            lists.map(|it| it.running).or_else(|| inquiry.global("asyncio.tasks", "_current_tasks"));
        Some(Self { set, lists, running: running.unwrap_or(0), earlier: FxHashMap::default(), listings: 0 })
    }

    /// Some may have ended, and the program may be changing the lists meanwhile.
    pub fn tasks(&mut self, python: Interpreter, memory: &mut Still) -> Vec<u64> {
        let mut tasks = Vec::new();
        if let Some((table, slots)) = python.set_table(memory, self.set) {
            let entries = memory.live.words(table, 2 * (slots as usize).min(4 * MOST_TASKS));
            // An entry that was removed has a hash of -1.
            let references =
                entries.as_chunks().0.iter().filter(|&&[key, hash]| key != 0 && hash != u64::MAX);
            tasks.extend(references.filter_map(|&[reference, hash]| {
                hashed_address(hash, reference).or_else(|| python.wrapped(memory, reference))
            }));
        }
        if let Some(lists) = self.lists {
            self.listings = (self.listings + 1) % WHOLE_WALKS;
            let earlier = std::mem::take(&mut self.earlier);
            python.visit_states(memory, |memory, state| {
                let head = match state {
                    State::Interpreter(address) => address.wrapping_add(lists.in_interpreter),
                    State::Thread(address) => address.wrapping_add(lists.in_thread),
                };
                let known = earlier.get(&head).filter(|_| self.listings != 0);
                let nodes = nodes(memory, head, known.map_or(&[], Vec::as_slice));
                tasks.extend(nodes.iter().rev().map(|node| node.wrapping_sub(lists.node)));
                self.earlier.insert(head, nodes);
            });
        }
        tasks
    }
}

/// A reference has its object's hash, which is the rotated address unless the class says otherwise. That spares a read.
fn hashed_address(hash: u64, reference: u64) -> Option<u64> {
    Some(hash.rotate_left(4)).filter(|&address| address >= 1 << 32 && address.abs_diff(reference) < 1 << 32)
}

/// Of a ring, newest first. Tasks are only added at that end, so the older ones can be taken from an earlier walk.
/// Where a change has broken the ring, the rest is reached from the other side.
fn nodes(memory: &mut impl Memory, head: u64, earlier: &[u64]) -> Vec<u64> {
    let mut seen = FxHashSet::from_iter([0, head]);
    let mut nodes = Vec::new();
    for link in [PREVIOUS, NEXT] {
        let mut node = memory.field(head, link);
        while let Some(this) = node.filter(|&this| nodes.len() < MOST_TASKS && seen.insert(this)) {
            nodes.push(this);
            if link == PREVIOUS
                && nodes.len() > 2 * KNOWN_RUN
                && nodes.len().is_power_of_two()
                && let Some(at) = earlier.windows(KNOWN_RUN).position(|run| nodes.ends_with(run))
            {
                // A new task may have taken over the address of one that has ended.
                nodes.extend(earlier[at + KNOWN_RUN..].iter().filter(|node| !seen.contains(node)));
                return nodes;
            }
            node = memory.field(this, link);
        }
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Words(Vec<u64>);

    impl Memory for Words {
        fn aligned_word(&mut self, address: u64) -> Option<u64> {
            self.0.get(address as usize / 8).copied()
        }
    }

    #[test]
    fn a_broken_ring_is_read_from_both_ends() {
        let ring = |third_previous| Words(vec![0, 0, 32, 80, 48, 16, 64, 32, 80, third_previous, 16, 64]);
        assert_eq!(nodes(&mut ring(48), 16, &[]), [80, 64, 48, 32]);
        assert_eq!(nodes(&mut ring(0), 16, &[]), [80, 64, 32, 48]);
        assert_eq!(nodes(&mut ring(80), 16, &[]), [80, 64, 32, 48]);
    }

    #[test]
    fn only_the_new_end_of_a_ring_is_walked_again() {
        let earlier = Vec::from_iter((2..1000).rev().map(|node| 16 * node));
        // The oldest task has ended, and one of a hundred new ones has its address.
        let now: Vec<_> = (1000..1099).chain([2]).chain((3..1000).rev()).map(|node| 16 * node).collect();
        let mut words = Words(vec![0; 2200]);
        for (newer, &older) in [16].iter().chain(&now).zip(&now[..128]) {
            words.0[*newer as usize / 8 + 1] = older;
        }
        assert_eq!(nodes(&mut words, 16, &earlier), now);
    }

    #[test]
    fn only_a_hash_that_is_an_address_is_taken_for_one() {
        let (task, reference) = (0x7f12_3456_7890_u64, 0x7f12_3000_0010);
        let found = [task.rotate_right(4), task, 7].map(|hash| hashed_address(hash, reference));
        assert_eq!(found, [Some(task), None, None]);
    }
}
