//! Finds out from a stack's frames which request and statement it is a part of, inside the program or outside.
//!
//! Applications, frameworks and drivers have all that in their variables. Nothing is called and nothing allocated, and
//! what does not look as expected gives no note.

mod drivers;
mod hints;
mod known;
mod links;
mod notes;
mod paths;
mod sql;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::drivers::Running;
pub use self::hints::Hints;
pub use self::known::Role;
use self::known::{ASGI, KNOWN, Known, MYSQL_FILE, WSGI};
pub use self::links::TaskParts;
pub use self::notes::{Fact, Noted, Notes};
pub use self::paths::{Objects, Spot};
use self::sql::Dialect;
use super::layout::*;
use super::{Frame, Kind, MAX_TEXT_CHARACTERS};
use crate::memory::Memory;

/// Of a statement, with its values.
const MOST_READ: u64 = 16 << 10;
/// From a task to the one that serves the request.
const MOST_PARENTS: usize = 8;
const SOCKET_DESCRIPTOR: u16 = 16;
/// What a statement is called that is an object, and no text.
const COMPOSED: &str = "[composed SQL]";

/// What tare has found out about a process, which spares the others the search. All zeros is nothing.
#[derive(Clone, Copy, Default)]
pub struct Guide {
    pub has_native_drivers: bool,
    /// For `Objects::running_task`. Zero unless it has tasks, and has been seen to serve a request.
    pub tasks: u64,
    /// The context variable that holds a [`Visit`], where requests are counted.
    pub variable: u64,
}

/// The agent sets the variable, and tare the rest.
#[repr(C)]
pub struct SharedGuide {
    has_native_drivers: AtomicU64,
    tasks: AtomicU64,
    pub variable: AtomicU64,
}

impl SharedGuide {
    pub fn store(&self, guide: &Guide) {
        self.has_native_drivers.store(guide.has_native_drivers.into(), Relaxed);
        self.tasks.store(guide.tasks, Relaxed);
    }

    pub fn load(&self) -> Guide {
        let [drivers, tasks, variable] =
            [&self.has_native_drivers, &self.tasks, &self.variable].map(|it| it.load(Relaxed));
        Guide { has_native_drivers: drivers != 0, tasks, variable }
    }
}

/// One request that is being counted. It is the content of a `bytes`, and so lives as long as any context has it.
#[repr(C)]
pub struct Visit {
    /// That of the application. Zero once it has returned.
    pub frame: AtomicU64,
    pub serial: u64,
    pub start_ns: u64,
    /// Not zero once tare has been told its route.
    pub is_routed: AtomicU64,
}

/// What a function is known as.
#[derive(Clone, Copy)]
pub struct Acquaintance {
    known: &'static Known,
    /// The place of the application's first argument.
    first: u16,
}

impl Acquaintance {
    pub fn role(self) -> Role {
        self.known.role
    }

    fn is(self, row: usize) -> bool {
        KNOWN.get(row).is_some_and(|row| core::ptr::eq(self.known, row))
    }

    pub fn is_template(self) -> bool {
        self.known.tells(Fact::Template)
    }

    /// Its variables may not be bound when it starts.
    pub fn is_job(self) -> bool {
        self.known.tells(Fact::Job)
    }
}

