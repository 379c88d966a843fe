//! Follows the whole program's memory: what its blocks hold, and the moment at which it held the most.

mod arenas;
mod ledger;
mod sharing;
mod timeline;
mod usage;

use tare_sys::limits;

use self::sharing::{Resident, Sharing};
pub use self::timeline::Timeline;
pub use self::usage::{End, Usage};
use crate::clock::Throttle;
use crate::event::{CountEvent, ImageId, Peaks};

/// The peak's parts are read anew when it has risen by this part.
const RISE_DIVISOR: u64 = 100;
/// Blocks are read about this many times over a long run.
const READINGS: u64 = 2000;

/// A moment at which the program may have held the most.
#[derive(Clone, Copy, Default)]
struct Height {
    bytes: u64,
    /// The image whose agent caught it between two readings.
    caught_by: Option<ImageId>,
    /// The parts may be read later, and images that have begun since then have none.
    newest: ImageId,
}

#[derive(Default)]
pub struct Memory {
    pub peaks: Option<Peaks>,
    has_ledgers: bool,
    limit_bytes: Option<u64>,
    sharing: Sharing,
    /// The peak whose parts were sent last, and a later one that an agent caught, whose parts can wait.
    sent_bytes: u64,
    unsent: Option<Height>,
    sent_blocks_bytes: u64,
    peaks_sent: u64,
    blocks_read_ns: u64,
    /// For the parts of peaks, the blocks and the arenas.
    throttles: (Throttle<20, 20>, Throttle<100, 20>, Throttle<20, 20>),
}

impl Memory {
    /// `pid` is in the cgroups whose limits hold.
    pub fn new(has_ledgers: bool, pid: u32) -> Self {
        Self { has_ledgers, limit_bytes: limits::memory_bytes(pid), ..Self::default() }
    }

    /// Follows a reading of each image's usage. Returns the most anonymous memory since the last, and the mapped files.
    /// What it leaves in `events` must wait until the rings have been drained once more.
    pub fn follow(
        &mut self,
        usages: &mut [&mut Usage],
        (now_ns, has_run): (u64, bool),
        events: &mut Vec<(ImageId, CountEvent)>,
    ) -> Option<(u64, u64)> {
        let processes: Vec<Resident> = usages.iter().filter_map(|usage| usage.resident).collect();
        self.sharing.refresh(&processes, (now_ns, has_run));
        let now = Height { bytes: self.sharing.whole(&processes), caught_by: None, newest: ImageId::MAX };
        let caught = self.caught(usages);
        if self.has_ledgers {
            self.read_ledgers(usages, now_ns, now, caught, events);
        }
        let bytes = caught.map_or(0, |caught| caught.bytes).max(now.bytes);
        (bytes > 0).then_some(())?;
        let most = |bytes: fn(&Resident) -> u64| processes.iter().map(bytes).max().unwrap_or(0);
        // Processes mostly map the same files.
        let file_bytes = most(|process| process.file_bytes);
        let alive = usages.iter().filter(|usage| usage.resident.is_some());
        let heaps = alive.map(|usage| usage.heap_bytes());
        let peaks = self.peaks.get_or_insert(Peaks { limit_bytes: self.limit_bytes, ..Peaks::default() });
        let largest_bytes = most(|process| process.private_bytes + process.shared_bytes + process.file_bytes);
        peaks.largest_process_bytes = peaks.largest_process_bytes.max(largest_bytes);
        peaks.anonymous_bytes = peaks.anonymous_bytes.max(bytes);
        peaks.file_bytes = peaks.file_bytes.max(file_bytes);
        peaks.heap_bytes = peaks.heap_bytes.max(heaps.fold(0, u64::saturating_add));
        Some((bytes, file_bytes))
    }

    /// The highest of the peaks that agents caught since the last reading. Other processes count with the less of what
    /// they had before and after, so those that peak in turn do not add up.
    fn caught(&self, usages: &[&mut Usage]) -> Option<Height> {
        let height = |peaking: &&mut Usage| {
            let own = peaking.caught?;
            let others =
                usages.iter().filter(|other| other.image != peaking.image).filter_map(|other| other.least());
            let all: Vec<_> = others.chain([own]).collect();
            Some(Height {
                bytes: self.sharing.whole(&all),
                newest: all.iter().map(|process| process.image).max()?,
                caught_by: Some(peaking.image),
            })
        };
        usages.iter().filter_map(height).max_by_key(|height| height.bytes)
    }

