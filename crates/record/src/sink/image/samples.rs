//! Adds one image's samples to the profile's activities.

use std::ops::Range;

use tare_core::model::{Activity, ActivityId, Blocker, Cost, LabelSetId, Metric, StackId, Wait, part};

use super::{Image, LiveThread};
use crate::event::{Capture, Native, Sample, Stack, Track};
use crate::sink::Common;

/// A resolved stack, with its labels.
type At = (Option<StackId>, Option<LabelSetId>);

impl Image {
    pub(super) fn sample(
        &mut self,
        Sample { track, stack, labels, serial, mut when, cost }: Sample,
        common: &mut Common,
    ) {
        if let Stack::Captured(capture) = &stack {
            for &label in &labels {
                let deepest = common.stack_bytes.entry(label).or_default();
                *deepest = capture.place.stack_bytes.max(*deepest);
            }
        }
        let labels = common.tables.builder.label_set(labels);
        let stack = match (&track, stack) {
            (&Track::Thread(tid), Stack::Captured(capture)) => {
                let stack = self.running(common, tid, &capture, labels, when.end, cost[Metric::Cpu]);
                return serial.into_iter().for_each(|serial| self.requests.add(serial, stack, &cost));
            }
            (_, stack) => self.resolve(common, &track, &stack),
        };
        serial.into_iter().for_each(|serial| self.requests.add(serial, stack, &cost));
        if let Track::Thread(tid) = track {
            if let queued_ns @ 1.. = cost[Metric::Queued] {
                self.threads.entry(tid).or_default().history.queue(when.clone(), queued_ns);
                // Its spells ended within the interval, and may have begun before it.
                when.start = when.start.min(when.end.saturating_sub(queued_ns));
            }
            if stack.is_none() && cost[Metric::GilHeld] > 0 {
                let unplaced = &mut self.threads.entry(tid).or_default().unplaced_gil;
                let (span, sum) = unplaced.get_or_insert((when.clone(), Cost::default()));
                span.end = when.end;
                return *sum += cost;
            }
        }
        self.add(common, track, (stack, labels), cost, when);
    }

    pub(super) fn blocked(&mut self, common: &mut Common, track: Track, stack: &Stack, on: Blocker) {
        if let Some(resolved) = self.resolve(common, &track, stack) {
            self.live(&track).into_iter().for_each(|thread| thread.blocked_on = Some(on));
            // Only a thread is seen to come and go.
            let (visits, track) = (matches!(stack, Stack::Parked).into(), self.track_id(track, common));
            common.tables.builder.add_wait(Wait { track, stack: resolved, on, visits, role: None });
        }
    }

    fn resolve(&mut self, common: &mut Common, track: &Track, stack: &Stack) -> Option<StackId> {
        match stack {
            Stack::Captured(capture) => self.resolver.capture(&mut common.tables, capture).stack,
            Stack::Frames(frames) => self.resolver.frames(&mut common.tables, frames, &[]),
            Stack::Parked => self.live(track)?.parked_at,
            Stack::WithGil => self.live(track)?.held_gil_at,
            Stack::Sampled => self.live(track)?.ran_at,
            Stack::Unknown => None,
        }
    }

    /// A sample that is read after its thread has ended must not bring the thread back.
    fn live(&mut self, track: &Track) -> Option<&mut LiveThread> {
        let Track::Thread(tid) = track else { return None };
        self.threads.get_mut(tid)
    }