impl Objects<'_> {
    #[inline]
    pub fn acquaintance(self, memory: &mut impl Memory, code: u64, key: u64) -> Option<Acquaintance> {
        let [row, first] = self.hints.recall("function", key, || self.recognise(memory, code))?.to_le_bytes();
        Some(Acquaintance { known: KNOWN.get(usize::from(row))?, first: first.into() })
    }

    #[inline]
    pub fn known_frame(self, memory: &mut impl Memory, frame: u64) -> Option<(Spot, Acquaintance)> {
        let code = self.python.code_of(memory, frame)?;
        let key = self.python.code_key(memory, code)?;
        Some((Spot { frame, code, key }, self.acquaintance(memory, code, key)?))
    }

    /// For code that is seen only once.
    pub fn role_of(self, memory: &mut impl Memory, code: u64) -> Option<Role> {
        Some(KNOWN.get(usize::from(self.recognise(memory, code)? as u8))?.role)
    }

    /// Its row, and in the high byte the place of its first argument.
    #[cold]
    fn recognise(self, memory: &mut impl Memory, code: u64) -> Option<u16> {
        let (python, fields) = (self.python, self.python.shifted(code));
        let (name, file) = (memory.field(fields, CODE_NAME)?, memory.field(fields, CODE_FILE)?);
        let length = memory.field(python.shifted(name), STRING_LENGTH)?;
        let is_it = |known: &'static Known| {
            let mut names = known.functions_of_length(length);
            names.any(|it| python.is_text(memory, name, it) == Some(true))
                && self.ends_with(memory, file, known.file())
        };
        if let Some(row) = KNOWN.iter().position(is_it) {
            return Some(row as u16);
        }
        let arguments = u64::from(memory.narrow_field(fields, python.layout.code_first_line - 16)?);
        let names = memory.field(fields, CODE_VARIABLES)?;
        let is_coroutine = memory.narrow_field(fields, CODE_FLAGS)? & CO_COROUTINE != 0;
        let mut is_named = |index, name| {
            python.element(memory, names, index).and_then(|it| python.is_text(memory, it, name)) == Some(true)
        };
        // A method has `self` before them.
        let first = arguments.wrapping_sub(if is_coroutine { 3 } else { 2 });
        let row = match () {
            _ if first > 1 => return Some(u16::MAX),
            _ if is_coroutine && is_named(first, "scope") => ASGI,
            _ if !is_coroutine && (is_named(first, "environ") || is_named(first + 1, "start_response")) => {
                WSGI
            }
            _ => return Some(u16::MAX),
        };
        Some((first as u16) << 8 | row as u16)
    }

    fn ends_with(self, memory: &mut impl Memory, string: u64, end: &str) -> bool {
        let length = self.text(memory, string, MAX_TEXT_CHARACTERS).map_or(0, Iterator::count);
        let text = self.text(memory, string, MAX_TEXT_CHARACTERS);
        text.zip(length.checked_sub(end.len())).is_some_and(|(text, start)| text.skip(start).eq(end.bytes()))
    }

    /// Whether a frame that is about to start is an application's call for a request. The names of its arguments may deceive.
    pub fn is_request(self, memory: &mut impl Memory, spot: Spot, it: Acquaintance) -> bool {
        let mut methods = it.known.paths().filter(|(fact, _)| *fact == Fact::Method);
        let has_method = methods.any(|(_, path)| self.at(memory, spot, it.first, path).is_some());
        let mut second =
            || self.variable(memory, spot.frame, it.first + 1).and_then(|it| self.kind(memory, it));
        let is_callable = |kind| {
            matches!(
                kind,
                Kind::Function | Kind::Method | Kind::BuiltIn | Kind::Partial | Kind::CythonFunction
            )
        };
        it.is_job() || has_method && (!it.is(WSGI) || second().is_some_and(is_callable))
    }

    pub fn is_generator(self, memory: &mut impl Memory, code: u64) -> bool {
        memory
            .narrow_field(self.python.shifted(code), CODE_FLAGS)
            .is_some_and(|flags| flags & CO_GENERATOR != 0)
    }

    /// The address of the [`Visit`] in a context, unless that has ended.
    pub fn visit_in(self, memory: &mut impl Memory, context: u64, variable: u64) -> Option<u64> {
        let bytes = self.value_in(memory, context, Some(variable).filter(|&it| it != 0)?)?;
        self.visit_of(bytes).filter(|&visit| memory.word(visit).is_some_and(|frame| frame != 0))
    }

    pub fn visit_of(self, bytes: u64) -> Option<u64> {
        self.python.shifted(bytes).checked_add(BYTES_DATA.into())
    }
}

