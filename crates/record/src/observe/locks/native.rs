//! Tells glibc's mutexes and joins by their futex calls, and reads the owners that they record.

use tare_sys::memory::Live;
use tare_wire::python::layout::PTHREAD_IDS;

use crate::observe::threads::BlockedCall;

const LOCK_PI2: i32 = 13;
const OWNER_BITS: u32 = 0x3fff_ffff;
const HAS_WAITERS: u32 = 1 << 31;
/// The state of a plain mutex that has waiters, and of a read-write lock's futex while a writer has that.
const CONTENDED: u32 = 2;
const WRITING: u32 = 3;
/// All that a mutex's kind may have: its type, and flags for robustness, priorities, sharing and elision.
const KIND_BITS: u32 = 0x3f3;

#[derive(Clone, Copy)]
pub struct Futex {
    pub address: u64,
    command: i32,
    is_private: bool,
    expected: u32,
    pub is_timed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Native {
    Mutex(u64),
    ReadWrite(u64),
    /// With the thread's id in its own namespace.
    Join(u32),
}

impl Futex {
    pub fn of(call: &BlockedCall) -> Option<Self> {
        let [_, operation, expected, timeout, ..] = call.arguments;
        Some(Self {
            address: call.futex()?,
            command: operation as i32 & libc::FUTEX_CMD_MASK,
            is_private: operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0,
            expected: expected as u32,
            is_timed: timeout != 0,
        })
    }

    /// What the call looks like. It reads nothing, and only an owner bears it out.
    pub fn native(self) -> Option<Native> {
        let is_plain = self.command == libc::FUTEX_WAIT;
        Some(match self.expected {
            _ if matches!(self.command, libc::FUTEX_LOCK_PI | LOCK_PI2) => Native::Mutex(self.address),
            // Rust's mutex expects the same with the other command, and never has a timeout.
            CONTENDED if is_plain || self.is_timed => Native::Mutex(self.address),
            WRITING if !is_plain && self.is_private => Native::ReadWrite(self.address.checked_sub(8)? & !7),
            _ if self.is_private => return None,
            // A robust one.
            HAS_WAITERS.. => Native::Mutex(self.address),
            tid @ 1.. => Native::Join(tid),
            0 => return None,
        })
    }

    /// Whether it is the id in a thread's own structure, which begins with its own address. In a container, ids are
    /// small enough for any counter to equal one.
    pub fn is_thread_id(self, pid: u32) -> bool {
        self.address.checked_sub(PTHREAD_IDS[0].into()).is_some_and(|it| Live(pid).words(it, 1) == [it])
    }

    /// Whether other processes may have it.
    pub fn is_shared(self) -> bool {
        !self.is_private
    }
}

impl Native {
    /// Its id in its own namespace. Nothing unless all fields fit, since libc's own locks and others' have no owner.
    pub fn owner(self, pid: u32) -> Option<u32> {
        let fields = |address| {
            let words: [u64; 4] = Live(pid).words(address, 4).try_into().ok()?;
            Some(std::array::from_fn(|at| (words[at / 2] >> (at % 2 * 32)) as u32))
        };
        match self {
            Self::Mutex(address) => mutex_owner(fields(address)?),
            Self::ReadWrite(address) => writer(fields(address)?),
            Self::Join(tid) => Some(tid),
        }
    }
}

fn mutex_owner([state, _, owner, users, kind, ..]: [u32; 8]) -> Option<u32> {
    let is_locked = matches!(state, 1 | CONTENDED) || state & OWNER_BITS == owner;
    (is_locked && (1..=OWNER_BITS).contains(&owner) && users > 0 && kind & !KIND_BITS == 0).then_some(owner)
}

fn writer([readers, _, phase, _, padding, more_padding, writer, _]: [u32; 8]) -> Option<u32> {
    (readers & 3 == 3 && matches!(phase, 1 | WRITING) && padding | more_padding == 0 && writer != 0)
        .then_some(writer)
}
