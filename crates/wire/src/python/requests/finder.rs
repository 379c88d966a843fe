//! Takes the notes on one stack.

use super::super::layout::*;
use super::super::{Frame, Kind, MAX_TEXT_CHARACTERS};
use super::drivers::Running;
use super::functions::Acquaintance;
use super::guide::Guide;
use super::known::{MYSQL_FILE, Role};
use super::notes::{Fact, Notes};
use super::paths::{Objects, Spot};
use super::sql::{self, Dialect};
use crate::memory::Memory;

/// Of a statement, with its values.
const MOST_READ: u64 = 16 << 10;
/// From a task to the one that serves the request.
const MOST_PARENTS: usize = 8;
const MOST_FUTURES: usize = 4;
const SOCKET_DESCRIPTOR: u16 = 16;
/// What a statement is called that is an object, and no text.
const COMPOSED: &str = "[composed SQL]";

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
    /// Those that a pool's thread is to complete, innermost first. asgiref runs one job within another.
    futures: [Option<u64>; MOST_FUTURES],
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
            futures: [None; _],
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
        let flags = memory.narrow_field(self.objects.python.shifted(code), CODE_FLAGS).unwrap_or(0);
        self.has_generator |= flags & CO_GENERATOR != 0;
        self.outermost_coroutine =
            (flags & CO_COROUTINE != 0).then_some(address).or(self.outermost_coroutine);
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
            Role::Aside => self.is_aside |= self.futures[0].is_none(),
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
                Fact::Future => self.guide.tasks != 0,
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
        let Self { objects, notes, depth, futures, .. } = self;
        match fact {
            Fact::Future => futures.iter_mut().find(|it| it.is_none()).map(|it| *it = Some(object)),
            Fact::Descriptor if objects.kind(memory, object)? == Kind::Socket => notes.put_number(
                fact,
                memory.narrow_field(objects.python.shifted(object), SOCKET_DESCRIPTOR)?.into(),
            ),
            Fact::Descriptor | Fact::Port | Fact::TemplateLine => {
                notes.put_number(fact, objects.python.small_number(memory, object)?.into())
            }
            Fact::Statement => {
                objects.text(memory, object, 0).map(drop)?;
                let is_whole = memory.field(objects.python.shifted(object), OBJECT_SIZE)? <= MOST_READ;
                let text = objects.text(memory, object, MOST_READ)?;
                notes.put_with(fact, |room| sql::without_values(text, (dialect, is_whole), room))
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
                    self.notes.put_with(Fact::Statement, |room| {
                        sql::without_values(text, (Dialect::Standard, true), room)
                    });
                }
                None => {}
            }
        }
        if guide.variable != 0
            && let Some(context) = objects.context_of(memory, state)
        {
            self.enter(memory, context);
        }
        let seeks_task =
            guide.tasks != 0 && self.futures[0].is_none() && (self.is_thorough || !self.has_request());
        if let Some(frame) = self.outermost_coroutine.filter(|_| seeks_task) {
            self.futures[0] = objects.running_task(memory, state, guide.tasks, frame);
        }
        let waiters = self.futures.map(|future| objects.waiting_task(memory, future?));
        let waiters = waiters.into_iter().flatten();
        // It waits for a task that has the request's name.
        if self.is_aside && (waiters.clone().next().is_some() || self.notes.has(Fact::Serial)) {
            self.notes.clear();
        } else {
            waiters.clone().for_each(|waiter| _ = self.climb(memory, waiter));
        }
        if waiters.clone().next().is_some() {
            self.notes.put(Fact::Waiter, waiters.flat_map(u64::to_le_bytes));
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
            objects.visit_chain(memory, parts.coroutine, |memory, suspended| {
                let is_wanted = |it: &Acquaintance| it.known.tells(Fact::Method);
                if !self.has_route()
                    && let Frame::Code { key, .. } = suspended.frame
                    && let Some(it) = objects.acquaintance(memory, suspended.code, key).filter(is_wanted)
                {
                    self.read(memory, Spot { frame: suspended.address, code: suspended.code, key }, it);
                }
                !self.has_route()
            });
            self.enter(memory, parts.context);
            (!self.has_request()).then_some(())?;
            task = objects.waiting_task(memory, task)?;
        }
        None
    }
}
