//! Tells which of Python's locks a stack waits for, and which it holds.

use rustc_hash::FxHashMap;
use tare_sys::memory::Still;
use tare_wire::python::requests::Objects;
use tare_wire::python::{Frame, Kind, WithBlock};

use super::releases::{Inside, Search};
use super::{Awaited, Owner};
use crate::observe::frames::{Call, lineage, unbound};
use crate::observe::names::objects::text;

/// Stands for the address of the lock that all imports share.
const IMPORT_LOCK: u64 = 1;
const MOST_KNOWN: usize = 1 << 14;
/// Of context managers that are generators, within one another.
const DEEPEST_MANAGER: u8 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Lock,
    RLock,
    Condition,
    /// Built on conditions or futures, and nobody's.
    Signal,
    SimpleQueue,
    TaskLock,
    Generator,
    Timeout,
    ModuleLock,
    ImportLock,
}

/// Each with what users call it.
const CLASSES: [(&str, Role, &str); 19] = [
    ("_thread.lock", Role::Lock, "a threading.Lock"),
    ("_thread.RLock", Role::RLock, "a threading.RLock"),
    ("threading.Condition", Role::Condition, "a threading.Condition"),
    ("threading.Event", Role::Signal, "a threading.Event"),
    ("threading.Semaphore", Role::Signal, "a threading.Semaphore"),
    ("threading.Barrier", Role::Signal, "a threading.Barrier"),
    ("queue.Queue", Role::Signal, "a queue.Queue"),
    ("_queue.SimpleQueue", Role::SimpleQueue, "a queue.SimpleQueue"),
    ("concurrent.futures._base.Future", Role::Signal, "a concurrent.futures.Future"),
    ("asyncio.locks.Lock", Role::TaskLock, "an asyncio.Lock"),
    ("asyncio.locks.Condition", Role::Condition, "an asyncio.Condition"),
    ("asyncio.locks.Event", Role::Signal, "an asyncio.Event"),
    ("asyncio.locks.Semaphore", Role::Signal, "an asyncio.Semaphore"),
    ("asyncio.locks.Barrier", Role::Signal, "an asyncio.Barrier"),
    ("asyncio.queues.Queue", Role::Signal, "an asyncio.Queue"),
    ("asyncio.timeouts.Timeout", Role::Timeout, ""),
    ("contextlib._GeneratorContextManagerBase", Role::Generator, ""),
    ("_frozen_importlib._ModuleLock", Role::ModuleLock, ""),
    ("_frozen_importlib._ImportLockContext", Role::ImportLock, ""),
];

/// A lock that a `with` block has taken.
#[derive(Clone, Copy)]
pub struct Held {
    pub address: u64,
    /// The `with` statement, and its code object.
    pub taken_at: (Frame, u64),
}

/// What does not change in a process.
#[derive(Default)]
pub struct Known {
    /// By the address of the class and of its name.
    classes: FxHashMap<(u64, u64), Option<(Role, &'static str)>>,
    blocks: FxHashMap<Frame, Vec<WithBlock>>,
    /// By the `with` statement, and the code or the class of what is inside it.
    releases: FxHashMap<(Frame, u64), bool>,
}

pub struct Reader<'a> {
    pub objects: Objects<'a>,
    pub memory: &'a mut Still,
    pub known: &'a mut Known,
}

