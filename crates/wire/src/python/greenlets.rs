//! Reads the state that greenlet 3 keeps for each greenlet, and the frames of one that is suspended.
//!
//! A greenlet goes by the address of that state, a C++ object, to which the Python object only points.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Frame, Interpreter, LONGEST_WALK, is_new};
use crate::memory::Memory;

/// In the Python object.
const STATE: u16 = 32;
/// From the end of the head. The part of the C stack that is the greenlet's, and the copy of what others have overwritten.
const STACK_START: u16 = 40;
const STACK_STOP: u16 = 48;
const STACK_COPY: u16 = 56;
const STACK_SAVED: u16 = 64;
const CONTEXT: u16 = 80;
const TOP_FRAME: u16 = 88;
/// In a frame object.
const FRAME: u16 = 24;
/// In greenlet's state of a thread, after the main greenlet.
const CURRENT: u16 = 8;
/// Before greenlet 3.0.3, the tail begins here on Python 3.12, after the link that was cut from the top frame.
const TAIL_AFTER_LINK: u16 = 168;
/// A greenlet's first Python frame is called within this much C stack.
const START_BYTES: u64 = 16 << 10;
const MOST_ANCESTORS: usize = 16;

/// Between the head and the tail lie fields that differ with each release of greenlet and of Python.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GreenletLayout {
    /// The virtual table, and from 3.1 on the Python object.
    head: u16,
    /// Where the fields begin in which a main greenlet differs from the others.
    tail: u16,
}

impl GreenletLayout {
    /// No greenlet's state is longer.
    pub const MOST_BYTES: u16 = 320;

    /// A main greenlet's tail has its Python object, and then its thread's state, which begins with the same object.
    pub fn of_main(python: Interpreter, memory: &mut impl Memory, main: u64) -> Option<Self> {
        let mut is_own = |at: u16| {
            memory.field(main, at).and_then(|object| python.greenlet_of(memory, object)) == Some(main)
        };
        let head = if is_own(8) { 16 } else { 8 };
        let tail = (head + TOP_FRAME..Self::MOST_BYTES).step_by(8).find(|&at| is_own(at))?;
        let layout = Self { head, tail };
        layout.thread(memory, main).filter(|_| layout.is_main(memory, main)).map(|_| layout)
    }

    fn is_old(self) -> bool {
        self.head == 8
    }

    fn is_main(self, memory: &mut impl Memory, greenlet: u64) -> bool {
        self.stack_top(memory, greenlet) == Some(u64::MAX)
    }

    /// Unchecked.
    pub fn object(self, memory: &mut impl Memory, greenlet: u64) -> Option<u64> {
        memory.field(greenlet, if self.is_old() { self.tail } else { 8 })
    }

    /// Of a main greenlet, until its thread ends.
    pub fn thread(self, memory: &mut impl Memory, main: u64) -> Option<u64> {
        let thread = memory.field(main, self.tail + 8)?;
        (memory.word(thread)? == memory.field(main, self.tail)?).then_some(thread)
    }

    /// The Python objects of its thread's main greenlet, or zero before it starts, and of its parent.
    pub fn relatives(self, memory: &mut impl Memory, greenlet: u64) -> Option<[u64; 2]> {
        let at = self.tail + if self.is_old() { 8 } else { 0 };
        (!self.is_main(memory, greenlet)).then_some(())?;
        Some([memory.field(greenlet, at)?, memory.field(greenlet, at + 16)?])
    }

    /// The address below which its C frames lie.
    pub fn stack_top(self, memory: &mut impl Memory, greenlet: u64) -> Option<u64> {
        memory.field(greenlet, self.head + STACK_STOP)
    }

    /// The object of its innermost frame, while it is suspended.
    pub fn top_frame(self, memory: &mut impl Memory, greenlet: u64) -> Option<u64> {
        memory.field(greenlet, self.head + STACK_START).filter(|&start| start != 0)?;
        memory.field(greenlet, self.head + TOP_FRAME).filter(|&frame| frame != 0)
    }

