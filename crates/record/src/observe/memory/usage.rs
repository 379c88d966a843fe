//! Reads what one image has used: CPU time, memory, and what its hooks counted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;
use tare_core::model::Io;
use tare_sys::proc::{ProcFile, field_bytes, is_gone};
use tare_wire::ledger::SAMPLE_BYTES;
use tare_wire::record::Record;
use tare_wire::shared::{COPY_SAMPLE_BYTES, Row};

use super::arenas::Arenas;
use super::ledger::Ledger;
use super::sharing::Resident;
use crate::event::{Block, CountEvent, Counts, ImageEvent, ImageId, PeakParts, RowCounts};
use crate::outbox::Outbox;
use crate::source::agent::Mapping;
use tare_sys::pages::{PageMap, page_bytes};

/// Less of a change than this is not worth a closer reading.
const NOTABLE_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Exit,
    Exec,
    Recording,
}

#[derive(Default)]
pub struct Usage {
    pub image: ImageId,
    pid: u32,
    /// Missing where there is no agent.
    mapping: Option<Arc<Mapping>>,
    inherited_bytes: u64,
    pub has_ended: bool,
    statm: Option<ProcFile>,
    pub cpu_clock_ns: Option<u64>,
    /// At the last reading, and at the one before.
    pub resident: Option<Resident>,
    earlier: Option<Resident>,
    /// At a peak that the agent caught between the two.
    pub caught: Option<Resident>,
    own_peak_bytes: u64,
    /// What `statm` lumps together, and its files and its shared memory when those were last told apart.
    mapped_bytes: (u64, u64, u64),
    /// Why this reading is the last.
    pub end: Option<End>,
    read_ns: u64,
    ledger: Option<Ledger>,
    pages: Option<PageMap>,
    arenas: Arenas,
    /// The CPU clock when the ledger was last read, and the anonymous memory when the arenas were.
    clock_at_blocks: Option<u64>,
    bytes_at_arenas: u64,
}

impl Usage {
    pub fn open(image: ImageId, pid: u32, mapping: Option<Arc<Mapping>>, inherited_bytes: u64) -> Self {
        let statm = ProcFile::open(format!("/proc/{pid}/statm")).ok();
        Self { image, pid, mapping, inherited_bytes, statm, ..Self::default() }
    }

    pub fn follow_blocks(&mut self, now_ns: u64) {
        (self.ledger, self.pages) = (Some(Ledger::new(now_ns)), PageMap::open(self.pid));
    }

    /// Says whether the record was for the reader alone.
    pub fn takes(&mut self, record: &Record) -> bool {
        match *record {
            Record::Reserved { start, size, caller, shared } => {
                self.arenas.reserve(start, size, caller, shared)
            }
            Record::Unmapped { start, size: 0 } => self.arenas.detach(start),
            Record::Unmapped { start, size } => self.arenas.unmap(start, size),
            _ => return false,
        }
        true
    }

    /// What it is taken to have had all the time between the last two readings.
    pub fn least(&self) -> Option<Resident> {
        let (now, earlier) = self.resident.zip(self.earlier)?;
        let shared_bytes = now.shared_bytes.min(earlier.shared_bytes);
        Some(Resident { private_bytes: now.private_bytes.min(earlier.private_bytes), shared_bytes, ..now })
    }

