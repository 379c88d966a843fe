//! One image, as the reader sees it.

mod agent;
mod attached;
mod holders;

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tare_core::model::{LabelId, REGION};
use tare_sys::memory::Live;
use tare_wire::python::Interpreter;
use tare_wire::python::requests::Guide;
use tare_wire::shared::Shortfall;

pub use self::agent::Agent;
use crate::clock::{Clock, Throttle};
use crate::event::{Description, ImageEvent, ImageId, Outside, Sample, SeenTask, Stack, Tally, Track};
use crate::observe::locks::Contention;
use crate::observe::memory::Usage;
use crate::observe::names::Naming;
use crate::observe::regions::RegionTree;
use crate::observe::requests::Requests;
use crate::observe::tasks::{Asyncio, Python};
use crate::observe::threads::{Listed, Observation, Waits};
use crate::observe::{Labels, Round};
use crate::outbox::Outbox;
use crate::source::attach::process::{self, Process};
use crate::source::attach::{Context, Sampling};

pub struct Target {
    pub image: ImageId,
    pub pid: u32,
    pub sampler: Sampler,
    /// Some thread of it ran between the last two polls.
    pub has_run: bool,
    pub outside: Outside,
    pub usage: Usage,
    clock: Clock,
    /// As of the last poll.
    labels: Labels,
    observations: Vec<Observation>,
    waits: Waits,
    contention: Contention,
    naming: Naming,
    novelty: Novelty,
    asyncio: Asyncio,
    requests: Requests,
    /// When the modules are next searched for drivers.
    drivers_due_ns: u64,
    /// For reading the requests of queued threads.
    queue_throttle: Throttle<8000, 8>,
}

/// Who lists its threads and samples them.
pub enum Sampler {
    Agent(Box<Agent>),
    Outside(Process),
}

/// Tells the first visit to a place. Its code may be a JIT's or a new library's, which the sink must ask the process
/// about before that ends.
#[derive(Default)]
struct Novelty(FxHashSet<u64>);

impl Novelty {
    fn is_new(&mut self, event: &ImageEvent) -> bool {
        const MOST_PLACES: usize = 4096;
        let place = match event {
            ImageEvent::Sample(Sample { stack: Stack::Captured(capture), .. }) => {
                capture.place.registers.ip >> 14
            }
            ImageEvent::Parked { place: Some(place), .. } => place.registers.sp,
            _ => return false,
        };
        self.0.len() < MOST_PLACES && self.0.insert(place)
    }
}

impl Target {
    pub fn new(image: ImageId, pid: u32, sampler: Sampler, clock: Clock) -> Self {
        let (mapping, inherited_bytes) = match &sampler {
            Sampler::Agent(agent) => (Some(Arc::clone(&agent.mapping)), agent.mapping.inherited_bytes),
            Sampler::Outside(outside) => {
                (None, if outside.is_descendant { process::inherited_bytes(pid) } else { 0 })
            }
        };
        Self {
            image,
            pid,
            sampler,
            has_run: true,
            outside: Outside::default(),
            usage: Usage::open(image, pid, mapping, inherited_bytes),
            clock,
            labels: Labels::default(),
            waits: Waits::new(pid, clock),
            observations: Vec::new(),
            contention: Contention::default(),
            naming: Naming::default(),
            novelty: Novelty::default(),
            asyncio: Asyncio::new(clock.now_ns()),
            requests: Requests::new(image, pid, clock),
            drivers_due_ns: 0,
            queue_throttle: Throttle::default(),
        }
    }

    pub fn agent(&self) -> Option<&Agent> {
        if let Sampler::Agent(agent) = &self.sampler { Some(agent) } else { None }
    }

    fn describe(&mut self, description: Box<Description>, outbox: &mut Outbox) {
        self.waits.python = Interpreter::inspect(description.python, &mut Live(self.pid));
        self.naming = Naming::new(self.pid, &description);
        outbox.send(self.image, ImageEvent::Described(description));
        self.naming.introduction().for_each(|event| outbox.send(self.image, event));
    }

    fn threads(&self) -> Vec<Listed> {
        match &self.sampler {
            Sampler::Agent(agent) => agent.threads(),
            Sampler::Outside(process) => attached::threads(process),
        }
    }

