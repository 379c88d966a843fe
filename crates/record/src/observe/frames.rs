//! Python's frames with their addresses, for observers that look into them.

use tare_sys::memory::Still;
use tare_wire::python::requests::{Objects, Spot};
use tare_wire::python::{CODE_HEAD_WORDS, Frame, Interpreter, Kind, NestingThreads};

use super::names::objects::text;
use super::threads::Observation;
use crate::event::SeenTask;

const MOST_BASES: usize = 32;
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy)]
pub struct Call {
    pub spot: Spot,
    /// Of the instruction, in bytes.
    pub offset: u32,
}

impl Call {
    pub fn new(frame: Frame, (address, code): (u64, u64)) -> Option<Self> {
        let Frame::Code { key, offset } = frame else { return None };
        Some(Self { spot: Spot { frame: address, code, key }, offset })
    }

    pub fn frame(&self) -> Frame {
        Frame::Code { key: self.spot.key, offset: self.offset }
    }
}

/// Innermost first. There are none if they make no sense.
pub fn of_thread(
    python: Interpreter,
    memory: &mut Still,
    nesting: &NestingThreads,
    &Observation { inner_id, python_state, .. }: &Observation,
) -> Vec<Call> {
    let (mut calls, mut codes) = (Vec::new(), Vec::new());
    let mut walk = || {
        let state = match python.is_current_state(memory, python_state, inner_id) {
            true => python_state,
            false => python.find_state(memory, inner_id).ok()?,
        };
        python.touch_frames(memory, state, |code| codes.push(code))?;
        memory.fetch(std::mem::take(&mut codes), CODE_HEAD_WORDS);
        python.walk_nested(memory, state, Some(nesting), |_, frame, at| calls.extend(Call::new(frame, at)))
    };
    if walk().is_some() { calls } else { Vec::new() }
}

pub fn of_task(task: &SeenTask) -> Vec<Call> {
    task.frames.iter().zip(&task.addresses).filter_map(|(&frame, &at)| Call::new(frame, at)).collect()
}

/// The object that a method is bound to, or any other itself.
pub fn unbound(objects: Objects, memory: &mut Still, object: u64) -> Option<u64> {
    match objects.kind(memory, object)? {
        Kind::BuiltIn | Kind::Method => objects.python.receiver(memory, object),
        _ => Some(object),
    }
}

/// The names of a class and of its bases, each with its module unless it is built in.
pub fn lineage(python: Interpreter, memory: &mut Still, mut class: u64) -> Vec<String> {
    let mut names = Vec::new();
    while names.len() < MOST_BASES
        && let Some((name, base)) = python.type_parts(memory, class)
    {
        let name = String::from_utf8_lossy(&memory.c_string(name, LONGEST_NAME)).into_owned();
        let module = python.class_module(memory, class).filter(|_| !name.contains('.'));
        names.push(match module.and_then(|module| text(python, memory, module)) {
            Some(module) if module != "builtins" => format!("{module}.{name}"),
            _ => name,
        });
        class = base;
    }
    names
}
