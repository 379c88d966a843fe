//! Adds up the memory of several processes, so that pages which they share count once.
//!
//! A forked child starts with nothing of its own. What it has copied since shows only in the kernel's proportional
//! figures, which take about 10 ms a GiB to read. So a thread of their own reads them, now and then.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};

use rustc_hash::FxHashMap;
use tare_sys::proc::{ProcFile, is_gone};

use crate::clock::{aged, thread_cpu_ns};
use crate::event::ImageId;
use crate::observe::YOUNG_NS;
use tare_sys::pages::page_bytes;

/// The rest after a reading is this many times as long as it took: while processes come or grow, and else at last.
const REST_FACTOR: u64 = 50;
const CALM_REST_FACTOR: u64 = 4000;
const SHORTEST_REST_NS: u64 = 30_000_000;
/// Less of a change than this part of the whole can wait.
const NOTABLE_PARTS: u64 = 100;
/// The processes' page faults are counted this seldom, at last.
const FAULTS_NS: u64 = 1_000_000_000;

/// One process at one moment.
#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub image: ImageId,
    pub pid: u32,
    /// Anonymous memory that is not mapped as shared.
    pub private_bytes: u64,
    pub shared_bytes: u64,
    pub file_bytes: u64,
    /// What it had from its parent when it was forked.
    pub inherited_bytes: u64,
    /// Of the memory that it shares with tare.
    pub own_bytes: u64,
}

#[derive(Default)]
struct Reading {
    /// How far the sum of the processes' private memory overstates it.
    excess_bytes: u64,
    /// What each had in common with others, and so no longer adds to that once it has gone.
    common_bytes: FxHashMap<ImageId, u64>,
    shared_bytes: u64,
}

/// An answer comes with the CPU time that it took.
type Channels = (Sender<Vec<Resident>>, Receiver<(Option<Reading>, u64)>);

#[derive(Default)]
pub struct Sharing {
    last: Reading,
    thread: Option<Channels>,
    is_reading: bool,
    /// Some process has run since the last reading began.
    is_stale: bool,
    /// The processes as they were then, and their page faults.
    asked: (FxHashMap<ImageId, u64>, u64),
    /// When its answer came, and what it took.
    answered_ns: u64,
    cost_ns: u64,
    faults_due_ns: u64,
}

impl Sharing {
    /// The whole program's anonymous memory. Whatever has changed since the last reading makes this too low, and
    /// never too high, so it does not invent a peak.
    pub fn whole(&self, processes: &[Resident]) -> u64 {
        let sum = |bytes: &dyn Fn(&Resident) -> u64| processes.iter().map(bytes).fold(0, u64::saturating_add);
        let most = |bytes: fn(&Resident) -> u64| processes.iter().map(bytes).max().unwrap_or(0);
        let common = |process: &Resident| self.last.common_bytes.get(&process.image).copied();
        let gone =
            self.last.common_bytes.values().sum::<u64>() - sum(&|process| common(process).unwrap_or(0));
        let forked = sum(&|process| if common(process).is_none() { process.inherited_bytes } else { 0 });
        let excess = self.last.excess_bytes.saturating_sub(gone).saturating_add(forked);
        let private = sum(&|process| process.private_bytes).saturating_sub(excess);
        let shared = sum(&|process| process.shared_bytes).min(self.last.shared_bytes);
        private.max(most(|process| process.private_bytes)) + shared.max(most(|process| process.shared_bytes))
    }

    pub fn refresh(&mut self, processes: &[Resident], (now_ns, has_run): (u64, bool)) {
        self.is_stale |= has_run || self.thread.is_none();
        if let Some((reading, cost_ns)) = self.thread.as_ref().and_then(|thread| thread.1.try_recv().ok()) {
            reading.into_iter().for_each(|reading| self.last = reading);
            (self.is_reading, self.answered_ns, self.cost_ns) = (false, self.answered_ns + cost_ns, cost_ns);
        }
        let may_share = |process: &Resident| process.inherited_bytes > 0 || process.shared_bytes > 1 << 20;
        let is_wanted =
            !self.is_reading && self.is_stale && processes.len() > 1 && processes.iter().any(may_share);
        if is_wanted && self.is_due(processes, now_ns) {
            self.thread = self.thread.take().or_else(|| start().ok());
            self.is_reading =
                self.thread.as_ref().is_some_and(|thread| thread.0.send(processes.to_vec()).is_ok());
            self.asked =
                (processes.iter().map(|it| (it.image, it.anonymous_bytes())).collect(), faults(processes));
            (self.is_stale, self.answered_ns) = (false, now_ns);
        }
    }

