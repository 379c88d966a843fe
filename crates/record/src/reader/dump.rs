//! Sees where every thread and task of a process is, once.

use std::sync::mpsc::SyncSender;
use std::time::Duration;

use tare_sys::proc::stat;

use super::Reader;
use crate::event::{Event, Outside, Seen, SeenTask};
use crate::observe::Round;
use crate::observe::locks::{self, Neighbours};
use crate::source::attach::ThreadSampler;

/// A running thread may be queued for a core, or be in the kernel, for this long before it is given up on.
const PATIENCE_NS: u64 = 100_000_000;
const PAUSE: Duration = Duration::from_micros(500);
/// A cycle must last this long to be a deadlock.
const SECOND_LOOK: Duration = Duration::from_millis(20);

/// Returns the images, the deadlocks of their threads, and what could not be done.
pub fn dump(
    pid: u32,
    may_stop: bool,
    with_locals: bool,
    sender: SyncSender<Vec<Event>>,
) -> (Vec<Seen>, Vec<Vec<u32>>, Outside) {
    let mut reader = Reader::attach(pid, may_stop, sender);
    reader.source.sampling().into_iter().for_each(|sampling| sampling.is_for_dump = true);
    reader.follow_family();
    let (mut round, mut first_ns) = (Round::default(), None);
    loop {
        round = Round { since: round.since.end..reader.clock.now_ns(), ..Round::default() };
        reader.poll(&mut round);
        let is_known = |(image, tid)| reader.targets.iter().all(|it| it.image != image || it.is_known(tid));
        let now_ns = reader.clock.now_ns();
        if round.running().all(is_known) || now_ns > *first_ns.get_or_insert(now_ns) + PATIENCE_NS {
            break;
        }
        std::thread::sleep(PAUSE);
        reader.collect(Duration::ZERO);
        reader.for_samplers(ThreadSampler::collect);
    }
    reader.let_go();

    let mut outside = Outside::default();
    reader.targets.iter().for_each(|target| outside += target.outside);
    let neighbours = &mut Neighbours::new(reader.targets.iter().map(|target| target.pid).collect());
    let seen = reader.targets.iter_mut().map(|target| {
        let states = round.states.iter().filter(|(image, ..)| *image == target.image);
        let threads: Vec<_> = states.map(|&(_, tid, state)| (tid, state)).collect();
        let (gil_holder, outbox) = (target.gil_holder(&threads), &mut reader.outbox);
        let tasks = target.list_tasks(outbox);
        Seen {
            image: target.image,
            is_stopped: stat(target.pid).is_some_and(|stat| stat.state == 'T'),
            gil_holder,
            threads: threads.into_iter().map(|(tid, state)| (tid, state, target.labels_of(tid))).collect(),
            waits: target.see_waits(&tasks, neighbours, outbox),
            locals: if with_locals { target.see_locals(&tasks, outbox) } else { Default::default() },
            tasks,
        }
    });
    let mut seen: Vec<_> = seen.collect();
    let deadlocks = lasting_deadlocks(&mut reader, &mut seen, neighbours);
    reader.outbox.close();
    (seen, deadlocks, outside)
}

/// Threads and tasks are read one after another, which can show a cycle that never was. Returns those of threads, and
/// drops those of tasks that do not last.
fn lasting_deadlocks(reader: &mut Reader, seen: &mut [Seen], neighbours: &mut Neighbours) -> Vec<Vec<u32>> {
    let mut deadlocks = locks::deadlocks(seen.iter().map(|it| &it.waits));
    if deadlocks.is_empty() && seen.iter().all(|it| it.waits.task_deadlocks.is_empty()) {
        return deadlocks;
    }
    std::thread::sleep(SECOND_LOOK);
    // A thread that has been woken has no counters to show for it until it gets a core.
    deadlocks.retain(|cycle| cycle.iter().all(|&tid| stat(tid).is_some_and(|it| it.state != 'R')));
    deadlocks.retain(|cycle| cycle.iter().all(|&tid| reader.targets.iter().any(|it| it.has_held_still(tid))));
    for (target, seen) in
        reader.targets.iter_mut().zip(seen).filter(|it| !it.1.waits.task_deadlocks.is_empty())
    {
        let tasks = target.list_tasks(&mut reader.outbox);
        let later = target.see_waits(&tasks, neighbours, &mut reader.outbox).task_deadlocks.concat();
        let is_same = |old: &SeenTask| {
            later
                .iter()
                .map(|&at| &tasks[at])
                .any(|new| (new.address, new.future) == (old.address, old.future))
        };
        seen.waits.task_deadlocks.retain(|cycle| cycle.iter().all(|&at| is_same(&seen.tasks[at])));
    }
    deadlocks
}