    /// Sees what each thread does at this instant.
    pub fn poll(
        &mut self,
        round: &mut Round,
        mut sampling: Option<&mut Sampling>,
        tree: &mut RegionTree,
        outbox: &mut Outbox,
    ) {
        if self.agent().is_some_and(|agent| self.usage.has_ended || !agent.header().is_measuring()) {
            return;
        }
        let (has_exited, mut events) =
            (self.agent().is_some_and(|agent| agent.final_cpu_ns() != 0), Vec::new());
        // Each observer of labels adds its own here.
        self.labels.clear();
        self.label_regions(&round.since, tree, outbox);

        if let (Sampler::Outside(_), Some(interpreter)) = (&self.sampler, self.waits.python) {
            let (objects, code) = (&mut self.naming.objects, &mut self.waits.code);
            self.asyncio.catch_up(&mut Python { pid: self.pid, interpreter, objects, code });
        }
        self.update_guide(round.since.end);
        let send = &mut |event| events.push(event);
        let (listed, image, pid, python) = (self.threads(), self.image, self.pid, self.waits.python);
        let on_running = |tid, mark, code: &mut _, send: &mut dyn FnMut(_)| {
            if let (Sampler::Outside(process), Some(sampling)) = (&mut self.sampler, sampling.as_deref_mut())
            {
                let (now_ns, outside) = (self.clock.now_ns(), &mut self.outside);
                let context = &mut Context { sampling, image, pid, python, code, now_ns, outside, send };
                attached::poll_sampler(process, (tid, true, mark), round.since.start, context);
            }
        };
        let observations = self.waits.poll(&listed, has_exited, &round.since, &self.labels, on_running, send);
        // What a thread wrote just before it was found waiting must come first: its last tick, or a new library.
        self.drain(tree, outbox);
        self.send(events, outbox);
        if !sampling.as_ref().is_some_and(|sampling| sampling.is_for_dump) {
            self.bill_holders(&observations, &round.since, outbox);
        }
        for &Observation { tid, descriptor, .. } in observations.iter().filter(|it| !it.is_running) {
            if self.requests.has_outlived(tid) {
                self.waits.flush_thread(tid, &mut |event| outbox.send(self.image, event));
                self.waits.tags(tid).into_iter().for_each(|tags| (tags.request, tags.serial) = (None, None));
            }
            if let Some(peer) = self.requests.find_peer(tid, descriptor, round.since.end, outbox) {
                self.waits.tags(tid).into_iter().for_each(|tags| tags.peer = Some(peer));
            }
        }
        match (&mut self.sampler, sampling) {
            (Sampler::Agent(agent), _) => agent.keep_out_of_step(&observations, self.waits.shares_ids, round),
            (_, Some(sampling)) => self.sample(&observations, round, sampling, outbox),
            (_, None) => {}
        }
        let python = self.waits.python;
        self.naming.poll(python, &observations, round.since.end, &mut |event| outbox.send(self.image, event));
        if let Sampler::Agent(agent) = &mut self.sampler {
            agent.ended_entries().for_each(|event| outbox.send(self.image, event));
        }
        self.has_run = observations.iter().any(|observation| observation.is_running || observation.has_moved);
        self.follow_tasks(&observations, round, outbox);
        match self.sampler {
            Sampler::Agent(_) => self.note_activities(&observations, round, tree, outbox),
            Sampler::Outside(_) => self.note_observations(observations.len()),
        }
        self.observations = observations;
    }

    /// Tells those who take notes on its stacks what is worth looking for.
    fn update_guide(&mut self, now_ns: u64) {
        const SEARCH_NS: u64 = 1_000_000_000;
        let (Some(python), guide) = (self.waits.python, &mut self.waits.code.guide) else { return };
        if !guide.has_native_drivers && self.has_run && now_ns >= self.drivers_due_ns {
            self.drivers_due_ns = now_ns + SEARCH_NS;
            self.naming.objects.inquire(python, self.pid).search_modules();
        }
        guide.has_native_drivers = self.naming.objects.has_native_drivers();
        if let Sampler::Agent(agent) = &self.sampler {
            guide.store(&agent.header().guide);
            *guide = Guide::load(&agent.header().guide);
        }
    }

    fn follow_tasks(&mut self, observations: &[Observation], round: &mut Round, outbox: &mut Outbox) {
        let Some(interpreter) = self.waits.python else { return };
        let (objects, code, mut events) = (&mut self.naming.objects, &mut self.waits.code, Vec::new());
        let python = &mut Python { pid: self.pid, interpreter, objects, code };
        let (labelling, send) = ((&mut self.requests, &mut *outbox), &mut |event| events.push(event));
        round.paced_ns += self.asyncio.poll(python, observations, &round.since, labelling, send);
        round.must_keep_up |= self.asyncio.was_held_lately(round.since.end);
        round.has_steps |= self.asyncio.has_stepped_lately(round.since.end);
        round.has_many_tasks |= self.asyncio.has_many_tasks();
        if let Some(agent) = self.agent() {
            self.waits.code.nesting_threads.store(&agent.header().nesting_threads);
        }
        self.send(events, outbox);
    }

