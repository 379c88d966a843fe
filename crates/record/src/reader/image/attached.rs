//! What the reader does for an image that it samples from outside.

use tare_core::model::ThreadState;
use tare_sys::memory::{Live, Still};
use tare_sys::sched::Mark;

use super::{Sampler, Target};
use crate::event::{CodeEvent, ImageEvent};
use crate::observe::Round;
use crate::observe::memory::End;
use crate::observe::threads::{Listed, Observation};
use crate::outbox::Outbox;
use crate::source::Walked;
use crate::source::attach::process::{Process, Sampled};
use crate::source::attach::{Context, Sampling, ThreadSampler};

pub fn threads(process: &Process) -> Vec<Listed> {
    let listed = |(slot, (&tid, Sampled { inner_id, sampler, .. })): (usize, (&u32, &Sampled))| Listed {
        tid,
        inner_id: *inner_id,
        slot,
        stack_top: sampler.stack_top(),
        python_state: sampler.python_state(),
    };
    process.threads.iter().enumerate().map(listed).collect()
}

pub fn poll_sampler(
    process: &mut Process,
    (tid, is_running, mark): (u32, bool, Option<Mark>),
    since_ns: u64,
    context: &mut Context,
) {
    let can_be_sampled = process.can_be_sampled();
    let Some(thread) = process.threads.get_mut(&tid).filter(|_| can_be_sampled) else { return };
    if context.sampling.is_for_dump && is_running && !thread.was_running {
        (context.send)(ImageEvent::Parked { tid, place: None });
    }
    thread.was_running = is_running;
    thread.sampler.poll(is_running, mark, since_ns, context);
}

impl Target {
    fn process(&self) -> Option<&Process> {
        if let Sampler::Outside(process) = &self.sampler { Some(process) } else { None }
    }

    /// Sends what an agent would begin with.
    pub fn introduce(&mut self, outbox: &mut Outbox) {
        let Some(description) = self.process().map(Process::description) else { return };
        let inner_pid = description.inner_pid.unwrap_or(self.pid);
        self.describe(Box::new(description), outbox);
        self.waits.python = self.waits.python.map(|python| python.in_process(inner_pid));
        outbox.send(self.image, ImageEvent::Code(CodeEvent::Mapped));
    }

    /// Takes in new threads and a new interpreter, and says whether the process has executed another program.
    pub fn keep_up(&mut self, has_births: bool, sampling: &mut Sampling, outbox: &mut Outbox) -> bool {
        let Sampler::Outside(process) = &mut self.sampler else { return false };
        process.is_list_stale |= has_births;
        if !self.has_run {
            return false;
        }
        let has_executed = process.has_executed();
        let ended = if process.is_list_stale { process.list_threads(false) } else { Vec::new() };
        let has_new_python = self.waits.python.is_none() && process.has_loaded_python(self.clock.now_ns());
        for mut thread in ended {
            self.in_context(sampling, outbox, |_, context| thread.sampler.close(context));
        }
        if has_new_python {
            self.introduce(outbox);
        }
        has_executed
    }

    pub fn read_early(&mut self, round: &Round) {
        if self.process().is_some() {
            self.waits.read_early(&round.since);
        }
    }

    pub fn list_first_threads(&mut self, has_run: bool) {
        if let Sampler::Outside(process) = &mut self.sampler {
            process.list_threads(has_run);
        }
    }

    /// Whether a dump has a thread's stack, or can never have it.
    pub fn is_known(&self, tid: u32) -> bool {
        let thread =
            self.process().filter(|process| process.can_be_sampled()).and_then(|it| it.threads.get(&tid));
        thread.is_none_or(|thread| thread.sampler.is_known)
    }

    pub fn in_context(
        &mut self,
        sampling: &mut Sampling,
        outbox: &mut Outbox,
        act: impl FnOnce(&mut Process, &mut Context),
    ) {
        let (python, Sampler::Outside(process)) = (self.waits.python, &mut self.sampler) else { return };
        let mut events = Vec::new();
        let send = &mut |event| events.push(event);
        let (image, pid, now_ns) = (self.image, self.pid, self.clock.now_ns());
        let (code, outside) = (&mut self.waits.code, &mut self.outside);
        act(process, &mut Context { sampling, image, pid, python, code, now_ns, outside, send });
        self.send(events, outbox);
    }

