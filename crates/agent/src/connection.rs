//! The shared memory, and handing it to tare.
//!
//! It is a sealed memfd, sent over an abstract socket: nothing is left on disk whoever is killed, and no
//! full file system can turn a write into SIGBUS.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use tare_wire::ledger::{MAX_SLOTS, Slot};
use tare_wire::record::Record;
use tare_wire::regions::{Lane, MAX_LANES};
use tare_wire::ring::Ring;
use tare_wire::session::{FROM_INSIDE, Session};
use tare_wire::shared::{
    Hello, MAX_NAMES_BYTES, MAX_RING_WORDS, MAX_ROWS, Plan, Row, SPILL_WORDS, Shortfall, View,
};

use crate::arch::syscall;
use crate::own_file;
use crate::space::{self, Lazy};
use crate::sys::{self, Descriptor};

const ROWS_IN_WINDOW: usize = 8192;
const SLOTS_IN_WINDOW: usize = 4096;
const SPILL_BYTES: usize = 8 * SPILL_WORDS;

/// Once set, each mapping stays at its address, since probes and hooks hold pointers into it.
static VIEW: spin::Once<(View<'static>, Hello, Plan)> = spin::Once::new();
#[unsafe(link_section = ".bss.tables")]
static LANES: Windows<MAX_LANES, { size_of::<Lane>() }> = Windows::new();
#[unsafe(link_section = ".bss.tables")]
static ROWS: Windows<{ MAX_ROWS / ROWS_IN_WINDOW }, { ROWS_IN_WINDOW * size_of::<Row>() }> = Windows::new();
#[unsafe(link_section = ".bss.tables")]
static SLOTS: Windows<{ MAX_SLOTS / SLOTS_IN_WINDOW }, { SLOTS_IN_WINDOW * size_of::<Slot>() }> =
    Windows::new();
static SPILL: Lazy = Lazy::new();
static SESSION: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
static IS_WITHDRAWN: AtomicBool = AtomicBool::new(false);
static OWNER: AtomicU32 = AtomicU32::new(0);

/// A part of the file that takes address space only as far as it is used.
struct Windows<const COUNT: usize, const BYTES: usize>([Lazy; COUNT]);

impl<const COUNT: usize, const BYTES: usize> Windows<COUNT, BYTES> {
    const fn new() -> Self {
        assert!(BYTES.is_multiple_of(crate::arch::PAGE as usize));
        Self([const { Lazy::new() }; COUNT])
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Option<NonNull<u8>> {
        self.0.get(index)?.get_or(BYTES, || space::map_further(self.0[0].get()?, index * BYTES, BYTES))
    }

    /// Turns the windows from `first` on to the part of a new file at `offset`. Window 0 is mapped now, and the others
    /// from it.
    fn open(&self, first: usize, file: Option<&Descriptor>, offset: usize) -> Option<()> {
        for (index, window) in self.0.iter().enumerate().skip(first) {
            let backing = file.map(|file| (file, offset + index * BYTES));
            match window.get() {
                // SAFETY: a window is whole pages of atomics.
                Some(start) => unsafe { space::replace(start, BYTES, backing)? },
                None if index == 0 => _ = window.get_or(BYTES, || space::map(BYTES, backing))?,
                None => {}
            }
        }
        Some(())
    }
}

#[inline]
pub fn view() -> Option<&'static View<'static>> {
    VIEW.get().map(|(view, ..)| view)
}

/// The view, unless recording is over or this is a child that was made without the fork handlers.
pub fn own_view() -> Option<&'static View<'static>> {
    view().filter(|view| view.shared.header.stopped.load(Relaxed) == 0 && is_owner())
}

pub fn is_owner() -> bool {
    OWNER.load(Relaxed) == sys::pid()
}

/// Whether the agent must make no more system calls in this process and its forks.
pub fn is_withdrawn() -> bool {
    IS_WITHDRAWN.load(SeqCst)
}

pub fn withdraw() {
    IS_WITHDRAWN.store(true, SeqCst);
}

pub fn note(shortfall: Shortfall) {
    view().into_iter().for_each(|view| view.shared.header.note(shortfall));
}

#[inline]
pub fn session() -> Session {
    let [socket, token, flags] = SESSION.each_ref().map(|word| word.load(Relaxed));
    Session { socket, token, flags }
}

pub fn lane(index: usize) -> Option<&'static Lane> {
    if LANES.0[0].get().is_none() {
        let (view, _, plan) = VIEW.get()?;
        LANES.0[0].set(view.names.as_ptr().cast::<u8>().cast_mut().wrapping_add(plan.lanes));
    }
    // SAFETY: the window is a lane, for which any bits are valid, and stays mapped.
    LANES.get(index).map(|lane| unsafe { lane.cast().as_ref() })
}

pub fn lane_index(lane: &Lane) -> Option<usize> {
    LANES.0.iter().position(|window| window.get() == Some(NonNull::from_ref(lane).cast()))
}

#[cfg(feature = "counting")]
#[inline(always)]
pub fn row(row: u32) -> Option<&'static Row> {
    let window = ROWS.get(row as usize / ROWS_IN_WINDOW)?;
    // SAFETY: the window holds that many rows, for which any bits are valid, and stays mapped.
    Some(unsafe { window.cast().add(row as usize % ROWS_IN_WINDOW).as_ref() })
}

