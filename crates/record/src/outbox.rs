//! Gathers events, so that the sink wakes seldom.

use std::collections::VecDeque;
use std::sync::mpsc::{SyncSender, TrySendError};

use rustc_hash::FxHashMap;
use tare_core::model::{Label, LabelId, OTHER_VALUES};

use crate::event::{CodeEvent, CountEvent, Event, ImageEvent, ImageId, Sample, Stack};

const LARGEST_BATCH: usize = 128;
/// A counting run loses its counts if its rings fill, so its bursts wait here while the sink is busy.
const MOST_WAITING: usize = 8192;
/// Of the stack of a sample that must wait there.
const KEPT_STACK_WORDS: usize = 1024;

/// How many names of one sort a key may have.
#[derive(Clone, Copy)]
pub struct Quota {
    pub key: &'static str,
    pub of: &'static str,
    pub most: usize,
}

pub struct Outbox {
    batch: Vec<Event>,
    /// The batch names a file, which the program may soon delete.
    pub is_urgent: bool,
    /// Batches for which the channel had no room.
    waiting: VecDeque<Vec<Event>>,
    most_waiting: usize,
    pub dropped_samples: u64,
    /// The next sample is likely to say who filled an arena.
    is_filler_next: bool,
    labels: FxHashMap<(&'static str, Option<LabelId>, String), LabelId>,
    keys: Vec<&'static str>,
    /// How many names each quota has given out.
    names: FxHashMap<&'static str, usize>,
    sender: SyncSender<Vec<Event>>,
}

impl Outbox {
    pub fn new(sender: SyncSender<Vec<Event>>, must_not_wait: bool) -> Self {
        let (batch, waiting, labels, keys, names) = Default::default();
        let most_waiting = if must_not_wait { MOST_WAITING } else { 0 };
        Self {
            batch,
            is_urgent: false,
            waiting,
            most_waiting,
            dropped_samples: 0,
            is_filler_next: false,
            labels,
            keys,
            names,
            sender,
        }
    }

    /// The number by which samples carry this label. The sink is told of it the first time.
    pub fn label(&mut self, key: &'static str, name: String, parent: Option<LabelId>) -> LabelId {
        *self.labels.entry((key, parent, name)).or_insert_with_key(|(.., name)| {
            self.batch.push(Event::Label(Label::new(key, name.clone(), parent)));
            self.keys.push(key);
            self.keys.len() as LabelId - 1
        })
    }

    /// The same for a value of which there may be no end.
    pub fn label_within(&mut self, Quota { key, of, most }: Quota, name: String) -> LabelId {
        let identity = (key, None, name);
        if let Some(&known) = self.labels.get(&identity) {
            return known;
        }
        let names = self.names.entry(of).or_default();
        *names += 1;
        let name = if *names > most { OTHER_VALUES.into() } else { identity.2 };
        self.label(key, name, None)
    }

    pub fn is_other(&self, label: LabelId) -> bool {
        self.labels.get(&(self.key_of(label), None, OTHER_VALUES.into())) == Some(&label)
    }

    pub fn rename(&mut self, label: LabelId, name: String) {
        self.batch.push(Event::Renamed(label, name));
    }

    pub fn key_of(&self, label: LabelId) -> &'static str {
        self.keys[label as usize]
    }

    pub fn send(&mut self, image: ImageId, mut event: ImageEvent) {
        self.is_urgent |= matches!(
            event,
            ImageEvent::Code(CodeEvent::Object { .. } | CodeEvent::Module { .. } | CodeEvent::Mapped)
        );
        let is_filler = std::mem::replace(
            &mut self.is_filler_next,
            matches!(event, ImageEvent::Count(CountEvent::Faulted { .. })),
        );
        // Copies of stacks are too large to pile up.
        match &mut event {
            _ if self.waiting.is_empty() => {}
            ImageEvent::Sample(Sample { stack: Stack::Captured(capture), .. }) if is_filler => {
                capture.place.stack.truncate(KEPT_STACK_WORDS);
                capture.place.stack.shrink_to_fit();
            }
            ImageEvent::Sample(Sample { stack: Stack::Captured(capture), .. })
                if capture.fill_row.is_none() =>
            {
                self.dropped_samples += 1;
                return;
            }
            ImageEvent::Parked { place: Some(place), .. } => place.stack = Vec::new(),
            _ => {}
        }
        self.push(Event::Image(image, event));
    }

    pub fn push(&mut self, event: Event) {
        self.batch.push(event);
        if self.batch.len() >= LARGEST_BATCH {
            self.flush();
        }
    }

    /// If the sink has failed, draining on still keeps the rings empty.
    pub fn flush(&mut self) {
        self.waiting.extend(Some(std::mem::take(&mut self.batch)).filter(|batch| !batch.is_empty()));
        while let Some(batch) = self.waiting.pop_front() {
            if self.waiting.len() >= self.most_waiting {
                self.sender.send(batch).ok();
            } else if let Err(TrySendError::Full(batch)) = self.sender.try_send(batch) {
                self.waiting.push_front(batch);
                break;
            }
        }
    }

    /// Waits until the channel has taken everything.
    pub fn close(&mut self) {
        self.most_waiting = 0;
        self.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counting_run_drops_only_samples_while_the_sink_is_busy() {
        let (sender, batches) = std::sync::mpsc::sync_channel(1);
        let mut outbox = Outbox::new(sender, true);
        for clock_ns in 0..10 {
            outbox.send(0, ImageEvent::Sample(Sample::running(0, 0, 0, Default::default())));
            outbox.send(0, ImageEvent::Cpu { clock_ns });
            outbox.flush();
        }
        assert_eq!(outbox.dropped_samples, 8);
        std::thread::spawn(move || outbox.close());
        let clocks = batches.iter().flatten().filter_map(|event| match event {
            Event::Image(_, ImageEvent::Cpu { clock_ns }) => Some(clock_ns),
            _ => None,
        });
        assert_eq!(clocks.collect::<Vec<_>>(), Vec::from_iter(0..10));
    }
}
