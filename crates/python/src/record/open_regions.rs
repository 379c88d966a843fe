//! Which Python regions are open, and whose they are.
//!
//! A region that is entered while a generator or coroutine runs belongs to that generator, and counts only
//! while it runs. Any other belongs to the thread, and lives in its lane as a native region does.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tare_wire::memory::Memory;
use tare_wire::regions::{Lane, running_generators};
use tare_wire::shared::Shortfall;

use super::agent::Agent;
use super::durations::Stopwatch;

/// The address of the region's Python object, by which its exit is matched to its entry.
pub type Key = usize;

struct Thread {
    lane: Option<&'static Lane>,
    /// Each open region, with the lane's `current` and `python_current` from before it.
    open: Vec<(Key, (u32, u32), Stopwatch)>,
}

thread_local! {
    static THREAD: RefCell<Thread> = const { RefCell::new(Thread { lane: None, open: Vec::new() }) };
}

/// An open region, with its id.
type InGenerator = (Key, u32, Stopwatch);

/// The open regions of each generator. A generator may move from thread to thread.
static GENERATORS: Mutex<FxHashMap<u64, Vec<InGenerator>>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// The calling thread's own interpreter state, which no other thread changes.
struct OwnState;

impl Memory for OwnState {
    #[inline]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        // SAFETY: only used on the running thread's state and its chain of exception states, all of them live.
        (address != 0).then(|| unsafe { (address as *const u64).read() })
    }
}

#[inline]
fn generator_chain(agent: &Agent, _: Python<'_>) -> u64 {
    // SAFETY: the thread is attached to the interpreter.
    (agent.generator_chain)(unsafe { pyo3::ffi::PyThreadState_Get() } as u64)
}

/// The region that a new one would be entered under.
pub fn current(agent: &Agent, py: Python<'_>) -> u32 {
    (agent.lane)().map_or(0, |lane| {
        lane.generator_chain.store(generator_chain(agent, py), Relaxed);
        agent.shared.regions.open_region(lane, &mut OwnState)
    })
}

/// `look_up` gives the agent's answer for the region under a parent.
#[inline]
pub fn enter(agent: &Agent, py: Python<'_>, key: Key, look_up: impl FnOnce(u32) -> u32) {
    let chain = generator_chain(agent, py);
    let mut owner = running_generators(chain, &mut OwnState).next();
    if owner.is_some() {
        owner = running_generators(chain, &mut OwnState).nth(context_manager_depth(py));
    }
    _ = THREAD.try_with(|thread| {
        let thread = &mut *thread.borrow_mut();
        thread.lane = thread.lane.or_else(|| (agent.lane)());
        let Some(lane) = thread.lane else { return };
        let regions = &agent.shared.regions;
        lane.generator_chain.store(chain, Relaxed);
        let answer = look_up(regions.open_region(lane, &mut OwnState));
        let (counter, id) = (answer >> 16, answer & 0xffff);
        if let Some(entries) = lane.entries.get(counter as usize) {
            entries.store(entries.load(Relaxed).wrapping_add(1), Relaxed);
        }
        match owner {
            Some(generator) => {
                let Ok(mut open) = GENERATORS.lock() else { return };
                open.entry(generator).or_default().push((key, id, Stopwatch::start(counter)));
                if !regions.generators.insert(generator, id) {
                    agent.shared.header.note(Shortfall::Generators);
                }
            }
            None => {
                let before = (lane.current.load(Relaxed), lane.python_current.load(Relaxed));
                thread.open.push((key, before, Stopwatch::start(counter)));
                set(lane, (id, id));
            }
        }
    });
}

/// Does nothing for a region that was entered before recording began.
#[inline]
pub fn exit(agent: &Agent, py: Python<'_>, key: Key) {
    let has_generators = agent.shared.regions.generators.open.load(Relaxed) != 0;
    if has_generators
        && running_generators(generator_chain(agent, py), &mut OwnState)
            .any(|generator| exit_generator(agent, Some(generator), key))
    {
        return;
    }
    let was_the_threads = THREAD.try_with(|thread| {
        let thread = &mut *thread.borrow_mut();
        let index = thread.open.iter().rposition(|&(open, ..)| open == key)?;
        let (_, before, stopwatch) = thread.open.remove(index);
        stopwatch.stop(agent, false);
        match thread.open.get_mut(index) {
            // It ends before a region that was entered after it.
            Some((_, later_before, _)) => *later_before = before,
            None => set(thread.lane?, before),
        }
        Some(())
    });
    if has_generators && was_the_threads != Ok(Some(())) {
        exit_generator(agent, None, key);
    }
}

fn set(lane: &Lane, (current, python_current): (u32, u32)) {
    lane.python_current.store(python_current, Relaxed);
    lane.current.store(current, Relaxed);
}

/// Ends the region in this generator, or in whichever has it open. Says whether it was there.
fn exit_generator(agent: &Agent, generator: Option<u64>, key: Key) -> bool {
    let Ok(mut generators) = GENERATORS.lock() else { return false };
    let position = |open: &[InGenerator]| open.iter().rposition(|&(open, ..)| open == key);
    let any = || generators.iter().find_map(|(&generator, open)| position(open).map(|_| generator));
    let Some(generator) = generator.or_else(any) else { return false };
    let Some((index, open)) = generators.get_mut(&generator).and_then(|open| Some((position(open)?, open)))
    else {
        return false;
    };
    open.remove(index).2.stop(agent, true);
    let shared = &agent.shared.regions.generators;
    match open.last() {
        Some(&(_, id, _)) => _ = shared.insert(generator, id),
        None => {
            shared.remove(generator);
            generators.remove(&generator);
        }
    }
    true
}

/// How many of the innermost generators are only there for `contextlib`. The `yield` of such a one stands for
/// the body of a `with`, which its region is meant to cover.
#[cold]
fn context_manager_depth(py: Python<'_>) -> usize {
    let name_of = |frame: &Bound<'_, PyAny>| {
        frame.getattr(pyo3::intern!(py, "f_code"))?.getattr(pyo3::intern!(py, "co_name"))?.extract::<String>()
    };
    // SAFETY: the thread is attached to the interpreter, and the result is a borrowed reference or null.
    let mut frame = unsafe { Bound::from_borrowed_ptr_or_opt(py, pyo3::ffi::PyEval_GetFrame().cast()) };
    let mut depth = 0;
    while let Some(caller) = frame
        .and_then(|frame| frame.getattr(pyo3::intern!(py, "f_back")).ok())
        .filter(|caller| !caller.is_none())
    {
        depth += match name_of(&caller).as_deref() {
            Ok("__enter__") => 1,
            // It is a coroutine itself.
            Ok("__aenter__") => 2,
            _ => break,
        };
        frame = caller.getattr(pyo3::intern!(py, "f_back")).ok();
    }
    depth
}
