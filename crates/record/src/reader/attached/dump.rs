//! Sees where every thread and task of a process is, once.

use std::sync::mpsc::SyncSender;
use std::time::Duration;

use tare_core::model::ThreadState;
use tare_sys::memory::Live;

use crate::event::{Event, ImageId, Outside, Seen};
use crate::reader::target::Target;
use crate::reader::{Reader, Round};
use crate::source::attach::ThreadSampler;
use crate::source::attach::family::stat;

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
        reader.look(&mut round);
        let (now_ns, is_known) = (reader.clock.now_ns(), |(image, tid)| reader.is_known(image, tid));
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
            threads,
            tasks: target.list_tasks(&mut reader.outbox),
        }
    });
    let seen = seen.collect();
    reader.outbox.close();
    (seen, outside)
}

impl Target {
    /// The thread that had the GIL when its stack was read. The lock changes hands far quicker than a dump is taken.
    fn gil_holder(&self, threads: &[(u32, ThreadState)]) -> Option<u32> {
        let (python, process, memory) = (self.waits.python?, self.attached.as_ref()?, &mut Live(self.pid));
        let state = python.gil_holder(memory).filter(|&(_, is_locked)| is_locked);
        let holder = state.and_then(|(state, _)| python.thread_id(memory, state));
        let had_it_ns = |&(tid, state): &(u32, ThreadState)| match state {
            ThreadState::Running => process.threads.get(&tid)?.sampler.had_gil_ns,
            ThreadState::Waiting if holder == Some(self.waits.inner_id(tid)) => {
                self.waits.has_held_still(tid).then_some(u64::MAX)
            }
            _ => None,
        };
        threads.iter().filter_map(|thread| Some((had_it_ns(thread)?, thread.0))).max().map(|(_, tid)| tid)
    }
}

impl Reader {
    fn is_known(&self, image: ImageId, tid: u32) -> bool {
        let process =
            self.targets.iter().find(|target| target.image == image).and_then(|it| it.attached.as_ref());
        let thread = process.filter(|process| process.can_be_sampled()).and_then(|it| it.threads.get(&tid));
        thread.is_none_or(|thread| thread.sampler.is_known)
    }
}
