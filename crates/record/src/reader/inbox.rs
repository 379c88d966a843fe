//! Receives each agent's shared memory.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrUnix, SocketFlags,
    SocketType,
};
use tare_wire::ledger::Slot;
use tare_wire::regions::Lane;
use tare_wire::ring::Ring;
use tare_wire::session::Session;
use tare_wire::shared::{CountingTotals, Hello, Plan, Row, View};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const MOST_PENDING: usize = 1024;

pub struct Inbox {
    listener: OwnedFd,
    token: u64,
    /// Connections whose message has not come yet.
    pending: Vec<OwnedFd>,
}

pub struct Mapping {
    map: MmapRaw,
    plan: Plan,
    pub inherited_bytes: u64,
}

impl Mapping {
    /// For a process without an agent, of which tare itself lists the threads here.
    pub fn blank(inherited_bytes: u64) -> Option<Self> {
        let plan = Hello { name_bytes: 4096, ring_words: 4096, ..Hello::default() }.plan()?;
        Some(Self { map: MmapOptions::new().len(plan.end).map_anon().ok()?.into(), plan, inherited_bytes })
    }

    pub fn view(&self) -> View<'_> {
        // SAFETY: `map` has the size that `plan` asks for, and any file behind it is sealed against shrinking.
        unsafe { View::new(self.map.as_ptr(), &self.plan) }
    }

    /// Each lane that has been used, with the thread that holds it now, or zero.
    pub fn used_lanes(&self) -> impl Iterator<Item = (u32, &Lane)> {
        // SAFETY: the part holds lanes.
        self.view().shared.regions.owners().zip(unsafe { self.part(self.plan.lanes, self.plan.rows) })
    }

    pub fn used_rows(&self) -> &[Row] {
        // SAFETY: the part holds rows.
        let rows = unsafe { self.part(self.plan.rows, self.plan.slots) };
        &rows[..rows.len().min(self.totals().rows_used.load(Relaxed) as usize)]
    }

    pub fn used_slots(&self) -> &[Slot] {
        // SAFETY: the part holds slots.
        let slots = unsafe { self.part(self.plan.slots, self.plan.spill) };
        &slots[..slots.len().min(self.totals().slots_used.load(Relaxed) as usize)]
    }

    pub fn totals(&self) -> &CountingTotals {
        &self.view().shared.header.counting
    }

    /// Where a counting process goes on when the ring is full.
    pub fn spill(&self) -> Option<Ring<'_>> {
        // SAFETY: the part holds the ring's words.
        let words = unsafe { self.part(self.plan.spill, self.plan.end) };
        (!words.is_empty()).then(|| Ring::new(&self.view().shared.header.spill_cursors, words))
    }

    /// # Safety
    /// The offsets must be neighbours in the plan, and `T` must consist of atomic integers.
    unsafe fn part<T>(&self, start: usize, end: usize) -> &[T] {
        // SAFETY: as for `view`. Each part starts on a page.
        unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().add(start).cast(), (end - start) / size_of::<T>())
        }
    }
}

impl Inbox {
    pub fn open(session: &Session) -> io::Result<Self> {
        let listener = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        net::bind(&listener, &SocketAddrUnix::new_abstract_name(&session.socket_name())?)?;
        net::listen(&listener, i32::MAX)?;
        Ok(Self { listener, token: session.token, pending: Vec::new() })
    }

    /// The next process that has come, with its id.
    pub fn next(&mut self) -> Option<(u32, Mapping)> {
        let (mut index, mut accepted) = (0, 0);
        loop {
            if index == self.pending.len() {
                // Every user can connect, and must not be able to keep the reader here.
                if accepted == MOST_PENDING {
                    return None;
                }
                accepted += 1;
                // An `accept` that finds nothing has still made a socket.
                let listener = &mut [PollFd::new(&self.listener, PollFlags::IN)];
                poll(listener, Some(&Timespec::default())).ok().filter(|&ready| ready > 0)?;
                self.pending.push(net::accept_with(&self.listener, FLAGS).ok()?);
            }
            match self.receive(&self.pending[index]) {
                // An agent sends at once, so the one that has been silent for longest makes room.
                Err(Errno::AGAIN) if index == MOST_PENDING => drop(self.pending.remove(0)),
                Err(Errno::AGAIN) => index += 1,
                received => {
                    self.pending.remove(index);
                    if let Ok(Some(arrival)) = received {
                        return Some(arrival);
                    }
                }
            }
        }
    }

    fn receive(&self, connection: &OwnedFd) -> Result<Option<(u32, Mapping)>, Errno> {
        let mut body = [0; size_of::<Hello>()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        net::recvmsg(connection, &mut [IoSliceMut::new(&mut body)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        let hello = Hello::from_bytes(body);
        let Some((file, plan)) = file.zip(hello.plan()).filter(|_| hello.token == self.token) else {
            return Ok(None);
        };
        let is_sealed = rustix::fs::fcntl_get_seals(&file)?.contains(rustix::fs::SealFlags::SHRINK);
        if !is_sealed || rustix::fs::fstat(&file)?.st_size as usize != plan.end {
            return Ok(None);
        }
        let pid = net::sockopt::socket_peercred(connection)?.pid.as_raw_pid() as u32;
        Ok(MmapOptions::new()
            .len(plan.end)
            .map_raw(&file)
            .ok()
            .map(|map| (pid, Mapping { map, plan, inherited_bytes: hello.inherited_bytes })))
    }
}
