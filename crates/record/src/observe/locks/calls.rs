//! Tells what a system call other than a futex waits for, and which process has that.

use std::os::unix::fs::FileTypeExt;

use rustc_hash::FxHashMap;
use tare_core::model::{WaitKind, WaitsFor};
use tare_sys::descriptors::{self, Socket, Table};
use tare_sys::sockets::{Peer, Tables};
use tare_sys::{holders, proc};

use super::only;
use crate::observe::threads::{BlockedCall, polled};

/// Of one wait for several.
const MOST_DESCRIPTORS: usize = 32;

/// What one dump has learnt of the processes and sockets around.
#[derive(Default)]
pub struct Neighbours {
    /// Those that may have a pipe's other end. Searching the whole machine could take seconds.
    family: Vec<u32>,
    files: Option<Vec<(u32, i32, String)>>,
    /// By process and table.
    peers: FxHashMap<(u32, Table), FxHashMap<u64, Peer>>,
}

impl Neighbours {
    /// The first is the ancestor of the rest.
    pub fn new(family: Vec<u32>) -> Self {
        Self { family, ..Self::default() }
    }

    /// `shares_ids` says that the process means the same by an id as tare does.
    pub(super) fn awaited(&mut self, pid: u32, shares_ids: bool, call: &BlockedCall) -> Option<WaitsFor> {
        use libc::*;
        let [first, second, ..] = call.arguments.map(|argument| argument as i32);
        let child = |id: i32| match u32::try_from(id) {
            Ok(id @ 1..) if shares_ids => Some(id),
            Ok(id @ 1..) => holders::children(pid).into_iter().find(|&it| inner_id(it) == Some(id)),
            _ => only(holders::children(pid).into_iter()),
        };
        #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
        Some(match tare_sys::newest_form(call.number?) {
            SYS_nanosleep | SYS_clock_nanosleep => WaitsFor::new(WaitKind::Timer, "a timer"),
            SYS_rt_sigsuspend | SYS_rt_sigtimedwait => WaitsFor::new(WaitKind::Timer, "a signal"),
            SYS_wait4 => end_of(child(first)),
            SYS_waitid if first as idtype_t == P_PIDFD => end_of(holders::process_behind(pid, second)),
            SYS_waitid => end_of(child(if first as idtype_t == P_PID { second } else { 0 })),
            SYS_flock => file_lock(pid, first)?,
            SYS_fcntl if matches!(second, F_SETLKW | F_OFD_SETLKW) => file_lock(pid, first)?,
            SYS_accept | SYS_accept4 => WaitsFor::new(WaitKind::Socket, "a new connection"),
            SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg | SYS_write | SYS_writev
            | SYS_sendto | SYS_sendmsg | SYS_sendfile | SYS_connect => self.descriptor(pid, first)?,
            SYS_ppoll | SYS_pselect6 => self.any_of(pid, polled(pid, call))?,
            SYS_epoll_pwait | SYS_epoll_pwait2 => self.any_of(pid, descriptors::watched(pid, first))?,
            _ => return None,
        })
    }

    fn any_of(&mut self, pid: u32, mut all: Vec<i32>) -> Option<WaitsFor> {
        all.sort_unstable();
        all.dedup();
        all.retain(|&descriptor| descriptor >= 0);
        let mut waits_for = match all[..] {
            [] => WaitsFor::new(WaitKind::Timer, "a timer"),
            [descriptor] => self.descriptor(pid, descriptor)?,
            _ => {
                let kinds: Vec<_> =
                    all.iter().take(MOST_DESCRIPTORS).filter_map(|&it| kind(pid, it)).collect();
                let kind = [WaitKind::Socket, WaitKind::Pipe].into_iter().find(|it| kinds.contains(it))?;
                WaitsFor::new(kind, format!("any of {} descriptors", all.len()))
            }
        };
        // Such a call mostly has a timeout, and another thread may add to what it watches.
        waits_for.is_endless = false;
        Some(waits_for)
    }

