//! One image, as the reader sees it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};
use tare_sys::memory::Live;
use tare_wire::python::{Frame, Interpreter};
use tare_wire::record::Record;
use tare_wire::shared::Shortfall;

use super::asyncio::{Asyncio, Python};
use super::attached::Process;
use super::entries::Entries;
use super::inbox::Mapping;
use super::naming::Naming;
use super::pacing::Pacing;
use super::regions::{RegionIds, RegionTree};
use super::rings::Rings;
use super::usage::Usage;
use super::waits::Waits;
use super::{Clock, Outbox, Round, decode};
use crate::event::{Description, ImageEvent, ImageId, Outside, Tally};
use crate::source::Addresses;
use crate::source::attach::Sampling;

pub struct Target {
    pub image: ImageId,
    pub pid: u32,
    pub mapping: Arc<Mapping>,
    pub region_ids: RegionIds,
    pub has_ended: bool,
    /// Some thread of it ran between the last two looks.
    pub has_run: bool,
    pub clock: Clock,
    last_look_ns: u64,
    entries: Entries,
    pub rings: Rings,
    code_addresses: Addresses,
    pub waits: Waits,
    pub naming: Naming,
    pub novelty: Novelty,
    asyncio: Asyncio,
    pacing: Pacing,
    /// Missing where an agent does that work.
    pub attached: Option<Process>,
    pub outside: Outside,
    pub usage: Usage,
}

/// Tells the first visit to a place. Its code may be a JIT's or a new library's, which the assembler must ask the process
/// about before that ends.
#[derive(Default)]
pub struct Novelty(FxHashSet<u64>);

impl Novelty {
    pub fn is_new(&mut self, event: &ImageEvent) -> bool {
        const MOST_PLACES: usize = 4096;
        let place = match event {
            ImageEvent::Sample(sample) => sample.place.registers.ip >> 14,
            ImageEvent::Parked { place: Some(place), .. } => place.registers.sp,
            _ => return false,
        };
        self.0.len() < MOST_PLACES && self.0.insert(place)
    }
}

impl Target {
    pub fn new(image: ImageId, pid: u32, mapping: Mapping, clock: Clock) -> Self {
        Self {
            image,
            pid,
            mapping: Arc::new(mapping),
            region_ids: RegionIds::default(),
            has_ended: false,
            has_run: true,
            clock,
            last_look_ns: clock.now_ns(),
            entries: Entries::new(clock.now_ns()),
            rings: Rings::default(),
            code_addresses: Addresses::default(),
            waits: Waits::new(pid, clock),
            naming: Naming::default(),
            novelty: Novelty::default(),
            asyncio: Asyncio::new(clock.now_ns()),
            pacing: Pacing::new(pid),
            attached: None,
            outside: Outside::default(),
            usage: Usage::open(pid),
        }
    }

    pub fn describe(&mut self, description: Box<Description>, outbox: &mut Outbox) {
        self.waits.python = Interpreter::inspect(description.python, &mut Live(self.pid));
        self.naming = Naming::new(self.pid, &description);
        outbox.send(self.image, ImageEvent::Described(description));
        self.naming.introduction().for_each(|event| outbox.send(self.image, event));
    }

    pub fn drain(&mut self, tree: &mut RegionTree, outbox: &mut Outbox) {
        let mut bodies = Vec::new();
        let regions = &self.mapping.view().shared.regions;
        // First, so that the samples within these entries are in the ring by now.
        if regions.last() > 0 {
            self.entries.take_long(regions, self.clock, |id| {
                tree.learn(&self.mapping, &mut self.region_ids, outbox);
                self.region_ids.get(id)
            });
        }
        self.rings.drain(&self.mapping, |body| bodies.push(body));
        for body in bodies {
            self.rings.damaged_entries += u64::from(self.take(&body, tree, outbox).is_none());
        }
    }

