//! What the kernel says of processes, mostly under `/proc`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use procfs::process::{Stat, Status};
use procfs::{FromBufRead, FromRead};

/// A small file that is kept open, which is several times quicker, and stays tied to its process.
pub struct ProcFile(File);

impl ProcFile {
    pub fn open(path: String) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    pub fn read<'a>(&self, line: &'a mut [u8]) -> io::Result<&'a [u8]> {
        self.0.read_at(line, 0).map(|length| &line[..length])
    }

    /// The first fields, each decimal or hexadecimal. One that is missing or is no number reads as `None`.
    pub fn numbers<const N: usize>(&self) -> io::Result<[Option<u64>; N]> {
        let mut line = [0; 512];
        let mut fields = str::from_utf8(self.read(&mut line)?).unwrap_or_default().split_ascii_whitespace();
        Ok(std::array::from_fn(|_| {
            let field = fields.next()?;
            field
                .strip_prefix("0x")
                .map_or_else(|| field.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
        }))
    }

    /// Of a thread's `schedstat`: its time on a core, its time in the queue, and its spells. Nothing on a kernel that
    /// does not count them.
    pub fn counters(&self) -> Option<[u64; 3]> {
        let [ran_ns, queued_ns, spells] = self.numbers().ok()?;
        Some([ran_ns?, queued_ns?, spells.filter(|&spells| spells > 0)?])
    }
}

pub fn stat(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

/// Of a process, a thread, or `self`.
pub fn status(id: impl std::fmt::Display) -> Option<Status> {
    let text = std::fs::read(format!("/proc/{id}/status")).ok()?;
    Status::from_buf_read(String::from_utf8_lossy(&text).as_bytes()).ok()
}

/// Whether it has executed no program since it was forked.
pub fn is_fork(stat: &Stat) -> bool {
    stat.flags & libc::PF_FORKNOEXEC as u32 != 0
}

pub fn processes() -> impl Iterator<Item = u32> {
    ids_in("/proc".to_owned())
}

pub fn threads(pid: u32) -> impl Iterator<Item = u32> {
    ids_in(format!("/proc/{pid}/task"))
}

fn ids_in(folder: String) -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The end of a child, with the totals of all that it waited for.
pub struct Reaped {
    /// Minus the signal's number, if one ended it.
    pub exit_code: i32,
    pub cpu_s: f64,
    pub max_rss_bytes: u64,
    pub page_faults: u64,
}

/// Waits for a child.
pub fn reap(pid: u32) -> Option<Reaped> {
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and both results are writable.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid as libc::pid_t, &mut status, 0, &mut usage), usage)
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    (reaped > 0).then(|| Reaped {
        exit_code: if libc::WIFSIGNALED(status) {
            -libc::WTERMSIG(status)
        } else {
            libc::WEXITSTATUS(status)
        },
        cpu_s: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        max_rss_bytes: usage.ru_maxrss as u64 * 1024,
        page_faults: (usage.ru_minflt + usage.ru_majflt) as u64,
    })
}

pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT))
}

/// A figure from a file in `/proc` whose lines are a name and a number of KiB.
pub fn field_bytes(text: &[u8], name: &str) -> Option<u64> {
    let line = text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name.as_bytes()))?;
    Some(str::from_utf8(line).ok()?.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