/// Is shown one stack's frames, innermost first.
pub struct Finder<'a> {
    objects: Objects<'a>,
    guide: Guide,
    notes: &'a mut Notes,
    /// It also notes a task's peer, and which task waits for a stack that has its own request.
    is_thorough: bool,
    depth: u64,
    innermost: Spot,
    outermost_coroutine: Option<u64>,
    has_generator: bool,
    /// The one that a pool's thread is to complete.
    future: Option<u64>,
    pub is_aside: bool,
}

impl<'a> Finder<'a> {
    pub fn new(objects: Objects<'a>, guide: Guide, notes: &'a mut Notes) -> Self {
        notes.clear();
        Self {
            objects,
            guide,
            notes,
            is_thorough: false,
            depth: 0,
            innermost: Spot::default(),
            outermost_coroutine: None,
            has_generator: false,
            future: None,
            is_aside: false,
        }
    }

    pub fn thorough(self) -> Self {
        Self { is_thorough: true, ..self }
    }

    fn has_route(&self) -> bool {
        (self.notes.has(Fact::Route) || self.notes.has(Fact::RouteEnd)) && self.notes.has(Fact::Method)
    }

    fn has_request(&self) -> bool {
        self.notes.has(Fact::Method) || self.notes.has(Fact::Job)
    }

    /// Takes what a walk visits.
    #[inline]
    pub fn see(&mut self, memory: &mut impl Memory, frame: Frame, (address, code): (u64, u64)) {
        let Frame::Code { key, .. } = frame else { return };
        let spot = Spot { frame: address, code, key };
        if self.depth == 0 {
            self.innermost = spot;
        }
        if !self.has_route() {
            let flags = memory.narrow_field(self.objects.python.shifted(spot.code), CODE_FLAGS).unwrap_or(0);
            self.has_generator |= flags & CO_GENERATOR != 0;
            self.outermost_coroutine =
                (flags & CO_COROUTINE != 0).then_some(spot.frame).or(self.outermost_coroutine);
        }
        if let Some(it) = self.objects.acquaintance(memory, spot.code, spot.key) {
            self.read(memory, spot, it);
        }
        self.depth += 1;
    }

    /// For a frame that need not be looked into.
    pub fn pass(&mut self) {
        self.depth += 1;
    }

    pub fn read(&mut self, memory: &mut impl Memory, spot: Spot, it: Acquaintance) {
        match it.role() {
            Role::Aside => self.is_aside = true,
            Role::Server if !self.has_generator => return,
            Role::Database if !it.known.tells(Fact::Statement) => {
                _ = self.notes.put(Fact::Statement, *b"COMMIT")
            }
            _ => {}
        }
        let dialect = if it.known.file() == MYSQL_FILE { Dialect::MySql } else { Dialect::Standard };
        for (fact, path) in it.known.paths() {
            let is_wanted = match fact {
                Fact::Route | Fact::RouteEnd => !self.has_route(),
                Fact::Host | Fact::Port | Fact::Descriptor => self.is_thorough,
                Fact::Template => self.notes.has(Fact::TemplateLine),
                Fact::Future => self.guide.tasks != 0 && self.future.is_none(),
                _ => true,
            };
            if is_wanted
                && !self.notes.has(fact)
                && let Some(object) = self.objects.at(memory, spot, it.first, path)
            {
                self.note(memory, fact, object, dialect);
            }
        }
    }

    fn note(&mut self, memory: &mut impl Memory, fact: Fact, object: u64, dialect: Dialect) -> Option<()> {
        let Self { objects, notes, depth, future, .. } = self;
        match fact {
            Fact::Future => future.replace(object).map(drop),
            Fact::Descriptor if objects.kind(memory, object)? == Kind::Socket => notes.put_number(
                fact,
                memory.narrow_field(objects.python.shifted(object), SOCKET_DESCRIPTOR)?.into(),
            ),
            Fact::Descriptor | Fact::Port | Fact::TemplateLine => {
                notes.put_number(fact, objects.python.small_number(memory, object)?.into())
            }
            Fact::Statement => {
                let text = objects.text(memory, object, MOST_READ)?;
                notes.put_with(fact, |room| sql::without_values(text, dialect, room))
            }
            _ => {
                notes.put(fact, objects.text(memory, object, MAX_TEXT_CHARACTERS)?)?;
                (fact == Fact::Template).then(|| notes.put_number(Fact::TemplateDepth, *depth))?
            }
        }
    }