    /// Reads the memory that is resident now, and returns the CPU time since the last reading. `own_bytes` of it are tare's.
    pub fn read(&mut self, now_ns: u64, own_bytes: u64, outbox: &mut Outbox) -> u64 {
        let pages = self.statm.as_ref().map(ProcFile::numbers::<3>);
        let clock = crate::clock::process_cpu_ns(self.pid);
        self.has_ended = clock.is_none()
            || self.end == Some(End::Exit)
            || matches!(&pages, Some(Err(error)) if is_gone(error));
        self.end = self.end.or(self.has_ended.then_some(End::Exit));
        let resident = match pages {
            Some(Ok([_, Some(all @ 1..), Some(mapped)])) if self.end != Some(End::Exec) => Some(
                self.resident(all.saturating_sub(mapped) * page_bytes(), mapped * page_bytes(), own_bytes),
            ),
            _ => None,
        };
        let own_peak_bytes = self.agents_peak_bytes();
        (self.earlier, self.read_ns) = (std::mem::replace(&mut self.resident, resident), now_ns);
        self.caught =
            (std::mem::replace(&mut self.own_peak_bytes, own_peak_bytes) != own_peak_bytes).then(|| {
                Resident {
                    image: self.image,
                    private_bytes: own_peak_bytes,
                    shared_bytes: self.least().map_or(0, |least| least.shared_bytes),
                    inherited_bytes: self.inherited_bytes,
                    ..Resident::default()
                }
            });

        let Some(clock_ns) = clock.filter(|_| !self.has_ended) else { return 0 };
        let cpu_ns = clock_ns.saturating_sub(self.cpu_clock_ns.replace(clock_ns).unwrap_or(clock_ns));
        if cpu_ns > 0 {
            outbox.send(self.image, ImageEvent::Cpu { clock_ns });
        }
        cpu_ns
    }

    fn resident(&mut self, private_bytes: u64, mapped_bytes: u64, own_bytes: u64) -> Resident {
        let mapped_bytes = mapped_bytes.saturating_sub(own_bytes);
        if mapped_bytes.abs_diff(self.mapped_bytes.0) >= NOTABLE_BYTES
            && let Ok(status) = std::fs::read(format!("/proc/{}/status", self.pid))
            && let Some((files, shared)) =
                field_bytes(&status, "RssFile:").zip(field_bytes(&status, "RssShmem:"))
        {
            self.mapped_bytes = (mapped_bytes, files, shared.saturating_sub(own_bytes));
        }
        Resident {
            image: self.image,
            pid: self.pid,
            private_bytes: private_bytes
                .saturating_sub(self.mapping.as_ref().map_or(0, |it| it.totals().own_bytes.load(Relaxed))),
            file_bytes: self.mapped_bytes.1,
            shared_bytes: self.mapped_bytes.2,
            inherited_bytes: self.inherited_bytes,
            own_bytes,
        }
    }

    fn agents_peak_bytes(&self) -> u64 {
        self.mapping.as_deref().map_or(0, own_peak_bytes)
    }

    pub fn heap_bytes(&self) -> u64 {
        self.mapping.as_ref().map_or(0, |it| it.totals().heap_bytes.load(Relaxed))
    }

    pub fn has_unread_peak(&self) -> bool {
        self.agents_peak_bytes() != self.own_peak_bytes
    }

    pub fn read_blocks(&mut self, time_ns: u64) -> Option<CountEvent> {
        let mapping = self.mapping.as_deref()?;
        let has_run = std::mem::replace(&mut self.clock_at_blocks, self.cpu_clock_ns) != self.cpu_clock_ns;
        let ledger = self.ledger.as_mut().filter(|_| has_run)?;
        Some(CountEvent::Blocks { time_ns, changes: ledger.changes(mapping, self.pages.as_ref()) })
    }

    pub fn rise(&self) -> Option<CountEvent> {
        let (now, earlier) = self.resident.zip(self.earlier).filter(|_| !self.arenas.is_empty())?;
        let bytes = (now.private_bytes + now.shared_bytes)
            .saturating_sub(earlier.private_bytes + earlier.shared_bytes);
        (bytes > 0).then_some(CountEvent::Rose { bytes })
    }

    pub fn shared_files(&self) -> impl Iterator<Item = u64> {
        self.arenas.files.iter().copied()
    }

