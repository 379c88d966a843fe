//! Follows a process's suspended greenlets as tasks: bare ones, gevent's and eventlet's.

mod classes;
mod heap;
mod stacks;
mod sweep;
mod threads;

use rustc_hash::{FxHashMap, FxHashSet};
use tare_sys::memory::Still;
use tare_wire::python::{Interpreter, NestingThreads};

use super::chains::Chain;
use super::{Python, SEARCH_NS};
use crate::event::ImageEvent;
use heap::{Found, Heap};
use stacks::Stacks;
use threads::Thread;

const MODULE: &str = "greenlet._greenlet";

#[derive(Default)]
pub struct Greenlets {
    /// Nothing until the program has imported greenlet.
    heap: Option<Heap>,
    import_due_ns: u64,
    /// The program has run since the module was last looked for.
    may_have_imported: bool,
    has_swept: bool,
    /// By the Python object of the main greenlet.
    threads: FxHashMap<u64, Thread>,
    /// Those of the last listing, each with the key of its thread.
    listed: FxHashMap<u64, u64>,
    stacks: Stacks,
}

impl Greenlets {
    /// Looks for greenlets in new places. Says whether the tasks should be read even if the program has not run.
    pub fn search(&mut self, python: &mut Python, has_run: bool, now_ns: u64) -> bool {
        self.may_have_imported |= has_run;
        if self.heap.is_none() && now_ns >= self.import_due_ns && std::mem::take(&mut self.may_have_imported)
        {
            self.heap = find_heap(python);
            self.import_due_ns = now_ns + (now_ns / 50).clamp(SEARCH_NS[0] / 4, SEARCH_NS[1]);
        }
        let Some(heap) = &mut self.heap else { return false };
        heap.is_stale |= has_run;
        self.has_swept |= heap.search(python.interpreter, now_ns);
        std::mem::take(&mut self.stacks.has_new_joiners) || self.has_swept
    }

    /// Goes through the heap at once, outside the budget, for up to this much CPU time.
    pub fn search_now(&mut self, python: &mut Python, most_ns: u64) {
        self.heap = self.heap.take().or_else(|| find_heap(python));
        self.heap.iter_mut().for_each(|heap| _ = heap.sweep_for(python.interpreter, 0, most_ns));
    }

    pub fn is_imported(&self) -> bool {
        self.heap.is_some()
    }

    /// The suspended ones that may be tasks.
    pub fn list(&mut self, python: Interpreter, memory: &mut Still, now_ns: u64) -> Vec<u64> {
        let has_swept = std::mem::take(&mut self.has_swept);
        let Some((layout, heap)) = self.heap.as_mut().and_then(|heap| Some((heap.layout?, heap))) else {
            return Vec::new();
        };
        let (found, mut earlier) = (heap.list(now_ns), std::mem::take(&mut self.threads));
        let mut left_out = FxHashSet::default();
        for main in found.iter().filter(|it| it.relatives.is_none()).map(|it| it.greenlet) {
            let Some((object, state)) = layout.object(memory, main).zip(layout.thread(memory, main)) else {
                continue;
            };
            let known = earlier.remove(&object).filter(|it| (it.main, it.state) == (main, state));
            let mut thread = known.unwrap_or_else(|| Thread::new(main, state));
            thread.forget(|hub| found.binary_search_by_key(hub, |it| it.greenlet).is_ok());
            if let Some(running) =
                python.current_greenlet(memory, state).and_then(|it| layout.object(memory, it))
            {
                self.stacks.note_joiners(python, memory, running);
            }
            left_out.extend(thread.waiting_parents((python, layout), memory, &mut self.stacks.classes));
            left_out.extend(thread.hub);
            self.threads.insert(object, thread);
        }
        heap.is_sweep_wanted |= has_unknown_greenlets(&mut self.threads, python, memory, &found, has_swept);

        self.listed.clear();
        for it in found.iter().filter(|it| it.is_suspended && !left_out.contains(&it.greenlet)) {
            let main = it.relatives.map(|[main, _]| main).or_else(|| layout.object(memory, it.greenlet));
            if let Some((main, thread)) = main.and_then(|main| Some((main, self.threads.get_mut(&main)?))) {
                thread.note_suspended(it.greenlet);
                self.listed.insert(it.greenlet, main);
            }
        }
        self.listed.keys().copied().collect()
    }

    pub fn is_listed(&self, task: u64) -> bool {
        self.listed.contains_key(&task)
    }

    pub fn read(
        &mut self,
        python: &mut Python,
        memory: &mut Still,
        greenlet: u64,
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<Chain> {
        let (layout, thread) =
            (self.heap.as_ref()?.layout?, self.threads.get_mut(self.listed.get(&greenlet)?)?);
        self.stacks.read((python, layout), memory, (greenlet, thread), send)
    }

    /// Its `contextvars` context.
    pub fn context(&self, memory: &mut Still, greenlet: u64) -> Option<u64> {
        self.heap.as_ref()?.layout?.context(memory, greenlet)
    }

    /// Adds to the chain of one of asyncio's tasks what SQLAlchemy runs in a greenlet for it.
    pub fn splice(
        &mut self,
        python: &mut Python,
        memory: &mut Still,
        chain: &mut Chain,
        send: &mut impl FnMut(ImageEvent),
    ) {
        if let Some(layout) = self.heap.as_ref().and_then(|heap| heap.layout) {
            self.stacks.splice((python, layout), memory, chain, send);
        }
    }

    pub fn nesting_threads(&self) -> Option<NestingThreads> {
        let nesting = self.threads.values().filter(|thread| thread.has_children && thread.hub.is_none());
        Some(NestingThreads::new(self.heap.as_ref()?.layout?, nesting.map(|thread| thread.state)))
    }

    /// Whether a thread whose outermost call from C is at `entry` has a hub, and runs another greenlet.
    pub fn holds_hub(&self, python: Interpreter, memory: &mut Still, entry: u64) -> bool {
        let layout = self.heap.as_ref().and_then(|heap| heap.layout);
        layout.is_some_and(|layout| {
            self.threads.values().any(|it| it.holds_hub((python, layout), memory, entry))
        })
    }
}

fn find_heap(python: &mut Python) -> Option<Heap> {
    let mut inquiry = python.objects.inquire(python.interpreter, python.pid);
    Heap::new(python.pid, inquiry.global(MODULE, "greenlet")?, inquiry.global(MODULE, "getcurrent")?)
}

/// Each greenlet that has started refers to its thread's main one, whose count therefore gives the unknown ones away.
fn has_unknown_greenlets(
    threads: &mut FxHashMap<u64, Thread>,
    python: Interpreter,
    memory: &mut Still,
    found: &[Found],
    has_swept: bool,
) -> bool {
    let mut known = FxHashMap::<u64, i64>::default();
    found.iter().filter_map(|it| it.relatives).flatten().for_each(|it| *known.entry(it).or_default() += 1);
    let mut has_unknown = false;
    for (object, thread) in threads {
        let others = python.references(memory, *object).unwrap_or(0) - known.get(object).unwrap_or(&0);
        thread.other_references = if has_swept { others } else { thread.other_references };
        has_unknown |= others > thread.other_references;
    }
    has_unknown
}
