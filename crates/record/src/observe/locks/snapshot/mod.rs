//! For a dump, what each thread and task of a process waits for.

mod tasks;

use tare_core::model::{WaitKind, WaitsFor};
use tare_sys::proc;
use tare_wire::python::Frame;

use super::cycles::cycles;
use super::native::Futex;
use super::python::{Held, Known};
use super::{Awaited, Look, Neighbours, Owner, only};
use crate::event::{ImageEvent, SeenTask, SeenWait, SeenWaits};
use crate::observe::frames;
use crate::observe::threads::{Observation, Waits};

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Thread(u32),
    /// By its place in the list.
    Task(usize),
}

struct Snapshot<'a> {
    look: Look<'a>,
    tasks: &'a [SeenTask],
    /// The `with` blocks of all, once someone waits for a lock.
    held: Option<Vec<(Holder, Vec<Held>)>>,
    /// The frames that were named, with their code objects.
    named: Vec<(Frame, u64)>,
}

pub fn see_waits(
    (pid, threads, seen_tasks): (u32, &[Observation], &[SeenTask]),
    waits: &mut Waits,
    neighbours: &mut Neighbours,
    send: &mut impl FnMut(ImageEvent),
) -> SeenWaits {
    let known = &mut Known::default();
    let look = Look::new(pid, threads, waits, known);
    let mut snapshot = Snapshot { look, tasks: seen_tasks, held: None, named: Vec::new() };
    let of_thread = |thread: &Observation| {
        let blocked = waits.blocked(thread.tid).filter(|_| !thread.is_running)?;
        let shares_ids = thread.tid == thread.inner_id;
        let Some(futex) = Futex::of(&blocked.call) else {
            let waits_for = neighbours.awaited(pid, shares_ids, &blocked.call)?;
            return Some((thread.tid, SeenWait { waits_for, taken_at: None }));
        };
        let awaited =
            snapshot.look.awaited(thread, blocked).unwrap_or(Awaited::signal("a lock or a condition"));
        let (mut seen, _) = snapshot.explain(&awaited);
        if let (Owner::Native(native), None) = (awaited.owner, seen.waits_for.holder_tid)
            && shares_ids
            && futex.is_shared()
            && let Some(status) = native.owner(pid).and_then(proc::status)
        {
            (seen.waits_for.holder_pid, seen.waits_for.holder_tid) =
                (Some(status.tgid as u32), Some(status.pid as u32));
        }
        seen.waits_for.is_endless = !futex.is_timed;
        Some((thread.tid, seen))
    };
    let of_threads = threads.iter().filter_map(of_thread).collect();
    let (of_tasks, task_deadlocks) = tasks::see(&mut snapshot);
    for (python, &(frame, code)) in waits.python.into_iter().cycle().zip(&snapshot.named) {
        waits.code.announce(python, &mut snapshot.look.memory, frame, code, send);
    }
    SeenWaits { threads: of_threads, tasks: of_tasks, task_deadlocks }
}

/// Among the threads of all processes.
pub fn deadlocks<'a>(all: impl Iterator<Item = &'a SeenWaits>) -> Vec<Vec<u32>> {
    let endless = all.flat_map(|it| &it.threads).filter(|(_, wait)| wait.waits_for.is_endless);
    cycles(endless.filter_map(|(&tid, wait)| Some((tid, wait.waits_for.holder_tid?))).collect())
}

impl Snapshot<'_> {
    fn explain(&mut self, awaited: &Awaited) -> (SeenWait, Option<Holder>) {
        let recorded = self.look.recorded(awaited.owner).map(|thread| Holder::Thread(thread.tid));
        let block = match awaited.owner {
            Owner::Block => only(self.claims(awaited.address)),
            Owner::RLock(_) => self.claims(awaited.address).find(|claim| Some(claim.0) == recorded),
            _ => None,
        };
        self.named.extend(block.map(|(_, held)| held.taken_at));
        let (holder, taken_at) = (recorded.or(block.map(|it| it.0)), block.map(|(_, held)| held.taken_at.0));
        (self.seen(awaited.kind, &awaited.detail, holder, taken_at), holder)
    }

    fn seen(
        &self,
        kind: WaitKind,
        detail: &str,
        holder: Option<Holder>,
        taken_at: Option<Frame>,
    ) -> SeenWait {
        let mut waits_for =
            WaitsFor { holder_pid: holder.map(|_| self.look.pid), ..WaitsFor::new(kind, detail) };
        match holder {
            Some(Holder::Thread(tid)) => waits_for.holder_tid = Some(tid),
            Some(Holder::Task(at)) => waits_for.holder_task = Some(self.tasks[at].name.clone()),
            None => {}
        }
        SeenWait { waits_for, taken_at }
    }

    /// Those who are in a block of this lock, each with its outermost.
    fn claims(&mut self, address: u64) -> impl Iterator<Item = (Holder, Held)> {
        let Self { look, tasks, held, .. } = self;
        let held = held.get_or_insert_with(|| {
            let threads = look.threads.iter().map(|thread| (Holder::Thread(thread.tid), look.calls(thread)));
            let tasks = tasks.iter().enumerate().map(|(at, task)| (Holder::Task(at), frames::of_task(task)));
            let all: Vec<_> = threads.chain(tasks).collect();
            let all = all.into_iter().map(|(holder, calls)| (holder, look.held(&calls)));
            all.filter(|(_, held)| !held.is_empty()).collect()
        });
        held.iter().filter_map(move |(holder, held)| {
            Some((*holder, *held.iter().rfind(|it| it.address == address)?))
        })
    }
}