    /// Its `contextvars` context, while it is suspended.
    pub fn context(self, memory: &mut impl Memory, greenlet: u64) -> Option<u64> {
        memory.field(greenlet, self.head + CONTEXT).filter(|&context| context != 0)
    }

    /// Where the content of an address is now, which is on the heap for a part of the C stack that was saved.
    fn moved(self, memory: &mut impl Memory, greenlet: u64, address: u64) -> Option<u64> {
        let mut field = |at| memory.field(greenlet, self.head + at);
        let offset = address.wrapping_sub(field(STACK_START)?);
        if offset < field(STACK_SAVED)? { field(STACK_COPY)?.checked_add(offset) } else { Some(address) }
    }
}

/// The threads in which a greenlet runs on behalf of its parent, as a function does for its caller. Where a hub
/// switches between greenlets, each has a stack of its own instead.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct NestingThreads {
    layout: u64,
    /// greenlet's state of each, and then zeros.
    threads: [u64; Self::MOST],
}

impl NestingThreads {
    const MOST: usize = 15;

    pub fn new(GreenletLayout { head, tail }: GreenletLayout, states: impl Iterator<Item = u64>) -> Self {
        let mut threads = [0; Self::MOST];
        threads.iter_mut().zip(states).for_each(|(thread, state)| *thread = state);
        Self { layout: u64::from(head) << 16 | u64::from(tail), threads }
    }

    fn layout(&self) -> GreenletLayout {
        let part = |shift: u8| ((self.layout >> shift) as u16).min(GreenletLayout::MOST_BYTES);
        GreenletLayout { head: part(16), tail: part(0) }
    }

    /// For the agent, to which a torn copy leads nowhere.
    pub fn store(&self, [layout, threads @ ..]: &[AtomicU64; Self::MOST + 1]) {
        layout.store(self.layout, Relaxed);
        threads.iter().zip(self.threads).for_each(|(shared, thread)| shared.store(thread, Relaxed));
    }

    /// Nothing if there are none.
    #[inline]
    pub fn load([layout, threads @ ..]: &[AtomicU64; Self::MOST + 1]) -> Option<Self> {
        (threads[0].load(Relaxed) != 0).then(|| Self {
            layout: layout.load(Relaxed),
            threads: threads.each_ref().map(|thread| thread.load(Relaxed)),
        })
    }
}

impl Interpreter {
    /// Unchecked.
    pub fn greenlet_of(&self, memory: &mut impl Memory, object: u64) -> Option<u64> {
        memory.field(self.shifted(object), STATE)
    }

    /// `thread` is greenlet's state of it.
    pub fn current_greenlet(&self, memory: &mut impl Memory, thread: u64) -> Option<u64> {
        let object = memory.field(thread, CURRENT)?;
        self.greenlet_of(memory, object)
    }

    pub fn parent_greenlet(
        &self,
        memory: &mut impl Memory,
        layout: GreenletLayout,
        greenlet: u64,
    ) -> Option<u64> {
        let [_, parent] = layout.relatives(memory, greenlet)?;
        self.greenlet_of(memory, parent)
    }

    /// Whether the outermost [`Frame::Entry`] of a thread's stack is where this greenlet began.
    pub fn has_begun_at(
        &self,
        memory: &mut impl Memory,
        layout: GreenletLayout,
        greenlet: u64,
        entry: u64,
    ) -> bool {
        layout.stack_top(memory, greenlet).is_some_and(|top| top.wrapping_sub(entry) < START_BYTES)
    }

