//! How far A differs from itself, part by part, so that a time in its output cannot hide a wrong result beside it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A difference is far beyond A's own if it is so many times as large.
const FAR: f64 = 10.0;
/// Where A had so many words that its other runs did not, its lines come in any order.
const VARIED_WORDS: u8 = 3;
const MOST_PARTS: usize = 100_000;

/// An array, a field, all items of a list, or one place in the lines of a text that begin alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Part {
    value: u64,
    /// Zero for all of the value.
    inside: u64,
}

impl Part {
    /// Which parts there are.
    pub const SHAPE: Self = Self { value: 1, inside: 0 };

    pub fn field(self, step: &str) -> Self {
        Self { value: hashed((self.value, step)), inside: 0 }
    }

    pub fn after(self, word: &[u8]) -> Self {
        Self { inside: hashed((self.inside, word)), ..self }
    }
}

fn hashed(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
pub(crate) struct Noise {
    gaps: HashMap<(u64, u64), f64>,
    /// For the start of a line, how many of the words that follow it were not the same in all runs.
    varied_words: HashMap<Part, u8>,
    /// Of the parts for which there was no room.
    other_gap: f64,
    /// From this record on, A's values did not line up with each other.
    pub(super) lost_at: Option<u64>,
}

impl Noise {
    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    pub(super) fn add(&mut self, part: Part, gap: f64) {
        let key = (part.value, part.inside);
        let has_room = self.gaps.len() < MOST_PARTS
            || part.inside == 0 && gap.is_infinite()
            || self.gaps.contains_key(&key);
        let most = if has_room { self.gaps.entry(key).or_default() } else { &mut self.other_gap };
        *most = most.max(gap);
    }

    /// Must come before the word's gap is added.
    pub(super) fn add_word(&mut self, start: Part, word: Part) {
        if !self.excuses(word, f64::INFINITY) && self.varied_words.len() < MOST_PARTS {
            let count = self.varied_words.entry(start).or_default();
            *count = count.saturating_add(1);
        }
    }

    pub(super) fn any_word_may_follow(&self, start: Part) -> bool {
        self.varied_words.get(&start) >= Some(&VARIED_WORDS)
    }

    pub(super) fn excuses(&self, part: Part, gap: f64) -> bool {
        let of = |inside| self.gaps.get(&(part.value, inside)).copied().unwrap_or(self.other_gap);
        let own = if self.is_empty() { 0.0 } else { of(part.inside).max(of(0)) };
        own > 0.0 && gap <= FAR * own
    }
}
