//! Takes in the counts of one image.

use rustc_hash::FxHashMap;
use tare_core::model::StackId;

use super::Common;
use super::counts::{Subject, Totals};
use super::image::Image;
use super::stacks::Frames;
use crate::event::{CountEvent, Counts, RowSubject, Sample};
use crate::native::NativeFrame;

#[derive(Default)]
pub struct Counted {
    subjects: FxHashMap<u32, Subject>,
    counts: Counts,
}

impl Counted {
    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.subjects.values().filter_map(|subject| match subject {
            Subject::Stack(stack) => *stack,
            _ => None,
        })
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        for subject in self.subjects.values_mut() {
            if let Subject::Stack(Some(stack)) = subject {
                *stack = stacks[*stack as usize];
            }
        }
    }
}

impl Image {
    pub fn count(&mut self, event: CountEvent, common: &mut Common) {
        match event {
            CountEvent::Row { row, subject } => {
                let subject = self.subject(subject, common);
                self.counted.subjects.extend(subject.map(|subject| (row, subject)));
            }
            CountEvent::Counted(counts) => self.counted.counts = *counts,
        }
    }

    pub fn count_sample(&mut self, sample: &Sample, stack: Option<StackId>, _: &mut Common) {
        self.counted.subjects.extend(sample.fill_row.map(|row| (row, Subject::Stack(stack))));
    }

    pub fn add_counts(&self, totals: &mut Totals) {
        totals.add(self.process, &self.counted.subjects, &self.counted.counts);
    }

    /// Nothing if the record of its code was lost.
    fn subject(&mut self, subject: RowSubject, common: &mut Common) -> Option<Subject> {
        let stacks = &mut common.stacks;
        match subject {
            RowSubject::Stack { frames, addresses } => {
                let known = addresses.iter().filter_map(|address| self.space.find(address.wrapping_sub(1)));
                let native: Vec<_> = known.map(|code| NativeFrame { code: Some(code), end: None }).collect();
                let frames = Frames {
                    in_python: self.has_python_frames,
                    python: &frames,
                    native: &native,
                    is_cut: false,
                };
                Some(Subject::Stack(stacks.intern(&mut self.python, &frames)))
            }
            RowSubject::File(path) => Some(Subject::File(path)),
            RowSubject::Calls { code, offset: None } => {
                self.python.function(&mut stacks.builder, code).map(Subject::Function)
            }
            RowSubject::Calls { code, offset: Some(offset) } => self
                .python
                .call_site(&mut stacks.builder, &mut stacks.sources, code, offset)
                .map(Subject::Site),
        }
    }
}
