//! Follows one process's asyncio and greenlets from outside: where its tasks are suspended, and which steps hold a loop.

mod chains;
mod counts;
mod greenlets;
mod list;
mod loop_frame;
mod steps;

use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashSet;
use tare_sys::memory::Still;
use tare_wire::python::Interpreter;
use tare_wire::python::requests::{self, Fact, Finder, Noted, Notes};

use super::YOUNG_NS;
use super::names::objects::Objects;
use crate::clock::aged;
use crate::event::{ImageEvent, SeenTask};
use crate::observe::requests::Requests;
use crate::observe::threads::Observation;
use crate::outbox::Outbox;
use crate::source::KnownCode;
use chains::{Chain, Chains};
use counts::TaskCounts;
use greenlets::Greenlets;
use list::TaskList;
use steps::Steps;

/// The mean time between readings of the tasks. That between attempts to find the module grows with the recording's age.
const READING_NS: u64 = 16_000_000;
const SEARCH_NS: [u64; 2] = [50_000_000, 1_000_000_000];
/// However many tasks there are, the reader rests this many times as long as a reading took: at first, and later.
const REST_FACTOR: u64 = 100;
/// However slow a crowded machine makes their reading.
const FEW_TASKS: usize = 64;
/// With few tasks, it goes on to the second.
const LATER_REST_FACTORS: [u64; 2] = [160, 800];
/// The margin of a request's share depends on how many tasks were seen to serve one. While few do at a time, the reader
/// rests only this long for each, but keeps to the factor.
const SERVING_REST: (f64, u64) = (25e6, 300);
/// After a long step, the next are timed closely for this long.
const ALERT_NS: u64 = 5_000_000_000;
/// The first readings of many tasks are slow, and must not put off the next for long.
const LONGEST_REST_NS: u64 = 400_000_000;
/// The CPU time that the search for greenlets may take at once: on attaching, and for a dump.
const FIRST_SEARCH_NS: u64 = 50_000_000;
const DUMP_SEARCH_NS: u64 = 5_000_000_000;

/// What is needed to read one Python process.
pub struct Python<'a> {
    pub pid: u32,
    pub interpreter: Interpreter,
    pub objects: &'a mut Objects,
    pub code: &'a mut KnownCode,
}

type Labelling<'a> = (&'a mut Requests, &'a mut Outbox);

pub struct Asyncio {
    list: Option<TaskList>,
    chains: Chains,
    greenlets: Greenlets,
    counts: TaskCounts,
    steps: Steps,
    random: SmallRng,
    /// The end of the time that has been billed, and of the last poll.
    billed_ns: u64,
    polled_ns: Option<u64>,
    due_ns: u64,
    /// Smoothed, since a rest that followed from what was just seen would bias the shares.
    cost_ns: u64,
    serving: f64,
    /// At the last reading.
    listed: usize,
    has_run: bool,
    /// It has had one, so it runs a loop.
    has_tasks: bool,
}

impl Asyncio {
    pub fn new(seed: u64) -> Self {
        let (list, chains, counts, steps) = Default::default();
        let random = SmallRng::seed_from_u64(seed);
        Self {
            list,
            chains,
            greenlets: Greenlets::default(),
            counts,
            steps,
            random,
            billed_ns: 0,
            polled_ns: None,
            due_ns: 0,
            cost_ns: 0,
            serving: 0.0,
            listed: 0,
            has_run: true,
            has_tasks: false,
        }
    }

    pub fn was_held_lately(&self, now_ns: u64) -> bool {
        self.steps.held_ns.is_some_and(|held_ns| now_ns < held_ns + ALERT_NS)
    }

    pub fn has_stepped_lately(&self, now_ns: u64) -> bool {
        self.has_tasks && now_ns < self.steps.stepped_ns + ALERT_NS
    }

    pub fn has_many_tasks(&self) -> bool {
        self.listed > FEW_TASKS && REST_FACTOR * self.cost_ns > 3 * READING_NS
    }