    /// `None` if the record is damaged.
    fn take(&mut self, body: &[u64], tree: &mut RegionTree, outbox: &mut Outbox) -> Option<()> {
        let record = Record::decode(body)?;
        if self.usage.takes(&record) {
            return Some(());
        }
        if let Record::Start { cpu_ns, .. } = record {
            self.usage.cpu_clock_ns = Some(cpu_ns);
        }
        let region = |id| {
            tree.learn(&self.mapping, &mut self.region_ids, outbox);
            self.region_ids.get(id)
        };
        match decode::event(record, self.clock, region)? {
            ImageEvent::Described(description) => self.describe(description, outbox),
            event => {
                match &event {
                    ImageEvent::Sample(sample) => self.pacing.see_sample(sample),
                    ImageEvent::Code { key, code } => {
                        let freed = self.code_addresses.take(code.addresses.code, *key);
                        freed.into_iter().for_each(|event| outbox.send(self.image, event));
                    }
                    _ => {}
                }
                outbox.is_urgent |= self.novelty.is_new(&event);
                self.naming.pass_on(self.waits.python, event, |event| outbox.send(self.image, event))
            }
        }
        Some(())
    }

    /// Sees what each thread does at this instant.
    pub fn look(
        &mut self,
        round: &mut Round,
        sampling: Option<&mut Sampling>,
        tree: &mut RegionTree,
        outbox: &mut Outbox,
    ) {
        let mapping = Arc::clone(&self.mapping);
        let shared = mapping.view().shared;
        if !shared.header.is_measuring() {
            return;
        }
        let memory = &mut Live(self.pid);
        let seen =
            |(tid, lane)| (lane, tid, if tid == 0 { 0 } else { shared.regions.open_region(lane, memory) });
        let lanes: Vec<_> = self.mapping.used_lanes().map(seen).collect();
        tree.learn(&self.mapping, &mut self.region_ids, outbox);
        for (index, &(lane, tid, id)) in lanes.iter().enumerate() {
            self.entries.watch(&shared.regions, &self.region_ids, (index, lane), (tid, id), &round.since);
        }
        let regions: FxHashMap<_, _> =
            lanes.into_iter().map(|(_, tid, id)| (tid, self.region_ids.get(id))).collect();

        let (python, mut send) = (self.waits.python, |event| outbox.send(self.image, event));
        let mut is_urgent = false;
        let sightings = self.waits.look(shared, &round.since, &regions, &mut |event| {
            is_urgent |= self.novelty.is_new(&event);
            self.naming.pass_on(python, event, &mut send);
        });
        match sampling {
            Some(sampling) => self.sample(&sightings, round, sampling, outbox),
            None => self.pacing.look(&shared.header, &sightings, self.waits.shares_ids, round),
        }
        self.naming.look(python, &sightings, round.since.end, &mut |event| outbox.send(self.image, event));
        outbox.is_urgent |= is_urgent;
        self.entries.ended.drain(..).for_each(|entry| outbox.send(self.image, ImageEvent::Entry(entry)));
        self.last_look_ns = round.since.end;
        self.has_run = sightings.iter().any(|sighting| sighting.is_running || sighting.has_moved);
        if let Some(interpreter) = python {
            let (objects, code, mut events) = (&mut self.naming.objects, &mut self.waits.code, Vec::new());
            let python = &mut Python { pid: self.pid, interpreter, objects, code };
            round.paced_ns +=
                self.asyncio.look(python, &sightings, &round.since, &mut |event| events.push(event));
            round.has_tasks |= self.asyncio.has_tasks;
            round.has_many_tasks |= self.asyncio.has_many_tasks();
            for event in events {
                let mut send = |event| outbox.send(self.image, event);
                if let ImageEvent::LoopHeld { tid, .. } = event {
                    self.waits.flush_thread(tid, &mut send);
                }
                self.naming.pass_on(Some(interpreter), event, send);
            }
        }
        if self.attached.is_some() {
            return self.note_sightings(sightings.len());
        }
        for sighting in sightings {
            round.has_pauses |= sighting.has_moved;
            if let Some(region) = sighting.region {
                tree.see(region, sighting.is_running);
            }
            if sighting.is_running {
                let state = sighting.slot.python_state.load(Relaxed);
                let code = python
                    .filter(|_| round.tells_activities)
                    .and_then(|python| python.running_code(memory, state));
                round.activities.push(code.unwrap_or(0) ^ u64::from(sighting.region.unwrap_or(0)) << 48);
            }
        }
    }

