//! Remembers what was found out about a process's code, classes and names, without allocating.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::mix;

const CELLS: usize = 8192;

/// All zeros is an empty one. An answer that is pushed out is simply found again.
pub struct Hints([AtomicU64; CELLS]);

impl Hints {
    #[expect(clippy::new_without_default, reason = "the agent's is a static")]
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; CELLS])
    }

    /// A question is told by the address of its text.
    fn cell(&self, question: &'static str, subject: u64) -> (&AtomicU64, u64) {
        let key = mix(mix(question.len() as u64, question.as_ptr() as u64), subject);
        (&self.0[key as usize % CELLS], key >> 16 | 1)
    }

    #[inline]
    pub(super) fn get(&self, question: &'static str, subject: u64) -> Option<u16> {
        let (cell, key) = self.cell(question, subject);
        Some(cell.load(Relaxed)).filter(|word| word >> 16 == key).map(|word| word as u16)
    }

    pub(super) fn set(&self, question: &'static str, subject: u64, answer: u16) {
        let (cell, key) = self.cell(question, subject);
        cell.store(key << 16 | u64::from(answer), Relaxed);
    }

    /// A search that fails is not remembered.
    #[inline]
    pub(super) fn recall(
        &self,
        question: &'static str,
        subject: u64,
        search: impl FnOnce() -> Option<u16>,
    ) -> Option<u16> {
        self.get(question, subject)
            .or_else(|| search().inspect(|&answer| self.set(question, subject, answer)))
    }
}
