//! Keeps the shares true of a program that is paced by the clock.
//!
//! CPU timers fire on the kernel's tick, and so catch such a program at the same few places every time. A thread that is
//! found in step with the tick is instead nudged into a sample at the reader's random polls.

mod aliasing;
mod nudge;
mod rhythm;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub use aliasing::Aliasing;
use rhythm::Rhythm;
use rustc_hash::FxHashMap;
use tare_sys::perf::Alarm;
use tare_wire::shared::Shared;

use super::Round;
use crate::event::Place;
use crate::observe::threads::Observation;

const MOST_THREADS: usize = 256;
/// A thread that has shown no event for this long is paced no more.
const LONGEST_PAUSE_NS: u64 = 2_500_000_000;
/// Any steady loop is in step for a while, so one that never sleeps must show it for longer.
const FEWEST_CHANGES: u32 = 48;
/// Samples at random moments blur the rhythm that ticks showed, so that verdict stands for this long.
const HOLD_NS: u64 = 20_000_000_000;
const CHECK_NS: u64 = 250_000_000;

pub struct Pacing {
    pid: u32,
    tick_ns: u64,
    threads: FxHashMap<u32, Thread>,
    /// Whether a nudge is harmless, and until when that is taken to hold.
    verdict: (bool, u64),
    /// The time that its threads were seen running, and the part of it in step with the tick and not nudged.
    pub running_ns: u64,
    pub aliased_ns: u64,
}

#[derive(Default)]
struct Thread {
    was_running: bool,
    /// Of its starts, of its stops, and of the changes of place between its native samples.
    rhythms: [Rhythm; 3],
    last_event_ns: u64,
    place: f32,
    changes: u32,
    held_until_ns: u64,
    seen_ns: u64,
    /// While it is in step. Its inside is missing if the kernel refused.
    nudge: Option<Option<Alarm>>,
}

impl Thread {
    fn is_in_step(&self, now_ns: u64) -> bool {
        (self.rhythms[0].is_in_step || self.rhythms[1].is_in_step || now_ns < self.held_until_ns)
            && now_ns < self.last_event_ns + LONGEST_PAUSE_NS
    }
}

impl Pacing {
    pub fn new(pid: u32) -> Self {
        let (threads, verdict) = Default::default();
        Self { pid, tick_ns: crate::clock::tick_ns().max(1), threads, verdict, running_ns: 0, aliased_ns: 0 }
    }

    /// Polls cannot tell where native code is, so for a thread that spins until its time this is the only sign.
    pub fn see_tick(&mut self, tid: u32, time_ns: u64, place: &Place) {
        let Some(thread) = self.threads.get_mut(&tid).filter(|_| place.frames.is_empty()) else {
            return;
        };
        let place = (tare_wire::mix(1, place.registers.ip >> 12) >> 56) as f32;
        let change = place - std::mem::replace(&mut thread.place, place);
        if change != 0.0 {
            thread.rhythms[2].add(time_ns, change.signum(), self.tick_ns);
            (thread.changes, thread.last_event_ns) = (thread.changes.saturating_add(1), time_ns);
            if thread.rhythms[2].is_in_step && thread.changes >= FEWEST_CHANGES {
                thread.held_until_ns = time_ns + HOLD_NS;
            }
        }
    }

    /// `can_nudge` says that the process's thread ids mean the same to tare.
    pub fn poll(
        &mut self,
        shared: &Shared,
        observations: &[Observation],
        can_nudge: bool,
        round: &mut Round,
    ) {
        let (now_ns, length_ns) = (round.since.end, round.since.end - round.since.start);
        for observation in observations {
            if observation.is_running && self.threads.len() < MOST_THREADS {
                self.threads.entry(observation.tid).or_default();
            }
            let Some(thread) = self.threads.get_mut(&observation.tid) else { continue };
            thread.seen_ns = now_ns;
            let has_changed =
                std::mem::replace(&mut thread.was_running, observation.is_running) != observation.is_running;
            // A late poll was let in by the scheduler, which keeps step with the tick itself.
            if has_changed && round.is_punctual {
                thread.rhythms[usize::from(!observation.is_running)].add(now_ns, 1.0, self.tick_ns);
                thread.last_event_ns = now_ns;
            }
            let is_in_step = round.is_aliased || thread.is_in_step(now_ns);
            let wants_nudges = is_in_step || round.is_dense;
            if wants_nudges && now_ns >= self.verdict.1 {
                self.verdict = (can_nudge && nudge::is_harmless(self.pid), now_ns + CHECK_NS);
            }
            let slot = &shared.threads[observation.slot];
            let may_nudge = || slot.is_ticking.load(SeqCst) != 0 && shared.header.stopped.load(SeqCst) == 0;
            if !(wants_nudges && self.verdict.0 && may_nudge()) {
                thread.nudge = None;
            } else if observation.is_running {
                thread.nudge.get_or_insert_with(|| nudge::open(observation.tid));
            }
            let nudge = thread.nudge.as_ref().and_then(Option::as_ref);
            slot.is_nudged.store((is_in_step && nudge.is_some()).into(), Relaxed);
            let add_poll =
                || slot.unanswered_polls.fetch_update(SeqCst, SeqCst, |polls| polls.checked_add(1));
            match nudge {
                None => slot.unanswered_polls.store(0, Relaxed),
                Some(nudge) if observation.is_running && add_poll() == Ok(0) => {
                    nudge.arm();
                    // The agent may have withdrawn just now.
                    (!may_nudge()).then(|| nudge.disarm());
                }
                Some(_) => {}
            }
            round.has_nudges |= nudge.is_some();
            if observation.is_running {
                self.running_ns += length_ns;
                self.aliased_ns += if is_in_step && nudge.is_none() { length_ns } else { 0 };
            }
        }
        self.threads.retain(|_, thread| thread.seen_ns == now_ns);
    }
}
