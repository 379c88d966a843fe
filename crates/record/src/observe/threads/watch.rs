//! Tells whether a thread runs or waits, from `/proc`.

use std::ops::Range;

use tare_sys::proc::{ProcFile, is_gone};
use tare_wire::record::Registers;

use crate::clock::Clock;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// On a core, or queueing for one.
    Running,
    /// Waiting, and it has run since the last poll. `call` is missing without the right to see it.
    Parked {
        call: Option<BlockedCall>,
    },
    StillParked,
    Gone,
    /// Its `/proc` files cannot be opened, as in another PID namespace.
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub struct BlockedCall {
    pub registers: Registers,
    /// Missing where it waits outside a system call, as for a page.
    pub number: Option<i64>,
    pub arguments: [u64; 6],
}

impl BlockedCall {
    pub fn futex(&self) -> Option<u64> {
        (self.number == Some(libc::SYS_futex)).then_some(self.arguments[0])
    }
}

pub struct ThreadWatch {
    folder: String,
    schedstat: Option<ProcFile>,
    status: Status,
    /// The scheduler's counters when the thread was last found waiting.
    parked_at: Option<[u64; 3]>,
    /// A process's first thread stays listed after its end, until the parent has waited for it.
    may_be_zombie: bool,
    /// Its wait was found by two polls.
    is_confirmed: bool,
    /// The last reading of those counters, and the moment before it.
    reading: Option<([u64; 3], u64)>,
    /// One that the next poll is to use.
    early_reading: Option<([u64; 3], u64)>,
    /// Since when it has been ready without getting a core.
    starved: Range<u64>,
    /// What the last poll added to its time in the queue.
    pub queued: Option<Queued>,
}

pub struct Queued {
    /// The moments of the readings themselves, since on a full machine a poll may be held up halfway.
    pub seen: Range<u64>,
    pub queued_ns: u64,
    pub spells: u64,
}

enum Status {
    /// Needs the same rights as reading the process's memory.
    Syscall(ProcFile),
    Stat(ProcFile),
    Unreadable {
        is_missing: bool,
    },
}

impl ThreadWatch {
    pub fn open(pid: u32, tid: u32) -> Self {
        let folder = format!("/proc/{pid}/task/{tid}");
        let schedstat = ProcFile::open(format!("{folder}/schedstat")).ok();
        let status =
            ProcFile::open(format!("{folder}/syscall")).map_or_else(|_| stat(&folder), Status::Syscall);
        Self {
            folder,
            schedstat,
            status,
            parked_at: None,
            may_be_zombie: pid == tid,
            is_confirmed: false,
            reading: None,
            early_reading: None,
            starved: 0..0,
            queued: None,
        }
    }

    /// Its queueing counts from a moment at which it had these counters.
    pub fn count_from(&mut self, counters: [u64; 3], time_ns: u64) {
        self.reading = Some((counters, time_ns));
    }

    /// Its queueing until the next poll does not count.
    pub fn skip_queueing(&mut self) {
        self.reading = None;
    }

    /// Those of the last poll.
    pub fn last_counters(&self) -> Option<[u64; 3]> {
        self.reading.map(|(counters, _)| counters).filter(|counters| counters[2] > 0)
    }

    pub fn has_counters(&self) -> bool {
        self.reading.is_some_and(|(counters, _)| counters[2] > 0)
    }

    /// The kernel counts a spell in the queue when it ends, which is too late for a thread's last.
    pub fn unfinished_spell(&self) -> Option<Queued> {
        // The counters of a thread that runs move with the kernel's tick.
        const LONGEST_TICK_NS: u64 = 10_000_000;
        let queued_ns = self.starved.end - self.starved.start;
        (queued_ns > LONGEST_TICK_NS).then(|| Queued { seen: self.starved.clone(), queued_ns, spells: 1 })
    }

    /// It was gone before the first poll, or its id is of another PID namespace.
    pub fn is_missing(&self) -> bool {
        matches!(self.status, Status::Unreadable { is_missing: true })
    }

    pub fn is_parked(&self) -> bool {
        self.parked_at.is_some()
    }

    /// In place of a poll, for a parked thread that is known not to have run.
    pub fn sleep_on(&mut self, now_ns: u64) -> State {
        self.reading.iter_mut().for_each(|reading| reading.1 = now_ns);
        State::StillParked
    }