    /// Sends events, each after what the sink must know to take it in.
    fn send(&mut self, events: impl IntoIterator<Item = ImageEvent>, outbox: &mut Outbox) {
        for mut event in events {
            outbox.is_urgent |= self.novelty.is_new(&event);
            match &mut event {
                ImageEvent::Sample(Sample {
                    track: Track::Thread(tid),
                    stack: Stack::Captured(capture),
                    labels,
                    serial,
                    ..
                }) => {
                    // A capture has its own region, which is of the very moment.
                    let polled = self.labels.get(tid).into_iter().flatten();
                    labels.extend(polled.filter(|&&label| outbox.key_of(label) != REGION));
                    let tags = self.requests.see_thread(*tid, &mut capture.place, false, outbox);
                    labels.extend(tags.labels());
                    *serial = tags.serial;
                }
                ImageEvent::Parked { tid, place: Some(place) } => {
                    let found = self.requests.see_thread(*tid, place, true, outbox);
                    self.waits.tags(*tid).into_iter().for_each(|tags| tags.clone_from(&found));
                }
                &mut (ImageEvent::Parked { tid, .. } | ImageEvent::ThreadEnded { tid }) => {
                    self.requests.forget_thread(tid)
                }
                &mut ImageEvent::LoopHeld { tid, .. } => {
                    self.waits.flush_thread(tid, &mut |event| outbox.send(self.image, event))
                }
                _ => {}
            }
            self.naming.pass_on(self.waits.python, event, |event| outbox.send(self.image, event));
        }
    }

    /// As it was last seen.
    pub fn labels_of(&self, tid: u32) -> Vec<LabelId> {
        self.requests.tags_of_thread(tid).labels().collect()
    }

    /// Those that are suspended.
    pub fn list_tasks(&mut self, outbox: &mut Outbox) -> Vec<SeenTask> {
        let Some(interpreter) = self.waits.python else { return Vec::new() };
        let python = &mut Python {
            pid: self.pid,
            interpreter,
            objects: &mut self.naming.objects,
            code: &mut self.waits.code,
        };
        let mut events = Vec::new();
        let tasks = self.asyncio.list(python, (&mut self.requests, outbox), &mut |event| events.push(event));
        self.send(events, outbox);
        tasks
    }

    /// Returns the CPU time since the last reading.
    pub fn read_usage(&mut self, now_ns: u64, outbox: &mut Outbox) -> u64 {
        if let Sampler::Agent(agent) = &mut self.sampler {
            agent.send_brief_entries(self.clock.now_ns(), outbox);
        }
        self.usage.read(now_ns, self.agent().map_or(0, Agent::touched_bytes), outbox)
    }

    pub fn flush(&mut self, outbox: &mut Outbox) {
        self.waits.flush(false, &mut |event| outbox.send(self.image, event));
        self.requests.flush(false, outbox);
    }

    /// Also what is otherwise held back, up to the last poll.
    pub fn flush_all(&mut self, outbox: &mut Outbox) {
        let mut send = |event| outbox.send(self.image, event);
        self.threads().into_iter().for_each(|thread| self.waits.flush_thread(thread.tid, &mut send));
        self.asyncio.flush(&mut send);
        self.requests.flush(true, outbox);
    }

    pub fn add_to(&self, tally: &mut Tally) {
        tally.images += 1;
        tally.shortfalls.extend(self.waits.code.has_met_jit.then_some(Shortfall::Jit));
        tally.has_queueing |= self.waits.has_queueing;
        tally.waits_unreadable |= self.waits.was_denied;
        match &self.sampler {
            Sampler::Agent(agent) => agent.add_to(tally),
            Sampler::Outside(process) => {
                *tally.outside.get_or_insert_default() += self.outside;
                tally.shortfalls.extend(process.has_too_many_threads.then_some(Shortfall::Threads));
            }
        }
    }

    /// Takes all that is left.
    pub fn close(mut self, tree: &mut RegionTree, tally: &mut Tally, outbox: &mut Outbox) {
        self.stop_agent(tree, outbox);
        let mut send = |event| outbox.send(self.image, event);
        self.waits.flush(true, &mut send);
        self.asyncio.close(&mut send);
        for Listed { tid, .. } in self.threads().into_iter().filter(|it| self.waits.was_left_running(it.tid))
        {
            send(ImageEvent::LeftRunning { tid });
        }
        self.requests.close(outbox);
        self.add_to(tally);
        if let Sampler::Agent(agent) = &mut self.sampler {
            agent.close_regions(self.clock.now_ns(), tree, outbox);
            agent.ended_entries().for_each(|event| outbox.send(self.image, event));
            agent.send_brief_entries(self.clock.now_ns(), outbox);
            self.usage.send_counts(outbox);
            outbox.send(self.image, ImageEvent::Cpu { clock_ns: agent.final_cpu_ns() });
        }
        outbox.send(self.image, ImageEvent::Ended);
    }
}