    fn descriptor(&mut self, pid: u32, descriptor: i32) -> Option<WaitsFor> {
        let kind = kind(pid, descriptor)?;
        Some(match kind {
            WaitKind::Socket => match self.peer(pid, descriptor) {
                Some(Peer::Named(peer)) => WaitsFor::new(kind, format!("a socket to {peer}")),
                Some(Peer::Client) => WaitsFor::new(kind, "a client's socket"),
                _ => WaitsFor::new(kind, "a socket"),
            },
            WaitKind::Pipe => self.pipe(pid, descriptor)?,
            WaitKind::Process => end_of(holders::process_behind(pid, descriptor)),
            _ => WaitsFor::new(kind, "a timer"),
        })
    }

    fn peer(&mut self, pid: u32, descriptor: i32) -> Option<Peer> {
        let socket = Socket::at(pid, descriptor)?;
        match socket.table(pid)? {
            Table::Unix => Tables::of(pid)?.unix_peer(socket.inode),
            table => {
                let read = || Tables::of(pid)?.tcp_peers(table == Table::Tcp6);
                let peers =
                    self.peers.entry((pid, table)).or_insert_with(|| read().into_iter().flatten().collect());
                peers.get(&socket.inode).cloned()
            }
        }
    }

    fn pipe(&mut self, pid: u32, descriptor: i32) -> Option<WaitsFor> {
        let (name, access) = (holders::target(pid, descriptor)?, holders::access(pid, descriptor)?);
        let files = self.files.get_or_insert_with(|| {
            // A shell's pipeline joins siblings.
            let parent = self.family.first().and_then(|&it| proc::stat(it)).map(|it| it.ppid as u32);
            let mut all = [self.family.clone(), parent.map(holders::children).unwrap_or_default()].concat();
            all.extend(parent);
            all.sort_unstable();
            all.dedup();
            let of = |pid| holders::open_files(pid).into_iter().map(move |(it, name)| (pid, it, name));
            all.into_iter().flat_map(of).collect()
        });
        let is_other_end = |(pid, it, target): &&(u32, i32, String)| {
            *target == name && holders::access(*pid, *it).is_some_and(|other| other != access)
        };
        let mut others: Vec<_> = files.iter().filter(is_other_end).map(|file| file.0).collect();
        others.dedup();
        // Anyone may yet open one that has a path.
        let is_named = name.starts_with('/');
        let detail = match access {
            libc::O_WRONLY => "room in",
            _ => "data from",
        };
        let detail = format!("{detail} {}", if is_named { &name } else { "a pipe" });
        let mut waits_for = held_by(WaitsFor::new(WaitKind::Pipe, detail), only(others.into_iter()));
        // A process that has both ends writes to itself from a signal's handler, or has given one away.
        waits_for.is_endless &= !is_named && waits_for.holder_pid != Some(pid);
        Some(waits_for)
    }
}

fn kind(pid: u32, descriptor: i32) -> Option<WaitKind> {
    let (target, file) = (holders::target(pid, descriptor)?, holders::metadata(pid, descriptor)?.file_type());
    Some(match target.as_str() {
        _ if file.is_socket() => WaitKind::Socket,
        _ if file.is_fifo() => WaitKind::Pipe,
        "anon_inode:[timerfd]" => WaitKind::Timer,
        _ => holders::process_behind(pid, descriptor).map(|_| WaitKind::Process)?,
    })
}

fn inner_id(pid: u32) -> Option<u32> {
    Some(*proc::status(pid)?.nspid?.last()? as u32)
}

fn end_of(child: Option<u32>) -> WaitsFor {
    let detail =
        child.map_or("the end of a child process".to_owned(), |pid| format!("the end of process {pid}"));
    held_by(WaitsFor::new(WaitKind::Process, detail), child)
}

fn file_lock(pid: u32, descriptor: i32) -> Option<WaitsFor> {
    let detail = format!("a lock on {}", holders::target(pid, descriptor)?);
    Some(held_by(WaitsFor::new(WaitKind::FileLock, detail), holders::file_lock_holder(pid, descriptor)))
}

/// Any thread of a process could end the wait, so a thread is named only if it is alone.
fn held_by(waits_for: WaitsFor, holder_pid: Option<u32>) -> WaitsFor {
    let holder_tid = holder_pid.and_then(|pid| only(proc::threads(pid)));
    WaitsFor { holder_pid, holder_tid, is_endless: holder_tid.is_some(), ..waits_for }
}
