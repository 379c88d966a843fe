//! What each stack shows of the user's code, and of the libraries around it.

use rustc_hash::FxHashMap;

use super::signs;
use crate::analysis::libraries::Kind;
use crate::analysis::tree;
use crate::model::{Activity, Language, Profile, StackId, TRUNCATED, TrackId, Wait};

#[derive(Clone, Copy, Default)]
pub struct Context {
    /// The stack up to the call that the user's innermost line makes. Missing where there is no such line.
    pub call: Option<StackId>,
    is_call_open: bool,
    /// Sets of libraries, one bit each: those below that line, and those above it.
    pub inside: u128,
    pub called_by: u128,
    pub has_python: bool,
    /// The innermost frame of a library is compiled code under Python.
    pub is_in_extension: bool,
    pub is_cut: bool,
    /// A pool's thread that is here has no work.
    pub is_polling: bool,
    has_work: bool,
}

pub struct Contexts {
    stacks: Vec<Context>,
    /// For each thread.
    runs_yours: Vec<bool>,
}

impl Contexts {
    /// `waits` follows the activities. Without it, the polling of stripped pools is not found.
    pub fn of(profile: &Profile, waits: &[Option<&Wait>]) -> Self {
        let stacks = of_stacks(profile, waits);
        let mut runs_yours = vec![false; profile.tracks.len()];
        for activity in &profile.activities {
            runs_yours[activity.track as usize] |=
                activity.stack.is_some_and(|id| stacks[id as usize].call.is_some());
        }
        Self { stacks, runs_yours }
    }

    /// Nothing for a stack that was made since.
    pub fn get(&self, stack: StackId) -> Option<&Context> {
        self.stacks.get(stack as usize)
    }

    pub fn at(&self, activity: &Activity) -> Option<&Context> {
        self.get(activity.stack?)
    }

    pub fn runs_yours(&self, thread: TrackId) -> bool {
        self.runs_yours[thread as usize]
    }
}

/// For each function, whether a stripped pool's threads go to sleep in it. That is the loop in which they poll.
fn idle_loops(profile: &Profile, waits: &[Option<&Wait>]) -> Vec<bool> {
    let mut is_loop = vec![false; profile.functions.len()];
    let is_python = |site| profile.function_of(site).language == Language::Python;
    for (activity, wait) in profile.activities.iter().zip(waits) {
        if wait.is_some_and(|wait| wait.on.is_futex()) && !profile.frames(activity.stack).any(is_python) {
            for site in profile.frames(activity.stack) {
                let function = profile.function_of(site);
                is_loop[profile.function_id(site) as usize] |=
                    signs::is_unnamed(function) && Kind::Polling.has(function);
            }
        }
    }
    is_loop
}

fn of_stacks(profile: &Profile, waits: &[Option<&Wait>]) -> Vec<Context> {
    let mut numbers = FxHashMap::<String, usize>::default();
    let mut bit = |library: String| {
        let next = numbers.len();
        1u128 << (*numbers.entry(library).or_insert(next) % u128::BITS as usize)
    };
    let facts: Vec<_> = (profile.functions.iter().zip(idle_loops(profile, waits)))
        .map(|(function, is_idle_loop)| {
            let (is_openmp, is_runtime) = (Kind::OpenMp.has(function), signs::is_runtime_library(function));
            (
                signs::library(function).map_or(0, &mut bit),
                is_openmp,
                is_runtime,
                signs::is_polling(function) || is_idle_loop,
            )
        })
        .collect();
    tree::inherit(profile, |caller: Option<Context>, id, site| {
        let (caller, function) = (caller.unwrap_or_default(), profile.function_of(site));
        let site = &profile.sites[site as usize];
        let has_python = caller.has_python || function.language == Language::Python;
        if function.is_yours() {
            let called_by = caller.called_by | caller.inside;
            return Context {
                call: Some(id),
                is_call_open: true,
                called_by,
                has_python,
                has_work: true,
                ..Context::default()
            };
        }
        let (library, is_openmp, is_runtime, is_polling) = facts[site.function as usize];
        // What OpenMP runs lies in another binary.
        let has_work = caller.has_work || !is_openmp && !is_runtime;
        let is_polling =
            is_polling || is_openmp && !has_work || is_runtime && caller.is_polling && !caller.has_work;
        Context {
            call: if caller.is_call_open { Some(id) } else { caller.call },
            is_call_open: caller.is_call_open && signs::is_wrapper(function),
            inside: caller.inside | library,
            called_by: caller.called_by,
            has_python,
            is_in_extension: match library {
                0 => caller.is_in_extension,
                _ => has_python && function.language == Language::Native,
            },
            is_cut: caller.is_cut || function.name == TRUNCATED,
            is_polling: is_polling && !has_python && caller.call.is_none(),
            has_work,
        }
    })
}
