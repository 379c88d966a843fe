//! Which greenlets of a thread are tasks: not its hub, and not the parents that only wait for the one that runs.

use tare_sys::memory::Still;
use tare_wire::python::{GreenletLayout, Interpreter};

use super::classes::{Class, Classes};

const MOST_ANCESTORS: usize = 1024;
const NOTED_TASKS: usize = 16;
/// A hub begins within this much C stack of its thread's first Python frame.
const HUB_BYTES: u64 = 64 << 10;

pub struct Thread {
    pub main: u64,
    /// greenlet's own state of it.
    pub state: u64,
    pub hub: Option<u64>,
    /// It has been seen with another greenlet than the main one.
    pub has_children: bool,
    /// A few of the suspended ones of the last listing, besides those two.
    tasks: Vec<u64>,
    /// The references to the main greenlet that were not from known greenlets, after the last sweep.
    pub other_references: i64,
}

impl Thread {
    pub fn new(main: u64, state: u64) -> Self {
        Self { main, state, hub: None, has_children: false, tasks: Vec::new(), other_references: 0 }
    }

    /// For a new listing.
    pub fn forget(&mut self, is_there: impl Fn(&u64) -> bool) {
        self.hub = self.hub.filter(is_there);
        self.tasks.clear();
    }

    pub fn note_suspended(&mut self, greenlet: u64) {
        self.has_children = true;
        if greenlet != self.main && self.tasks.len() < NOTED_TASKS {
            self.tasks.push(greenlet);
        }
    }

    /// Notes the hub, if that is the greenlet that runs or one of its ancestors. Returns the ancestors up to there.
    pub fn waiting_parents(
        &mut self,
        (python, layout): (Interpreter, GreenletLayout),
        memory: &mut Still,
        classes: &mut Classes,
    ) -> Vec<u64> {
        let (mut parents, mut next) = (Vec::new(), python.current_greenlet(memory, self.state));
        while let Some(this) = next.filter(|&it| it != self.main && parents.len() < MOST_ANCESTORS) {
            next = python.parent_greenlet(memory, layout, this);
            let class = layout.object(memory, this).and_then(|object| classes.of(python, memory, object));
            let may_be_eventlets = self.hub.is_none() && next == Some(self.main);
            if class == Some(Class::Hub)
                || may_be_eventlets && self.is_at_eventlets_hub(python, layout, memory)
            {
                self.hub = Some(this);
            }
            self.has_children |= class.is_some();
            if self.hub == Some(this) {
                break;
            }
            parents.extend(next);
        }
        parents
    }

    /// eventlet's hub is a plain greenlet, to which the main one switches in this method.
    fn is_at_eventlets_hub(&self, python: Interpreter, layout: GreenletLayout, memory: &mut Still) -> bool {
        let mut innermost = None;
        python
            .walk_greenlet(memory, layout, self.main, |_, _, (_, code)| innermost = innermost.or(Some(code)));
        innermost.is_some_and(|code| python.is_named(memory, code, "BaseHub.switch"))
    }

    /// Whether a stack whose outermost call from C is at `entry` is this thread's, and keeps its hub from running.
    pub fn holds_hub(
        &self,
        (python, layout): (Interpreter, GreenletLayout),
        memory: &mut Still,
        entry: u64,
    ) -> bool {
        let Some((hub, current)) = self.hub.zip(python.current_greenlet(memory, self.state)) else {
            return false;
        };
        match current == self.main {
            // A script that has done with its greenlets holds nothing up.
            true => {
                let is_near = |top: u64| top.abs_diff(entry) < HUB_BYTES;
                layout.stack_top(memory, hub).is_some_and(is_near)
                    && self.tasks.iter().any(|&task| layout.top_frame(memory, task).is_some())
            }
            false => current != hub && python.has_begun_at(memory, layout, current, entry),
        }
    }
}
