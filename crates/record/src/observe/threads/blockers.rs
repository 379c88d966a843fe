//! Tells what a blocked thread waits for, from its system call and the descriptors in it.

use rustc_hash::FxHashMap;
use tare_core::model::Blocker;
use tare_sys::descriptors::{self, Socket};
use tare_sys::memory::Live;

use super::watch::BlockedCall;
use crate::clock::Throttle;

/// What an epoll set watches is read again after this long, or later if it had a listener.
const FRESH_NS: [u64; 2] = [100_000_000, 10_000_000_000];
/// Of one wait. A server opens its listeners first.
const MOST_DESCRIPTORS: usize = 32;
const MOST_KNOWN: usize = 1 << 14;

#[derive(Default)]
pub struct Blockers {
    /// Whether each socket listens, by its inode.
    sockets: FxHashMap<u64, bool>,
    /// Whether each epoll descriptor watches a listener, and when that was found.
    epolls: FxHashMap<i32, (bool, u64)>,
    /// For reading the kernel's tables.
    throttle: Throttle<500, 15>,
    pub has_listened: bool,
}

impl Blockers {
    /// Nothing if it cannot be found out now, or not cheaply enough.
    pub fn of(&mut self, pid: u32, call: &BlockedCall, now_ns: u64) -> Option<Blocker> {
        let [first, _, _, fourth, ..] = call.arguments;
        let blocker = match tare_sys::newest_form(call.number.unwrap_or(-1)) {
            libc::SYS_nanosleep
            | libc::SYS_clock_nanosleep
            | libc::SYS_rt_sigsuspend
            | libc::SYS_rt_sigtimedwait => Blocker::Timer,
            libc::SYS_wait4 | libc::SYS_waitid => Blocker::Child,
            libc::SYS_futex if fourth == 0 => Blocker::Futex,
            libc::SYS_futex => Blocker::TimedFutex,
            libc::SYS_accept | libc::SYS_accept4 => Blocker::Listener,
            libc::SYS_pread64
            | libc::SYS_pwrite64
            | libc::SYS_fsync
            | libc::SYS_fdatasync
            | libc::SYS_connect => Blocker::Transfer,
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => self.of_epoll(pid, first as i32, now_ns)?,
            libc::SYS_ppoll | libc::SYS_pselect6 => self.of_polled(pid, polled(pid, call), now_ns)?,
            // It goes on with a wait that a stop broke off, and does not say which.
            libc::SYS_restart_syscall => return None,
            _ => Blocker::Other,
        };
        self.has_listened |= blocker == Blocker::Listener;
        Some(blocker)
    }

    fn of_polled(&mut self, pid: u32, polled: Vec<i32>, now_ns: u64) -> Option<Blocker> {
        let sockets = sockets_among(pid, &polled);
        let known: Option<Vec<_>> = sockets.iter().map(|it| self.sockets.get(&it.inode).copied()).collect();
        let listens = (known.map(|known| known.contains(&true))).or_else(|| {
            self.throttle.run_if_rested(now_ns, || has_listener(&mut self.sockets, pid, &sockets))
        })?;
        Some(match () {
            _ if listens => Blocker::Listener,
            _ if polled.is_empty() => Blocker::Timer,
            _ if sockets.is_empty() => Blocker::Pipes,
            _ => Blocker::Other,
        })
    }

    fn of_epoll(&mut self, pid: u32, epoll: i32, now_ns: u64) -> Option<Blocker> {
        let is_fresh =
            |&&(listens, seen_ns): &&(bool, u64)| now_ns < seen_ns + FRESH_NS[usize::from(listens)];
        if let Some(&(listens, _)) = self.epolls.get(&epoll).filter(is_fresh) {
            // It may just have begun to listen, and then not wake for hours.
            return listens.then_some(Blocker::Listener);
        }
        let listens = self.throttle.run_if_rested(now_ns, || {
            has_listener(&mut self.sockets, pid, &sockets_among(pid, &descriptors::watched(pid, epoll)))
        })?;
        self.epolls.insert(epoll, (listens, now_ns));
        Some(if listens { Blocker::Listener } else { Blocker::Epoll })
    }
}

/// Of a call that may be a wait for a connection's other end.
pub fn only_descriptor(pid: u32, call: &BlockedCall, on: Blocker) -> Option<i32> {
    use libc::*;
    matches!(on, Blocker::Other | Blocker::Transfer).then_some(())?;
    #[expect(non_upper_case_globals, reason = "they are the kernel's names")]
    match tare_sys::newest_form(call.number?) {
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_write | SYS_writev | SYS_sendto
        | SYS_sendmsg | SYS_sendfile | SYS_connect => Some(call.arguments[0] as i32),
        SYS_ppoll | SYS_pselect6 => {
            let polled = polled(pid, call);
            polled.first().copied().filter(|&first| polled.iter().all(|&it| it == first))
        }
        _ => None,
    }
}

pub fn polled(pid: u32, call: &BlockedCall) -> Vec<i32> {
    let [first, second, ..] = call.arguments;
    if call.number.map(tare_sys::newest_form) == Some(libc::SYS_pselect6) {
        return selected(pid, first as i32, &call.arguments[1..3]);
    }
    let entries = Live(pid).words(first, (second as u32 as usize).min(MOST_DESCRIPTORS));
    entries.into_iter().map(|entry| entry as i32).collect()
}

fn has_listener(known: &mut FxHashMap<u64, bool>, pid: u32, sockets: &[Socket]) -> bool {
    if known.len() > MOST_KNOWN {
        known.clear();
    }
    let mut tables = FxHashMap::default();
    let mut look_up = |socket: &Socket| {
        let listeners = socket.table(pid).map(|it| tables.entry(it).or_insert_with(|| it.listeners(pid)));
        listeners.is_some_and(|inodes| inodes.contains(&socket.inode))
    };
    let listens = |socket: &&Socket| *known.entry(socket.inode).or_insert_with(|| look_up(socket));
    sockets.iter().filter(listens).count() > 0
}

fn sockets_among(pid: u32, descriptors: &[i32]) -> Vec<Socket> {
    descriptors.iter().take(MOST_DESCRIPTORS).filter_map(|&descriptor| Socket::at(pid, descriptor)).collect()
}

/// The descriptors below `end` in the bit sets at these addresses.
fn selected(pid: u32, end: i32, sets: &[u64]) -> Vec<i32> {
    let end = end.clamp(0, libc::FD_SETSIZE as i32);
    let members = |&set: &u64| {
        let words = Live(pid).words(set, (end as usize).div_ceil(64));
        (0..end).filter(move |&it| words.get(it as usize / 64).is_some_and(|word| word >> (it % 64) & 1 == 1))
    };
    sets.iter().filter(|&&set| set != 0).flat_map(members).take(MOST_DESCRIPTORS).collect()
}