#[cfg(feature = "counting")]
#[inline(always)]
pub fn slot(slot: u32) -> Option<&'static Slot> {
    let window = SLOTS.get(slot as usize / SLOTS_IN_WINDOW)?;
    // SAFETY: as for a row.
    Some(unsafe { window.cast().add(slot as usize % SLOTS_IN_WINDOW).as_ref() })
}

/// Says whether there was room; it never waits for any.
///
/// Counts mean nothing without the records that describe them, so a counting process goes on in a second ring when
/// tare falls behind. It stays there until tare has caught up, which keeps the records in order.
pub fn write(record: &Record) -> bool {
    let Some((view, _, plan)) = VIEW.get() else { return false };
    let header = &view.shared.header;
    if header.cursors.head.load(Relaxed) == 0 && record.write(&header.opening()) {
        return true;
    }
    let cursors = &header.spill_cursors;
    if !cfg!(feature = "counting") {
        return record.write(&view.ring);
    }
    if cursors.are_level() && record.write(&view.ring) {
        return true;
    }
    let spill = SPILL
        .get_or(SPILL_BYTES, || space::map_further(ROWS.0[0].get()?, plan.spill - plan.rows, SPILL_BYTES));
    let ring = spill.map(|start| {
        // SAFETY: the mapping has that many words, and stays.
        Ring::new(cursors, unsafe { core::slice::from_raw_parts(start.as_ptr().cast(), SPILL_WORDS) })
    });
    // Samples of a counting run matter less, and leave most of the room to the rest.
    let is_crowding = matches!(record, Record::Sample { .. })
        && cursors.head.load(Relaxed).wrapping_sub(cursors.tail.load(Relaxed)) > SPILL_WORDS as u64 / 8;
    ring.is_some_and(|ring| !is_crowding && record.write(&ring))
}

