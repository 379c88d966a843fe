//! One thread's waiting and queueing, until they are sent.

use std::ops::Range;

use tare_core::model::{Cost, LabelId, Metric};

use super::place::Blocked;
use super::watch::{BlockedCall, Queued, ThreadWatch};
use crate::event::{ImageEvent, Sample, Stack, Track};
use crate::observe::requests::Tags;

/// A thread that has not stirred for this long is read only if the process's clock says that one such has.
const DORMANT_NS: u64 = 100_000_000;

pub struct Thread {
    pub watch: ThreadWatch,
    pub last_round: u64,
    /// The last poll that found it alive.
    pub alive_ns: u64,
    pub python_state: u64,
    pub is_gil: bool,
    pub waits: u8,
    /// As of when it was last parked.
    pub blocked: Option<Blocked>,
    /// The call that it is parked in, until its blocker has been sent.
    pub unexplained: Option<BlockedCall>,
    /// Waiting that has not been sent yet.
    pub labels: Vec<LabelId>,
    pub tags: Tags,
    pub waited: Range<u64>,
    pub lead: Lead,
    /// The last poll that saw it waiting. After that only its counters said so.
    pub surely_waited_ns: u64,
    /// When its queueing would have ended, had it all come at the start of the polls.
    pub queued_until_ns: u64,
    /// The request that it was last seen queued in. The counters tell how long it queues, and such looks for whom.
    pub queued_in: Option<LabelId>,
    /// Queueing that has not been sent yet.
    queued: Option<Queued>,
}

/// What the GIL's holders are billed.
#[derive(Default)]
pub struct GilBill {
    /// What was put down to them, and turned out to be queueing. It comes off what they get next.
    excess_ns: u64,
}

impl GilBill {
    /// Their part of the waiting that one poll saw.
    pub fn settle(&mut self, seen_ns: u64) -> u64 {
        let repaid_ns = self.excess_ns.min(seen_ns);
        self.excess_ns -= repaid_ns;
        seen_ns - repaid_ns
    }
}

/// A poll that finds a new wait bills all the time since the last, which stands for the short waits that polls miss. At a
/// steady pace a long wait loses as much at its end. If the polls quicken instead, half of that time is taken back.
pub enum Lead {
    Billed(u64),
    Owed(u64),
}

impl Lead {
    /// How much of a further interval of the same wait is to be left out.
    pub fn repay(&mut self, length_ns: u64) -> u64 {
        let owed_ns = match *self {
            // At one pace, intervals differ by less.
            Self::Billed(lead_ns) if lead_ns > 3 * length_ns => (lead_ns - length_ns) / 2,
            Self::Owed(owed_ns) => owed_ns,
            Self::Billed(_) => 0,
        };
        *self = Self::Owed(owed_ns.saturating_sub(length_ns));
        owed_ns.min(length_ns)
    }
}

impl Thread {
    pub fn new(watch: ThreadWatch, alive_ns: u64, first_poll_ns: u64) -> Self {
        Self {
            watch,
            last_round: 0,
            alive_ns,
            python_state: 0,
            is_gil: false,
            waits: 0,
            blocked: None,
            unexplained: None,
            labels: Vec::new(),
            tags: Tags::default(),
            waited: 0..0,
            lead: Lead::Owed(0),
            surely_waited_ns: 0,
            queued_until_ns: first_poll_ns,
            queued_in: None,
            queued: None,
        }
    }

    pub fn is_dormant(&self, now_ns: u64) -> bool {
        self.watch.is_parked() && self.surely_waited_ns + DORMANT_NS < now_ns
    }

    pub fn flush(&mut self, tid: u32, send: &mut impl FnMut(ImageEvent)) {
        self.flush_until(self.waited.end, tid, send);
    }

    pub fn flush_until(&mut self, end_ns: u64, tid: u32, send: &mut impl FnMut(ImageEvent)) {
        let when = self.waited.start..end_ns.min(self.waited.end);
        if !when.is_empty() {
            self.waited.start = when.end;
            let cost =
                Cost::of(if self.is_gil { Metric::GilWait } else { Metric::Wait }, when.end - when.start);
            let labels = self.labels.iter().copied().chain(self.tags.labels()).collect();
            let sample = Sample::new(Track::Thread(tid), Stack::Parked, when, cost);
            send(ImageEvent::Sample(Sample { labels, serial: self.tags.serial, ..sample }));
        }
    }

