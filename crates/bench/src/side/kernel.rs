//! The kernel's figures for one call, from readings of `/proc`.

use std::fs::File;
use std::io::Read;

use procfs::FromBufRead;
use procfs::process::{Io, Status};
use tare_core::model::resource::{Resource, Resources};

use crate::worker::protocol::Readings;

const COUNTED: [Resource; 4] =
    [Resource::Reads, Resource::Writes, Resource::ReadBytes, Resource::WrittenBytes];

/// Those of [`COUNTED`]. Only the difference between two has a meaning.
#[derive(Clone, Copy)]
pub(crate) struct IoCounters([i64; 4]);

impl IoCounters {
    fn parse(text: &[u8]) -> Option<Self> {
        let io = Io::from_buf_read(text).ok()?;
        Some(Self([io.syscr, io.syscw, io.rchar, io.wchar].map(|count| count as i64)))
    }

    /// The counters just after `text` was read: its own single read is not in it.
    fn after_reading(text: &[u8]) -> Option<Self> {
        let Self([reads, writes, read_bytes, written_bytes]) = Self::parse(text)?;
        Some(Self([reads + 1, writes, read_bytes + text.len() as i64, written_bytes]))
    }

    /// Of all reaped children. The process's counters include its children's, and the thread's do not.
    pub fn of_children() -> Option<Self> {
        let read_once = |path: &str| {
            let mut bytes = [0; 512];
            let length = File::open(path).ok()?.read(&mut bytes).ok()?;
            Some(bytes[..length].to_vec())
        };
        let all = Self::after_reading(&read_once("/proc/self/io")?)?;
        Some(all.minus(Self::parse(&read_once("/proc/thread-self/io")?)?))
    }

    fn minus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] - other.0[index]))
    }
}

/// All is missing where either reading is.
pub(crate) fn io_between(before: Option<IoCounters>, after: Option<IoCounters>) -> Resources {
    let mut resources = Resources::default();
    if let Some((before, after)) = before.zip(after) {
        for (resource, rise) in COUNTED.into_iter().zip(after.minus(before).0) {
            resources[resource] = rise.try_into().ok();
        }
    }
    resources
}

pub(crate) fn of_worker(Readings { status, io, is_peak_reset }: Readings) -> Resources {
    let [before, after] = status.map(|text| Status::from_buf_read(text.as_bytes()).ok());
    let resident_kib = before.and_then(|status| status.vmrss).filter(|_| is_peak_reset);
    let peak_kib = after.and_then(|status| status.vmhwm);
    let mut resources =
        io_between(IoCounters::after_reading(io[0].as_bytes()), IoCounters::parse(io[1].as_bytes()));
    resources[Resource::MaxRss] = peak_kib.map(|kib| kib * 1024);
    resources[Resource::Used] =
        peak_kib.zip(resident_kib).map(|(peak, resident)| peak.saturating_sub(resident) * 1024);
    resources
}
