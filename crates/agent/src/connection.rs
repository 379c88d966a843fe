//! The shared memory, and handing it to tare.
//!
//! It is a sealed memfd, sent over an abstract socket: nothing is left on disk whoever is killed, and no
//! full file system can turn a write into SIGBUS.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use tare_wire::record::Record;
use tare_wire::session::Session;
use tare_wire::shared::{Hello, MAX_RING_WORDS, MAX_ROWS, View};

use crate::arch::syscall;
use crate::sys::{self, Descriptor};

/// Once set it stays at its address, since probes hold pointers into it.
static VIEW: spin::Once<(View<'static>, Hello)> = spin::Once::new();
static SESSION: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
static OWNER: AtomicU32 = AtomicU32::new(0);

#[inline]
pub fn view() -> Option<&'static View<'static>> {
    VIEW.get().map(|(view, _)| view)
}

/// The view, unless recording is over or this is a child that was made without the fork handlers.
pub fn own_view() -> Option<&'static View<'static>> {
    view().filter(|view| view.shared.header.stopped.load(Relaxed) == 0 && is_owner())
}

pub fn is_owner() -> bool {
    OWNER.load(Relaxed) == sys::pid()
}

pub fn owner() -> u32 {
    OWNER.load(Relaxed)
}

#[inline]
pub fn session() -> Session {
    let [socket, token, flags] = SESSION.each_ref().map(|word| word.load(Relaxed));
    Session { socket, token, flags }
}

/// Puts fresh memory in place and sends it to tare. `carry_over` copies from the old memory, if any.
///
/// If this fails after a fork, the child still gets memory of its own, marked as stopped.
pub fn connect(session: Session, carry_over: impl FnOnce(&View, &View)) -> Option<&'static View<'static>> {
    SESSION
        .iter()
        .zip([session.socket, session.token, session.flags])
        .for_each(|(word, value)| word.store(value, Relaxed));
    let hello = Hello { token: session.token, ..VIEW.get().map_or_else(sizes, |(_, hello)| *hello) };
    let bytes = hello.bytes()?;
    let socket = dial(&session);
    let file = socket.as_ref().and_then(|_| create_file(bytes));
    if file.is_none() && view().is_none() {
        return None;
    }
    let base = sys::map(bytes, file.as_ref())?;
    // SAFETY: the range is the mapping just made. A core dump would otherwise make all of it resident.
    unsafe { syscall(libc::SYS_madvise, [base.addr().get(), bytes, libc::MADV_DONTDUMP as usize]) };
    // SAFETY: the mapping has the right size. It is either kept for good, or moved after the view's last use.
    let fresh = unsafe { View::new(base.as_ptr(), &hello) };
    fresh.shared.header.stopped.store(1, Relaxed);
    if let Some(old) = view() {
        carry_over(old, &fresh);
        replace(old, base, bytes)?;
    }
    let (view, _) = VIEW.call_once(|| (fresh, hello));
    OWNER.store(sys::pid(), Relaxed);
    view.shared.header.stopped.store(0, Relaxed);
    if socket.zip(file).is_some_and(|(socket, file)| send(&socket, &file, &hello)) {
        return Some(view);
    }
    view.shared.header.stopped.store(1, Relaxed);
    None
}

/// Waits for room, for records that counts would be meaningless without. Never for a signal handler.
pub fn write_patiently(view: &View, record: &Record) -> bool {
    const TRIES: u32 = 20_000;
    for _ in 0..TRIES {
        if record.write(&view.ring) {
            return true;
        }
        if view.shared.header.stopped.load(Relaxed) != 0 {
            return false;
        }
        sys::sleep_ns(200_000);
    }
    // tare is gone or stuck, and the program must not wait for it again.
    view.shared.header.stopped.store(1, Relaxed);
    false
}

fn sizes() -> Hello {
    const WORDS_PER_CORE: usize = 1 << 16;
    const FEWEST_WORDS: usize = 1 << 18;
    let mut mask = [0u64; 16];
    // SAFETY: `mask` is writable for its size.
    unsafe { syscall(libc::SYS_sched_getaffinity, [0, size_of_val(&mask), mask.as_mut_ptr() as usize]) };
    let cores: usize = mask.iter().map(|word| word.count_ones() as usize).sum();
    let ring_words = (cores * WORDS_PER_CORE).next_power_of_two().clamp(FEWEST_WORDS, MAX_RING_WORDS);
    Hello {
        token: 0,
        ring_words: ring_words as u64,
        rows: if cfg!(feature = "counting") { MAX_ROWS as u64 } else { 0 },
    }
}

fn create_file(bytes: usize) -> Option<Descriptor> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    let flags = (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) as usize;
    let seals = (libc::F_SEAL_SHRINK | libc::F_SEAL_SEAL) as usize;
    // SAFETY: `limit` is writable, the name ends in NUL, and the other arguments are numbers.
    unsafe {
        // Growing a file past the program's limit would raise SIGXFSZ.
        syscall(libc::SYS_prlimit64, [0, libc::RLIMIT_FSIZE as usize, 0, &raw mut limit as usize]);
        if limit.rlim_cur < bytes as u64 {
            return None;
        }
        let file =
            Descriptor::from_result(syscall(libc::SYS_memfd_create, [c"tare".as_ptr() as usize, flags]))?;
        let ready = syscall(libc::SYS_ftruncate, [file.0, bytes]) == 0
            && syscall(libc::SYS_fcntl, [file.0, libc::F_ADD_SEALS as usize, seals]) == 0;
        ready.then_some(file)
    }
}

fn replace(old: &View, fresh: NonNull<u8>, bytes: usize) -> Option<()> {
    let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as usize;
    let target = core::ptr::from_ref(old.shared) as usize;
    // SAFETY: both ranges are the agent's own and have the same size and layout. The swap is atomic.
    (unsafe { syscall(libc::SYS_mremap, [fresh.addr().get(), bytes, bytes, flags, target]) } > 0)
        .then_some(())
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
