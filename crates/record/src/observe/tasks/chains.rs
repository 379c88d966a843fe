//! Follows a task from coroutine to awaited coroutine.

use rustc_hash::FxHashMap;
use tare_sys::memory::Still;
use tare_wire::memory::Memory;
use tare_wire::python::{Frame, Interpreter};

use super::Python;
use crate::event::ImageEvent;
use crate::observe::names::objects;

const LONGEST_CHAIN: usize = 1024;
const MOST_KINDS: usize = 4096;
/// Of an `_asyncio.Future`: its first callback, and a list of further ones, each with its context.
const FIRST_CALLBACK: u16 = 24;
const MORE_CALLBACKS: u16 = 40;
const MOST_CALLBACKS: u64 = 4;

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
    /// It waits for the end of other tasks.
    pub awaits_tasks: bool,
    /// What it awaited is done, and it waits only for its turn in the loop.
    pub is_ready: bool,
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

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It has a frame: a coroutine, or a generator of either sort.
    Generator,
    Wrapper,
    NativeTask,
    NativeFuture,
    Gathering,
    Function,
    BuiltIn,
    /// A bound method, or a `functools.partial`.
    Bound,
    CythonFunction,
    Other,
}

#[derive(Default)]
pub struct Chains {
    kinds: FxHashMap<u64, Kind>,
    /// On whose behalf the functions with these globals wait.
    modules: FxHashMap<u64, Waiter>,
    /// Where an `_asyncio.Task` has its coroutine.
    coroutine_at: Option<u16>,
}

