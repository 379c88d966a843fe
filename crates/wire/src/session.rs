//! How an agent finds tare, and what it is asked to do.

use core::ffi::CStr;
use core::fmt;

/// The environment variable that holds a [`Session`].
pub const VARIABLE: &CStr = c"TARE_SESSION";

/// The one on which the agent samples. glibc keeps it for itself, so programs do not use it.
pub const SIGNAL: i32 = 33;

/// Where launchers give a process its rank.
pub const RANK_VARIABLES: [&CStr; 4] = [c"RANK", c"OMPI_COMM_WORLD_RANK", c"PMI_RANK", c"SLURM_PROCID"];

/// Each agent's file name starts with this.
pub const AGENT_PREFIX: &str = "libtare-agent-";

pub const COUNT_CALLS: u64 = 1;
pub const COUNT_MEMORY: u64 = 1 << 1;
pub const COUNT_IO: u64 = 1 << 2;
/// Measure nothing until the program calls `tare_agent_resume`.
pub const GATED: u64 = 1 << 3;
/// Track small blocks exactly, and not by sampling.
pub const EVERY_ALLOCATION: u64 = 1 << 4;
/// Begun by `tare.profile()`. Such a recording gives way in a child that starts one of its own.
pub const FROM_INSIDE: u64 = 1 << 5;
/// Beside [`COUNT_MEMORY`], which is far lighter without.
pub const COUNT_COPIES: u64 = 1 << 6;
/// In the timed run.
pub const COUNT_REQUESTS: u64 = 1 << 7;
/// The flags from this bit on hold one more than the number of seccomp filters that tare runs under, if that is known.
pub const FILTERS_SHIFT: u32 = 32;

/// From the text of `/proc/PID/status`. Before Linux 5.9 that tells only whether there is any.
pub fn seccomp_filters(status: &[u8]) -> Option<u64> {
    let field = |name: &[u8]| {
        let value = status.rsplit(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name))?;
        str::from_utf8(value).ok()?.parse::<u64>().ok()
    };
    field(b"Seccomp_filters:\t").or_else(|| Some(field(b"Seccomp:\t")?.min(1)))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Session {
    /// Names the abstract socket, which every local user can see.
    pub socket: u64,
    /// Shows that a connection comes from a process that tare started.
    pub token: u64,
    pub flags: u64,
}

impl Session {
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(':').map(|part| u64::from_str_radix(part, 16).ok());
        Some(Self { socket: numbers.next()??, token: numbers.next()??, flags: numbers.next()?? })
    }

    pub fn socket_name(&self) -> [u8; 21] {
        let mut name = *b"tare-0000000000000000";
        for (place, digit) in name.iter_mut().skip(5).enumerate() {
            *digit = b'a' + (self.socket >> (4 * place)) as u8 % 16;
        }
        name
    }

    pub fn filters(&self) -> Option<u64> {
        (self.flags >> FILTERS_SHIFT).checked_sub(1)
    }

    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }
}

impl fmt::Display for Session {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:x}:{:x}:{:x}", self.socket, self.token, self.flags)
    }
}
