//! Reads a suspended greenlet as a task, or as a part of one.

use rustc_hash::FxHashMap;
use tare_sys::memory::Still;
use tare_wire::mix;
use tare_wire::python::{Frame, GreenletLayout, Interpreter};

use super::classes::{Class, Classes};
use super::threads::Thread;
use crate::event::ImageEvent;
use crate::observe::names::objects;
use crate::observe::tasks::Python;
use crate::observe::tasks::chains::{Chain, Waiter};

const MOST_FRAMES: usize = 1024;
const MOST_REMEMBERED: usize = 1 << 14;
/// Of each frame, for [`Chain::errand`].
const TELLING_VARIABLES: u32 = 8;

#[derive(Default)]
pub struct Stacks {
    pub classes: Classes,
    /// By the Python object of a greenlet, that of one whose end it was last seen to wait for.
    joined: FxHashMap<u64, u64>,
    /// They may have been read before that was known.
    pub has_new_joiners: bool,
    roles: FxHashMap<u64, Role>,
}

/// What a frame of some code says, and in which variable.
#[derive(Clone, Copy)]
enum Role {
    /// SQLAlchemy's coroutine, with the greenlet that it awaits for.
    Spawn(u16),
    /// `gevent.sleep`, which has a waiter only when it just gives way to others.
    Sleep(u16),
    EventletsHub,
    Other,
}

impl Stacks {
    /// Nothing unless it is suspended, and a task of its own.
    pub fn read(
        &mut self,
        (process, layout): (&mut Python, GreenletLayout),
        memory: &mut Still,
        (greenlet, thread): (u64, &mut Thread),
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<Chain> {
        let (python, object) = (process.interpreter, layout.object(memory, greenlet)?);
        (python.greenlet_of(memory, object)? == greenlet).then_some(())?;
        let class = self.classes.of(python, memory, object).filter(|&class| class != Class::Bridge)?;
        let mut chain = walk(process, layout, memory, greenlet, send).unwrap_or_default();
        let root = chain.frames.len().checked_sub(1).map(|root| self.role(python, memory, &chain, root));
        if class == Class::Hub || matches!(root, Some(Role::EventletsHub)) {
            thread.hub = Some(greenlet);
            return None;
        }
        root?;
        if let Role::Sleep(waiter) = self.role(python, memory, &chain, 0) {
            chain.is_ready =
                thread.hub.is_some() && python.local(memory, chain.addresses[0].0, waiter).is_some();
        }
        if self.note_joiners(python, memory, object) {
            chain.waiter = Waiter::Task;
        }
        if let Some(&target) = self.joined.get(&object) {
            chain.awaits_tasks = self.classes.joiners(python, memory, target).contains(&object);
            if !chain.awaits_tasks {
                // It may wait for others still.
                self.has_new_joiners = true;
                self.joined.remove(&object);
            }
        }
        chain.errand = errand(python, memory, &chain.addresses[1..]);
        if greenlet == thread.main {
            (chain.name, chain.waiter) = ("main greenlet".into(), Waiter::Loop);
        } else {
            let name =
                python.attribute(memory, object, "name").and_then(|it| objects::text(python, memory, it));
            chain.name = name.unwrap_or_else(|| format!("greenlet {object:#x}"));
        }
        Some(chain)
    }

    /// Says whether any greenlet waits for the end of the one with this Python object.
    pub fn note_joiners(&mut self, python: Interpreter, memory: &mut Still, object: u64) -> bool {
        if self.classes.of(python, memory, object) != Some(Class::Linkable) {
            return false;
        }
        let joiners = self.classes.joiners(python, memory, object);
        for &joiner in &joiners {
            self.has_new_joiners |= remember(&mut self.joined, joiner, object).is_none();
        }
        !joiners.is_empty()
    }

    /// Puts the frames of each greenlet that a task's coroutines wait for where they were called.
    pub fn splice(
        &mut self,
        (process, layout): (&mut Python, GreenletLayout),
        memory: &mut Still,
        chain: &mut Chain,
        send: &mut impl FnMut(ImageEvent),
    ) {
        let python = process.interpreter;
        for index in (0..chain.addresses.len()).rev() {
            if let Role::Spawn(variable) = self.role(python, memory, chain, index)
                && let Some(object) = python.local(memory, chain.addresses[index].0, variable)
                && self.classes.of(python, memory, object) == Some(Class::Bridge)
                && let Some(greenlet) = python.greenlet_of(memory, object)
                && let Some(inner) = walk(process, layout, memory, greenlet, send)
            {
                chain.frames.splice(index..index, inner.frames);
                chain.addresses.splice(index..index, inner.addresses);
            }
        }
    }

    fn role(&mut self, python: Interpreter, memory: &mut Still, chain: &Chain, index: usize) -> Role {
        let (Frame::Code { key, .. }, (_, code)) = (chain.frames[index], chain.addresses[index]) else {
            return Role::Other;
        };
        if let Some(&known) = self.roles.get(&key) {
            return known;
        }
        let mut variable = |function, name| {
            python.is_named(memory, code, function).then(|| python.local_index(memory, code, name))?
        };
        let role = (variable("greenlet_spawn", "context").map(Role::Spawn))
            .or_else(|| variable("sleep", "loop").and(variable("sleep", "waiter")).map(Role::Sleep))
            .or_else(|| variable("BaseHub.run", "self").map(|_| Role::EventletsHub))
            .unwrap_or(Role::Other);
        remember(&mut self.roles, key, role);
        role
    }
}

fn remember<T>(map: &mut FxHashMap<u64, T>, key: u64, value: T) -> Option<T> {
    if map.len() == MOST_REMEMBERED {
        map.clear();
    }
    map.insert(key, value)
}

/// A deep stack keeps its inner frames.
fn walk(
    Python { interpreter: python, code, .. }: &mut Python,
    layout: GreenletLayout,
    memory: &mut Still,
    greenlet: u64,
    send: &mut impl FnMut(ImageEvent),
) -> Option<Chain> {
    let mut chain = Chain::default();
    python.walk_greenlet(memory, layout, greenlet, |memory, frame, addresses| {
        if chain.frames.len() <= MOST_FRAMES {
            code.announce(*python, memory, frame, addresses.1, send);
            chain.frames.push(if chain.frames.len() == MOST_FRAMES { Frame::Gap } else { frame });
            chain.addresses.push(addresses);
        }
    })?;
    Some(chain)
}

/// A server's next greenlet often has the address of its last, but seldom has all the same objects to work on.
fn errand(python: Interpreter, memory: &mut Still, callers: &[(u64, u64)]) -> u64 {
    callers.iter().fold(0, |hash, &(frame, code)| {
        let count = python.variable_count(memory, code).unwrap_or(0).min(TELLING_VARIABLES) as u16;
        (0..count).fold(hash, |hash, index| mix(hash, python.local(memory, frame, index).unwrap_or(0)))
    })
}
