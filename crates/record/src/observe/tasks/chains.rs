//! Follows a task from coroutine to awaited coroutine.

use rustc_hash::{FxHashMap, FxHashSet};
use tare_sys::memory::Still;
use tare_wire::python::requests::Objects;
use tare_wire::python::{CODE_HEAD_WORDS, Frame, Kind};

use super::Python;
use crate::event::ImageEvent;
use crate::observe::names::objects;
use crate::observe::requests::Tags;

const MOST_MODULES: usize = 4096;

#[derive(Default)]
pub struct Chain {
    pub name: String,
    /// Innermost first. There are none if its coroutine is not Python's, as with Cython's.
    pub frames: Vec<Frame>,
    /// For each of them, its own address and its code object's.
    pub addresses: Vec<(u64, u64)>,
    /// Tells it from an earlier task at its address, where the name does not.
    pub errand: u64,
    pub waiter: Waiter,
    /// What it awaits, or zero.
    pub future: u64,
    /// It waits for the end of other tasks.
    pub awaits_tasks: bool,
    /// What it awaited is done, and it waits only for its turn in the loop.
    pub is_ready: bool,
    pub tags: Tags,
    /// The task of the same request that waits for it.
    pub parent: Option<u64>,
}

/// What waits for a task's end.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waiter {
    #[default]
    Nobody,
    /// As for the task of `asyncio.run`.
    Loop,
    Task,
}

#[derive(Default)]
pub struct Chains {
    /// On whose behalf the functions with these globals wait.
    modules: FxHashMap<u64, Waiter>,
    /// Of the frames that were read since the last fetch.
    codes: FxHashSet<u64>,
}

impl Chains {
    /// Tasks come and go, but mostly run the code that earlier ones did.
    pub fn fetch_code(&mut self, memory: &mut Still) {
        memory.fetch(self.codes.drain().collect(), CODE_HEAD_WORDS);
    }

    /// Nothing unless the task is suspended.
    pub fn read(
        &mut self,
        Python { interpreter, code, .. }: &mut Python,
        memory: &mut Still,
        task: u64,
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<Chain> {
        let (python, hints) = (*interpreter, code.hints());
        let known = Objects { python: &python, hints: &hints };
        let is_native = known.kind(memory, task)? == Kind::NativeTask;
        let [future, coroutine, name] = match is_native {
            true => known.task_parts(memory, task).map(|it| [it.future, it.coroutine, it.name])?,
            false => [
                0,
                python.attribute(memory, task, "_coro")?,
                python.attribute(memory, task, "_name").unwrap_or(0),
            ],
        };
        let (mut frames, mut addresses) = (Vec::new(), Vec::new());
        known.visit_chain(memory, coroutine, |memory, suspended| {
            code.announce(python, memory, suspended.frame, suspended.code, send);
            frames.push(suspended.frame);
            self.codes.insert(suspended.code);
            addresses.push((suspended.address, suspended.code));
            true
        });
        let is_foreign = future != 0 && known.kind(memory, coroutine) == Some(Kind::Other);
        (is_foreign || !frames.is_empty()).then_some(())?;
        frames.reverse();
        addresses.reverse();
        // Until someone asks for its name, a task has only its number.
        let numbered = python.small_number(memory, name).map(|number| format!("Task-{number}"));
        let awaited =
            Some(future).filter(|&future| future != 0).and_then(|future| known.kind(memory, future));
        // Until a future is done, it holds the callback that wakes the task.
        let is_done = awaited.is_some_and(Kind::is_future) && known.callbacks(memory, future) == [None; _];
        Some(Chain {
            name: numbered.or_else(|| objects::text(python, memory, name)).unwrap_or_default(),
            frames,
            addresses,
            future,
            waiter: if is_native { self.waiter(known, memory, task) } else { Waiter::Nobody },
            is_ready: is_native && (future == 0 || is_done),
            awaits_tasks: matches!(awaited, Some(Kind::NativeTask | Kind::Gathering)),
            ..Chain::default()
        })
    }

    /// Whatever waits for a task has given it a callback. So has code that only tidies up after it.
    fn waiter(&mut self, known: Objects, memory: &mut Still, task: u64) -> Waiter {
        let callbacks = known.callbacks(memory, task).into_iter().flatten();
        callbacks.filter_map(|it| self.called_for(known, memory, it)).max().unwrap_or_default()
    }

    fn called_for(&mut self, known: Objects, memory: &mut Still, callback: u64) -> Option<Waiter> {
        let python = *known.python;
        // A method's function, a partial's, and a function's globals are each the first field.
        let function = match known.kind(memory, callback)? {
            Kind::BuiltIn => {
                let owner = python.receiver(memory, callback)?;
                return (known.kind(memory, owner)? == Kind::NativeTask).then_some(Waiter::Task);
            }
            // uvloop's way to stop when its task has ended.
            Kind::CythonFunction => return Some(Waiter::Loop),
            Kind::Method | Kind::Partial => python.wrapped(memory, callback)?,
            _ => callback,
        };
        (known.kind(memory, function)? == Kind::Function).then_some(())?;
        let globals = python.wrapped(memory, function)?;
        if let Some(&known) = self.modules.get(&globals) {
            return Some(known);
        }
        let table = python.dict(memory, globals)?;
        let name =
            python.item(memory, table, "__name__").and_then(|name| objects::text(python, memory, name));
        let waiter = match name.as_deref() {
            Some("asyncio.tasks" | "asyncio.taskgroups" | "anyio._backends._asyncio") => Waiter::Task,
            Some("asyncio.base_events") => Waiter::Loop,
            _ => Waiter::Nobody,
        };
        if self.modules.len() == MOST_MODULES {
            self.modules.clear();
        }
        Some(*self.modules.entry(globals).or_insert(waiter))
    }
}
