//! What the reader does for an image that has an agent.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tare_core::model::REGION;
use tare_sys::memory::Live;
use tare_wire::record::Record;
use tare_wire::shared::{Header, Shortfall, ThreadSlot};

use super::{Sampler, Target};
use crate::clock::process_cpu_ns;
use crate::event::{CodeEvent, ImageEvent, Sample, Stack, Tally, Track};
use crate::observe::Round;
use crate::observe::pacing::Pacing;
use crate::observe::regions::entries::Entries;
use crate::observe::regions::{RegionIds, RegionTree};
use crate::observe::threads::{Listed, Observation};
use crate::outbox::Outbox;
use crate::source::Addresses;
use crate::source::agent::{Mapping, Rings, decode};

pub struct Agent {
    pub mapping: Arc<Mapping>,
    pub region_ids: RegionIds,
    rings: Rings,
    code_addresses: Addresses,
    entries: Entries,
    last_poll_ns: u64,
    pacing: Pacing,
}

impl Agent {
    pub fn new(pid: u32, mapping: Mapping, now_ns: u64) -> Self {
        Self {
            mapping: Arc::new(mapping),
            region_ids: RegionIds::default(),
            rings: Rings::default(),
            code_addresses: Addresses::default(),
            entries: Entries::new(now_ns),
            last_poll_ns: now_ns,
            pacing: Pacing::new(pid),
        }
    }

    pub fn header(&self) -> &Header {
        &self.mapping.view().shared.header
    }

    /// Zero until the process exits.
    pub fn final_cpu_ns(&self) -> u64 {
        self.header().final_cpu_ns.load(Relaxed)
    }

    pub fn touched_bytes(&self) -> u64 {
        self.rings.touched_bytes(&self.mapping)
    }

    pub fn threads(&self) -> Vec<Listed> {
        let listed = |(slot, thread): (usize, &ThreadSlot)| {
            let tid = Some(thread.tid.load(Relaxed)).filter(|&tid| tid != 0)?;
            let [stack_top, python_state] =
                [&thread.stack_top, &thread.python_state].map(|it| it.load(Relaxed));
            Some(Listed { tid, inner_id: tid, slot, stack_top, python_state })
        };
        self.mapping.view().shared.used_threads().iter().enumerate().filter_map(listed).collect()
    }

    pub fn close_regions(&mut self, now_ns: u64, tree: &mut RegionTree, outbox: &mut Outbox) {
        tree.learn(&self.mapping, &mut self.region_ids, outbox);
        tree.retire(&self.mapping, &self.region_ids);
        self.entries.end_all(&self.region_ids, &(self.last_poll_ns..now_ns));
    }

    pub fn ended_entries(&mut self) -> impl Iterator<Item = ImageEvent> {
        self.entries.ended.drain(..).map(ImageEvent::Entry)
    }

    pub fn send_brief_entries(&mut self, now_ns: u64, outbox: &mut Outbox) {
        let regions = &self.mapping.view().shared.regions;
        self.entries.take_brief(regions, &self.region_ids, now_ns, |event| outbox.push(event));
    }

    pub fn keep_out_of_step(&mut self, observations: &[Observation], shares_ids: bool, round: &mut Round) {
        self.pacing.poll(self.mapping.view().shared, observations, shares_ids, round);
    }

    pub fn add_to(&self, tally: &mut Tally) {
        let header = self.header();
        tally.signals = tally.signals.saturating_add(header.signals.load(Relaxed));
        tally.handler_ns = tally.handler_ns.saturating_add(header.handler_ns.load(Relaxed));
        tally.start_ns += u64::from(header.start_ns.load(Relaxed));
        tally.running_ns += self.pacing.running_ns;
        tally.aliased_ns += self.pacing.aliased_ns;
        tally.lost_samples = tally
            .lost_samples
            .saturating_add(header.lost_samples.load(Relaxed))
            .saturating_add(self.rings.damaged_entries);
        tally.shortfalls.extend(Shortfall::ALL.into_iter().filter(|&shortfall| header.has(shortfall)));
        tally.own_resident_bytes = tally.own_resident_bytes.max(self.touched_bytes());
    }
}

impl Target {
    pub fn drain(&mut self, tree: &mut RegionTree, outbox: &mut Outbox) {
        let Sampler::Agent(agent) = &mut self.sampler else { return };
        let Agent { mapping, region_ids, entries, rings, .. } = &mut **agent;
        let regions = &mapping.view().shared.regions;
        // First, so that the samples within these entries are in the ring by now.
        if regions.last() > 0 {
            entries.take_long(regions, self.clock, |id| {
                tree.learn(mapping, region_ids, outbox);
                region_ids.get(id)
            });
        }
        let mut bodies = Vec::new();
        // Of a process that came and went between two ticks, the start says all. It needs no binaries and no polls.
        let is_gone = self.usage.cpu_clock_ns.is_none() && process_cpu_ns(self.pid).is_none();
        rings.drain(mapping, |body| bodies.push(body));
        let is_module = |body: &Vec<u64>| matches!(Record::decode(body), Some(Record::Module { .. }));
        if is_gone && bodies.iter().skip(1).all(is_module) {
            bodies.truncate(1);
            self.usage.has_ended = regions.last() == 0;
        }
        bodies.into_iter().for_each(|body| self.take(&body, tree, outbox));
    }