    fn read_ledgers(
        &mut self,
        usages: &mut [&mut Usage],
        now_ns: u64,
        now: Height,
        caught: Option<Height>,
        events: &mut Vec<(ImageId, CountEvent)>,
    ) {
        events.extend(usages.iter().filter_map(|usage| Some((usage.image, usage.rise()?))));
        // An agent's figures are from the very moment, so they also replace a reading that was slightly higher.
        let to_beat = self.unsent.map_or(self.sent_bytes, |unsent| unsent.bytes);
        self.unsent =
            caught.filter(|caught| caught.bytes >= to_beat - to_beat / RISE_DIVISOR).or(self.unsent);
        let to_beat = self.unsent.map_or(self.sent_bytes, |unsent| unsent.bytes);
        let is_last_chance = usages.iter().any(|usage| usage.end.is_some());
        let may_send = is_last_chance || self.throttles.0.is_rested(now_ns);
        let is_highest_now = now.bytes > to_beat + to_beat / RISE_DIVISOR;
        // Before the arenas are read again, which may have been emptied since.
        if let Some(unsent) = self.unsent.take_if(|_| may_send).filter(|_| !is_highest_now) {
            self.send_parts(usages, now_ns, unsent, events);
        }
        self.throttles.2.run_if_rested(now_ns, || {
            let mut taken = usages.iter().flat_map(|usage| usage.shared_files()).collect();
            let read = |usage: &mut &mut Usage| Some((usage.image, usage.read_arenas(now_ns, &mut taken)?));
            events.extend(usages.iter_mut().filter_map(read));
        });
        if self.throttles.1.is_rested(now_ns) && now_ns >= self.blocks_read_ns + now_ns / READINGS {
            let read = |usage: &mut &mut Usage| Some((usage.image, usage.read_blocks(now_ns)?));
            self.throttles.1.run(now_ns, || events.extend(usages.iter_mut().filter_map(read)));
            self.blocks_read_ns = now_ns;
        }
        // The arenas may be read only some time after they have filled.
        let has_patches = |(_, event): &(_, CountEvent)| matches!(event, CountEvent::Arenas { patches, .. } if !patches.is_empty());
        if may_send && (is_highest_now || now.bytes >= to_beat && events.iter().any(has_patches)) {
            self.send_parts(usages, now_ns, now, events);
        }
    }

    fn send_parts(
        &mut self,
        usages: &mut [&mut Usage],
        now_ns: u64,
        height: Height,
        events: &mut Vec<(ImageId, CountEvent)>,
    ) {
        let (number, mut parts) = (self.peaks_sent + 1, Vec::new());
        let read = |usage: &mut &mut Usage| {
            Some((usage.image, usage.read_parts(number, height.caught_by == Some(usage.image))?))
        };
        let present = usages.iter_mut().filter(|usage| usage.image <= height.newest);
        self.throttles.0.run(now_ns, || parts.extend(present.filter_map(read)));
        let blocks_bytes =
            parts.iter().flat_map(|(_, parts)| &parts.blocks).map(|(_, block)| block.bytes).sum();
        // Freed memory may stay resident, so of two moments at one height the one with more in blocks says more.
        let is_same_height = height.bytes <= self.sent_bytes + self.sent_bytes / RISE_DIVISOR;
        if !is_same_height || blocks_bytes + self.sent_bytes / RISE_DIVISOR >= self.sent_blocks_bytes {
            (self.sent_bytes, self.peaks_sent) = (height.bytes, number);
            self.sent_blocks_bytes =
                if is_same_height { self.sent_blocks_bytes.max(blocks_bytes) } else { blocks_bytes };
            events
                .extend(parts.into_iter().map(|(image, parts)| (image, CountEvent::AtPeak(Box::new(parts)))));
        }
    }
}
