//! Reads the variables of a process's Python frames, for `dump --locals`.

mod values;

use tare_core::model::Variable;
use tare_sys::memory::Still;
use tare_wire::python::Interpreter;
use tare_wire::python::requests::Objects;

use self::values::Describer;
use super::frames::{self, Call};
use super::names::objects::text;
use super::threads::Observation;
use crate::event::{FrameLocals, ImageEvent, SeenLocals, SeenTask};
use crate::source::KnownCode;

pub fn see_locals(
    (pid, threads, tasks): (u32, &[Observation], &[SeenTask]),
    python: Interpreter,
    code: &mut KnownCode,
    send: &mut impl FnMut(ImageEvent),
) -> SeenLocals {
    let hints = code.hints();
    let mut describer = Describer::new(Objects { python: &python, hints: &hints }, pid);
    let mut read = |describer: &mut Describer| {
        let mut seen = SeenLocals::default();
        for thread in threads {
            // A thread may run, so its pages are read as late as can be.
            describer.memory = Still::new(pid);
            let calls = frames::of_thread(python, &mut describer.memory, &code.nesting_threads, thread);
            calls
                .iter()
                .for_each(|it| code.announce(python, &mut describer.memory, it.frame(), it.spot.code, send));
            seen.threads.insert(thread.tid, of_stack(describer, &calls, &mut Still::new(pid)));
        }
        let later = &mut Still::new(pid);
        seen.tasks = tasks.iter().map(|task| of_stack(describer, &frames::of_task(task), later)).collect();
        seen
    };
    let seen = read(&mut describer);
    // A secret that one variable's name gave away may stand in others that were read before it.
    if describer.has_secrets() { read(&mut describer) } else { seen }
}

fn of_stack(describer: &mut Describer, calls: &[Call], later: &mut Still) -> Vec<FrameLocals> {
    let python = *describer.objects.python;
    let read = |call: &Call| {
        let [slots, _] = python.frame_slots(&mut describer.memory, call.spot.code).unwrap_or_default();
        let variable = |slot| {
            let (objects, memory) = (describer.objects, &mut describer.memory);
            let object = objects.variable(memory, call.spot.frame, slot)?;
            let name = python.variable_name(memory, call.spot.code, slot)?;
            let name = text(python, memory, name)?;
            Some((slot, object, Variable { value: describer.variable(&name, object), name }))
        };
        slots.filter_map(variable).collect::<Vec<_>>()
    };
    let all: Vec<_> = calls.iter().map(read).collect();
    // What a frame has let go of meanwhile may have been freed while it was read.
    let checked = |(call, variables): (&Call, Vec<(u16, u64, Variable)>)| {
        let is_there = python.code_of(later, call.spot.frame) == Some(call.spot.code);
        let is_kept =
            |it: &(u16, u64, _)| describer.objects.variable(later, call.spot.frame, it.0) == Some(it.1);
        let variables = is_there.then(|| variables.into_iter().filter(is_kept).map(|it| it.2).collect());
        FrameLocals { frame: call.frame(), variables }
    };
    calls.iter().zip(all).map(checked).collect()
}
