//! Reads from `/proc` what a process's descriptors are, without touching them.

use std::ffi::CString;
use std::fs::File;
use std::io::{BufRead, BufReader};

#[derive(Clone, Copy)]
pub struct Socket {
    pub descriptor: i32,
    pub inode: u64,
}

/// The kernel's tables of the sockets that can listen.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Table {
    Tcp,
    Tcp6,
    Unix,
}

impl Socket {
    pub fn at(pid: u32, descriptor: i32) -> Option<Self> {
        let link = std::fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
        let inode = link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()?;
        Some(Self { descriptor, inode })
    }

    pub fn table(self, pid: u32) -> Option<Table> {
        let (path, mut name) = (CString::new(format!("/proc/{pid}/fd/{}", self.descriptor)).ok()?, [0u8; 32]);
        // SAFETY: both strings end in NUL, and the kernel writes at most the length that it is given.
        unsafe {
            libc::getxattr(
                path.as_ptr(),
                c"system.sockprotoname".as_ptr(),
                name.as_mut_ptr().cast(),
                name.len(),
            )
        };
        match name.split(|&byte| byte == 0).next()? {
            b"TCP" | b"MPTCP" => Some(Table::Tcp),
            b"TCPv6" | b"MPTCPv6" => Some(Table::Tcp6),
            b"UNIX" | b"UNIX-STREAM" => Some(Table::Unix),
            _ => None,
        }
    }
}

impl Table {
    /// The inodes of those that listen, in a process's network namespace. For TCP this can take milliseconds.
    pub fn listeners(self, pid: u32) -> Vec<u64> {
        const TCP_LISTEN: &str = "0A";
        const ACCEPTS_CONNECTIONS: &str = "00010000";
        let rows = |table: &str| lines(format!("/proc/{pid}/net/{table}")).skip(1);
        let inode = |row: String, state: &str, column: usize| {
            let fields: Vec<_> = row.split_ascii_whitespace().collect();
            fields.get(column).filter(|_| fields[3] == state)?.parse().ok()
        };
        // The listeners come first, and thousands of connections may follow.
        let tcp = |table| rows(table).map_while(|row| inode(row, TCP_LISTEN, 9)).collect();
        match self {
            Self::Tcp => tcp("tcp"),
            Self::Tcp6 => tcp("tcp6"),
            Self::Unix => rows("unix").filter_map(|row| inode(row, ACCEPTS_CONNECTIONS, 6)).collect(),
        }
    }
}

/// The descriptors that an epoll descriptor watches, in ascending order.
pub fn watched(pid: u32, epoll: i32) -> Vec<i32> {
    let descriptor = |line: String| line.strip_prefix("tfd:")?.split_ascii_whitespace().next()?.parse().ok();
    let mut descriptors: Vec<_> =
        lines(format!("/proc/{pid}/fdinfo/{epoll}")).filter_map(descriptor).collect();
    descriptors.sort_unstable();
    descriptors
}

/// A Unix socket's path need not be UTF-8.
fn lines(path: String) -> impl Iterator<Item = String> {
    let lines = |file| BufReader::new(file).split(b'\n').map_while(Result::ok);
    File::open(path).into_iter().flat_map(lines).map(|line| String::from_utf8_lossy(&line).into_owned())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

    use super::*;

    #[test]
    fn only_listening_sockets_are_listeners() {
        let pid = std::process::id();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let name = SocketAddr::from_abstract_name([b"\xff a ", &pid.to_le_bytes()[..]].concat()).unwrap();
        let unix = UnixListener::bind_addr(&name).unwrap();
        let (client, pair) =
            (TcpStream::connect(tcp.local_addr().unwrap()).unwrap(), UnixStream::pair().unwrap());
        let file = File::open("/dev/null").unwrap();
        let descriptors: [&dyn AsRawFd; 5] = [&tcp, &unix, &client, &pair.0, &file];
        let listens = |socket: Socket| socket.table(pid).unwrap().listeners(pid).contains(&socket.inode);
        let found = descriptors.map(|it| Socket::at(pid, it.as_raw_fd()).map(listens));
        assert_eq!(found, [Some(true), Some(true), Some(false), Some(false), None]);
    }
}