/// Puts fresh memory in place and sends it to tare. The regions keep their ids; the lanes are empty.
///
/// If this fails after a fork, the child still gets memory of its own, marked as stopped.
pub fn connect(session: Session, inherited_bytes: u64) -> Option<&'static View<'static>> {
    SESSION
        .iter()
        .zip([session.socket, session.token, session.flags])
        .for_each(|(word, value)| word.store(value, Relaxed));
    let hello = Hello {
        token: session.token,
        inherited_bytes,
        ..VIEW.get().map_or_else(sizes, |(_, hello, _)| *hello)
    };
    let plan = hello.plan()?;
    let socket = dial(&session).filter(is_tares);
    if let Some(socket) = socket.as_ref().filter(|_| session.has(FROM_INSIDE)) {
        let_peer_read(socket);
    }
    let file = socket.as_ref().and_then(|_| create_file(plan.end));
    if file.is_none() {
        view()
            .filter(|_| !is_owner() && session.socket != 0)
            .into_iter()
            .for_each(|old| old.shared.header.note(Shortfall::Child));
        view()?;
    }
    let base = match view() {
        Some(old) => {
            let base = replace(old, &plan, file.as_ref())?;
            LANES.open(1, file.as_ref(), plan.lanes).map(|()| base)?
        }
        None => space::map(first_bytes(&plan), file.as_ref().map(|file| (file, 0)))?,
    };
    if hello.rows > 0 {
        ROWS.open(0, file.as_ref(), plan.rows)?;
        SLOTS.open(0, file.as_ref(), plan.slots)?;
    }
    if let Some(spill) = SPILL.get() {
        // SAFETY: the ring is whole pages of atomics.
        unsafe { space::replace(spill, SPILL_BYTES, file.as_ref().map(|file| (file, plan.spill)))? };
    }
    // SAFETY: the mapping has the right size, and is kept for good.
    let (view, ..) = VIEW.call_once(|| (unsafe { View::new(base.as_ptr(), &plan) }, hello, plan));
    OWNER.store(sys::pid(), Relaxed);
    view.shared.header.stopped.store(0, Relaxed);
    if socket.zip(file).is_some_and(|(socket, file)| send(&socket, &file, &hello)) {
        return Some(view);
    }
    view.shared.header.stopped.store(1, Relaxed);
    None
}

/// The view and the first lane, which are mapped as one.
fn first_bytes(plan: &Plan) -> usize {
    plan.lanes + size_of::<Lane>()
}

fn sizes() -> Hello {
    const WORDS_PER_CORE: usize = 1 << 16;
    const FEWEST_WORDS: usize = 1 << 18;
    let mut mask = [0u64; 16];
    // SAFETY: `mask` is writable for its size.
    unsafe { syscall(libc::SYS_sched_getaffinity, [0, size_of_val(&mask), mask.as_mut_ptr() as usize]) };
    let cores: usize = mask.iter().map(|word| word.count_ones() as usize).sum();
    let ring_words = (cores * WORDS_PER_CORE).next_power_of_two().clamp(FEWEST_WORDS, MAX_RING_WORDS);
    let room = space::limit();
    // Under `ulimit -v`, each takes at most a 256th of the address space.
    let within = |bytes: usize| (bytes as u64).min(1 << (room / 256).max(1 << 17).ilog2());
    Hello {
        token: 0,
        inherited_bytes: 0,
        name_bytes: within(MAX_NAMES_BYTES),
        ring_words: within(8 * ring_words) / 8,
        rows: if cfg!(feature = "counting") { MAX_ROWS as u64 } else { 0 },
    }
}

fn create_file(bytes: usize) -> Option<Descriptor> {
    // Growing a file past the program's limit would raise SIGXFSZ.
    if sys::limit(libc::RLIMIT_FSIZE) < bytes as u64 {
        return None;
    }
    let flags = (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) as usize;
    let seals = (libc::F_SEAL_SHRINK | libc::F_SEAL_SEAL) as usize;
    // SAFETY: the name ends in NUL, and the other arguments are numbers.
    unsafe {
        let file =
            Descriptor::from_result(syscall(libc::SYS_memfd_create, [c"tare".as_ptr() as usize, flags]))?;
        let ready = syscall(libc::SYS_ftruncate, [file.0, bytes]) == 0
            && syscall(libc::SYS_fcntl, [file.0, libc::F_ADD_SEALS as usize, seals]) == 0;
        ready.then_some(file)
    }
}

