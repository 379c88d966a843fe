//! Notes the possible containers in each page as it is first read. Where all of them are reached later, the search for
//! strays need not read the page again.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::strays::{HEADER_WORDS, STEP_BYTES};
use super::{Walk, is_pointer};
use crate::source::{PAGE, PAGE_WORDS};

/// Skipping fewer pages saves less than another call costs.
const FEWEST_SKIPPED: usize = 4;

#[derive(Default)]
pub struct Survey {
    pages: FxHashSet<u64>,
    /// By page, a bit for each address where a container may be that was not reached at the time.
    open: Vec<(u64, [u64; 4])>,
}

impl Walk<'_> {
    pub(super) fn survey_new_pages(&mut self) {
        while let Some(page) = self.memory.new_pages.pop() {
            if let Some(words) =
                self.memory.cached(page).filter(|_| self.counts.is_none() && is_pointer(page * PAGE))
                && self.survey.pages.insert(page)
            {
                let open = self.possible_containers(words);
                if self.any_unreached(page, &open) {
                    self.survey.open.push((page, open));
                }
            }
        }
    }

    fn possible_containers(&self, words: &[u64; PAGE_WORDS]) -> [u64; 4] {
        // The page stands in for the second, so that there is an address before it.
        let mut found = [0; 4];
        let mut note = |at: u64, header: &[u64]| {
            if let Some((object, _)) = self.possible_container(at, header) {
                let step = (object - PAGE) / STEP_BYTES;
                found[step as usize / 64] |= 1 << (step % 64);
            }
        };
        for step in 0..PAGE_WORDS / 2 - 1 {
            note(PAGE + STEP_BYTES * step as u64, &words[2 * step..][..HEADER_WORDS]);
        }
        // One header has its other half in the next page or the last, and that may be anything that passes.
        if self.is_free_threaded {
            note(2 * PAGE - STEP_BYTES, &[words[PAGE_WORDS - 2], words[PAGE_WORDS - 1], 0, PAGE]);
        } else {
            note(PAGE - STEP_BYTES, &[0, 0, words[0], words[1]]);
        }
        found
    }

    fn any_unreached(&mut self, page: u64, masks: &[u64; 4]) -> bool {
        (0..).step_by(64).zip(masks).any(|(first, &mask)| {
            let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
            let mut steps =
                rests.take_while(|&rest| rest != 0).map(|rest| first + u64::from(rest.trailing_zeros()));
            steps.any(|step| !self.slots.is_taken(page * PAGE + step * STEP_BYTES))
        })
    }

    /// Ends the survey, and returns the memory that had no strays.
    pub(super) fn without_strays(&mut self) -> Vec<Range<u64>> {
        let Survey { mut pages, open } = std::mem::take(&mut self.survey);
        for (page, masks) in open {
            if self.any_unreached(page, &masks) {
                pages.remove(&page);
            }
        }
        let mut pages = Vec::from_iter(pages);
        pages.sort_unstable();
        let runs = pages.chunk_by(|page, next| page + 1 == *next).filter(|run| run.len() >= FEWEST_SKIPPED);
        // The ends may hold half of a neighbour's header.
        runs.map(|run| run[0] * PAGE + STEP_BYTES..(run[run.len() - 1] + 1) * PAGE - STEP_BYTES).collect()
    }
}