    /// Every suspended task's name and frames.
    pub fn list_tasks(&mut self, outbox: &mut Outbox) -> Vec<(String, Vec<Frame>)> {
        let Some(interpreter) = self.waits.python else { return Vec::new() };
        let python = &mut Python {
            pid: self.pid,
            interpreter,
            objects: &mut self.naming.objects,
            code: &mut self.waits.code,
        };
        self.asyncio.list(python, &mut |event| outbox.send(self.image, event))
    }

    pub fn send_brief_entries(&mut self, outbox: &mut Outbox) {
        let regions = &self.mapping.view().shared.regions;
        self.entries.take_brief(regions, &self.region_ids, self.clock.now_ns(), |event| outbox.push(event));
    }

    pub fn report_orphans(&self) {
        if self.attached.is_none() {
            self.waits.report_orphans(self.mapping.view().shared);
        }
    }

    pub fn flush(&mut self, outbox: &mut Outbox) {
        self.waits.flush(false, &mut |event| outbox.send(self.image, event));
    }

    pub fn add_to(&self, tally: &mut Tally) {
        let view = self.mapping.view();
        let header = &view.shared.header;
        tally.images += 1;
        tally.signals = tally.signals.saturating_add(header.signals.load(Relaxed));
        tally.handler_ns = tally.handler_ns.saturating_add(header.handler_ns.load(Relaxed));
        for (sum, cost_ns) in tally.start_ns.iter_mut().zip(&header.start_ns) {
            *sum += u64::from(cost_ns.load(Relaxed));
        }
        tally.running_ns += self.pacing.running_ns;
        tally.aliased_ns += self.pacing.aliased_ns;
        tally.lost_samples = tally
            .lost_samples
            .saturating_add(header.lost_samples.load(Relaxed))
            .saturating_add(self.rings.damaged_entries);
        tally.shortfalls.extend(Shortfall::ALL.into_iter().filter(|&shortfall| header.has(shortfall)));
        tally.shortfalls.extend(self.waits.code.has_met_jit.then_some(Shortfall::Jit));
        if self.attached.is_some() {
            *tally.outside.get_or_insert_default() += self.outside;
        }
        tally.has_queueing |= self.waits.has_queueing;
        tally.waits_unreadable |= self.waits.was_denied;
        tally.own_resident_bytes = tally.own_resident_bytes.max(self.rings.touched_bytes(&self.mapping));
    }

    /// Takes all that is left. A process that lives on stops its timers at their next tick.
    pub fn close(mut self, tree: &mut RegionTree, tally: &mut Tally, outbox: &mut Outbox) {
        const MOST_DAMAGE: usize = 1024;
        self.mapping.view().shared.header.stopped.store(1, Relaxed);
        for _ in 0..MOST_DAMAGE {
            self.drain(tree, outbox);
            if !self.rings.skip_unfinished(&self.mapping) {
                break;
            }
        }
        self.waits.flush(true, &mut |event| outbox.send(self.image, event));
        self.asyncio.close(&mut |event| outbox.send(self.image, event));
        for tid in self.waits.left_running(self.mapping.view().shared) {
            outbox.send(self.image, ImageEvent::LeftRunning { tid });
        }
        self.add_to(tally);
        tree.learn(&self.mapping, &mut self.region_ids, outbox);
        tree.retire(&self.mapping, &self.region_ids);
        self.entries.end_all(&self.region_ids, &(self.last_look_ns..self.clock.now_ns()));
        self.entries.ended.drain(..).for_each(|entry| outbox.send(self.image, ImageEvent::Entry(entry)));
        self.send_brief_entries(outbox);
        self.send_counts(outbox);
        let clock_ns = self.mapping.view().shared.header.final_cpu_ns.load(Relaxed);
        outbox.send(self.image, ImageEvent::Cpu { clock_ns });
        outbox.send(self.image, ImageEvent::Ended);
    }
}
