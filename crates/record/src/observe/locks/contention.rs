//! At each poll, bills the waiting for a lock to where its holder is, and notes the threads that are deadlocked.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use tare_core::model::{Cost, Metric};

use super::cycles::cycles;
use super::native::Futex;
use super::python::{Held, Known};
use super::sites::Sites;
use super::{Awaited, Look, Owner, only};
use crate::event::{ImageEvent, Sample, Stack, Track};
use crate::observe::threads::{Blocked, Observation, Waits};

/// Any thread may release a `threading.Lock`, so a briefer cycle may be a passing state.
const DEADLOCK_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Contention {
    known: Known,
    /// The threads that wait for a lock or a thread, or may.
    waiters: FxHashMap<u32, Waiter>,
    /// What parked threads hold, until they run.
    held: FxHashMap<u32, Vec<Held>>,
    sites: Sites,
}

struct Waiter {
    blocked: Blocked,
    /// Nothing until it has been read.
    awaited: Option<Awaited>,
    /// Since when it has been in a cycle, and whether that has been billed.
    cycle: Option<(u64, bool)>,
}

impl Contention {
    pub fn poll(
        &mut self,
        pid: u32,
        threads: &[Observation],
        waits: &mut Waits,
        since: &Range<u64>,
        send: &mut impl FnMut(ImageEvent),
    ) {
        self.follow(threads, waits);
        if self.waiters.is_empty() {
            return;
        }
        let Self { known, waiters, held, sites } = self;
        let mut look = Look::new(pid, threads, waits, known);
        // By lock: the holder, and how many others wait.
        let (mut locks, mut edges) =
            (BTreeMap::<u64, Option<(&Observation, Owner, u64)>>::new(), BTreeMap::new());
        for thread in threads {
            let Some(waiter) = waiters.get_mut(&thread.tid) else { continue };
            let site = waiter.blocked.site;
            let is_costly = waiter.awaited.as_ref().is_none_or(|it| it.owner == Owner::Block);
            if is_costly && !sites.is_due(site, since.end) {
                continue;
            }
            waiter.awaited = waiter.awaited.take().or_else(|| look.awaited(thread, waiter.blocked));
            let Some(&Awaited { address, owner, .. }) =
                waiter.awaited.as_ref().filter(|it| it.owner != Owner::Nobody)
            else {
                sites.note_no_lock(site);
                waiters.remove(&thread.tid);
                continue;
            };
            let holder = if address == 0 {
                let joined = look.recorded(owner);
                // That spares reading it at each poll.
                waiter.awaited =
                    Some(Awaited::join(joined.map_or(Owner::Nobody, |it| Owner::Thread(it.inner_id))));
                joined
            } else {
                let find = || Some((holder(&mut look, held, address, owner)?, owner, 0));
                locks.entry(address).or_insert_with(find).as_mut().map(|(holder, _, others)| {
                    *others += u64::from(holder.tid != thread.tid);
                    *holder
                })
            };
            let Some(holder) = holder else { continue };
            sites.note_holder(site);
            if Futex::of(&waiter.blocked.call).is_some_and(|futex| !futex.is_timed) {
                edges.insert(thread.tid, holder.tid);
            }
        }
        for (holder, owner, others) in locks.into_values().flatten().filter(|lock| lock.2 > 0) {
            let stack = match (holder.is_running, owner, waits.python) {
                (false, ..) => Stack::Parked,
                (true, Owner::Native(_), _) | (true, _, None) => Stack::Sampled,
                // The pages are those in which it was seen to hold the lock.
                (true, _, Some(python)) => {
                    let calls = look.calls(holder);
                    calls.iter().for_each(|it| {
                        waits.code.announce(python, &mut look.memory, it.frame(), it.spot.code, send)
                    });
                    Stack::Frames(calls.iter().map(|call| call.frame()).collect())
                }
            };
            let cost = Cost::of(Metric::LockHeld, others * (since.end - since.start));
            send(ImageEvent::Sample(Sample::new(Track::Thread(holder.tid), stack, since.clone(), cost)));
        }
        self.bill_deadlocks(cycles(edges).concat(), since, send);
    }

    /// Forgets what was known of the threads that have run, and takes in their new waits. It reads nothing.
    fn follow(&mut self, threads: &[Observation], waits: &Waits) {
        for thread in threads.iter().filter(|thread| thread.is_running || thread.has_moved) {
            self.held.remove(&thread.tid);
            self.waiters.remove(&thread.tid);
            let may_be_lock = |it: &Blocked| {
                Futex::of(&it.call).is_some_and(|futex| it.site.is_some() || futex.native().is_some())
            };
            if let Some(blocked) =
                waits.blocked(thread.tid).filter(|it| !thread.is_running && may_be_lock(it))
            {
                self.waiters.insert(thread.tid, Waiter { blocked, awaited: None, cycle: None });
            }
        }
        self.waiters.retain(|&tid, _| waits.is_listed(tid));
        self.held.retain(|&tid, _| waits.is_listed(tid));
    }

    fn bill_deadlocks(&mut self, members: Vec<u32>, since: &Range<u64>, send: &mut impl FnMut(ImageEvent)) {
        for (&tid, waiter) in &mut self.waiters {
            waiter.cycle = members.contains(&tid).then(|| match waiter.cycle.unwrap_or((since.end, false)) {
                (first_ns, false) if since.end < first_ns + DEADLOCK_NS => (first_ns, false),
                (first_ns, is_billed) => {
                    let when = if is_billed { since.start } else { first_ns }..since.end;
                    let cost = Cost::of(Metric::Deadlocked, when.end - when.start);
                    send(ImageEvent::Sample(Sample::new(Track::Thread(tid), Stack::Parked, when, cost)));
                    (first_ns, true)
                }
            });
        }
    }
}

fn holder<'a>(
    look: &mut Look<'a>,
    held: &mut FxHashMap<u32, Vec<Held>>,
    address: u64,
    owner: Owner,
) -> Option<&'a Observation> {
    if owner != Owner::Block {
        return look.recorded(owner);
    }
    only(look.threads.iter().filter(|thread| {
        let read = || {
            let calls = look.calls(thread);
            look.held(&calls)
        };
        held.entry(thread.tid).or_insert_with(read).iter().any(|it| it.address == address)
    }))
}
