//! Tells whether a thread runs or waits, from `/proc`.

use std::ops::Range;

use tare_wire::record::Registers;

use super::Clock;
use super::remote::{ProcFile, is_gone};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// On a core, or queueing for one.
    Running,
    /// Waiting, and it has run since the last look. `call` is missing without the right to see it.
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
    pub futex: Option<u64>,
}

pub struct ThreadWatch {
    folder: String,
    schedstat: Option<ProcFile>,
    status: Status,
    /// The scheduler's counters when the thread was last found waiting.
    parked_at: Option<[Option<u64>; 3]>,
    /// All the time that it has been queued for a core, and the moment before that was read.
    queue: Option<(u64, u64)>,
    /// What the last look added to that.
    pub queued: Option<Queued>,
}

pub struct Queued {
    /// The moments of the readings themselves, since on a full machine a look may be held up halfway.
    pub seen: Range<u64>,
    pub queued_ns: u64,
}

enum Status {
    /// Needs the same rights as reading the process's memory.
    Syscall(ProcFile),
    Stat(ProcFile),
    Unreadable,
}

impl ThreadWatch {
    pub fn open(pid: u32, tid: u32) -> Self {
        let folder = format!("/proc/{pid}/task/{tid}");
        let schedstat = ProcFile::open(format!("{folder}/schedstat")).ok();
        let status =
            ProcFile::open(format!("{folder}/syscall")).map_or_else(|_| stat(&folder), Status::Syscall);
        Self { folder, schedstat, status, parked_at: None, queue: None, queued: None }
    }

    pub fn name(&self) -> Option<String> {
        let name = std::fs::read(format!("{}/comm", self.folder)).ok()?;
        Some(String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned())
    }

    /// With a clock, it also notes how long the thread was queued.
    pub fn look(&mut self, clock: Option<Clock>) -> State {
        // A kernel without scheduler statistics reports zeros.
        let counters = || self.schedstat.as_ref()?.numbers().ok().filter(|counters| counters[2] != Some(0));
        // Read before the state, so that a thread which moves in between is read again next time.
        let (read_ns, before) = (clock.map(Clock::now_ns), counters());
        if let (Some(clock), Some(read_ns), Some([_, Some(all_ns), _])) = (clock, read_ns, before)
            && let Some((earlier_ns, since_ns)) = self.queue.replace((all_ns, read_ns))
            && all_ns > earlier_ns
        {
            self.queued = Some(Queued { seen: since_ns..clock.now_ns(), queued_ns: all_ns - earlier_ns });
        }
        if before.is_some() && before == self.parked_at {
            return State::StillParked;
        }
        let state = self.read_state();
        self.parked_at = before.filter(|_| matches!(state, State::Parked { .. }));
        state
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
            Status::Stat(file) => file.read(&mut [0; _]).map_or(State::Gone, from_stat),
            Status::Unreadable => State::Unknown,
        }
    }
}

fn stat(folder: &str) -> Status {
    ProcFile::open(format!("{folder}/stat")).map_or(Status::Unreadable, Status::Stat)
}

/// The file holds `running`, or `-1 SP IP` outside a system call, or the call, six arguments, `SP IP`.
fn from_syscall(fields: [Option<u64>; 9]) -> State {
    let (sp, ip, futex) = match fields {
        [Some(call), address, .., Some(sp), Some(ip)] => {
            (sp, ip, address.filter(|_| call == libc::SYS_futex as u64))
        }
        [None, Some(sp), Some(ip), ..] => (sp, ip, None),
        _ => return State::Running,
    };
    if ip == 0 {
        return State::Gone;
    }
    State::Parked { call: Some(BlockedCall { registers: Registers { ip, sp, bp: 0 }, futex }) }
}

fn from_stat(line: &[u8]) -> State {
    // The name before the state may hold anything, brackets included.
    match line.iter().rposition(|&byte| byte == b')').and_then(|end| line.get(end + 2)) {
        Some(b'R') => State::Running,
        Some(b'Z' | b'X') | None => State::Gone,
        Some(_) => State::Parked { call: None },
    }
}
