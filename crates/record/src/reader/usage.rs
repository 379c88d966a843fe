//! Reads what one image has used: CPU time, memory, and what its hooks counted.

use std::sync::atomic::Ordering::Relaxed;

use tare_core::model::Io;
use tare_wire::record::{Record, WHOLE_FUNCTION};
use tare_wire::shared::{COPY_SAMPLE_BYTES, Row};

use super::decode::text;
use super::remote::{ProcFile, is_gone};
use super::target::Target;
use super::timeline::Resident;
use super::{Outbox, now_ns};
use crate::clock_ns;
use crate::event::{CountEvent, Counts, ImageEvent, RowCounts, RowSubject};

pub struct Usage {
    statm: Option<ProcFile>,
    pub cpu_clock_ns: Option<u64>,
    lifetime_ns: (u64, u64),
}

impl Usage {
    pub fn open(pid: u32) -> Self {
        let statm = ProcFile::open(format!("/proc/{pid}/statm")).ok();
        Self { statm, cpu_clock_ns: None, lifetime_ns: (now_ns(), now_ns()) }
    }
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
        _ => return None,
    };
    Some(CountEvent::Row { row, subject })
}

impl Target {
    /// The CPU time since the last reading, and the memory that is resident now.
    pub fn read_usage(&mut self, outbox: &mut Outbox) -> (u64, Option<Resident>) {
        self.send_brief_entries(outbox);
        let pages = self.usage.statm.as_ref().map(ProcFile::numbers::<3>);
        // This is the kernel's `MAKE_PROCESS_CPUCLOCK(pid, CPUCLOCK_SCHED)`.
        let clock = clock_ns(!(self.pid as i32) << 3 | 2);
        self.has_ended = clock.is_none() || matches!(&pages, Some(Err(error)) if is_gone(error));
        let Some(clock_ns) = clock.filter(|_| !self.has_ended) else { return (0, None) };
        let cpu_ns = clock_ns.saturating_sub(self.usage.cpu_clock_ns.replace(clock_ns).unwrap_or(clock_ns));
        if cpu_ns > 0 {
            outbox.send(self.image, ImageEvent::Cpu { clock_ns });
        }
        let Some(Ok([_, Some(resident @ 1..), Some(shared)])) = pages else { return (cpu_ns, None) };
        self.usage.lifetime_ns.1 = now_ns();
        let page = rustix::param::page_size() as u64;
        let file_bytes = (shared * page).saturating_sub(self.rings.touched_bytes(&self.mapping));
        (cpu_ns, Some(Resident { anonymous_bytes: resident.saturating_sub(shared) * page, file_bytes }))
    }

    pub fn send_counts(&self, outbox: &mut Outbox) {
        let totals = &self.mapping.view().shared.header.counting;
        let peak_time_ns = totals.peak_time_ns.load(Relaxed);
        let counts = Counts {
            rows: self.mapping.used_rows().iter().map(read_row).collect(),
            peak_heap_bytes: totals.peak_heap_bytes.load(Relaxed),
            peak_anonymous_bytes: totals.peak_anonymous_bytes.load(Relaxed),
            peak_file_bytes: totals.peak_file_bytes.load(Relaxed),
            peak_time_ns,
            lifetime_ns: self.usage.lifetime_ns,
            own_io: Io {
                reads: totals.own_reads.load(Relaxed),
                read_bytes: totals.own_read_bytes.load(Relaxed),
                ..Io::default()
            },
        };
        outbox.send(self.image, ImageEvent::Count(CountEvent::Counted(Box::new(counts))));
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