    fn take(&mut self, body: &[u64], tree: &mut RegionTree, outbox: &mut Outbox) {
        let Sampler::Agent(agent) = &mut self.sampler else { return };
        let record = Record::decode(body);
        if record
            .as_ref()
            .is_some_and(|record| self.usage.takes(record) || self.requests.takes(record, outbox))
        {
            return;
        }
        if let Some(Record::Start { cpu_ns, .. }) = record {
            self.usage.cpu_clock_ns = Some(cpu_ns);
        }
        let region = |id| {
            tree.learn(&agent.mapping, &mut agent.region_ids, outbox);
            agent.region_ids.get(id)
        };
        let mut event = match record.and_then(|record| decode::event(record, self.clock, region)) {
            None => return agent.rings.damaged_entries += 1,
            Some(ImageEvent::Described(description)) => return self.describe(description, outbox),
            Some(event) => event,
        };
        match &mut event {
            ImageEvent::Code(CodeEvent::Module { path, .. }) if path.as_os_str().is_empty() => {
                *path = std::fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default();
            }
            ImageEvent::Sample(Sample {
                track: Track::Thread(tid),
                stack: Stack::Captured(capture),
                when,
                ..
            }) => agent.pacing.see_tick(*tid, when.end, &capture.place),
            ImageEvent::Code(CodeEvent::Object { key, code }) => {
                let freed = agent.code_addresses.take(code.addresses.code, *key);
                freed.into_iter().for_each(|event| outbox.send(self.image, event));
            }
            _ => {}
        }
        self.send([event], outbox);
    }

    /// Gives each thread that has used regions the one that it is in.
    pub(super) fn label_regions(&mut self, since: &Range<u64>, tree: &mut RegionTree, outbox: &mut Outbox) {
        let Sampler::Agent(agent) = &mut self.sampler else { return };
        let Agent { mapping, region_ids, entries, last_poll_ns, .. } = &mut **agent;
        let (regions, memory) = (&mapping.view().shared.regions, &mut Live(self.pid));
        let seen = |(tid, lane)| (lane, tid, if tid == 0 { 0 } else { regions.open_region(lane, memory) });
        let lanes: Vec<_> = mapping.used_lanes().map(seen).collect();
        tree.learn(mapping, region_ids, outbox);
        for (index, (lane, tid, id)) in lanes.into_iter().enumerate() {
            entries.watch(regions, region_ids, (index, lane), (tid, id), since);
            self.labels.insert(tid, Vec::from_iter(region_ids.get(id)));
        }
        *last_poll_ns = since.end;
    }

    pub(super) fn note_activities(
        &self,
        observations: &[Observation],
        round: &mut Round,
        tree: &mut RegionTree,
        outbox: &Outbox,
    ) {
        let python = self.waits.python.filter(|_| round.tells_activities);
        for &Observation { tid, is_running, has_moved, is_first_wait, python_state, .. } in observations {
            let mut labels = self.labels.get(&tid).into_iter().flatten().copied();
            let region = labels.find(|&label| outbox.key_of(label) == REGION);
            round.has_pauses |= has_moved && (tid == self.pid || !is_first_wait);
            region.into_iter().for_each(|region| tree.see(region, is_running));
            if is_running {
                let code = python.and_then(|python| python.running_code(&mut Live(self.pid), python_state));
                round.activities.push(code.unwrap_or(0) ^ u64::from(region.unwrap_or(0)) << 48);
            }
        }
    }

    pub fn report_orphans(&self) {
        self.agent().into_iter().for_each(|agent| self.waits.report_orphans(agent.mapping.view().shared));
    }

    /// Takes its last records. A process that lives on stops its timers at their next tick.
    pub(super) fn stop_agent(&mut self, tree: &mut RegionTree, outbox: &mut Outbox) {
        const MOST_DAMAGE: usize = 1024;
        self.agent().into_iter().for_each(|agent| agent.header().stopped.store(1, Relaxed));
        for _ in 0..MOST_DAMAGE {
            self.drain(tree, outbox);
            let Sampler::Agent(agent) = &mut self.sampler else { break };
            if !agent.rings.skip_unfinished(&agent.mapping) {
                break;
            }
        }
    }
}
