//! Sees where every thread and task of a process is, once.

use std::sync::mpsc::SyncSender;
use std::time::Duration;

use tare_sys::proc::stat;

use super::Reader;
use crate::event::{Event, Outside, Seen};
use crate::observe::Round;
use crate::source::attach::ThreadSampler;

/// A running thread may be queued for a core, or be in the kernel, for this long before it is given up on.
const PATIENCE_NS: u64 = 100_000_000;
const PAUSE: Duration = Duration::from_micros(500);

pub fn dump(pid: u32, may_stop: bool, sender: SyncSender<Vec<Event>>) -> (Vec<Seen>, Outside) {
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
    let seen = reader.targets.iter_mut().map(|target| {
        let states = round.states.iter().filter(|(image, ..)| *image == target.image);
        let threads: Vec<_> = states.map(|&(_, tid, state)| (tid, state)).collect();
        Seen {
            image: target.image,
            is_stopped: stat(target.pid).is_some_and(|stat| stat.state == 'T'),
            gil_holder: target.gil_holder(&threads),
            threads: threads.into_iter().map(|(tid, state)| (tid, state, target.labels_of(tid))).collect(),
            tasks: target.list_tasks(&mut reader.outbox),
        }
    });
    let seen = seen.collect();
    reader.outbox.close();
    (seen, outside)
}
