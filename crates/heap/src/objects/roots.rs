//! Where paths begin: at the modules, and at the frames of the threads.

use tare_wire::memory::Memory;
use tare_wire::python::State;

use super::names::Scope;
use super::types::Family;
use super::{Walk, is_pointer};
use crate::Stop;

const MODULE_DICT: u16 = 16;
const MOST_FRAMES: usize = 1 << 16;

impl Walk<'_> {
    fn states(&mut self) -> Vec<State> {
        let mut states = Vec::new();
        self.python.visit_states(&mut self.memory, |_, state| states.push(state));
        states
    }

    /// An import puts its module last as it ends, so the one that makes an object comes before those that import it.
    pub(super) fn modules(&mut self) -> Result<(), Stop> {
        let mut modules = Vec::new();
        for state in self.states() {
            let State::Interpreter(interpreter) = state else { continue };
            let dict = self.memory.field(interpreter, self.layout.modules);
            let Some(table) = dict.and_then(|dict| self.python.dict(&mut self.memory, dict)) else {
                continue;
            };
            for index in 0..table.length {
                let entry = table.entry(&mut self.memory, index).filter(|entry| is_pointer(entry.1));
                modules.extend(entry.and_then(|(name, module)| Some((self.text(name)?, module))));
            }
        }
        modules.sort_by_key(|(name, _)| name == "__main__");
        // multiprocessing gives the main module this second name.
        modules.retain(|(name, _)| name != "__mp_main__");
        let mut unread = Vec::new();
        for (name, module) in modules {
            if self.header(module).is_some_and(|(kind, _)| self.types.all[kind].family == Family::Module)
                && let Some(globals) = self.field(module, MODULE_DICT)
            {
                self.names.modules.entry(globals).or_insert_with(|| name.clone());
            }
            let label = self.names.label(name).beginning();
            unread.extend(self.link_unread(module, label));
        }
        self.take_roots();
        // All modules come before their globals, and those before any function that would take them for plain data.
        unread.into_iter().try_for_each(|slot| self.visit(slot, None))?;
        self.visit_those_with_roles()
    }

    pub(super) fn threads(&mut self) -> Result<(), Stop> {
        for state in self.states() {
            let State::Thread(thread) = state else { continue };
            self.memory.forget_all();
            let innermost = self.python.running_frame(&mut self.memory, thread);
            let previous = |&frame: &u64| self.memory.field(frame, self.layout.frame_previous);
            let frames = std::iter::successors(innermost, previous).take_while(|&frame| is_pointer(frame));
            let mut seen = rustc_hash::FxHashSet::default();
            let frames: Vec<u64> = frames.take(MOST_FRAMES).take_while(|&frame| seen.insert(frame)).collect();
            // The outer frames last longer, so their names are the same in the next reading.
            for frame in frames.into_iter().rev() {
                self.frame(frame, Scope::Thread);
            }
            self.take_roots();
            self.check()?;
        }
        Ok(())
    }
}
