//! Feeds the sink, and hands over the profile so far now and then.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tare_core::model::Profile;

use crate::clock::thread_cpu_ns;
use crate::event::Event;
use crate::sink::Sink;

const SHORTEST_REST: Duration = Duration::from_millis(400);
/// A shorter run is cheap to repeat, and saving it several times would be a good part of its cost.
const FIRST_SAVE: Duration = Duration::from_secs(2);

/// Receives the profile so far, up to twice a second.
pub struct Checkpoint {
    receive: Box<dyn FnMut(Profile) + Send>,
    /// They get rarer as they get slower, to take one part in this many of a core.
    rest_factor: u64,
    first_after: Duration,
}

impl Checkpoint {
    /// However slow that gets, most of a run is always saved.
    pub fn for_saving(receive: impl FnMut(Profile) + Send + 'static) -> Self {
        Self { receive: Box::new(receive), rest_factor: 1000, first_after: FIRST_SAVE }
    }

    pub fn for_showing(receive: impl FnMut(Profile) + Send + 'static) -> Self {
        Self { receive: Box::new(receive), rest_factor: 25, first_after: Duration::ZERO }
    }
}

pub fn feed(mut sink: Sink, batches: &Receiver<Vec<Event>>, mut checkpoint: Option<Checkpoint>) -> Sink {
    let mut next = Instant::now() + checkpoint.as_ref().map_or(Duration::ZERO, |it| it.first_after);
    for event in batches.iter().flatten() {
        let wall_ns = match &event {
            Event::Progress(progress) if !progress.is_last => Some(progress.wall_ns),
            _ => None,
        };
        sink.apply(event);
        if let Some((wall_ns, checkpoint)) =
            wall_ns.filter(|_| Instant::now() >= next).zip(checkpoint.as_mut())
        {
            let (start, before_ns) = (Instant::now(), thread_cpu_ns());
            (checkpoint.receive)(sink.snapshot(None));
            let rest_ns =
                (checkpoint.rest_factor * thread_cpu_ns().saturating_sub(before_ns)).min(wall_ns / 2);
            next = start + Duration::from_nanos(rest_ns).max(SHORTEST_REST);
        }
    }
    sink
}