    /// What processes have in common changes only as they come, go, grow or shrink, or copy a page in a fault.
    fn is_due(&mut self, processes: &[Resident], now_ns: u64) -> bool {
        let rested_ns = now_ns.saturating_sub(self.answered_ns);
        if self.thread.is_some() && rested_ns < SHORTEST_REST_NS.max(REST_FACTOR * self.cost_ns) {
            return false;
        }
        let notable_bytes = self.whole(processes) / NOTABLE_PARTS;
        let change = |it: &Resident| Some(self.asked.0.get(&it.image)?.abs_diff(it.anonymous_bytes()));
        let changed_bytes: Option<u64> = processes.iter().map(change).sum();
        if now_ns < YOUNG_NS
            || rested_ns >= aged([0, CALM_REST_FACTOR], now_ns) * self.cost_ns
            || processes.len() != self.asked.0.len()
            || changed_bytes.is_none_or(|bytes| bytes > notable_bytes)
        {
            return true;
        }
        now_ns >= self.faults_due_ns && {
            self.faults_due_ns = now_ns + aged([0, FAULTS_NS], now_ns);
            faults(processes).abs_diff(self.asked.1) * page_bytes() > notable_bytes
        }
    }
}

impl Resident {
    fn anonymous_bytes(&self) -> u64 {
        self.private_bytes + self.shared_bytes
    }
}

fn faults(processes: &[Resident]) -> u64 {
    processes.iter().filter_map(|process| Some(tare_sys::proc::stat(process.pid)?.minflt)).sum()
}

/// The thread ends with its channel.
fn start() -> io::Result<Channels> {
    let ((ask, asked), (answer, answers)) = (mpsc::channel::<Vec<Resident>>(), mpsc::channel());
    std::thread::Builder::new().name("tare-sharing".into()).spawn(move || {
        for processes in &asked {
            let (before_ns, reading) = (thread_cpu_ns(), read(&processes));
            _ = answer.send((reading, thread_cpu_ns() - before_ns));
        }
    })?;
    Ok((ask, answers))
}

/// `None` without the right to read them all.
fn read(processes: &[Resident]) -> Option<Reading> {
    let mapped_pages = |process: &Resident| {
        let statm = ProcFile::open(format!("/proc/{}/statm", process.pid));
        statm.and_then(|statm| statm.numbers::<3>()).ok().and_then(|pages| pages[2]).unwrap_or(0)
    };
    let (mut reading, mapped_before) =
        (Reading::default(), Vec::from_iter(processes.iter().map(mapped_pages)));
    for process in processes {
        let text = match std::fs::read(format!("/proc/{}/smaps_rollup", process.pid)) {
            Err(error) if is_gone(&error) => continue,
            text => text.ok()?,
        };
        let field = |name| tare_sys::proc::field_bytes(&text, name);
        let anonymous_bytes = field("Anonymous:")?;
        reading.excess_bytes += anonymous_bytes.saturating_sub(field("Pss_Anon:")?);
        reading.shared_bytes += field("Pss_Shmem:")?.saturating_sub(process.own_bytes);
        reading.common_bytes.insert(process.image, anonymous_bytes.saturating_sub(field("Private_Dirty:")?));
    }
    // A page that a process took up or let go of meanwhile may have been counted more than once.
    let moved =
        processes.iter().zip(mapped_before).map(|(process, before)| mapped_pages(process).abs_diff(before));
    reading.shared_bytes = reading.shared_bytes.saturating_sub(moved.sum::<u64>() * page_bytes());
    Some(reading)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn family(children: std::ops::Range<ImageId>, private_bytes: u64) -> Vec<Resident> {
        let child = |image| Resident { image, private_bytes, inherited_bytes: 200, ..Resident::default() };
        children.map(child).chain([Resident { private_bytes: 200, ..Resident::default() }]).collect()
    }

    #[test]
    fn children_add_only_what_is_their_own() {
        let mut sharing = Sharing::default();
        assert_eq!(sharing.whole(&family(1..4, 210)), 230);
        // Each has copied 50 of the pages that it inherited.
        let common_bytes = (0..4).map(|image| (image, 150)).collect();
        sharing.last = Reading { excess_bytes: 450, common_bytes, shared_bytes: 0 };
        assert_eq!(sharing.whole(&family(1..4, 210)), 380);
        assert_eq!(sharing.whole(&family(2..4, 210)), 320);
        assert_eq!(sharing.whole(&family(2..5, 210)), 330);
        assert_eq!(sharing.whole(&family(0..0, 0)), 200);
    }
}
