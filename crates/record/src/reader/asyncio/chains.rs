//! Follows a task from coroutine to awaited coroutine.

use rustc_hash::FxHashMap;
use tare_sys::memory::Still;
use tare_wire::memory::Memory;
use tare_wire::python::{Frame, Interpreter};

use super::Python;
use crate::event::ImageEvent;
use crate::reader::objects;

const LONGEST_CHAIN: usize = 1024;
const MOST_KINDS: usize = 4096;

pub struct Chain {
    pub name: String,
    /// Innermost first. There are none if its coroutine is not Python's, as with Cython's.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It has a frame: a coroutine, or a generator of either sort.
    Generator,
    Wrapper,
    NativeTask,
    Other,
}

#[derive(Default)]
pub struct Chains {
    kinds: FxHashMap<u64, Kind>,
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
        let [waiter, coroutine, name] = match self.kind(python, memory, task)? {
            Kind::NativeTask => self.parts(python, memory, task)?,
            _ => [
                0,
                python.attribute(memory, task, "_coro")?,
                python.attribute(memory, task, "_name").unwrap_or(0),
            ],
        };
        let (mut frames, mut next) = (Vec::new(), Some(coroutine));
        for _ in 0..LONGEST_CHAIN {
            let Some(object) = next else { break };
            next = match self.kind(python, memory, object) {
                Some(Kind::Generator) => python.suspended(memory, object).and_then(|suspended| {
                    code.announce(python, memory, suspended.frame, suspended.code, send);
                    frames.push(suspended.frame);
                    suspended.awaited
                }),
                Some(Kind::Wrapper) => python.wrapped(memory, object),
                _ => None,
            };
        }
        let is_foreign = waiter != 0 && self.kind(python, memory, coroutine) == Some(Kind::Other);
        (is_foreign || !frames.is_empty()).then_some(())?;
        frames.reverse();
        // Until someone asks for its name, a task has only its number.
        let numbered = python.small_number(memory, name).map(|number| format!("Task-{number}"));
        Some(Chain {
            name: numbered.or_else(|| objects::text(python, memory, name)).unwrap_or_default(),
            frames,
        })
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
