//! Adds up the requests and statements that an agent counts.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;
use tare_core::model::{Cost, LabelId, Metric};
use tare_wire::python::Frame;

use crate::event::{EndedRequest, ImageEvent, Sample, Stack, Track};

/// Of statements at places, and of requests that have not ended.
const MOST_STATEMENTS: usize = 1 << 15;
const MOST_OPEN: usize = 1 << 16;
/// A request's last waits and awaits are sent within this.
const SETTLING_NS: u64 = 700_000_000;

/// A statement at a place, and a thread.
type Run = (u64, u32);

#[derive(Default)]
struct Open {
    notes: Vec<u8>,
    runs: FxHashMap<Run, u64>,
}

#[derive(Default)]
pub struct Counts {
    statements: FxHashMap<u64, (Vec<Frame>, LabelId)>,
    /// A request's name is known only at its end.
    open: FxHashMap<u64, Open>,
    unsent: FxHashMap<(Run, Option<LabelId>), u64>,
    sent_ns: u64,
    ended: VecDeque<EndedRequest>,
}

impl Counts {
    pub fn has_room(&self) -> bool {
        self.statements.len() < MOST_STATEMENTS
    }

    pub fn describe(&mut self, key: u64, frames: Vec<Frame>, statement: LabelId) {
        self.statements.insert(key, (frames, statement));
    }

    pub fn executed(&mut self, key: u64, tid: u32, serial: u64) {
        let run = (if self.statements.contains_key(&key) { key } else { 0 }, tid);
        match self.open(serial) {
            Some(open) => *open.runs.entry(run).or_default() += 1,
            None => *self.unsent.entry((run, None)).or_default() += 1,
        }
    }

    fn open(&mut self, serial: u64) -> Option<&mut Open> {
        let has_room = self.open.len() < MOST_OPEN || self.open.contains_key(&serial);
        (serial != 0 && has_room).then(|| self.open.entry(serial).or_default())
    }

    /// What a frame inside the outermost knew.
    pub fn note(&mut self, serial: u64, notes: &[u8]) {
        self.open(serial).into_iter().for_each(|open| notes.clone_into(&mut open.notes));
    }

    pub fn end(
        &mut self,
        (serial, tid, when): (u64, u32, Range<u64>),
        notes: &[u8],
        name: impl FnOnce(&[u8]) -> Option<LabelId>,
    ) {
        let mut open = self.open.remove(&serial).unwrap_or_default();
        open.notes.extend(notes);
        let label = name(&open.notes);
        open.runs.into_iter().for_each(|(run, count)| *self.unsent.entry((run, label)).or_default() += count);
        self.ended.extend(label.map(|label| EndedRequest { label, serial, tid, when }));
    }

    /// The statements of requests that never ended belong to none.
    pub fn abandon(&mut self) {
        for (run, count) in self.open.drain().flat_map(|(_, open)| open.runs) {
            *self.unsent.entry((run, None)).or_default() += count;
        }
    }

    /// `other` is the label of the statements that there was no room for.
    pub fn flush(
        &mut self,
        now_ns: u64,
        is_all: bool,
        mut other: impl FnMut() -> LabelId,
    ) -> Vec<ImageEvent> {
        let when = std::mem::replace(&mut self.sent_ns, now_ns)..now_ns;
        let sample = |(((key, tid), request), count): ((Run, Option<LabelId>), u64)| {
            let (stack, statement) = match self.statements.get(&key) {
                Some((frames, statement)) => (Stack::Frames(frames.clone()), *statement),
                None => (Stack::Unknown, other()),
            };
            let sample =
                Sample::new(Track::Thread(tid), stack, when.clone(), Cost::of(Metric::Executions, count));
            ImageEvent::Sample(Sample { labels: request.into_iter().chain([statement]).collect(), ..sample })
        };
        let mut events: Vec<_> = self.unsent.drain().map(sample).collect();
        let is_settled = |request: &&EndedRequest| is_all || request.when.end + SETTLING_NS < now_ns;
        let settled = self.ended.iter().take_while(is_settled).count();
        events.extend(self.ended.drain(..settled).map(ImageEvent::Request));
        events
    }
}
