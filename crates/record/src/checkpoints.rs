//! Feeds the assembler, and saves the profile so far now and then.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tare_core::model::Profile;

use crate::assemble::Assembler;
use crate::event::Event;

/// Checkpoints get rarer as they get slower, to take little of a core, but most of a run is always saved.
const REST_FACTOR: u64 = 200;
const SHORTEST_REST: Duration = Duration::from_millis(400);

/// Receives the profile so far, about twice a second.
pub type Checkpoint = Box<dyn FnMut(Profile) + Send>;

pub fn assemble(
    mut assembler: Assembler,
    batches: &Receiver<Vec<Event>>,
    mut checkpoint: Option<Checkpoint>,
) -> Assembler {
    let cpu_ns = || crate::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0);
    let mut next = Instant::now();
    for event in batches.iter().flatten() {
        let wall_ns = match &event {
            Event::Progress(progress) if !progress.is_last => Some(progress.wall_ns),
            _ => None,
        };
        assembler.apply(event);
        if let Some((wall_ns, save)) = wall_ns.filter(|_| Instant::now() >= next).zip(checkpoint.as_mut()) {
            let (start, before_ns) = (Instant::now(), cpu_ns());
            save(assembler.snapshot(None));
            let rest_ns = (REST_FACTOR * cpu_ns().saturating_sub(before_ns)).min(wall_ns / 2);
            next = start + Duration::from_nanos(rest_ns).max(SHORTEST_REST);
        }
    }
    assembler
}