impl Chains {
    /// Nothing unless the task is suspended.
    pub fn read(
        &mut self,
        Python { interpreter, code, .. }: &mut Python,
        memory: &mut Still,
        task: u64,
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<Chain> {
        let python = *interpreter;
        let is_native = self.kind(python, memory, task)? == Kind::NativeTask;
        let [future, coroutine, name] = match is_native {
            true => self.parts(python, memory, task)?,
            false => [
                0,
                python.attribute(memory, task, "_coro")?,
                python.attribute(memory, task, "_name").unwrap_or(0),
            ],
        };
        let (mut frames, mut addresses, mut next) = (Vec::new(), Vec::new(), Some(coroutine));
        for _ in 0..LONGEST_CHAIN {
            let Some(object) = next else { break };
            next = match self.kind(python, memory, object) {
                Some(Kind::Generator) => python.suspended(memory, object).and_then(|suspended| {
                    code.announce(python, memory, suspended.frame, suspended.code, send);
                    frames.push(suspended.frame);
                    addresses.push((suspended.address, suspended.code));
                    suspended.awaited
                }),
                Some(Kind::Wrapper) => python.wrapped(memory, object),
                _ => None,
            };
        }
        let is_foreign = future != 0 && self.kind(python, memory, coroutine) == Some(Kind::Other);
        (is_foreign || !frames.is_empty()).then_some(())?;
        frames.reverse();
        addresses.reverse();
        // Until someone asks for its name, a task has only its number.
        let numbered = python.small_number(memory, name).map(|number| format!("Task-{number}"));
        Some(Chain {
            name: numbered.or_else(|| objects::text(python, memory, name)).unwrap_or_default(),
            frames,
            addresses,
            errand: 0,
            waiter: if is_native { self.waiter(python, memory, task) } else { Waiter::Nobody },
            is_ready: is_native && (future == 0 || self.is_done(python, memory, future) == Some(true)),
            awaits_tasks: future != 0
                && matches!(self.kind(python, memory, future), Some(Kind::NativeTask | Kind::Gathering)),
        })
    }

    /// For a future that a task awaits. Until it is done, it holds the callback that wakes the task.
    fn is_done(&mut self, python: Interpreter, memory: &mut Still, future: u64) -> Option<bool> {
        let kind = self.kind(python, memory, future)?;
        matches!(kind, Kind::NativeFuture | Kind::NativeTask | Kind::Gathering).then_some(())?;
        let [first, list] =
            [FIRST_CALLBACK, MORE_CALLBACKS].map(|at| memory.field(python.shifted(future), at));
        Some(first? == 0 && (list? == 0 || python.element(memory, list?, 0).is_none()))
    }

    /// Whatever waits for a task has given it a callback. So has code that only tidies up after it.
    fn waiter(&mut self, python: Interpreter, memory: &mut Still, task: u64) -> Waiter {
        let [first, list] = [FIRST_CALLBACK, MORE_CALLBACKS]
            .map(|at| memory.field(python.shifted(task), at).filter(|&it| it != 0));
        let more = (0..MOST_CALLBACKS).map_while(|index| {
            let pair = python.element(memory, list?, index)?;
            python.element(memory, pair, 0)
        });
        let callbacks: Vec<_> = first.into_iter().chain(more).collect();
        callbacks.into_iter().filter_map(|it| self.called_for(python, memory, it)).max().unwrap_or_default()
    }

    fn called_for(&mut self, python: Interpreter, memory: &mut Still, callback: u64) -> Option<Waiter> {
        // A method's function, a partial's, and a function's globals are each the first field.
        let function = match self.kind(python, memory, callback)? {
            Kind::BuiltIn => {
                let owner = python.receiver(memory, callback)?;
                return (self.kind(python, memory, owner)? == Kind::NativeTask).then_some(Waiter::Task);
            }
            // uvloop's way to stop when its task has ended.
            Kind::CythonFunction => return Some(Waiter::Loop),
            Kind::Bound => python.wrapped(memory, callback)?,
            _ => callback,
        };
        (self.kind(python, memory, function)? == Kind::Function).then_some(())?;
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
        if self.modules.len() == MOST_KINDS {
            self.modules.clear();
        }
        Some(*self.modules.entry(globals).or_insert(waiter))
    }

    /// The future that it waits for or zero, its coroutine, and its name. No header gives their place, which moves between
    /// releases, but they are neighbours in all, and the coroutine is the only one in a task.
    fn parts(&mut self, python: Interpreter, memory: &mut Still, task: u64) -> Option<[u64; 3]> {
        let known = self.coroutine_at;
        let is_coroutine = |&at: &u16| {
            memory.field(task, at).and_then(|it| self.kind(python, memory, it)) == Some(Kind::Generator)
        };
        let at = known.or_else(|| (104..=168).step_by(8).find(is_coroutine))?;
        self.coroutine_at = Some(at);
        Some([memory.field(task, at - 8)?, memory.field(task, at)?, memory.field(task, at + 8)?])
    }

    fn kind(&mut self, python: Interpreter, memory: &mut Still, object: u64) -> Option<Kind> {
        let first = python.type_of(memory, object)?;
        if let Some(&known) = self.kinds.get(&first) {
            return Some(known);
        }
        let (mut kind, mut class) = (Kind::Other, first);
        for _ in 0..32 {
            let (name, base) = python.type_parts(memory, class)?;
            kind = match &memory.c_string(name, 32)[..] {
                b"coroutine" | b"generator" | b"async_generator" => Kind::Generator,
                b"async_generator_asend"
                | b"async_generator_athrow"
                | b"coroutine_wrapper"
                | b"anext_awaitable" => Kind::Wrapper,
                b"_asyncio.Task" => Kind::NativeTask,
                b"_asyncio.Future" => Kind::NativeFuture,
                b"_GatheringFuture" => Kind::Gathering,
                b"function" => Kind::Function,
                b"builtin_function_or_method" => Kind::BuiltIn,
                b"method" | b"functools.partial" => Kind::Bound,
                name if name.windows(15).any(|part| part == b"cython_function") => Kind::CythonFunction,
                _ => Kind::Other,
            };
            if kind != Kind::Other || base == 0 {
                break;
            }
            class = base;
        }
        if self.kinds.len() == MOST_KINDS {
            self.kinds.clear();
        }
        Some(*self.kinds.entry(first).or_insert(kind))
    }
}
