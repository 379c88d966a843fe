//! Receives each agent's shared memory.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrUnix, SocketFlags,
    SocketType,
};
use tare_wire::session::Session;
use tare_wire::shared::Hello;

use super::mapping::Mapping;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const MOST_PENDING: usize = 1024;

pub struct Inbox {
    listener: OwnedFd,
    token: u64,
    /// Connections whose message has not come yet.
    pending: Vec<OwnedFd>,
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
        Ok(Mapping::of(&file, plan, hello.inherited_bytes).map(|mapping| (pid, mapping)))
    }
}