    /// Before a running process's first poll, since a thread may stay in the greenlet that it is found in.
    pub fn catch_up(&mut self, python: &mut Python) {
        if self.polled_ns.is_none() {
            self.list = TaskList::find(python);
            python.code.guide.tasks = self.list.as_ref().map_or(0, |list| list.running);
            self.greenlets.search_now(python, FIRST_SEARCH_NS);
            self.greenlets.list(python.interpreter, &mut Still::new(python.pid), 0);
            python.code.nesting_threads = self.greenlets.nesting_threads().unwrap_or_default();
        }
    }

    /// Returns the CPU time that reading the tasks took, which has a rest of its own.
    pub fn poll(
        &mut self,
        python: &mut Python,
        observations: &[Observation],
        since: &Range<u64>,
        labelling: Labelling,
        send: &mut impl FnMut(ImageEvent),
    ) -> u64 {
        if self.polled_ns.replace(since.end) != Some(since.start) {
            self.counts.flush(send);
            self.billed_ns = since.start;
        }
        // Many programs import asyncio and never use it.
        let is_imported = self.list.is_some() || self.greenlets.is_imported();
        let is_followed = self.has_tasks || is_imported && since.end < YOUNG_NS;
        if is_followed {
            self.steps.poll(python, &self.greenlets, observations, since, send);
        }
        self.counts.is_server |= observations.last().is_some_and(|observation| observation.is_in_server);
        self.has_run |=
            observations.iter().any(|observation| observation.is_running || observation.has_moved);
        if since.end < self.due_ns {
            return 0;
        }
        // The search has a budget of its own.
        let search_ns = crate::clock::thread_cpu_ns();
        self.has_run |= self.greenlets.search(python, self.has_run, since.end);
        let before_ns = crate::clock::thread_cpu_ns();
        let has_read = std::mem::take(&mut self.has_run)
            && self.read(python, observations, since.end, labelling, send).is_some();
        self.counts.bill(std::mem::replace(&mut self.billed_ns, since.end)..since.end, send);
        let cost_ns = crate::clock::thread_cpu_ns().saturating_sub(before_ns);
        if has_read {
            self.cost_ns = (7 * self.cost_ns + cost_ns.min(2 * LONGEST_REST_NS / REST_FACTOR)) / 8;
            self.serving += (self.counts.serving - self.serving) / 16.0;
        }
        let usual_ns =
            if is_followed { READING_NS } else { (since.end / 25).clamp(SEARCH_NS[0], SEARCH_NS[1]) };
        let factor = match since.end {
            ..YOUNG_NS => REST_FACTOR,
            _ if self.has_many_tasks() => LATER_REST_FACTORS[0],
            age_ns => aged(LATER_REST_FACTORS, age_ns),
        };
        let serving_ns = ((self.serving * SERVING_REST.0) as u64).max(SERVING_REST.1 * self.cost_ns);
        let rest_ns = (factor * self.cost_ns).min(if self.serving > 0.1 { serving_ns } else { u64::MAX });
        let mean_ns = usual_ns.max(rest_ns).max(REST_FACTOR / 4 * cost_ns.saturating_sub(8_000_000));
        self.due_ns = since.end + self.random.random_range(mean_ns / 4..=mean_ns * 3 / 2);
        cost_ns + before_ns.saturating_sub(search_ns)
    }