    pub fn for_samplers(
        &mut self,
        sampling: &mut Sampling,
        outbox: &mut Outbox,
        act: fn(&mut ThreadSampler, &mut Context),
    ) {
        self.in_context(sampling, outbox, |process, context| {
            process.threads.values_mut().for_each(|thread| act(&mut thread.sampler, context));
        });
    }

    /// Tells the samplers of the threads that wait. The others were told during the poll.
    pub(super) fn sample(
        &mut self,
        observations: &[Observation],
        round: &mut Round,
        sampling: &mut Sampling,
        outbox: &mut Outbox,
    ) {
        if observations.is_empty() {
            return self.for_samplers(sampling, outbox, ThreadSampler::close);
        }
        let image = self.image;
        self.in_context(sampling, outbox, |process, context| {
            for &Observation { tid, is_running, has_moved, is_gil, counters, .. } in observations {
                round.has_pauses |= has_moved && !is_gil;
                let waiting = if is_gil { ThreadState::Gil } else { ThreadState::Waiting };
                round.states.push((image, tid, if is_running { ThreadState::Running } else { waiting }));
                if !is_running {
                    poll_sampler(process, (tid, false, counters), round.since.start, context);
                }
                round.must_keep_up |= process.threads.get(&tid).is_some_and(|it| it.sampler.is_periodic());
            }
        });
        if self.requests.has_served {
            let mut throttle = std::mem::take(&mut self.queue_throttle);
            for thread in observations.iter().filter(|thread| thread.is_running) {
                if let Some(state) = self.queued_state(thread.tid) {
                    throttle.run_if_rested(round.since.end, || self.see_queued(thread.tid, state, outbox));
                }
            }
            self.queue_throttle = throttle;
        }
    }

    /// The Python state of a thread that the last poll found queued.
    fn queued_state(&self, tid: u32) -> Option<u64> {
        let sampler = &self.process()?.threads.get(&tid)?.sampler;
        Some(sampler.python_state()).filter(|&state| sampler.is_queued && state != 0)
    }

    /// A request that wakes often spends much of its time in the queue.
    fn see_queued(&mut self, tid: u32, state: u64, outbox: &mut Outbox) -> Option<()> {
        let (memory, mut events) = (&mut Still::new(self.pid), Vec::new());
        let walked =
            self.waits.code.walk(self.waits.python?, memory, (state, false), &mut |it| events.push(it));
        self.send(events, outbox);
        let Walked { mut frames, notes } = walked?;
        self.waits.note_queued_in(tid, self.requests.tags(&mut frames, &notes, outbox).request);
        Some(())
    }

    /// A process that has ended stays listed until its parent has waited for it.
    pub(super) fn note_observations(&mut self, count: usize) {
        let Sampler::Outside(process) = &mut self.sampler else { return };
        let before = std::mem::replace(&mut process.sighted, count);
        process.is_list_stale |= before > count;
        if before + count == 0 && !process.has_executed() {
            self.usage.end = Some(End::Exit);
        }
        self.has_run |= count == 0;
    }

    /// The thread that had the GIL when its stack was read. The lock changes hands far quicker than a dump is taken.
    pub fn gil_holder(&self, threads: &[(u32, ThreadState)]) -> Option<u32> {
        let (python, process, memory) = (self.waits.python?, self.process()?, &mut Live(self.pid));
        let state = python.gil_holder(memory).filter(|&(_, is_locked)| is_locked);
        let holder = state.and_then(|(state, _)| python.thread_id(memory, state));
        let had_it_ns = |&(tid, state): &(u32, ThreadState)| match state {
            ThreadState::Running => process.threads.get(&tid)?.sampler.had_gil_ns,
            ThreadState::Waiting if holder == Some(process.threads.get(&tid)?.inner_id) => {
                self.waits.has_held_still(tid).then_some(u64::MAX)
            }
            _ => None,
        };
        threads.iter().filter_map(|thread| Some((had_it_ns(thread)?, thread.0))).max().map(|(_, tid)| tid)
    }
}
