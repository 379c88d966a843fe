//! One image, as the reader sees it.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use tare_core::model::Io;
use tare_wire::python::Interpreter;
use tare_wire::record::Record;
use tare_wire::shared::{COPY_SAMPLE_BYTES, Row, Shortfall};

use super::inbox::Mapping;
use super::regions::{RegionIds, RegionTree};
use super::remote::{Live, ProcFile, is_gone};
use super::rings::Rings;
use super::timeline::Resident;
use super::waits::Waits;
use super::{Outbox, Round, now_ns};
use crate::clock_ns;
use crate::event::{Counts, ImageEvent, ImageId, RowCounts, Tally};

pub struct Target {
    pub image: ImageId,
    pub pid: u32,
    pub mapping: Mapping,
    pub region_ids: RegionIds,
    pub has_ended: bool,
    rings: Rings,
    waits: Waits,
    statm: Option<ProcFile>,
    cpu_clock_ns: Option<u64>,
    lifetime_ns: (u64, u64),
}

impl Target {
    pub fn new(image: ImageId, pid: u32, mapping: Mapping) -> Self {
        Self {
            image,
            pid,
            mapping,
            region_ids: RegionIds::default(),
            has_ended: false,
            rings: Rings::default(),
            waits: Waits::new(pid),
            statm: ProcFile::open(format!("/proc/{pid}/statm")).ok(),
            cpu_clock_ns: None,
            lifetime_ns: (now_ns(), now_ns()),
        }
    }

    pub fn drain(&mut self, tree: &mut RegionTree, outbox: &mut Outbox) {
        let mut undecodable = 0;
        self.rings.drain(&self.mapping, |body| {
            let mut region = None;
            match Record::decode(&body) {
                Some(Record::Start { python, cpu_ns, .. }) => {
                    self.waits.python = Interpreter::inspect(python, &mut Live(self.pid));
                    self.cpu_clock_ns = Some(cpu_ns);
                }
                Some(Record::Sample { head, .. }) => {
                    tree.learn(&self.mapping, &mut self.region_ids);
                    region = self.region_ids.get(head.region);
                }
                Some(Record::Module { .. } | Record::Code { .. }) => outbox.is_urgent = true,
                Some(_) => {}
                None => undecodable += 1,
            }
            outbox.send(self.image, ImageEvent::Record { body, region });
        });
        self.rings.damaged_entries += undecodable;
    }

    /// Sees what each thread does at this instant.
    pub fn look(&mut self, round: &mut Round, tree: &mut RegionTree, outbox: &mut Outbox) {
        let shared = self.mapping.view().shared;
        if !shared.header.is_measuring() {
            return;
        }
        let memory = &mut Live(self.pid);
        let lanes = self.mapping.used_lanes().filter(|&(tid, _)| tid != 0);
        let open: Vec<(u32, u32)> =
            lanes.map(|(tid, lane)| (tid, shared.regions.open_region(lane, memory))).collect();
        tree.learn(&self.mapping, &mut self.region_ids);
        let regions: FxHashMap<_, _> =
            open.into_iter().map(|(tid, id)| (tid, self.region_ids.get(id))).collect();

        let sightings =
            self.waits.look(shared, round.elapsed_ns, &regions, &mut |event| outbox.send(self.image, event));
        for sighting in sightings {
            round.has_pauses |= sighting.has_moved;
            if let Some(region) = sighting.region {
                tree.see(region, sighting.is_running);
            }
            if sighting.is_running {
                let state = sighting.slot.python_state.load(Relaxed);
                let code = self.waits.python.and_then(|python| python.running_code(memory, state));
                round.activities.push(code.unwrap_or(0) ^ u64::from(sighting.region.unwrap_or(0)) << 48);
            }
        }
    }

