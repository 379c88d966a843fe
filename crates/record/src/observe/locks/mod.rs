//! Finds what a blocked thread or task waits for, and who has it.
//!
//! `native` and `python` read one lock. `contention` bills its holder at each poll, and `snapshot` tells all for a dump.

mod calls;
mod contention;
mod cycles;
mod native;
mod python;
mod releases;
mod sites;
mod snapshot;

use std::borrow::Cow;
use std::sync::Arc;

use tare_core::model::WaitKind;
use tare_sys::memory::Still;
use tare_wire::python::requests::{Hints, Objects};
use tare_wire::python::{Interpreter, NestingThreads};

pub use self::calls::Neighbours;
pub use self::contention::Contention;
use self::native::{Futex, Native};
use self::python::{Held, Known, Reader};
pub use self::snapshot::{deadlocks, see_waits};
use super::frames::{self, Call};
use super::threads::{Blocked, Observation, Waits};

/// What a wait is for.
#[derive(Clone)]
struct Awaited {
    kind: WaitKind,
    detail: Cow<'static, str>,
    /// The same for all who wait for one lock. Zero for anything else.
    address: u64,
    owner: Owner,
}

/// Where to learn who has it.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Nobody,
    /// By its id in its own namespace.
    Thread(u32),
    /// By what `threading.get_ident` gives.
    Ident(u64),
    Native(Native),
    RLock(u64),
    /// In a module's lock.
    Importer(u64),
    /// It records none, but may be held by a `with` block.
    Block,
}

impl Awaited {
    fn lock(detail: impl Into<Cow<'static, str>>, address: u64, owner: Owner) -> Self {
        Self { kind: WaitKind::Lock, detail: detail.into(), address, owner }
    }

    fn signal(detail: &'static str) -> Self {
        Self::lock(detail, 0, Owner::Nobody)
    }

    fn join(owner: Owner) -> Self {
        Self { kind: WaitKind::Thread, detail: "the end of a thread".into(), address: 0, owner }
    }

    fn native(native: Native) -> Self {
        match native {
            Native::Mutex(address) => Self::lock("a mutex", address, Owner::Native(native)),
            Native::ReadWrite(address) => Self::lock("a read-write lock", address, Owner::Native(native)),
            Native::Join(tid) => Self::join(Owner::Thread(tid)),
        }
    }
}

/// One look at a process, in which each page is read once.
struct Look<'a> {
    pid: u32,
    threads: &'a [Observation],
    python: Option<(Interpreter, Arc<Hints>)>,
    nesting: NestingThreads,
    memory: Still,
    known: &'a mut Known,
}

impl<'a> Look<'a> {
    fn new(pid: u32, threads: &'a [Observation], waits: &mut Waits, known: &'a mut Known) -> Self {
        let python = waits.python.map(|python| (python, waits.code.hints()));
        Self { pid, threads, python, nesting: waits.code.nesting_threads, memory: Still::new(pid), known }
    }

    fn reader(&mut self) -> Option<Reader<'_>> {
        let (python, hints) = self.python.as_ref()?;
        Some(Reader { objects: Objects { python, hints }, memory: &mut self.memory, known: self.known })
    }

    fn calls(&mut self, thread: &Observation) -> Vec<Call> {
        let Some((python, _)) = self.python else { return Vec::new() };
        frames::of_thread(python, &mut self.memory, &self.nesting, thread)
    }

    fn held(&mut self, calls: &[Call]) -> Vec<Held> {
        self.reader().map(|mut reader| reader.held(calls)).unwrap_or_default()
    }

    fn thread(&self, inner_id: u32) -> Option<&'a Observation> {
        self.threads.iter().find(|thread| thread.inner_id == inner_id)
    }

    fn awaited(&mut self, thread: &Observation, Blocked { call, site }: Blocked) -> Option<Awaited> {
        let futex = Futex::of(&call)?;
        match futex.native() {
            Some(Native::Join(_)) if !futex.is_thread_id(self.pid) => None,
            // musl's semaphores look like a robust mutex.
            Some(native) if site.is_none() || native.owner(self.pid).is_some() => {
                Some(Awaited::native(native))
            }
            _ => {
                let calls = self.calls(thread);
                // Otherwise it has gone on since.
                calls.first().filter(|call| Some(call.frame()) == site)?;
                self.reader()?.awaited(&calls, futex.address)
            }
        }
    }

    /// The thread that the thing itself names.
    fn recorded(&mut self, owner: Owner) -> Option<&'a Observation> {
        let ident = match owner {
            Owner::Nobody | Owner::Block => return None,
            Owner::Thread(inner_id) => return self.thread(inner_id),
            Owner::Native(native) => return self.thread(native.owner(self.pid)?),
            Owner::Ident(ident) => ident,
            Owner::RLock(lock) => self.python.as_ref()?.0.lock_owner(&mut self.memory, lock)?,
            Owner::Importer(lock) => {
                let Reader { objects, memory, .. } = self.reader()?;
                let owner = objects.follow(memory, lock, ".owner")?;
                // It is `None` between two owners.
                let tare_wire::python::Value::Integer(ident) = objects.python.value(memory, owner)? else {
                    return None;
                };
                ident
            }
        };
        let ids = self.python.as_ref()?.0.ids_of(&mut self.memory, ident);
        ids.into_iter().find_map(|id| self.thread(id?))
    }
}

/// Two cannot both hold a lock, so one of them has released it by hand, and nothing says which.
fn only<T>(mut claims: impl Iterator<Item = T>) -> Option<T> {
    claims.next().filter(|_| claims.next().is_none())
}
