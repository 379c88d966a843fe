//! Sees where every thread and task of a process is, once.

use std::sync::mpsc::SyncSender;
use std::time::Duration;

use tare_core::model::ThreadState;
use tare_wire::python::Frame;

use super::PROBATION_NS;
use crate::event::{Event, ImageEvent, ImageId};
use crate::reader::remote::Live;
use crate::reader::{Reader, Round};

/// A running thread may have begun to wait by the time that it stops, or be queued for long.
const LOOKS: usize = 20;

/// What the events that were sent meanwhile do not say of an image.
pub struct Seen {
    pub image: ImageId,
    pub is_stopped: bool,
    pub threads: Vec<(u32, ThreadState)>,
    pub gil_holder: Option<u32>,
    pub tasks: Vec<(String, Vec<Frame>)>,
}

pub fn dump(pid: u32, sender: SyncSender<Vec<Event>>) -> Vec<Seen> {
    let mut reader = Reader::attach(pid, sender);
    reader.follow_family();
    let mut round = Round::default();
    for look in 1..=LOOKS {
        round = Round { since: round.since.end..reader.clock.now_ns(), ..Round::default() };
        reader.look(&mut round);
        if round.running().next().is_none() || look == LOOKS {
            break;
        }
        std::thread::sleep(Duration::from_micros(300));
    }
    for (image, tid) in round.running() {
        reader.outbox.send(image, ImageEvent::Parked { tid, place: None });
    }
    // These looks have done the watching.
    round.since.end += PROBATION_NS;
    reader.sample_attached(&round, true);
    reader.let_go();

    let seen = reader.targets.iter_mut().map(|target| {
        let states = round.states.iter().filter(|(image, ..)| *image == target.image);
        let threads: Vec<_> = states.map(|&(_, tid, state)| (tid, state)).collect();
        let holder = target.waits.python.and_then(|python| {
            let memory = &mut Live(target.pid);
            let (state, _) = python.gil_holder(memory).filter(|&(_, is_locked)| is_locked)?;
            python.thread_id(memory, state)
        });
        Seen {
            image: target.image,
            is_stopped: super::family::stat(target.pid).is_some_and(|stat| stat.state == 'T'),
            gil_holder: threads
                .iter()
                .map(|thread| thread.0)
                .find(|&tid| Some(target.waits.inner_id(tid)) == holder),
            threads,
            tasks: target.list_tasks(&mut reader.outbox),
        }
    });
    let seen = seen.collect();
    reader.outbox.close();
    seen
}