    fn running(
        &mut self,
        common: &mut Common,
        tid: u32,
        capture: &Capture,
        labels: Option<LabelSetId>,
        time_ns: u64,
        exact_ns: u64,
    ) -> Option<StackId> {
        let (resolved, cpu_ns) = (self.resolver.capture(&mut common.tables, capture), exact_ns / 1000 * 1000);
        let (stack, is_own) = (resolved.stack, capture.native == Native::Own);
        let shared_ns =
            if is_own { 0 } else { self.share_with_previous(common, tid, (stack, labels), time_ns, cpu_ns) };
        let (cost, when) =
            (Cost::sampled(1, cpu_ns - shared_ns), time_ns.saturating_sub(cpu_ns - shared_ns)..time_ns);
        let cost = cost.with(Metric::System, self.system_ms(tid, capture, cpu_ns));
        let activity = self.add(common, Track::Thread(tid), (stack, labels), cost, when);
        self.threads.get_mut(&tid).into_iter().for_each(|thread| thread.ran_at = stack);
        common.has_ticks |= capture.ticked_ns[0] > 0;
        common.clocks[self.process as usize].sampled_ns += cpu_ns;
        if !capture.lacks_gil && !capture.place.frames.is_empty() {
            self.place_gil(common, tid, stack);
        }
        if is_own {
            common.totals.add_sample(resolved.agent_depth, exact_ns);
            common.tails.sample((self.process, tid), (activity, cpu_ns), capture.is_first);
        } else if capture.is_first {
            common.tails.first_only((activity, cpu_ns));
        }
        common.unreadable_python_samples += u64::from(capture.python_unreadable || resolved.lacks_python);
        if let Some(stack) = stack {
            let when = time_ns.saturating_sub(exact_ns / 2)..time_ns;
            self.counted.see_sample(tid, stack, when, capture.fill_row, common);
        }
        stack
    }

    /// The share of a sample's time that the kernel's ticks since the last one had in the kernel.
    fn system_ms(&mut self, tid: u32, capture: &Capture, cpu_ns: u64) -> u64 {
        let [all_ns, user_ns] = capture.ticked_ns;
        let before = self
            .threads
            .get_mut(&tid)
            .map(|thread| std::mem::replace(&mut thread.ticked_ns, capture.ticked_ns));
        let [all_before_ns, user_before_ns] = before.unwrap_or_default();
        let (all_ns, user_ns) =
            (all_ns.saturating_sub(all_before_ns), user_ns.saturating_sub(user_before_ns));
        (part(cpu_ns, all_ns.saturating_sub(user_ns), all_ns) + 500_000) / 1_000_000
    }

    /// Gives half of a sample's CPU time to the place of the thread's previous one, and returns that half. From outside,
    /// the kernel's count lags by up to a tick, and least after a switch or a system call. Billed to the later place
    /// alone, the lag would move time to code that makes such calls.
    fn share_with_previous(
        &mut self,
        common: &mut Common,
        tid: u32,
        at: At,
        time_ns: u64,
        cpu_ns: u64,
    ) -> u64 {
        let (thread, now) = (self.threads.get_mut(&tid), at.0.map(|stack| (stack, at.1, time_ns)));
        let Some((stack, labels, then_ns)) = thread.and_then(|it| std::mem::replace(&mut it.sampled_at, now))
        else {
            return 0;
        };
        let half_ns = cpu_ns / 2000 * 1000;
        let (cost, when) = (Cost::sampled(0, half_ns), then_ns..then_ns + half_ns);
        self.add(common, Track::Thread(tid), (Some(stack), labels), cost, when);
        half_ns
    }

    pub(super) fn place_gil(&mut self, common: &mut Common, tid: u32, stack: Option<StackId>) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.held_gil_at = stack;
        if let Some((when, cost)) = thread.unplaced_gil.take() {
            self.add(common, Track::Thread(tid), (stack, None), cost, when);
        }
    }

    pub(super) fn add(
        &mut self,
        common: &mut Common,
        track: Track,
        (stack, labels): At,
        cost: Cost,
        when: Range<u64>,
    ) -> ActivityId {
        // The other metrics say nothing of where the thread's own time went.
        if cost[Metric::Cpu] > 0 || cost[Metric::Wait] > 0 {
            self.resolver.advance_to(when.end);
            let may_be_asked = labels.is_some() || self.resolver.has_python_frames;
            if let Some((stack, thread)) = stack.zip(self.live(&track)).filter(|_| may_be_asked) {
                thread.history.spend(when.clone(), stack, labels);
            }
        }
        let track = self.track_id(track, common);
        common.tables.builder.add_at(Activity { track, stack, labels, cost }, when)
    }
}