    /// Visits each frame of a suspended greenlet, innermost first, with its own address and its code object's. `None`
    /// if it is not suspended, or was resumed meanwhile.
    pub fn walk_greenlet<M: Memory>(
        &self,
        memory: &mut M,
        layout: GreenletLayout,
        greenlet: u64,
        mut visit: impl FnMut(&mut M, Frame, (u64, u64)),
    ) -> Option<()> {
        let (minor, object) = (self.symbols.minor_version(), layout.top_frame(memory, greenlet)?);
        let (mut frame, mut mark) = (memory.field(self.shifted(object), FRAME)?, 0);
        (memory.field(frame, if minor == 11 { 40 } else { 48 })? == object).then_some(())?;
        let is_cut = minor == 12 && layout.is_old() && layout.tail == TAIL_AFTER_LINK;
        for step in 0..LONGEST_WALK {
            if frame == 0 {
                return Some(());
            }
            is_new(frame, step, &mut mark).then_some(())?;
            frame = layout.moved(memory, greenlet, frame)?;
            if self.is_shim(memory, frame)? {
                // The later releases take these out of the chain for as long as the greenlet is suspended.
                is_cut.then_some(())?;
            } else {
                let code = self.code_of(memory, frame)?;
                let key = self.code_key(memory, code)?;
                if !self.is_hidden(memory, code)? {
                    let offset = self.instruction_offset(memory, frame, code)?.max(0) as u32;
                    visit(memory, Frame::Code { key, offset }, (frame, code));
                }
            }
            frame = match is_cut && step == 0 {
                true => memory.field(greenlet, layout.tail - 8)?,
                false => memory.field(frame, self.layout.frame_previous)?,
            };
        }
        None
    }

    /// Goes on where [`Self::walk`] ended, at the [`Frame::Entry`] with the address `entry`, if the thread is in a
    /// greenlet whose parents wait for it.
    fn walk_parents<M: Memory>(
        &self,
        memory: &mut M,
        nesting: &NestingThreads,
        entry: u64,
        mut visit: impl FnMut(&mut M, Frame, (u64, u64)),
    ) -> Option<()> {
        let layout = nesting.layout();
        let mut greenlet = nesting.threads.iter().take_while(|&&thread| thread != 0).find_map(|&thread| {
            self.current_greenlet(memory, thread).filter(|&it| self.has_begun_at(memory, layout, it, entry))
        })?;
        let stack_address = layout.stack_top(memory, greenlet)?;
        for _ in 0..MOST_ANCESTORS {
            let Some(parent) = self.parent_greenlet(memory, layout, greenlet) else { break };
            // One that has ended has no frames.
            if layout.top_frame(memory, parent).is_some() {
                self.walk_greenlet(memory, layout, parent, &mut visit)?;
            }
            greenlet = parent;
        }
        visit(memory, Frame::Entry { stack_address }, (0, 0));
        Some(())
    }

    /// Like [`Self::walk`], and then through the greenlets that wait for the thread's.
    #[inline]
    pub fn walk_nested<M: Memory>(
        &self,
        memory: &mut M,
        state: u64,
        nesting: Option<&NestingThreads>,
        mut visit: impl FnMut(&mut M, Frame, (u64, u64)),
    ) -> Option<()> {
        let mut entry = None;
        self.walk(memory, state, |memory, frame, addresses| {
            entry = frame.stack_address();
            visit(memory, frame, addresses);
        })?;
        entry.zip(nesting).and_then(|(entry, nesting)| self.walk_parents(memory, nesting, entry, visit));
        Some(())
    }

    /// How many references an object has.
    pub fn references(&self, memory: &mut impl Memory, object: u64) -> Option<i64> {
        match self.is_free_threaded() {
            // Those of its own thread, and those of the others above two flags.
            true => {
                Some(i64::from(memory.narrow_field(object, 12)?) + (memory.field(object, 16)? as i64 >> 2))
            }
            false => memory.narrow_field(object, 0).map(i64::from),
        }
    }

    /// How many variables the frames of this code have.
    pub fn variable_count(&self, memory: &mut impl Memory, code: u64) -> Option<u32> {
        memory.narrow_field(self.shifted(code), self.layout.code_first_line + 4)
    }
}
