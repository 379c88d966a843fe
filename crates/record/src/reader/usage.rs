//! Reads what one image has used: CPU time, memory, and what its hooks counted.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;
use tare_core::model::Io;
use tare_sys::proc::{ProcFile, is_gone};
use tare_wire::ledger::SAMPLE_BYTES;
use tare_wire::record::{Record, WHOLE_FUNCTION};
use tare_wire::shared::{COPY_SAMPLE_BYTES, Row};

use super::Outbox;
use super::arenas::Arenas;
use super::decode::text;
use super::inbox::Mapping;
use super::ledger::Ledger;
use super::pages::{PageMap, page_bytes};
use super::sharing::Resident;
use super::target::Target;
use crate::event::{Block, CountEvent, Counts, ImageEvent, PeakParts, RowCounts, RowSubject};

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
    pub fn open(pid: u32) -> Self {
        Self { statm: ProcFile::open(format!("/proc/{pid}/statm")).ok(), ..Self::default() }
    }

    pub fn follow_blocks(&mut self, pid: u32, now_ns: u64) {
        (self.ledger, self.pages) = (Some(Ledger::new(now_ns)), PageMap::open(pid));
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
}

/// A figure from a file in `/proc` whose lines are a name and a number of KiB.
pub fn field_bytes(text: &[u8], name: &str) -> Option<u64> {
    let line = text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name.as_bytes()))?;
    Some(str::from_utf8(line).ok()?.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

pub fn count_event(record: Record) -> Option<CountEvent> {
    let (row, subject) = match record {
        Record::StackRow { row, frames, addresses } => {
            (row, RowSubject::Stack { frames: frames.iter().collect(), addresses: addresses.to_vec() })
        }
        Record::FileRow { row, path } => (row, RowSubject::File(text(path))),
        Record::CallRow { row, code, offset } => {
            (row, RowSubject::Calls { code, offset: (offset != WHOLE_FUNCTION).then_some(offset as u32) })
        }
        Record::Filled { slot, serial, row, bytes } => {
            return Some(CountEvent::Filled { slot, serial, row, bytes });
        }
        Record::Faulted { tid } => return Some(CountEvent::Faulted { tid }),
        _ => return None,
    };
    Some(CountEvent::Row { row, subject })
}

impl Target {
    /// Reads the memory that is resident now, and returns the CPU time since the last reading.
    pub fn read_usage(&mut self, now_ns: u64, outbox: &mut Outbox) -> u64 {
        self.send_brief_entries(outbox);
        let pages = self.usage.statm.as_ref().map(ProcFile::numbers::<3>);
        let clock = crate::process_cpu_ns(self.pid);
        self.has_ended = clock.is_none()
            || self.usage.end == Some(End::Exit)
            || matches!(&pages, Some(Err(error)) if is_gone(error));
        self.usage.end = self.usage.end.or(self.has_ended.then_some(End::Exit));
        let resident = match pages {
            Some(Ok([_, Some(all @ 1..), Some(mapped)])) if self.usage.end != Some(End::Exec) => {
                Some(self.resident(all.saturating_sub(mapped) * page_bytes(), mapped * page_bytes()))
            }
            _ => None,
        };
        let (usage, own_peak_bytes) = (&mut self.usage, own_peak_bytes(&self.mapping));
        (usage.earlier, usage.read_ns) = (std::mem::replace(&mut usage.resident, resident), now_ns);
        usage.caught =
            (std::mem::replace(&mut usage.own_peak_bytes, own_peak_bytes) != own_peak_bytes).then(|| {
                Resident {
                    image: self.image,
                    private_bytes: own_peak_bytes,
                    shared_bytes: usage.least().map_or(0, |least| least.shared_bytes),
                    inherited_bytes: self.mapping.inherited_bytes,
                    ..Resident::default()
                }
            });

        let Some(clock_ns) = clock.filter(|_| !self.has_ended) else { return 0 };
        let cpu_ns = clock_ns.saturating_sub(usage.cpu_clock_ns.replace(clock_ns).unwrap_or(clock_ns));
        if cpu_ns > 0 {
            outbox.send(self.image, ImageEvent::Cpu { clock_ns });
        }
        cpu_ns
    }

    fn resident(&mut self, private_bytes: u64, mapped_bytes: u64) -> Resident {
        let own_bytes = self.rings.touched_bytes(&self.mapping);
        let mapped_bytes = mapped_bytes.saturating_sub(own_bytes);
        if mapped_bytes.abs_diff(self.usage.mapped_bytes.0) >= NOTABLE_BYTES
            && let Ok(status) = std::fs::read(format!("/proc/{}/status", self.pid))
            && let Some((files, shared)) =
                field_bytes(&status, "RssFile:").zip(field_bytes(&status, "RssShmem:"))
        {
            self.usage.mapped_bytes = (mapped_bytes, files, shared.saturating_sub(own_bytes));
        }
        Resident {
            image: self.image,
            pid: self.pid,
            private_bytes: private_bytes.saturating_sub(self.mapping.totals().own_bytes.load(Relaxed)),
            file_bytes: self.usage.mapped_bytes.1,
            shared_bytes: self.usage.mapped_bytes.2,
            inherited_bytes: self.mapping.inherited_bytes,
            own_bytes,
        }
    }

    pub fn has_unread_peak(&self) -> bool {
        own_peak_bytes(&self.mapping) != self.usage.own_peak_bytes
    }

    pub fn read_blocks(&mut self, time_ns: u64) -> Option<CountEvent> {
        let usage = &mut self.usage;
        let has_run = std::mem::replace(&mut usage.clock_at_blocks, usage.cpu_clock_ns) != usage.cpu_clock_ns;
        let ledger = usage.ledger.as_mut().filter(|_| has_run)?;
        Some(CountEvent::Blocks { time_ns, changes: ledger.changes(&self.mapping, usage.pages.as_ref()) })
    }

    pub fn rise(&self) -> Option<CountEvent> {
        let (now, earlier) =
            self.usage.resident.zip(self.usage.earlier).filter(|_| !self.usage.arenas.is_empty())?;
        let bytes = (now.private_bytes + now.shared_bytes)
            .saturating_sub(earlier.private_bytes + earlier.shared_bytes);
        (bytes > 0).then_some(CountEvent::Rose { bytes })
    }

    pub fn shared_files(&self) -> impl Iterator<Item = u64> {
        self.usage.arenas.files.iter().copied()
    }

    pub fn read_arenas(&mut self, time_ns: u64, taken_files: &mut FxHashSet<u64>) -> Option<CountEvent> {
        let (usage, totals) = (&mut self.usage, self.mapping.totals());
        let anonymous_bytes = usage.resident.map(|now| now.private_bytes + now.shared_bytes)?;
        let has_changed = anonymous_bytes.abs_diff(usage.bytes_at_arenas) >= NOTABLE_BYTES;
        let is_running = || totals.is_shutting_down.load(Relaxed) == 0;
        let pages =
            usage.pages.as_ref().filter(|_| has_changed && !usage.arenas.is_empty() && is_running())?;
        usage.bytes_at_arenas = anonymous_bytes;
        let patches = usage
            .arenas
            .changes(pages, totals.last_fork.load(Relaxed) > 0, taken_files)
            .filter(|_| is_running())?;
        Some(CountEvent::Arenas { time_ns, anonymous_bytes, patches })
    }

    /// Its part of the program's peak, which is now unless its own agent caught it.
    pub fn read_parts(&mut self, number: u64, has_caught_it: bool) -> Option<PeakParts> {
        let usage = &mut self.usage;
        let (ledger, shared_bytes) =
            (usage.ledger.as_mut()?, usage.resident.or(usage.earlier).map_or(0, |last| last.shared_bytes));
        let (private_bytes, blocks) = if has_caught_it {
            (own_peak_bytes(&self.mapping), ledger.at_own_peak(&self.mapping))
        } else {
            let (bytes, now) =
                (usage.resident?.private_bytes, ledger.now(&self.mapping, usage.pages.as_ref()));
            // A block that is being freed leaves the ledger before it leaves memory, but only after the agent's peak.
            let is_same_height = own_peak_bytes(&self.mapping).abs_diff(bytes) <= bytes / 32;
            let sum = |blocks: &Vec<(u32, Block)>| blocks.iter().map(|(_, block)| block.bytes).sum::<u64>();
            let then = is_same_height.then(|| ledger.at_own_peak(&self.mapping));
            (bytes, then.filter(|then| sum(then) > sum(&now)).unwrap_or(now))
        };
        Some(PeakParts { number, anonymous_bytes: private_bytes + shared_bytes, blocks })
    }

    pub fn send_counts(&mut self, outbox: &mut Outbox) {
        if let Some((ledger, end)) = self.usage.ledger.as_mut().zip(self.usage.end) {
            let last = CountEvent::Blocks {
                time_ns: self.usage.read_ns,
                changes: ledger.changes(&self.mapping, self.usage.pages.as_ref()),
            };
            let released =
                (end != End::Recording).then_some(CountEvent::Released { by_exec: end == End::Exec });
            [last]
                .into_iter()
                .chain(released)
                .for_each(|event| outbox.send(self.image, ImageEvent::Count(event)));
        }
        let totals = self.mapping.totals();
        let counts = Counts {
            rows: self.mapping.used_rows().iter().map(read_row).collect(),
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
