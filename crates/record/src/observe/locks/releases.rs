//! Tells whether the code in a `with` block may have released its lock by hand. Then the block proves no holder.
//!
//! A code object lists the names that it uses. Following those from its variables and globals gives what it can reach.

use rustc_hash::FxHashSet;
use tare_sys::memory::Still;
use tare_wire::python::Kind;
use tare_wire::python::requests::Objects;

use crate::observe::frames::{Call, unbound};

/// Enough for `self.pool.lock.release`.
const MOST_STEPS: usize = 3;
const MOST_NAMES: u64 = 1024;
const MOST_OBJECTS: usize = 256;

/// What runs, or has run, within a block.
#[derive(Clone, Copy)]
pub enum Inside {
    Frame(Call),
    /// A context manager that was entered.
    Manager(u64),
}

/// The interned names that a code object uses.
struct Names(FxHashSet<u64>);

pub struct Search<'a> {
    pub objects: Objects<'a>,
    pub memory: &'a mut Still,
    /// The lock itself, and not a condition around it.
    pub lock: u64,
}

impl Search<'_> {
    fn names(&mut self, code: u64) -> Names {
        let (python, memory) = (self.objects.python, &mut *self.memory);
        let names = python.code_contents(memory, code).map_or(0, |contents| contents.names);
        Names((0..MOST_NAMES).map_while(|index| python.element(memory, names, index)).collect())
    }

    fn has(&mut self, names: &Names, name: &str) -> bool {
        names.0.iter().any(|&it| self.objects.python.is_text(self.memory, it, name) == Some(true))
    }

    /// A condition can reach its lock, but what it releases is a waiter's.
    fn calls_release(&mut self, code: u64, names: &Names) -> bool {
        self.has(names, "release") && !self.objects.python.is_named(self.memory, code, "Condition.notify")
    }

    /// `found` has the variables to start from.
    fn reach(&mut self, names: &Names, globals: Option<u64>, mut found: Vec<u64>) -> Vec<u64> {
        let (python, memory) = (self.objects.python, &mut *self.memory);
        let mut tables = Vec::from_iter(globals.and_then(|globals| python.dict(memory, globals)));
        let mut opened = 0;
        for step in 0..=MOST_STEPS {
            for table in tables.drain(..) {
                let entries = (0..table.length).filter_map(|index| table.entry(memory, index));
                found.extend(entries.filter(|(key, _)| names.0.contains(key)).map(|(_, value)| value));
            }
            let mut seen = FxHashSet::default();
            found.retain(|&object| seen.len() < MOST_OBJECTS && seen.insert(object));
            for &object in found[opened..].iter().filter(|_| step < MOST_STEPS) {
                python.visit_namespaces(memory, object, |table| tables.push(table));
            }
            opened = found.len();
        }
        found
    }

    fn has_lock(&mut self, objects: &[u64]) -> bool {
        objects.iter().any(|&it| unbound(self.objects, self.memory, it) == Some(self.lock))
    }

    /// Whether a function leaves the lock released when it returns, given any of these arguments.
    fn releases(&mut self, function: u64, arguments: &[u64]) -> Option<bool> {
        let python = self.objects.python;
        self.objects.kind(self.memory, function).filter(|&kind| kind == Kind::Function)?;
        let (code, globals) = python.function_parts(self.memory, function)?;
        let names = self.names(code);
        (self.calls_release(code, &names) && !self.has(&names, "acquire")).then_some(())?;
        let captured = (0..MOST_NAMES).map_while(|index| python.captured(self.memory, function, index));
        let variables = captured.chain(arguments.iter().copied()).collect();
        let reached = self.reach(&names, Some(globals), variables);
        Some(self.has_lock(&reached))
    }

    /// `is_own` is for the frame of the `with` statement, which has some way to the lock.
    pub fn may_have_released(&mut self, inside: Inside, is_own: bool) -> bool {
        let python = self.objects.python;
        let reached = match inside {
            Inside::Manager(manager) => {
                let mut tables = Vec::new();
                python.visit_namespaces(self.memory, manager, |table| tables.push(table));
                let enter = |table| {
                    ["__enter__", "__aenter__"]
                        .into_iter()
                        .find_map(|name| python.item(self.memory, table, name))
                };
                tables.into_iter().find_map(enter).into_iter().chain([manager]).collect()
            }
            Inside::Frame(Call { spot, .. }) => {
                let [slots, _] = python.frame_slots(self.memory, spot.code).unwrap_or_default();
                let variables =
                    slots.filter_map(|slot| self.objects.variable(self.memory, spot.frame, slot)).collect();
                let (names, globals) = (self.names(spot.code), python.frame_globals(self.memory, spot.frame));
                let reached = self.reach(&names, globals, variables);
                if self.calls_release(spot.code, &names) && (is_own || self.has_lock(&reached)) {
                    return true;
                }
                reached
            }
        };
        reached.iter().any(|&function| self.releases(function, &reached) == Some(true))
    }
}
