//! Interpreters, their threads' states, and the GIL.

use super::Interpreter;
use super::layout::*;
use crate::memory::Memory;
use crate::shared::MAX_THREADS;

const MOST_INTERPRETERS: usize = 256;
/// `bound_gilstate`. A thread has a state in each interpreter that it has entered, and this marks the one that it is in.
const IS_CURRENT: u32 = 1 << 3;
const IS_ACTIVE: u32 = 1 << 4;

impl Interpreter {
    /// Whether a futex belongs to the GIL, which is the only one that threads wait on inside `_PyRuntime`.
    pub fn is_gil(&self, futex: u64) -> bool {
        futex.wrapping_sub(self.symbols.runtime) < self.symbols.runtime_size
    }

    /// Whether the thread with this state has the GIL. It does if that cannot be read.
    pub fn holds_gil(&self, memory: &mut impl Memory, state: u64) -> bool {
        self.gil_holder(memory).is_none_or(|holder| holder == (state, true))
    }

    /// Whether a thread that runs has let go of the interpreter for a call into C.
    pub fn is_in_call(&self, memory: &mut impl Memory, state: u64) -> bool {
        match self.layout.thread_status.filter(|_| self.is_free_threaded()) {
            Some(status) => memory.narrow_field(state, status).is_some_and(|bits| bits & IS_ACTIVE == 0),
            None => !self.holds_gil(memory, state),
        }
    }

    /// Whether the thread with this state is collecting garbage. Without a GIL, it says only that some thread is.
    pub fn is_collecting(&self, memory: &mut impl Memory, state: u64) -> bool {
        let interpreter = memory.field(state, THREAD_INTERPRETER);
        let flag =
            interpreter.and_then(|interpreter| memory.narrow_field(interpreter, self.layout.is_collecting));
        flag == Some(1) && (self.is_free_threaded() || self.holds_gil(memory, state))
    }

    pub fn generator_chain(&self, state: u64) -> u64 {
        state + u64::from(self.layout.thread_exc_info)
    }

    /// It is the last in the list.
    pub(super) fn main_interpreter(&self, memory: &mut impl Memory) -> Option<u64> {
        let first = memory.field(self.symbols.runtime, self.layout.first_interpreter);
        let next = |&this: &u64| memory.field(this, self.layout.next_interpreter).filter(|&next| next != 0);
        core::iter::successors(first, next).take(MOST_INTERPRETERS).last()
    }

    /// The state that took the GIL last, and whether it still has it.
    pub fn gil_holder(&self, memory: &mut impl Memory) -> Option<(u64, bool)> {
        let holder = match self.layout.gil_holder {
            GilHolder::InRuntime(offset) => self.symbols.runtime.checked_add(offset.into())?,
            GilHolder::InInterpreter(offset) => self.main_interpreter(memory)?.checked_add(offset.into())?,
        };
        read_gil(memory, holder)
    }

    pub fn thread_id(&self, memory: &mut impl Memory, state: u64) -> Option<u32> {
        let noted = memory.field(state, self.layout.thread_id)?.try_into().ok();
        self.pid.filter(|&pid| noted == Some(pid) || self.has_forked(memory, state, pid)).or(noted)
    }

    /// After a fork from C, as uWSGI's, the state of the thread that made it keeps the id that it had in the parent, and
    /// only libc has the new one. The states of the parent's other threads stay too, and must match no thread that takes
    /// over their stacks.
    fn has_forked(&self, memory: &mut impl Memory, state: u64, tid: u32) -> bool {
        self.pid == Some(tid)
            && memory.field(state, self.layout.thread_id.saturating_sub(8)).is_some_and(|pthread| {
                PTHREAD_IDS.iter().any(|&place| memory.narrow_field(pthread, place) == Some(tid))
            })
    }

    /// Whether `state` still belongs to this thread, which runs Python code in it and has entered no other interpreter.
    #[inline]
    pub fn is_current_state(&self, memory: &mut impl Memory, state: u64, tid: u32) -> bool {
        self.has_frames(memory, state, tid) && self.is_marked_current(memory, state)
    }

    #[inline]
    fn is_marked_current(&self, memory: &mut impl Memory, state: u64) -> bool {
        let is_marked =
            |status| memory.narrow_field(state, status).is_some_and(|bits| bits & IS_CURRENT != 0);
        self.layout.thread_status.is_none_or(is_marked)
    }

