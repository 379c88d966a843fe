//! Feeds the sink, and hands over profiles now and then.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tare_core::model::Profile;
use tare_symbols::native::in_a_burst;

use crate::clock::thread_cpu_ns;
use crate::event::Event;
use crate::sink::Sink;

const SHORTEST_REST: Duration = Duration::from_millis(400);

/// Receives profiles while the recording goes on.
pub struct Checkpoint {
    receive: Box<dyn FnMut(Profile) + Send>,
    pace: Pace,
}

#[derive(Clone, Copy)]
enum Pace {
    /// The profile so far, up to twice a second. They get rarer as they get slower, to take one part in this many of a core.
    SoFar { first_after: Duration, rest_factor: u64 },
    /// Each has what came since the one before, and so has the profile that the recording ends with.
    Every(Duration),
}

impl Checkpoint {
    /// However slow that gets, most of a run is always saved.
    pub fn for_saving(first_after: Duration, receive: impl FnMut(Profile) + Send + 'static) -> Self {
        Self { receive: Box::new(receive), pace: Pace::SoFar { first_after, rest_factor: 1000 } }
    }

    pub fn for_showing(receive: impl FnMut(Profile) + Send + 'static) -> Self {
        Self {
            receive: Box::new(receive),
            pace: Pace::SoFar { first_after: Duration::ZERO, rest_factor: 25 },
        }
    }

    /// For a continuous recording, which counts nothing.
    pub fn every(period: Duration, receive: impl FnMut(Profile) + Send + 'static) -> Self {
        Self { receive: Box::new(receive), pace: Pace::Every(period) }
    }

    pub(crate) fn period(&self) -> Option<Duration> {
        if let Pace::Every(period) = self.pace { Some(period) } else { None }
    }
}

pub fn feed(mut sink: Sink, batches: &Receiver<Vec<Event>>, mut checkpoint: Option<Checkpoint>) -> Sink {
    let mut next = Instant::now();
    match checkpoint.as_ref().map(|it| it.pace) {
        Some(Pace::SoFar { first_after, .. }) => next += first_after,
        Some(Pace::Every(_)) => sink.leave_on(),
        None => {}
    }
    for event in batches.iter().flatten() {
        let wall_ns = match (&event, &mut checkpoint) {
            (&Event::Cut(cut), Some(checkpoint)) => {
                (checkpoint.receive)(sink.cut(cut));
                continue;
            }
            (Event::Progress(progress), _) if !progress.is_last => Some(progress.wall_ns),
            _ => None,
        };
        in_a_burst(|| sink.apply(event));
        if let Some(wall_ns) = wall_ns.filter(|_| Instant::now() >= next)
            && let Some(Checkpoint { receive, pace: Pace::SoFar { rest_factor, .. } }) = &mut checkpoint
        {
            let (start, before_ns) = (Instant::now(), thread_cpu_ns());
            receive(sink.snapshot(None));
            let rest_ns = (*rest_factor * thread_cpu_ns().saturating_sub(before_ns)).min(wall_ns / 2);
            next = start + Duration::from_nanos(rest_ns).max(SHORTEST_REST);
        }
    }
    sink
}
