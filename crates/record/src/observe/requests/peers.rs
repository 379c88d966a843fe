//! Names the other end of the socket that a thread or a task waits for.

use rustc_hash::FxHashMap;
use tare_sys::descriptors::{Socket, Table};
use tare_sys::sockets::{Peer, Tables};

use crate::clock::Throttle;

const MOST_KNOWN: usize = 1 << 14;

#[derive(Default)]
pub struct Peers {
    /// By inode.
    sockets: FxHashMap<u64, Peer>,
    places: FxHashMap<u64, Habit>,
    throttle: Throttle<2000, 60>,
}

/// What the sockets at one stack were connected to.
#[derive(Default)]
struct Habit {
    first: Option<Peer>,
    has_several: bool,
    new_sockets: u32,
}

impl Peers {
    /// Nothing if that cannot be told yet.
    ///
    /// TCP's table takes milliseconds, and many clients connect for each request. So a place that has always had one
    /// peer is taken to have it again, and is checked ever more rarely, and for any wait that `is_long`.
    pub fn of(
        &mut self,
        pid: u32,
        descriptor: i32,
        (place, is_long): (u64, bool),
        now_ns: u64,
    ) -> Option<Peer> {
        let Some(socket) = Socket::at(pid, descriptor) else { return Some(Peer::None) };
        if let Some(known) = self.sockets.get(&socket.inode) {
            return Some(known.clone());
        }
        if self.sockets.len() > MOST_KNOWN || self.places.len() > MOST_KNOWN {
            (self.sockets, self.places) = Default::default();
        }
        let habit = self.places.entry(place).or_default();
        habit.new_sockets += 1;
        let is_due = is_long || habit.has_several || habit.new_sockets.is_power_of_two();
        let look_up = || look_up(&mut self.sockets, pid, socket);
        let Some(peer) = is_due.then(|| self.throttle.run_if_rested(now_ns, look_up)).flatten().flatten()
        else {
            return habit.first.clone().filter(|_| !habit.has_several);
        };
        habit.has_several |= *habit.first.get_or_insert(peer.clone()) != peer;
        Some(peer)
    }
}

fn look_up(known: &mut FxHashMap<u64, Peer>, pid: u32, socket: Socket) -> Option<Peer> {
    let Some((table, tables)) = socket.table(pid).zip(Tables::of(pid)) else {
        return Some(known.entry(socket.inode).or_insert(Peer::None).clone());
    };
    match table {
        Table::Unix => known.extend([(socket.inode, tables.unix_peer(socket.inode)?)]),
        _ => {
            let mut peers = tables.tcp_peers(table == Table::Tcp6)?;
            // A machine may have a million, of which the newest are likely to be asked for.
            peers.sort_unstable_by_key(|&(inode, _)| inode.abs_diff(socket.inode));
            known.extend(peers.into_iter().take(MOST_KNOWN / 4));
        }
    }
    known.get(&socket.inode).cloned()
}
