//! Finds the line for which a library's own thread allocated: that of the program's thread which was in the library then.
//!
//! Reports do the same for CPU time. For memory that would be too late: a profile does not say which block each free was of.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tare_core::analysis::billing;
use tare_core::model::{Function, Home, Language, ProfileBuilder, StackId, UNKNOWN_CODE};

const MOST_OBSERVATIONS: usize = 1024;
/// How long a thread may be somewhere before a sample or a poll finds it there, and after.
const SLACK_NS: u64 = 12_000_000;
/// Of a library thread's stack. Work stealing makes the rest differ every time.
const KEPT_FRAMES: usize = 4;

/// The hash of its name.
pub type Library = u64;

/// Code that was not known yet, as when a thread waits in a library that it has just loaded.
const ANY: Library = 0;

pub fn library(function: &Function) -> Option<Library> {
    let unknown = (function.name == UNKNOWN_CODE).then_some(ANY);
    unknown.or_else(|| Some(FxBuildHasher.hash_one(billing::library(function)?)))
}

struct Shape {
    /// The stack as far as its innermost Python frame, or else the innermost that is the program's own.
    line: Option<StackId>,
    /// Those that it is inside below that, or in the whole stack if it has no Python frame.
    libraries: Vec<Library>,
}

#[derive(Default)]
pub struct Hosts {
    /// Where each of the program's threads went lately, and when.
    threads: FxHashMap<u32, VecDeque<(u64, StackId)>>,
    shapes: FxHashMap<StackId, Shape>,
    /// The observations' shapes have yet to be learnt again.
    is_renumbered: bool,
}

impl Hosts {
    fn learn(&mut self, builder: &ProfileBuilder, stack: StackId) -> &Shape {
        let profile = &builder.profile;
        self.shapes.entry(stack).or_insert_with(|| {
            let function = |id: StackId| profile.function_of(profile.stacks[id as usize].1);
            let callers = || profile.callers(Some(stack));
            let python = callers().find(|&id| function(id).language == Language::Python);
            let below = callers().take_while(|&id| Some(id) != python).map(function);
            let mut libraries: Vec<_> = below.filter_map(library).collect();
            libraries.dedup();
            Shape {
                line: python.or_else(|| callers().find(|&id| function(id).home == Home::Program)),
                libraries,
            }
        })
    }

    pub fn see(&mut self, builder: &ProfileBuilder, tid: u32, time_ns: u64, stack: StackId) {
        if self.learn(builder, stack).line.is_none() {
            return;
        }
        let observations = self.threads.entry(tid).or_default();
        if observations.len() == MOST_OBSERVATIONS {
            observations.pop_front();
        }
        match observations.back() {
            Some(&(_, last)) if last == stack => {}
            last => observations.push_back((last.map_or(time_ns, |last| last.0.max(time_ns)), stack)),
        }
    }

    pub fn forget(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    pub fn is_inside(&mut self, builder: &ProfileBuilder, stack: StackId, library: Library) -> bool {
        self.learn(builder, stack).libraries.contains(&library)
    }

    pub fn is_a_librarys(&mut self, builder: &ProfileBuilder, stack: StackId) -> bool {
        self.learn(builder, stack).line.is_none()
    }

    /// A sample's stack as the hooks would have it: only as far as the line, in a thread of the program's.
    pub fn line_of(&mut self, builder: &mut ProfileBuilder, stack: StackId, time_ns: u64) -> StackId {
        self.learn(builder, stack).line.unwrap_or_else(|| self.graft(builder, stack, time_ns, time_ns))
    }

    /// The stack, or if it is a library thread's, its end under the line that it worked for. Among several, `lot` picks.
    pub fn graft(&mut self, builder: &mut ProfileBuilder, stack: StackId, time_ns: u64, lot: u64) -> StackId {
        if self.learn(builder, stack).line.is_some() {
            return stack;
        }
        if std::mem::take(&mut self.is_renumbered) {
            let seen: Vec<_> = self.threads.values().flatten().map(|observation| observation.1).collect();
            seen.into_iter().for_each(|stack| _ = self.learn(builder, stack));
        }
        let libraries = &self.shapes[&stack].libraries;
        let line_within = |from_ns: u64, to_ns: u64| {
            let inside = |observations: &VecDeque<(u64, StackId)>| {
                let first =
                    observations.partition_point(|observation| observation.0 <= from_ns).saturating_sub(1);
                let near = observations.range(first..).take_while(|observation| observation.0 <= to_ns);
                let mut shapes = near.filter_map(|observation| self.shapes.get(&observation.1));
                shapes
                    .find(|shape| {
                        shape.libraries.iter().any(|library| *library == ANY || libraries.contains(library))
                    })?
                    .line
            };
            let lines: Vec<StackId> = self.threads.values().filter_map(inside).collect();
            lines.get(tare_wire::mix(lot, 1) as usize % lines.len().max(1)).copied()
        };
        let line = line_within(time_ns, time_ns)
            .or_else(|| line_within(time_ns, time_ns + SLACK_NS))
            .or_else(|| line_within(time_ns.saturating_sub(SLACK_NS), time_ns));
        let Some(line) = line else { return stack };
        let sites: Vec<_> = builder.profile.frames(Some(stack)).take(KEPT_FRAMES).collect();
        sites.into_iter().rev().fold(line, |caller, site| builder.push(Some(caller), site))
    }

    /// Those of the last moments, which later blocks may be put under.
    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.threads
            .values()
            .flat_map(|observations| observations.iter().rev().take(16))
            .map(|observation| observation.1)
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        self.shapes.clear();
        self.threads
            .values_mut()
            .flatten()
            .for_each(|observation| observation.1 = stacks[observation.1 as usize]);
        self.is_renumbered = true;
    }
}