    pub fn read_early(&mut self, now_ns: u64) {
        self.early_reading = self.counters().map(|counters| (counters, now_ns));
    }

    pub fn poll(&mut self, clock: Clock) -> State {
        // Read before the state, so that a thread which moves in between is read again next time.
        let (read_ns, counters) = match self.early_reading.take() {
            Some((counters, read_ns)) => (read_ns, Some(counters)),
            None => (clock.now_ns(), self.counters()),
        };
        let earlier = counters.and_then(|counters| self.reading.replace((counters, read_ns)));
        if let Some(([_, all_ns, all_spells], ([_, earlier_ns, spells], since_ns))) = counters.zip(earlier)
            && all_ns > earlier_ns
        {
            let (queued_ns, spells) = (all_ns - earlier_ns, all_spells.saturating_sub(spells).max(1));
            self.queued = Some(Queued { seen: since_ns..clock.now_ns(), queued_ns, spells });
        }
        if counters.is_some() && counters == self.parked_at {
            // For a moment after its last switch, a thread that has ended looks blocked, and its counters never move again.
            let is_doubtful = self.may_be_zombie && !std::mem::replace(&mut self.is_confirmed, true);
            if !is_doubtful || self.read_state() != State::Gone {
                return State::StillParked;
            }
        }
        self.is_confirmed = false;
        let state = self.read_state();
        self.parked_at = counters.filter(|_| matches!(state, State::Parked { .. }));
        let has_stood_still = counters.is_some() && counters == earlier.map(|(counters, _)| counters);
        match state {
            State::Running if has_stood_still => self.starved.end = read_ns,
            State::Gone if counters.is_none() => {}
            _ => self.starved = read_ns..read_ns,
        }
        state
    }

    /// Its time on a core, its time in the queue, and its spells.
    pub fn counters(&self) -> Option<[u64; 3]> {
        self.schedstat.as_ref()?.counters()
    }

    fn read_state(&mut self) -> State {
        match &self.status {
            Status::Syscall(file) => match file.numbers() {
                Ok(fields) => from_syscall(fields),
                Err(error) if is_gone(&error) => State::Gone,
                Err(_) => {
                    self.status = stat(&self.folder);
                    self.read_state()
                }
            },
            Status::Stat(file) => file.read(&mut [0; 512]).map_or(State::Gone, from_stat),
            Status::Unreadable { .. } => State::Unknown,
        }
    }
}

fn stat(folder: &str) -> Status {
    ProcFile::open(format!("{folder}/stat"))
        .map_or_else(|error| Status::Unreadable { is_missing: is_gone(&error) }, Status::Stat)
}

/// The file holds `running`, or `-1 SP IP` outside a system call, or the call, six arguments, `SP IP`.
fn from_syscall(fields: [Option<u64>; 9]) -> State {
    let (sp, ip, number, arguments) = match fields {
        [Some(number), arguments @ .., Some(sp), Some(ip)] => {
            (sp, ip, Some(number as i64), arguments.map(Option::unwrap_or_default))
        }
        [None, Some(sp), Some(ip), ..] => (sp, ip, None, [0; _]),
        _ => return State::Running,
    };
    if ip == 0 {
        return State::Gone;
    }
    State::Parked { call: Some(BlockedCall { registers: Registers { ip, sp, bp: 0 }, number, arguments }) }
}

fn from_stat(line: &[u8]) -> State {
    // The name before the state may hold anything, brackets included.
    match line.iter().rposition(|&byte| byte == b')').and_then(|end| line.get(end + 2)) {
        Some(b'R') => State::Running,
        Some(b'Z' | b'X') | None => State::Gone,
        Some(_) => State::Parked { call: None },
    }
}

#[cfg(test)]
mod tests {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    use super::*;

    #[test]
    fn a_child_that_looked_blocked_as_it_ended_is_found_gone() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        waitid(WaitId::Pid(Pid::from_child(&child)), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        let mut watch = ThreadWatch::open(child.id(), child.id());
        watch.parked_at = watch.counters();
        let state = watch.poll(Clock::start());
        child.wait().unwrap();
        assert!(state == State::Gone);
    }
}
