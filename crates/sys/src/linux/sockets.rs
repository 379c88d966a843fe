//! Asks the kernel what is at the other end of a process's sockets, through `sock_diag` and without touching them.

use std::fs::File;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashSet;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

const BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = 16;
/// States of TCP.
const LISTEN: u8 = 10;
const TIME_WAIT: u8 = 6;
/// Attributes of a Unix socket, and the flags that ask for both.
const NAME: u16 = 0;
const PEER: u16 = 2;
const SHOW_BOTH: u32 = 1 | 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Peer {
    /// `host:port`, or a path. An abstract name begins with `@`.
    Named(String),
    /// It made the connection.
    Client,
    /// As in a pair, or for a listener.
    None,
}

/// A line to the kernel's tables of one network namespace.
pub struct Tables(OwnedFd);

fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

impl Tables {
    /// Only root can open those of another namespace.
    pub fn of(pid: u32) -> Option<Self> {
        let open = || {
            net::socket_with(
                AddressFamily::NETLINK,
                SocketType::DGRAM,
                SocketFlags::CLOEXEC,
                Some(netlink::SOCK_DIAG),
            )
            .ok()
        };
        let theirs = File::open(format!("/proc/{pid}/ns/net")).ok()?;
        if theirs.metadata().ok()?.ino() == std::fs::metadata("/proc/thread-self/ns/net").ok()?.ino() {
            return open().map(Self);
        }
        let enter = || move_into_link_name_space(theirs.as_fd(), Some(LinkNameSpaceType::Network)).ok();
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || enter().and_then(|()| open()));
            thread.ok()?.join().ok()?.map(Self)
        })
    }

    /// Visits each answer.
    fn ask(&self, question: &[u8], is_dump: bool, mut visit: impl FnMut(&[u8])) -> Option<()> {
        let flags = (libc::NLM_F_REQUEST | if is_dump { libc::NLM_F_DUMP } else { 0 }) as u16;
        let length = ((HEADER_BYTES + question.len()) as u32).to_ne_bytes();
        let message =
            [&length[..], &BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], question].concat();
        net::send(&self.0, &message, SendFlags::empty()).ok()?;
        let mut buffer = vec![0; 32 << 10];
        loop {
            // The kernel answers within the call that asks, so there is never anything to wait for.
            let (length, _) = net::recv(&self.0, &mut buffer[..], RecvFlags::DONTWAIT).ok()?;
            let mut rest = &buffer[..length];
            while let Some(length) = number(rest, 0).map(|it| u32::from_ne_bytes(it) as usize) {
                match u16::from_ne_bytes(number(rest, 4)?) {
                    BY_FAMILY => visit(rest.get(HEADER_BYTES..length)?),
                    kind => return (kind == libc::NLMSG_DONE as u16).then_some(()),
                }
                rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
            }
            if !is_dump {
                return Some(());
            }
        }
    }

    /// Those of all TCP sockets of one family, by inode. This takes milliseconds.
    pub fn tcp_peers(&self, is_v6: bool) -> Option<Vec<(u64, Peer)>> {
        let family = if is_v6 { libc::AF_INET6 } else { libc::AF_INET } as u8;
        let states = (!(1u32 << TIME_WAIT)).to_ne_bytes();
        let question = [&[family, libc::IPPROTO_TCP as u8, 0, 0][..], &states, &[0; 48]].concat();
        let (mut listening, mut peers) = (FxHashSet::default(), Vec::new());
        // The listeners come first.
        let mut take = |row: &[u8]| {
            let [own_port, port] = [number(row, 4)?, number(row, 6)?].map(u16::from_be_bytes);
            let host = match is_v6 {
                true => Ipv6Addr::from(number::<16>(row, 24)?).to_canonical(),
                false => IpAddr::from(number::<4>(row, 24)?),
            };
            let peer = match *row.get(1)? {
                LISTEN => (listening.insert(own_port), Peer::None).1,
                _ if listening.contains(&own_port) => Peer::Client,
                _ => Peer::Named(SocketAddr::new(host, port).to_string()),
            };
            peers.push((u32::from_ne_bytes(number(row, 68)?).into(), peer));
            Some(())
        };
        self.ask(&question, true, |row| _ = take(row))?;
        Some(peers)
    }

    /// Nothing until the other end has accepted the connection.
    pub fn unix_peer(&self, inode: u64) -> Option<Peer> {
        let (own_name, peer) = self.unix_socket(inode.try_into().ok()?)?;
        let Some(peer) = peer else { return Some(Peer::None) };
        let (name, _) = self.unix_socket(Some(peer).filter(|&peer| peer != 0)?)?;
        Some(name.map_or(if own_name.is_some() { Peer::Client } else { Peer::None }, Peer::Named))
    }

    /// Its name, and its peer's inode.
    fn unix_socket(&self, inode: u32) -> Option<(Option<String>, Option<u32>)> {
        let words = [u32::MAX, inode, SHOW_BOTH, u32::MAX, u32::MAX].map(u32::to_ne_bytes);
        let (mut name, mut peer) = (None, None);
        let mut take = |row: &[u8]| -> Option<()> {
            let mut rest = row.get(16..)?;
            loop {
                let [length, kind] = [number(rest, 0)?, number(rest, 2)?].map(u16::from_ne_bytes);
                match (kind, rest.get(4..length.into())?) {
                    (NAME, [0, text @ ..]) => name = Some(format!("@{}", String::from_utf8_lossy(text))),
                    (NAME, text) => {
                        name = Some(String::from_utf8_lossy(text).trim_end_matches('\0').to_owned())
                    }
                    (PEER, inode) => peer = number(inode, 0).map(u32::from_ne_bytes),
                    _ => {}
                }
                rest = rest.get(usize::from(length).next_multiple_of(4)..)?;
            }
        };
        self.ask(&[&[libc::AF_UNIX as u8, 0, 0, 0], words.as_flattened()].concat(), false, |row| {
            _ = take(row)
        })?;
        Some((name, peer))
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

    use super::*;
    use crate::descriptors::Socket;

    fn inode(socket: &dyn AsRawFd) -> u64 {
        Socket::at(std::process::id(), socket.as_raw_fd()).unwrap().inode
    }

    #[test]
    fn each_end_of_a_tcp_connection_has_its_peer() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (client, (served, _)) = (TcpStream::connect(address).unwrap(), listener.accept().unwrap());
        let peers = Tables::of(std::process::id()).unwrap().tcp_peers(false).unwrap();
        let sockets: [&dyn AsRawFd; 3] = [&client, &served, &listener];
        let found = sockets.map(|it| peers.iter().find(|peer| peer.0 == inode(it)).unwrap().1.clone());
        assert_eq!(found, [Peer::Named(address.to_string()), Peer::Client, Peer::None]);
    }

    #[test]
    fn each_end_of_a_unix_connection_has_its_peer() {
        let name = format!("peer of {}", std::process::id());
        let address = SocketAddr::from_abstract_name(&name).unwrap();
        let (listener, tables) =
            (UnixListener::bind_addr(&address).unwrap(), Tables::of(std::process::id()).unwrap());
        let client = UnixStream::connect_addr(&address).unwrap();
        assert_eq!(tables.unix_peer(inode(&client)), None);
        let ((served, _), (one, _other)) = (listener.accept().unwrap(), UnixStream::pair().unwrap());
        let found = [&client, &served, &one].map(|it| tables.unix_peer(inode(it)).unwrap());
        assert_eq!(found, [Peer::Named(format!("@{name}")), Peer::Client, Peer::None]);
    }
}