    pub fn read_arenas(&mut self, time_ns: u64, taken_files: &mut FxHashSet<u64>) -> Option<CountEvent> {
        let totals = self.mapping.as_ref()?.totals();
        let anonymous_bytes = self.resident.map(|now| now.private_bytes + now.shared_bytes)?;
        let has_changed =
            anonymous_bytes.abs_diff(self.bytes_at_arenas) >= NOTABLE_BYTES || self.arenas.has_unmapped();
        let is_running = || totals.is_shutting_down.load(Relaxed) == 0;
        let pages = self.pages.as_ref().filter(|_| has_changed && !self.arenas.is_empty() && is_running())?;
        self.bytes_at_arenas = anonymous_bytes;
        let patches = self
            .arenas
            .changes(pages, totals.last_fork.load(Relaxed) > 0, taken_files)
            .filter(|_| is_running())?;
        Some(CountEvent::Arenas { time_ns, anonymous_bytes, patches })
    }

    /// Its part of the program's peak, which is now unless its own agent caught it.
    pub fn read_parts(&mut self, number: u64, has_caught_it: bool) -> Option<PeakParts> {
        let mapping = self.mapping.as_deref()?;
        let (ledger, shared_bytes) =
            (self.ledger.as_mut()?, self.resident.or(self.earlier).map_or(0, |last| last.shared_bytes));
        let (private_bytes, blocks) = if has_caught_it {
            (own_peak_bytes(mapping), ledger.at_own_peak(mapping))
        } else {
            let (bytes, now) = (self.resident?.private_bytes, ledger.now(mapping, self.pages.as_ref()));
            // A block that is being freed leaves the ledger before it leaves memory, but only after the agent's peak.
            let is_same_height = own_peak_bytes(mapping).abs_diff(bytes) <= bytes / 32;
            let sum = |blocks: &Vec<(u32, Block)>| blocks.iter().map(|(_, block)| block.bytes).sum::<u64>();
            let then = is_same_height.then(|| ledger.at_own_peak(mapping));
            (bytes, then.filter(|then| sum(then) > sum(&now)).unwrap_or(now))
        };
        Some(PeakParts { number, anonymous_bytes: private_bytes + shared_bytes, blocks })
    }

    pub fn send_counts(&mut self, outbox: &mut Outbox) {
        let Some(mapping) = self.mapping.as_deref() else { return };
        if let Some((ledger, end)) = self.ledger.as_mut().zip(self.end) {
            let last = CountEvent::Blocks {
                time_ns: self.read_ns,
                changes: ledger.changes(mapping, self.pages.as_ref()),
            };
            let released =
                (end != End::Recording).then_some(CountEvent::Released { by_exec: end == End::Exec });
            [last]
                .into_iter()
                .chain(released)
                .for_each(|event| outbox.send(self.image, ImageEvent::Count(event)));
        }
        let totals = mapping.totals();
        let counts = Counts {
            rows: mapping.used_rows().iter().map(read_row).collect(),
            sample_bytes: SAMPLE_BYTES << totals.sample_doublings.load(Relaxed).min(8),
            peak_heap_bytes: totals.peak_heap_bytes.load(Relaxed),
            peak_file_bytes: totals.peak_file_bytes.load(Relaxed),
            own_io: Io {
                reads: totals.own_reads.load(Relaxed),
                read_bytes: totals.own_read_bytes.load(Relaxed),
                ..Io::default()
            },
        };
        outbox.send(self.image, ImageEvent::Count(CountEvent::Counted(Box::new(counts))));
    }
}

fn own_peak_bytes(mapping: &Mapping) -> u64 {
    u64::from(mapping.totals().peak_pages.load(Relaxed)) * page_bytes()
}

fn read_row(row: &Row) -> RowCounts {
    // Copies are shown as a lower bound, so their samples are taken at the low end of their 95% interval.
    let samples = row.copy_samples.load(Relaxed) as f64;
    let sampled_bytes = ((samples - 1.65 * samples.sqrt()) * COPY_SAMPLE_BYTES as f64) as u64;
    RowCounts {
        amount: row.amount.load(Relaxed),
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
