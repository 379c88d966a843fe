//! What the libraries on top of greenlet use their objects for, and which greenlets wait for the end of another.

use rustc_hash::FxHashMap;
use tare_sys::memory::Still;
use tare_wire::memory::Memory;
use tare_wire::python::Interpreter;

const MOST_CLASSES: usize = 4096;
const MOST_LINKS: u64 = 4;
/// gevent's classes are Cython's, whose fields no header gives. Those that matter end within this many bytes.
const LINKABLE_BYTES: u16 = 144;
const WAITER_BYTES: u16 = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Greenlet,
    /// gevent's own, which calls its links when it ends.
    Linkable,
    /// It runs gevent's event loop.
    Hub,
    /// SQLAlchemy's, which runs synchronous code for a coroutine.
    Bridge,
    /// gevent's: it switches to one greenlet, and it has an event for the end of all its members.
    Waiter,
    Group,
    List,
    Other,
}

#[derive(Default)]
pub struct Classes(FxHashMap<u64, Class>);

impl Classes {
    pub fn of(&mut self, python: Interpreter, memory: &mut Still, object: u64) -> Option<Class> {
        let own = python.type_of(memory, object)?;
        if let Some(&known) = self.0.get(&own) {
            return Some(known);
        }
        let mut names = Vec::new();
        let mut next = own;
        while next != 0 && names.len() < 32 {
            let (name, base) = python.type_parts(memory, next)?;
            names.push(memory.c_string(name, 80));
            next = base;
        }
        let is = |name: &str| names.iter().any(|it| it.ends_with(name.as_bytes()));
        let class = match is("greenlet.greenlet") {
            true if is("SwitchOutGreenletWithLoop") => Class::Hub,
            true if is("_AsyncIoGreenlet") => Class::Bridge,
            true if is("_gevent_cgreenlet.Greenlet") => Class::Linkable,
            true => Class::Greenlet,
            false if is("_gevent_c_waiter.Waiter") => Class::Waiter,
            false if is("Group") => Class::Group,
            false if names.first().is_some_and(|name| name == b"list") => Class::List,
            false => Class::Other,
        };
        if self.0.len() == MOST_CLASSES {
            self.0.clear();
        }
        Some(*self.0.entry(own).or_insert(class))
    }

    /// The Python objects of the greenlets that gevent switches to when this one ends, or when all of its pool have.
    pub fn joiners(&mut self, python: Interpreter, memory: &mut Still, greenlet: u64) -> Vec<u64> {
        let mut receivers = self.receivers(python, memory, greenlet);
        for index in 0..receivers.len() {
            if self.of(python, memory, receivers[index]) == Some(Class::Group)
                && let Some(event) = python.attribute(memory, receivers[index], "_empty_event")
            {
                receivers.extend(self.receivers(python, memory, event));
            }
        }
        let greenlets = [Class::Greenlet, Class::Linkable];
        let joiner = |receiver| match self.of(python, memory, receiver)? {
            Class::Waiter => self.field_of(python, memory, (receiver, WAITER_BYTES), &greenlets),
            class => greenlets.contains(&class).then_some(receiver),
        };
        receivers.into_iter().filter_map(joiner).collect()
    }

    /// What the links of a greenlet or an event are bound to, unchecked.
    fn receivers(&mut self, python: Interpreter, memory: &mut Still, linkable: u64) -> Vec<u64> {
        let links = self.field_of(python, memory, (linkable, LINKABLE_BYTES), &[Class::List]);
        let receiver = |index| {
            let link = python.element(memory, links?, index)?;
            python.receiver(memory, link)
        };
        (0..MOST_LINKS).map_while(receiver).collect()
    }

    /// The first that has one of these classes.
    fn field_of(
        &mut self,
        python: Interpreter,
        memory: &mut Still,
        (object, bytes): (u64, u16),
        wanted: &[Class],
    ) -> Option<u64> {
        (16..bytes).step_by(8).find_map(|at| {
            let field = memory.field(python.shifted(object), at).filter(|&it| it != 0)?;
            wanted.contains(&self.of(python, memory, field)?).then_some(field)
        })
    }
}
