//! Finds the task that waits for another task or for a pool's thread, and the request in a `contextvars` context.

use super::super::Kind;
use super::super::objects::CONTENT;
use super::Objects;
use crate::memory::Memory;

/// Of an `_asyncio.Future`: its first callback, and a list of further ones, each with its context.
const FIRST_CALLBACK: u16 = 24;
const MORE_CALLBACKS: u16 = 40;
const MOST_CALLBACKS: usize = 4;
const MOST_CAPTURED: u64 = 12;
/// Between a task and the one that waits for it.
const MOST_FUTURES: usize = 5;
const LONGEST_CHAIN: usize = 1024;
const MOST_LOOPS: u64 = 64;

/// In a context its map, in that the root, and in a node of the usual sort the keys and values.
const CONTEXT_MAP: u16 = 24;
const MAP_ROOT: u16 = 16;
const NODE_PAIRS: u16 = 32;
const NODE_WIDTH: u16 = 32;
const DEEPEST_NODE: u8 = 3;

/// What a task is made of.
pub struct TaskParts {
    /// Zero unless it is suspended.
    pub future: u64,
    pub coroutine: u64,
    pub name: u64,
    pub context: u64,
}

impl Objects<'_> {
    /// Of an `_asyncio.Task`. No header gives their place, which moves between releases, but they are neighbours in all,
    /// and the coroutine is the only one in a task.
    pub fn task_parts(self, memory: &mut impl Memory, task: u64) -> Option<TaskParts> {
        let is_coroutine =
            |&at: &u16| memory.field(task, at).and_then(|it| self.kind(memory, it)) == Some(Kind::Generator);
        let at = self.hints.recall("coroutine", 0, || (104..=168).step_by(8).find(is_coroutine))?;
        let [future, coroutine, name, context] =
            [at - 8, at, at + 8, at + 16].map(|at| memory.field(task, at));
        Some(TaskParts { future: future?, coroutine: coroutine?, name: name?, context: context? })
    }

    /// Visits the frames of a coroutine that is suspended and of those that it awaits, outermost first, while `visit` asks for more.
    pub fn visit_chain<M: Memory>(
        self,
        memory: &mut M,
        coroutine: u64,
        mut visit: impl FnMut(&mut M, &super::super::Suspended) -> bool,
    ) {
        let mut next = Some(coroutine);
        for _ in 0..LONGEST_CHAIN {
            let Some(object) = next else { break };
            next = match self.kind(memory, object) {
                Some(Kind::Generator) => self
                    .python
                    .suspended(memory, object)
                    .filter(|it| visit(memory, it))
                    .and_then(|it| it.awaited),
                Some(Kind::Wrapper) => self.python.wrapped(memory, object),
                _ => None,
            };
        }
    }

    /// Of one of asyncio's futures, or of `concurrent.futures`'.
    pub fn callbacks(self, memory: &mut impl Memory, future: u64) -> [Option<u64>; MOST_CALLBACKS] {
        if !self.kind(memory, future).is_some_and(Kind::is_future) {
            let list = self.follow(memory, future, "._done_callbacks");
            return core::array::from_fn(|index| self.python.element(memory, list?, index as u64));
        }
        let [first, list] = [FIRST_CALLBACK, MORE_CALLBACKS]
            .map(|at| memory.field(self.python.shifted(future), at).filter(|&it| it != 0));
        core::array::from_fn(|index| {
            let Some(index) = index.checked_sub(1) else { return first };
            let pair = self.python.element(memory, list?, index as u64)?;
            self.python.element(memory, pair, 0)
        })
    }

    /// Whatever waits for a future has given it a callback, which wakes a task or completes another future.
    pub fn waiting_task(self, memory: &mut impl Memory, mut future: u64) -> Option<u64> {
        let mut before = 0;
        for _ in 0..MOST_FUTURES {
            let callbacks = self.callbacks(memory, future).into_iter().flatten();
            if let Some(task) = callbacks.clone().find_map(|callback| self.woken_by(memory, callback)) {
                return Some(task);
            }
            let next = callbacks
                .clone()
                .find_map(|callback| self.passed_on_by(memory, callback, [future, before]))?;
            if self.kind(memory, next)? == Kind::NativeTask {
                return Some(next);
            }
            (before, future) = (future, next);
        }
        None
    }

    fn woken_by(self, memory: &mut impl Memory, callback: u64) -> Option<u64> {
        (self.kind(memory, callback)? == Kind::BuiltIn).then_some(())?;
        self.python.receiver(memory, callback).filter(|&it| self.kind(memory, it) == Some(Kind::NativeTask))
    }

    /// A future that the callback has at hand, or the task that has opened its task group.
    fn passed_on_by(self, memory: &mut impl Memory, callback: u64, passed: [u64; 2]) -> Option<u64> {
        let kind = self.kind(memory, callback)?;
        (0..MOST_CAPTURED).find_map(|index| {
            let object = match (kind, index) {
                (Kind::Method, 0) => self.follow(memory, callback, ".__self__._parent_task")?,
                (Kind::Partial, 0) => self.follow(memory, callback, ".args[0]")?,
                (Kind::Function, _) => {
                    let cells = self.follow(memory, callback, ".__closure__")?;
                    let cell = self.python.element(memory, cells, index)?;
                    let content = memory.field(self.python.shifted(cell), CONTENT)?;
                    match self.kind(memory, content)? {
                        Kind::Other => self.follow(memory, content, ".cancel_scope._host_task")?,
                        _ => content,
                    }
                }
                _ => return None,
            };
            (self.kind(memory, object)?.is_future() && !passed.contains(&object)).then_some(object)
        })
    }

    /// The task whose step a thread is making, whose outermost coroutine has this frame. `tasks` is the dictionary of each
    /// loop's current task, or from 3.14 on the place of that in a thread's state.
    pub(super) fn running_task(
        self,
        memory: &mut impl Memory,
        state: u64,
        tasks: u64,
        frame: u64,
    ) -> Option<u64> {
        if self.python.symbols.minor_version() >= 14 {
            return memory.field(state, tasks.try_into().ok()?).filter(|&task| task != 0);
        }
        let table = self.python.dict(memory, tasks)?;
        (0..table.length).rev().take(MOST_LOOPS as usize).find_map(|index| {
            let (_, task) = table.entry(memory, index)?;
            // A coroutine's frame lies within it.
            (frame.wrapping_sub(self.task_parts(memory, task)?.coroutine) < 128).then_some(task)
        })
    }

    pub fn context_of(self, memory: &mut impl Memory, state: u64) -> Option<u64> {
        let before_chunk = if self.python.symbols.minor_version() == 11 { 72 } else { 24 };
        memory.field(state, self.python.layout.thread_chunk.checked_sub(before_chunk)?).filter(|&it| it != 0)
    }

    pub fn value_in(self, memory: &mut impl Memory, context: u64, variable: u64) -> Option<u64> {
        let map = memory.field(self.python.shifted(context), CONTEXT_MAP)?;
        let root = memory.field(self.python.shifted(map), MAP_ROOT)?;
        self.value_below(memory, root, variable, DEEPEST_NODE)
    }

    /// A context has few variables, so it is searched and no hash is needed.
    fn value_below(self, memory: &mut impl Memory, node: u64, variable: u64, depth: u8) -> Option<u64> {
        let fields = self.python.shifted(node);
        let (name, _) =
            self.python.type_of(memory, node).and_then(|it| self.python.type_parts(memory, it))?;
        let is_array = self.hints.recall("array", name, || {
            Some(u16::from(memory.c_text(name, &mut [0; 16]) == b"hamt_array_node"))
        })? == 1;
        if is_array {
            return (0..NODE_WIDTH).find_map(|index| {
                let child = memory.field(fields, MAP_ROOT + 8 * index).filter(|&child| child != 0)?;
                self.value_below(memory, child, variable, depth.checked_sub(1)?)
            });
        }
        let pairs = (memory.field(fields, MAP_ROOT)? / 2).min(NODE_WIDTH.into()) as u16;
        (0..pairs).map(|pair| NODE_PAIRS + 16 * pair).find_map(|at| {
            let value = memory.field(fields, at + 8).filter(|&value| value != 0)?;
            match memory.field(fields, at)? {
                0 => self.value_below(memory, value, variable, depth.checked_sub(1)?),
                key => (key == variable).then_some(value),
            }
        })
    }
}