fn replace(old: &View, plan: &Plan, file: Option<&Descriptor>) -> Option<NonNull<u8>> {
    let target = NonNull::from_ref(old.names).cast();
    let paused = old.shared.header.paused.load(Relaxed);
    let fill = |base: NonNull<u8>| {
        // SAFETY: the mapping has the right size, and outlives this view.
        let fresh = unsafe { View::new(base.as_ptr(), plan) };
        fresh.shared.header.stopped.store(1, Relaxed);
        fresh.shared.header.paused.store(paused, Relaxed);
        fresh.shared.regions.inherit(fresh.names, &old.shared.regions, old.names);
    };
    // SAFETY: the range is the agent's own, and the fresh one has the same layout.
    unsafe { space::replace_filled(target, first_bytes(plan), file.map(|file| (file, 0)), fill) }
        .map(|()| target)
}

fn dial(session: &Session) -> Option<Descriptor> {
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as u16, sun_path: [0; 108] };
    let name = session.socket_name();
    address.sun_path.iter_mut().skip(1).zip(name).for_each(|(to, from)| *to = from as _);
    let length = size_of_val(&address.sun_family) + 1 + name.len();
    let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the address is readable for `length` bytes.
    unsafe {
        let socket =
            Descriptor::from_result(syscall(libc::SYS_socket, [libc::AF_UNIX as usize, kind as usize, 0]))?;
        (syscall(libc::SYS_connect, [socket.0, &raw const address as usize, length]) == 0).then_some(socket)
    }
}

fn peer(socket: &Descriptor) -> libc::ucred {
    let (mut peer, mut length) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as u32);
    let (level, option) = (libc::SOL_SOCKET as usize, libc::SO_PEERCRED as usize);
    // SAFETY: `peer` is writable for `length` bytes.
    unsafe {
        syscall(
            libc::SYS_getsockopt,
            [socket.0, level, option, &raw mut peer as usize, &raw mut length as usize],
        )
    };
    peer
}

/// Once tare has ended, any user can take its socket's name, and would be sent the stacks of a daemon's later children.
fn is_tares(socket: &Descriptor) -> bool {
    // SAFETY: takes no arguments.
    let (user, own_user) = (peer(socket).uid, || unsafe { syscall(libc::SYS_geteuid, []) } as u32);
    user == 0 || user == own_user() || own_file::owner().is_none_or(|owner| owner == user)
}

/// Under Yama only ancestors may read a process's memory, unless it names another reader. The helper of
/// `tare.profile()` is nobody's ancestor, and a child does not inherit its parent's word.
fn let_peer_read(socket: &Descriptor) {
    if let pid @ 1.. = peer(socket).pid {
        // SAFETY: the call takes numbers.
        unsafe { syscall(libc::SYS_prctl, [libc::PR_SET_PTRACER as usize, pid as usize]) };
    }
}

fn send(socket: &Descriptor, file: &Descriptor, hello: &Hello) -> bool {
    #[repr(C)]
    struct Rights {
        header: libc::cmsghdr,
        descriptor: i32,
    }
    let cmsg_len = size_of::<libc::cmsghdr>() + size_of::<i32>();
    let header = libc::cmsghdr { cmsg_len, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS };
    let mut rights = Rights { header, descriptor: file.0 as i32 };
    let mut body =
        libc::iovec { iov_base: core::ptr::from_ref(hello) as *mut _, iov_len: size_of::<Hello>() };
    let message = libc::msghdr {
        msg_name: core::ptr::null_mut(),
        msg_namelen: 0,
        msg_iov: &raw mut body,
        msg_iovlen: 1,
        msg_control: (&raw mut rights).cast(),
        msg_controllen: size_of::<Rights>(),
        msg_flags: 0,
    };
    // SAFETY: everything that the message points to lives until the call returns.
    unsafe {
        syscall(libc::SYS_sendmsg, [socket.0, &raw const message as usize, libc::MSG_NOSIGNAL as usize]) > 0
    }
}
