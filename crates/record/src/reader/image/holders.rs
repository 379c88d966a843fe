//! Asks who holds what an image's threads and tasks wait for, and what their variables are.

use std::ops::Range;

use super::Target;
use crate::event::{SeenLocals, SeenTask, SeenWaits};
use crate::observe::locals::see_locals;
use crate::observe::locks::{Neighbours, see_waits};
use crate::observe::threads::Observation;
use crate::outbox::Outbox;

impl Target {
    pub(super) fn bill_holders(&mut self, threads: &[Observation], since: &Range<u64>, outbox: &mut Outbox) {
        let mut events = Vec::new();
        self.contention.poll(self.pid, threads, &mut self.waits, since, &mut |event| events.push(event));
        self.send(events, outbox);
    }

    /// For threads, as of the last poll.
    pub fn see_waits(
        &mut self,
        tasks: &[SeenTask],
        neighbours: &mut Neighbours,
        outbox: &mut Outbox,
    ) -> SeenWaits {
        let (process, mut events) = ((self.pid, &self.observations[..], tasks), Vec::new());
        let seen = see_waits(process, &mut self.waits, neighbours, &mut |event| events.push(event));
        self.send(events, outbox);
        seen
    }

    pub fn see_locals(&mut self, tasks: &[SeenTask], outbox: &mut Outbox) -> SeenLocals {
        let Some(python) = self.waits.python else { return SeenLocals::default() };
        let (process, mut events) = ((self.pid, &self.observations[..], tasks), Vec::new());
        let seen = see_locals(process, python, &mut self.waits.code, &mut |event| events.push(event));
        self.send(events, outbox);
        seen
    }

    /// Whether a thread is one of this image's, and has not run since the last poll.
    pub fn has_held_still(&self, tid: u32) -> bool {
        self.waits.has_held_still(tid)
    }
}