    fn read(
        &mut self,
        python: &mut Python,
        observations: &[Observation],
        now_ns: u64,
        mut labelling: Labelling,
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<()> {
        self.list = self.list.take().or_else(|| TaskList::find(python));
        let memory = &mut Still::new(python.pid);
        (self.list.is_some() || self.greenlets.is_imported()).then_some(())?;
        let tasks = self.tasks(python, memory, now_ns);
        self.has_tasks |= !tasks.is_empty();
        self.listed = tasks.len();
        self.chains.fetch_code(memory);
        let has_own = tasks.iter().any(|&task| !self.greenlets.is_listed(task));
        if has_own && python.code.guide.tasks != 0 {
            let waiters = |thread: &Observation| match thread.is_running {
                true => {
                    let walked =
                        python.code.walk(python.interpreter, memory, (thread.python_state, false), send)?;
                    Some(Noted(&walked.notes).numbers(Fact::Waiter).collect())
                }
                false => labelling.0.waiters_of(thread.tid),
            };
            self.counts.served.extend(observations.iter().filter_map(waiters).flatten());
        }
        let readers = &mut (&mut self.chains, &mut self.greenlets);
        let read = |task, served: &mut FxHashSet<u64>| {
            let chain = read_chain(readers, python, memory, task, &mut labelling, send);
            let (hints, may_run) = (python.code.hints(), has_own && python.code.guide.tasks != 0);
            let known = requests::Objects { python: &python.interpreter, hints: &hints };
            // A task that runs has no chain, but is waited for all the same.
            let of_running =
                || (may_run && !readers.1.is_listed(task)).then(|| known.waiting_task(memory, task))?;
            served.extend(chain.as_ref().map_or_else(of_running, |chain| chain.parent));
            chain
        };
        self.counts.take(&tasks, now_ns, &mut self.random, read);
        let list = self.list.as_ref().filter(|_| has_own && labelling.0.has_served);
        python.code.guide.tasks = list.map_or(0, |list| list.running);
        python.code.nesting_threads = self.greenlets.nesting_threads().unwrap_or_default();
        Some(())
    }

    fn tasks(&mut self, python: &Python, memory: &mut Still, now_ns: u64) -> Vec<u64> {
        let mut tasks = self.greenlets.list(python.interpreter, memory, now_ns);
        tasks.extend(self.list.iter_mut().flat_map(|list| list.tasks(python.interpreter, memory)));
        tasks
    }

    /// Those that are suspended.
    pub fn list(
        &mut self,
        python: &mut Python,
        mut labelling: Labelling,
        send: &mut impl FnMut(ImageEvent),
    ) -> Vec<SeenTask> {
        let memory = &mut Still::new(python.pid);
        self.list = TaskList::find(python);
        self.greenlets.search_now(python, DUMP_SEARCH_NS);
        let tasks = self.tasks(python, memory, 0);
        python.code.guide.tasks = self.list.as_ref().map_or(0, |list| list.running);
        let readers = &mut (&mut self.chains, &mut self.greenlets);
        let read = |address| {
            let Chain { name, frames, addresses, tags, future, is_ready, .. } =
                read_chain(readers, python, memory, address, &mut labelling, send)?;
            Some(SeenTask {
                name,
                frames,
                labels: tags.labels().collect(),
                address,
                addresses,
                future,
                is_ready,
            })
        };
        tasks.into_iter().filter_map(read).collect()
    }

    /// Sends all awaiting up to the last poll.
    pub fn flush(&mut self, send: &mut impl FnMut(ImageEvent)) {
        let end_ns = self.polled_ns.unwrap_or(0).max(self.billed_ns);
        self.counts.bill(std::mem::replace(&mut self.billed_ns, end_ns)..end_ns, send);
        self.counts.flush(send);
    }

    pub fn close(&mut self, send: &mut impl FnMut(ImageEvent)) {
        self.flush(send);
        self.steps.close(send);
    }
}

/// Of a task of either sort. Nothing unless it is suspended.
fn read_chain(
    (chains, greenlets): &mut (&mut Chains, &mut Greenlets),
    python: &mut Python,
    memory: &mut Still,
    task: u64,
    (requests, outbox): &mut Labelling,
    send: &mut impl FnMut(ImageEvent),
) -> Option<Chain> {
    let is_greenlet = greenlets.is_listed(task);
    let mut chain = match is_greenlet {
        true => greenlets.read(python, memory, task, send)?,
        false => chains.read(python, memory, task, send)?,
    };
    if !is_greenlet {
        greenlets.splice(python, memory, &mut chain, send);
    }
    let (hints, mut notes) = (python.code.hints(), Notes::default());
    let known = requests::Objects { python: &python.interpreter, hints: &hints };
    let mut finder = Finder::new(known, python.code.guide, &mut notes).thorough();
    chain
        .frames
        .iter()
        .zip(&chain.addresses)
        .for_each(|(&frame, &addresses)| finder.see(memory, frame, addresses));
    match () {
        _ if finder.is_aside => return Some(chain),
        _ if is_greenlet => {
            greenlets.context(memory, task).into_iter().for_each(|it| _ = finder.enter(memory, it))
        }
        _ => finder.finish_task(memory, task),
    }
    chain.parent = Noted(notes.bytes()).number(Fact::Waiter);
    chain.tags = requests.tags_of_task(&mut chain.frames, notes.bytes(), outbox);
    Some(chain)
}