    /// The CPU time since the last reading, and the memory that is resident now.
    pub fn read_usage(&mut self, outbox: &mut Outbox) -> (u64, Option<Resident>) {
        let pages = self.statm.as_ref().map(ProcFile::numbers::<3>);
        // This is the kernel's `MAKE_PROCESS_CPUCLOCK(pid, CPUCLOCK_SCHED)`.
        let clock = clock_ns(!(self.pid as i32) << 3 | 2);
        self.has_ended = clock.is_none() || matches!(&pages, Some(Err(error)) if is_gone(error));
        let Some(clock_ns) = clock.filter(|_| !self.has_ended) else { return (0, None) };
        let cpu_ns = clock_ns.saturating_sub(self.cpu_clock_ns.replace(clock_ns).unwrap_or(clock_ns));
        if cpu_ns > 0 {
            outbox.send(self.image, ImageEvent::Cpu { clock_ns });
        }
        let Some(Ok([_, Some(resident @ 1..), Some(shared)])) = pages else { return (cpu_ns, None) };
        self.lifetime_ns.1 = now_ns();
        let page = rustix::param::page_size() as u64;
        let file_bytes = (shared * page).saturating_sub(self.rings.touched_bytes(&self.mapping));
        (cpu_ns, Some(Resident { anonymous_bytes: resident.saturating_sub(shared) * page, file_bytes }))
    }

    pub fn report_orphans(&self) {
        self.waits.report_orphans(self.mapping.view().shared);
    }

    pub fn flush(&mut self, outbox: &mut Outbox) {
        self.waits.flush(&mut |event| outbox.send(self.image, event));
    }

    pub fn add_to(&self, tally: &mut Tally) {
        let view = self.mapping.view();
        let header = &view.shared.header;
        tally.images += 1;
        tally.thread_tails_ns = tally.thread_tails_ns.saturating_add(header.thread_tails_ns.load(Relaxed));
        tally.signals = tally.signals.saturating_add(header.signals.load(Relaxed));
        tally.handler_ns = tally.handler_ns.saturating_add(header.handler_ns.load(Relaxed));
        tally.lost_samples = tally
            .lost_samples
            .saturating_add(header.lost_samples.load(Relaxed))
            .saturating_add(self.rings.damaged_entries);
        tally.shortfalls.extend(Shortfall::ALL.into_iter().filter(|&shortfall| header.has(shortfall)));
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
        self.flush(outbox);
        self.add_to(tally);
        let view = self.mapping.view();
        tree.learn(&self.mapping, &mut self.region_ids);
        tree.retire(&self.mapping, &self.region_ids);

        let (header, totals) = (&view.shared.header, &view.shared.header.counting);
        let peak_time_ns = totals.peak_time_ns.load(Relaxed);
        let counts = Counts {
            rows: self.mapping.used_rows().iter().map(read_row).collect(),
            peak_heap_bytes: totals.peak_heap_bytes.load(Relaxed),
            peak_anonymous_bytes: totals.peak_anonymous_bytes.load(Relaxed),
            peak_file_bytes: totals.peak_file_bytes.load(Relaxed),
            peak_time_ns,
            lifetime_ns: self.lifetime_ns,
            own_io: Io {
                reads: totals.own_reads.load(Relaxed),
                read_bytes: totals.own_read_bytes.load(Relaxed),
                ..Io::default()
            },
        };
        outbox.send(self.image, ImageEvent::Cpu { clock_ns: header.final_cpu_ns.load(Relaxed) });
        outbox.send(self.image, ImageEvent::Ended(Box::new(counts)));
    }
}

fn read_row(row: &Row) -> RowCounts {
    // Copies are shown as a lower bound, so their samples are taken at the low end of their 95% interval.
    let samples = row.copy_samples.load(Relaxed) as f64;
    let sampled_bytes = ((samples - 1.65 * samples.sqrt()) * COPY_SAMPLE_BYTES as f64) as u64;
    RowCounts {
        amount: row.amount.load(Relaxed),
        peak_resident_bytes: row.peak_resident_bytes.load(Relaxed),
        copied_bytes: row.copied_bytes.load(Relaxed).saturating_add(sampled_bytes),
        io: Io {
            reads: row.reads.load(Relaxed),
            writes: row.writes.load(Relaxed),
            seeks: row.seeks.load(Relaxed),
            read_bytes: row.read_bytes.load(Relaxed),
            written_bytes: row.written_bytes.load(Relaxed),
        },
    }
}
