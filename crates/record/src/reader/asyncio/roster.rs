//! Lists a process's tasks.

use rustc_hash::FxHashSet;
use tare_wire::memory::Memory;
use tare_wire::python::{Interpreter, State};

use super::Python;
use crate::native::interpreter::{TaskLists, task_lists};
use crate::reader::remote::Still;

/// Further ones are not seen.
pub const MOST_TASKS: usize = 1 << 20;
const NEXT: u16 = 0;
const PREVIOUS: u16 = 8;

#[derive(Clone, Copy)]
pub struct Roster {
    /// Of weak references. From 3.14 on it has only the tasks of classes that are written in Python.
    set: u64,
    lists: Option<TaskLists>,
}

impl Roster {
    /// Nothing until the program has imported asyncio.
    pub fn find(python: &mut Python) -> Option<Self> {
        let minor = python.interpreter.symbols().minor_version();
        let mut inquiry = python.objects.inquire(python.interpreter, python.pid);
        let weak_set =
            inquiry.global("asyncio.tasks", if minor == 11 { "_all_tasks" } else { "_scheduled_tasks" })?;
        // The module has a set of its own until it takes that of `_asyncio`, and defines this afterwards.
        inquiry.global("asyncio.tasks", "_c_register_task")?;
        let set = inquiry.attribute(weak_set, "data")?;
        Some(Self { set, lists: (minor >= 14).then(|| task_lists(python.pid)).flatten() })
    }

    /// Some may have ended, and the program may be changing the lists meanwhile.
    pub fn tasks(&self, python: Interpreter, memory: &mut Still) -> Vec<u64> {
        let mut tasks = Vec::new();
        if let Some((table, slots)) = python.set_table(memory, self.set) {
            let entries = memory.live.words(table, 2 * (slots as usize).min(4 * MOST_TASKS));
            // An entry that was removed has a hash of -1.
            let references =
                entries.as_chunks().0.iter().filter(|&&[key, hash]| key != 0 && hash != u64::MAX);
            tasks.extend(references.filter_map(|&[reference, _]| python.wrapped(memory, reference)));
        }
        if let Some(lists) = self.lists {
            python.visit_states(memory, |memory, state| {
                let head = match state {
                    State::Interpreter(address) => address.wrapping_add(lists.in_interpreter),
                    State::Thread(address) => address.wrapping_add(lists.in_thread),
                };
                tasks.extend(nodes(memory, head).into_iter().map(|node| node.wrapping_sub(lists.node)));
            });
        }
        tasks
    }
}

/// Of a ring. Where a change has broken it, the rest is reached from the other side.
fn nodes(memory: &mut impl Memory, head: u64) -> Vec<u64> {
    let mut seen = FxHashSet::from_iter([0, head]);
    let mut nodes = Vec::new();
    for link in [NEXT, PREVIOUS] {
        let mut node = memory.field(head, link);
        while let Some(this) = node.filter(|&this| nodes.len() < MOST_TASKS && seen.insert(this)) {
            nodes.push(this);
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
        let ring = |second_next| Words(vec![0, 0, 32, 80, 48, 16, second_next, 32, 80, 48, 16, 64]);
        assert_eq!(nodes(&mut ring(64), 16), [32, 48, 64, 80]);
        assert_eq!(nodes(&mut ring(0), 16), [32, 48, 80, 64]);
        assert_eq!(nodes(&mut ring(32), 16), [32, 48, 80, 64]);
    }
}