impl Reader<'_> {
    fn class(&mut self, object: u64) -> Option<(Role, &'static str)> {
        let python = *self.objects.python;
        let class = python.type_of(self.memory, object)?;
        let key = (class, python.type_parts(self.memory, class)?.0);
        if self.known.classes.len() > MOST_KNOWN {
            self.known.classes.clear();
        }
        *self.known.classes.entry(key).or_insert_with(|| {
            let row = |name: String| CLASSES.iter().find(|row| row.0 == name);
            lineage(python, self.memory, class).into_iter().find_map(row).map(|row| (row.1, row.2))
        })
    }

    /// The `self` of a method of a known class.
    fn receiver(&mut self, call: &Call) -> Option<(u64, Role, &'static str)> {
        let object = self.objects.at(self.memory, call.spot, 0, "self")?;
        self.class(object).map(|(role, name)| (object, role, name))
    }

    fn is_named(&mut self, call: &Call, name: &str) -> bool {
        self.objects.python.is_named(self.memory, call.spot.code, name)
    }

    /// What `with object` takes.
    fn lock_of(&mut self, object: u64) -> Option<u64> {
        match self.class(object)?.0 {
            Role::Condition => self.objects.follow(self.memory, object, "._lock"),
            _ => Some(object),
        }
    }

    /// Where those wait who want that.
    fn address(&mut self, object: u64) -> Option<u64> {
        let object = self.lock_of(object)?;
        match self.class(object)?.0 {
            Role::Lock | Role::RLock => self.objects.python.lock_address(self.memory, object),
            Role::TaskLock => Some(object),
            Role::ImportLock => Some(IMPORT_LOCK),
            _ => None,
        }
    }

    /// Those of the blocks that a frame is in, innermost first.
    fn managers(&mut self, call: &Call) -> Vec<(u64, WithBlock)> {
        let (python, Call { spot, offset }) = (*self.objects.python, *call);
        if self.known.blocks.len() > MOST_KNOWN {
            self.known.blocks.clear();
        }
        let blocks = self.known.blocks.entry(call.frame()).or_insert_with(|| {
            let mut blocks = Vec::new();
            python.visit_with_blocks(self.memory, spot.code, offset, |block| blocks.push(block));
            blocks
        });
        let blocks = blocks.clone();
        let manager = |block| {
            let kept = python.kept_by(self.memory, spot.frame, block)?;
            Some((unbound(self.objects, self.memory, kept)?, block))
        };
        blocks.into_iter().filter_map(manager).collect()
    }

    /// Both innermost first.
    pub fn held(&mut self, calls: &[Call]) -> Vec<Held> {
        let (mut held, mut inside) = (Vec::new(), Vec::new());
        calls.iter().for_each(|call| self.add_held(call, DEEPEST_MANAGER, &mut inside, &mut held));
        // A condition lets go of its lock while it waits.
        for call in calls {
            if !held.is_empty()
                && self.is_named(call, "Condition.wait")
                && let Some((condition, Role::Condition, _)) = self.receiver(call)
            {
                let address = self.address(condition);
                held.retain(|it| Some(it.address) != address);
            }
        }
        held
    }

    fn add_held(&mut self, call: &Call, depth: u8, inside: &mut Vec<Inside>, held: &mut Vec<Held>) {
        inside.push(Inside::Frame(*call));
        for (manager, WithBlock { offset, .. }) in self.managers(call) {
            if let Some(address) = self.address(manager) {
                let it = Held { address, taken_at: (Call { offset, ..*call }.frame(), call.spot.code) };
                held.extend(
                    Some(it)
                        .filter(|&it| !inside.iter().any(|&inside| self.is_in_doubt(it, manager, inside))),
                );
            } else if let Some(inner) = self.generator_of(manager).filter(|_| depth > 0) {
                self.add_held(&inner, depth - 1, inside, held);
            } else {
                inside.push(Inside::Manager(manager));
            }
        }
    }

    fn is_in_doubt(&mut self, Held { taken_at, .. }: Held, manager: u64, inside: Inside) -> bool {
        let (subject, is_own) = match inside {
            Inside::Frame(call) => (call.spot.key, call.spot.code == taken_at.1),
            Inside::Manager(it) => (self.objects.python.type_of(self.memory, it).unwrap_or(0), false),
        };
        if self.known.releases.len() > MOST_KNOWN {
            self.known.releases.clear();
        }
        let key = (taken_at.0, subject);
        let known = self.known.releases.get(&key).copied();
        let verdict = known.unwrap_or_else(|| {
            let lock = self.lock_of(manager).unwrap_or(manager);
            Search { objects: self.objects, memory: self.memory, lock }.may_have_released(inside, is_own)
        });
        *self.known.releases.entry(key).or_insert(verdict)
    }

    /// Under `@contextmanager`, the frame that has yielded.
    fn generator_of(&mut self, manager: u64) -> Option<Call> {
        self.class(manager).filter(|class| class.0 == Role::Generator)?;
        let generator = self.objects.follow(self.memory, manager, ".gen")?;
        self.objects.kind(self.memory, generator).filter(|&kind| kind == Kind::Generator)?;
        let suspended = self.objects.python.suspended(self.memory, generator)?;
        Call::new(suspended.frame, (suspended.address, suspended.code))
    }

    /// What a thread with these frames sleeps for on this futex.
    pub fn awaited(&mut self, calls: &[Call], futex: u64) -> Option<Awaited> {
        let (python, innermost) = (*self.objects.python, calls.first()?);
        let parked_on = python.parked_on(self.memory, futex);
        if let Some(ident) = parked_on.and_then(|event| python.joined_at(self.memory, event)) {
            return Some(Awaited::join(Owner::Ident(ident)));
        }
        let (address, receiver) = (parked_on.unwrap_or(futex), self.receiver(innermost));
        let is_at = |reader: &mut Self, path| {
            let lock = reader.objects.at(reader.memory, innermost.spot, 0, path);
            lock.and_then(|lock| reader.address(lock)) == Some(address)
        };
        match receiver {
            Some((_, Role::Condition, _)) if is_at(self, "waiter") => return self.signal(calls),
            Some((lock, Role::ModuleLock, _)) if is_at(self, "self.wakeup") => {
                let name = self.objects.follow(self.memory, lock, ".name")?;
                let detail = format!("the import of {}", text(python, self.memory, name)?);
                return Some(Awaited::lock(detail, address, Owner::Importer(lock)));
            }
            _ => {}
        }
        if matches!(receiver, Some((_, Role::ImportLock, _))) || self.is_named(innermost, "_get_module_lock")
        {
            return Some(Awaited::lock("the import lock", IMPORT_LOCK, Owner::Block));
        }
        // What was called is on the value stack. The slots in use come before the stale ones.
        let [_, stack] = python.frame_slots(self.memory, innermost.spot.code)?;
        let slots = stack.filter_map(|slot| python.local(self.memory, innermost.spot.frame, slot));
        let slots: Vec<_> =
            parked_on.map(|mutex| python.lock_around(mutex)).into_iter().chain(slots).collect();
        slots.into_iter().find_map(|object| {
            let object = unbound(self.objects, self.memory, object)?;
            let (role, name) = self.class(object)?;
            // A simple queue begins as a lock does.
            matches!(role, Role::Lock | Role::RLock | Role::SimpleQueue).then_some(())?;
            python.lock_address(self.memory, object).filter(|&it| it == address)?;
            Some(match (role, self.thread_with(innermost, object)) {
                (_, Some(tid)) => Awaited::join(Owner::Thread(tid)),
                (Role::SimpleQueue, _) => Awaited::signal(name),
                (Role::RLock, _) => Awaited::lock(name, address, Owner::RLock(object)),
                _ => Awaited::lock(name, address, Owner::Block),
            })
        })
    }

    /// Before 3.13 a thread holds a lock for as long as it lives, and `threading` joins it by taking that.
    fn thread_with(&mut self, call: &Call, lock: u64) -> Option<u32> {
        let Self { objects, memory, .. } = self;
        let (python, memory) = (objects.python, &mut **memory);
        let is_join = |name| python.is_named(memory, call.spot.code, name);
        ["Thread._wait_for_tstate_lock", "_shutdown"].into_iter().any(is_join).then_some(())?;
        let globals = python.frame_globals(memory, call.spot.frame)?;
        let threads = objects.follow(memory, globals, "[_active]")?;
        let threads = python.dict(memory, threads)?;
        (0..threads.length).find_map(|index| {
            let (_, thread) = threads.entry(memory, index)?;
            objects.follow(memory, thread, "._tstate_lock").filter(|&it| it == lock)?;
            let id = objects.follow(memory, thread, "._native_id")?;
            python.small_number(memory, id)
        })
    }

    /// An event is made of a condition, so the outermost of the methods names it.
    fn signal(&mut self, calls: &[Call]) -> Option<Awaited> {
        let methods = calls.iter().map_while(|call| self.receiver(call));
        let signals = methods.take_while(|method| matches!(method.1, Role::Condition | Role::Signal));
        Some(Awaited::signal(signals.last()?.2))
    }

    /// The same of a suspended task.
    pub fn awaited_by_task(&mut self, calls: &[Call]) -> Option<Awaited> {
        let innermost = calls.first()?;
        match self.receiver(innermost)? {
            (lock, Role::TaskLock, name) if self.is_named(innermost, "Lock.acquire") => {
                Some(Awaited::lock(name, lock, Owner::Block))
            }
            _ => self.signal(calls),
        }
    }

    /// Whether a timer will cancel what these frames await.
    pub fn has_timeout(&mut self, calls: &[Call]) -> bool {
        calls.iter().any(|call| {
            // In 3.11 `wait_for` has a timer of its own.
            let own = self.objects.at(self.memory, call.spot, 0, "timeout_handle");
            let mut timers = Vec::from_iter(own.filter(|_| self.is_named(call, "wait_for")));
            for (manager, _) in self.managers(call) {
                if matches!(self.class(manager), Some((Role::Timeout, _))) {
                    timers.extend(self.objects.follow(self.memory, manager, "._timeout_handler"));
                }
            }
            timers.into_iter().any(|timer| self.objects.follow(self.memory, timer, "._when").is_some())
        })
    }
}