    pub fn flush_queued(&mut self, tid: u32, send: &mut impl FnMut(ImageEvent)) {
        if let Some(Queued { seen, queued_ns, .. }) = self.queued.take() {
            let cost = Cost::of(Metric::Queued, queued_ns);
            let sample = Sample::new(Track::Thread(tid), Stack::Unknown, seen, cost);
            send(ImageEvent::Sample(Sample { labels: self.queued_in.into_iter().collect(), ..sample }));
        }
    }

    pub fn end(&mut self, tid: u32, send: &mut impl FnMut(ImageEvent)) {
        self.flush(tid, send);
        self.flush_queued(tid, send);
        self.queued = self.watch.unfinished_spell();
        self.flush_queued(tid, send);
    }

    /// Takes in what the last poll saw of the queue, and returns how much is unsent.
    pub fn note_queueing(&mut self, gil_bill: &mut GilBill) -> u64 {
        let Some(mut queued) = self.watch.queued.take() else { return 0 };
        // Its first spell may have begun before the polls did.
        queued.queued_ns = queued.queued_ns.min(queued.seen.end.saturating_sub(self.queued_until_ns));
        self.queued_until_ns += queued.queued_ns;
        // A thread that is woken seems parked until it gets a core, which on average it did halfway since the last poll.
        let before_poll_ns =
            (queued.queued_ns / queued.spells).saturating_sub((queued.seen.end - queued.seen.start) / 2);
        let least_ns = self.surely_waited_ns.max(self.waited.start).min(self.waited.end);
        let excess_ns = before_poll_ns.min(self.waited.end - least_ns);
        self.waited.end -= excess_ns;
        gil_bill.excess_ns += if self.is_gil { excess_ns } else { 0 };
        if let Some(earlier) = self.queued.take() {
            (queued.seen.start, queued.queued_ns) =
                (earlier.seen.start, queued.queued_ns + earlier.queued_ns);
        }
        self.queued.insert(queued).queued_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A thread seems parked for 100 ms, and then its counters show that it was queued for the last of them. Returns
    /// what it is said to have waited, and what the holder is billed at each of the next polls, in milliseconds.
    fn billed(is_gil: bool, queued_ms: u64) -> (u64, [u64; 4]) {
        let (mut thread, mut bill) = (Thread::new(ThreadWatch::open(0, 0), 0, 0), GilBill::default());
        (thread.is_gil, thread.waited, thread.surely_waited_ns) = (is_gil, 0..100 * MS, 10 * MS);
        thread.watch.queued = Some(Queued { seen: 100 * MS..110 * MS, queued_ns: queued_ms * MS, spells: 1 });
        thread.note_queueing(&mut bill);
        (thread.waited.end / MS, [(); 4].map(|()| bill.settle(25 * MS) / MS))
    }

    #[test]
    fn the_gils_holder_is_not_billed_for_its_waiters_queueing() {
        assert_eq!(billed(true, 65), (40, [0, 0, 15, 25]));
        // The first poll saw it wait, and a spell within the last was never billed.
        assert_eq!(billed(true, 110), (10, [0, 0, 0, 10]));
        assert_eq!(billed(true, 5), (100, [25; 4]));
    }

    #[test]
    fn an_isolated_wait_is_true_on_average_although_the_polls_quicken() {
        let mean_ms = |length_ms: u64| {
            // Polls come every 16 ms, and then every 1 ms while it lasts.
            let billed_ms = |rest_ms| {
                let mut lead = Lead::Billed(16 * MS);
                16.0 + (0..rest_ms).map(|_| MS - lead.repay(MS)).sum::<u64>() as f64 / MS as f64
            };
            (1..=length_ms.min(16)).map(|early_ms| billed_ms(length_ms - early_ms)).sum::<f64>() / 16.0
        };
        assert_eq!([2, 8, 16, 24, 100].map(mean_ms), [2.0, 8.0, 18.0, 24.0, 100.0]);
        assert_eq!(Lead::Billed(12 * MS).repay(4 * MS), 0);
    }

    #[test]
    fn queueing_after_another_wait_is_nothing_to_the_gils_holder() {
        assert_eq!(billed(false, 65), (40, [25; 4]));
    }
}