    #[inline]
    fn has_frames(&self, memory: &mut impl Memory, state: u64, tid: u32) -> bool {
        (memory.field(state, self.layout.thread_id) == Some(tid.into())
            || self.has_forked(memory, state, tid))
            && memory.field(state, self.layout.thread_frame).is_some_and(|pointer| {
                // An idle state points to nothing, or into itself: to a `_PyCFrame`, or from 3.15 on to a shim frame. A
                // pointer that leads nowhere still counts, so that the walk fails and the sample is put off.
                let is_idle = pointer.wrapping_sub(state) < 4096
                    && (self.layout.c_frame_current.is_some() || self.is_shim(memory, pointer) == Some(true));
                pointer != 0 && !is_idle
            })
    }

    /// The state in which this thread runs Python code, or else how many states were searched.
    pub fn find_state(&self, memory: &mut impl Memory, tid: u32) -> Result<u64, u32> {
        // While it starts an interpreter, the thread has frames only in the one that it came from.
        let (mut searched, mut earlier) = (0, None);
        let mut search = || {
            let mut interpreter = memory.field(self.symbols.runtime, self.layout.first_interpreter)?;
            for _ in 0..MOST_INTERPRETERS {
                match self.state_in(memory, interpreter, tid, &mut searched) {
                    Some(state) if self.is_marked_current(memory, state) => return Some(state),
                    state => earlier = earlier.or(state),
                }
                interpreter = memory.field(interpreter, self.layout.next_interpreter)?;
            }
            None
        };
        search().or(earlier).ok_or(searched)
    }

    fn state_in(
        &self,
        memory: &mut impl Memory,
        interpreter: u64,
        tid: u32,
        searched: &mut u32,
    ) -> Option<u64> {
        let mut state = memory.field(interpreter, self.layout.first_thread)?;
        while state != 0 && *searched < 2 * MAX_THREADS as u32 {
            if self.has_frames(memory, state, tid) {
                return Some(state);
            }
            *searched += 1;
            state = memory.field(state, THREAD_NEXT)?;
        }
        None
    }

    /// For a subinterpreter's state, the same thread's in the main interpreter, if it came from Python code there.
    #[inline]
    pub(super) fn calling_state(&self, memory: &mut impl Memory, state: u64) -> Option<u64> {
        let interpreter = memory.field(state, THREAD_INTERPRETER)?;
        memory.field(interpreter, self.layout.next_interpreter).filter(|&next| next != 0)?;
        let (main, tid) = (self.main_interpreter(memory)?, self.thread_id(memory, state)?);
        self.state_in(memory, main, tid, &mut 0)
    }

    /// Visits each interpreter, and after it each of its threads' states.
    pub fn visit_states<M: Memory>(
        &self,
        memory: &mut M,
        mut visit: impl FnMut(&mut M, State),
    ) -> Option<()> {
        let mut interpreter = memory.field(self.symbols.runtime, self.layout.first_interpreter)?;
        let mut left = 2 * MAX_THREADS;
        while interpreter != 0 {
            visit(memory, State::Interpreter(interpreter));
            let mut state = memory.field(interpreter, self.layout.first_thread)?;
            while state != 0 {
                left = left.checked_sub(1)?;
                visit(memory, State::Thread(state));
                state = memory.field(state, THREAD_NEXT)?;
            }
            left = left.checked_sub(1)?;
            interpreter = memory.field(interpreter, self.layout.next_interpreter)?;
        }
        Some(())
    }
}

#[derive(Clone, Copy)]
pub enum State {
    Interpreter(u64),
    Thread(u64),
}

/// The GIL can change hands between the two reads. With the flag read first, the answer was true at some moment;
/// the other way round, a thread that has long let go would get the flag of the next.
fn read_gil(memory: &mut impl Memory, holder: u64) -> Option<(u64, bool)> {
    let is_locked = memory.narrow_field(holder, 8)? == 1;
    Some((memory.word(holder)?, is_locked))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last holder and the flag, as each read finds them.
    struct Changing(core::array::IntoIter<[u64; 2], 2>);

    impl Memory for Changing {
        fn aligned_word(&mut self, address: u64) -> Option<u64> {
            Some(self.0.next()?[address as usize / 8])
        }
    }

    #[test]
    fn a_thread_that_let_go_is_not_given_the_next_ones_lock() {
        let (free_after_first, taken_by_second) = ([1, 0], [2, 1]);
        let seen = read_gil(&mut Changing([free_after_first, taken_by_second].into_iter()), 0);
        assert!(matches!(seen, Some((_, false) | (2, true))), "{seen:?}");
    }
}