    /// The object that was passed to a driver which has no frames.
    pub fn note_argument(&mut self, memory: &mut impl Memory, object: u64) {
        self.note(memory, Fact::Statement, object, Dialect::Standard);
        self.notes.put(Fact::Statement, COMPOSED.bytes());
    }

    /// After a thread's frames. `is_in_call` says that it has let go of the GIL for a call into C.
    pub fn finish_thread(mut self, memory: &mut impl Memory, state: u64, is_in_call: bool) {
        let (objects, guide) = (self.objects, self.guide);
        if is_in_call && guide.has_native_drivers && self.depth > 0 && !self.notes.has(Fact::Statement) {
            match objects.running_statement(memory, self.innermost) {
                Some(Running::Argument(object)) => self.note_argument(memory, object),
                Some(Running::Commit) => _ = self.notes.put(Fact::Statement, *b"COMMIT"),
                Some(Running::Prepared(text)) => {
                    let text = memory.c_bytes(text).take(MOST_READ as usize);
                    self.notes
                        .put_with(Fact::Statement, |room| sql::without_values(text, Dialect::Standard, room));
                }
                None => {}
            }
        }
        if guide.variable != 0
            && let Some(context) = objects.context_of(memory, state)
        {
            self.enter(memory, context);
        }
        let waiter = match (self.future, self.outermost_coroutine) {
            (Some(future), _) => objects.waiting_task(memory, future),
            (_, Some(frame)) if guide.tasks != 0 && (self.is_thorough || !self.has_request()) => {
                let task = objects.running_task(memory, state, guide.tasks, frame);
                task.and_then(|task| objects.waiting_task(memory, task))
            }
            _ => None,
        };
        if let Some(waiter) = waiter {
            self.notes.put_number(Fact::Waiter, waiter);
            self.climb(memory, waiter);
        }
    }

    /// After the frames of a task of asyncio's that is suspended.
    pub fn finish_task(mut self, memory: &mut impl Memory, task: u64) {
        if self.guide.variable != 0
            && let Some(parts) = self.objects.task_parts(memory, task)
        {
            self.enter(memory, parts.context);
        }
        if self.guide.tasks != 0
            && let Some(waiter) = self.objects.waiting_task(memory, task)
        {
            self.notes.put_number(Fact::Waiter, waiter);
            self.climb(memory, waiter);
        }
    }

    /// Takes the request from a context.
    pub fn enter(&mut self, memory: &mut impl Memory, context: u64) -> Option<()> {
        let visit = self.objects.visit_in(memory, context, self.guide.variable)?;
        self.notes.put_number(Fact::Serial, memory.field(visit, 8)?)?;
        (!self.has_request()).then_some(())?;
        let frame = memory.word(visit)?;
        let (spot, it) = self.objects.known_frame(memory, frame)?;
        self.read(memory, spot, it);
        Some(())
    }

    /// Takes the request from a task that waits for this work, or from one that waits for that.
    fn climb(&mut self, memory: &mut impl Memory, mut task: u64) -> Option<()> {
        let objects = self.objects;
        for _ in 0..MOST_PARENTS {
            (!self.has_route() || self.guide.variable != 0 && !self.notes.has(Fact::Serial)).then_some(())?;
            let parts = objects.task_parts(memory, task)?;
            objects.visit_task(memory, &parts, |memory, spot| {
                let is_wanted = |it: &Acquaintance| it.known.tells(Fact::Method);
                if !self.has_route()
                    && let Some(it) = objects.acquaintance(memory, spot.code, spot.key).filter(is_wanted)
                {
                    self.read(memory, spot, it);
                }
            });
            self.enter(memory, parts.context);
            (!self.has_request()).then_some(())?;
            task = objects.waiting_task(memory, task)?;
        }
        None
    }
}
