//! The opinions that every report starts from: what is hidden, and what is too rare to show.

use std::borrow::Cow;

use super::globs::Globs;
use super::{Origin, tree};
use crate::model::{GARBAGE_COLLECTION, Metric, Omit, Profile, StackId};

/// Of all samples, or of all waiting.
pub const RARE_SHARE: f64 = 0.004;

/// The stacks as they were recorded, for exports and the tables of functions and sites. Preparing it again changes nothing.
///
/// What is marked or named `no_profiling` goes to its caller, and so do rare calls inside the runtime.
pub fn prepare(profile: &Profile) -> Cow<'_, Profile> {
    match without_hidden(profile) {
        shown if shown.has_rare_calls => Cow::Owned(without_rare_calls(&shown)),
        shown => shown,
    }
}

pub(super) fn without_hidden(profile: &Profile) -> Cow<'_, Profile> {
    let globs = Globs::new(&profile.no_profiling);
    if !globs.hides_any_in(profile) && !profile.functions.iter().any(|function| function.no_profiling) {
        return Cow::Borrowed(profile);
    }
    Cow::Owned(profile.copy(Omit {
        function: &|function| function.no_profiling || globs.hides(function),
        label: &|label| globs.hides_region(label),
        ..Omit::NOTHING
    }))
}

pub(super) fn without_rare_calls(profile: &Profile) -> Profile {
    let stand_ins = profile.has_rare_calls.then(|| stand_ins(profile, RARE_SHARE));
    let stand_in = &|stack| stand_ins.as_ref().map_or(stack, |stacks| stacks[stack as usize]);
    Profile { has_rare_calls: false, ..profile.copy(Omit { stand_in, ..Omit::NOTHING }) }
}

/// For each stack, the one that shows its time.
pub(super) fn stand_ins(profile: &Profile, rare_share: f64) -> Vec<StackId> {
    let mut is_common = vec![false; profile.stacks.len()];
    for metric in [Metric::Samples, Metric::Wait, Metric::Idle, Metric::Await] {
        let (totals, all) = tree::totals(profile, |activity| activity.cost[metric]);
        is_common
            .iter_mut()
            .zip(totals)
            .for_each(|(is, total)| *is |= total as f64 > rare_share * all as f64);
    }
    let is_runtime: Vec<bool> =
        profile.functions.iter().map(|function| function.origin() == Origin::Runtime).collect();
    // The first call into the runtime stays, since it names the callee of the user's line.
    let stand_ins = tree::inherit(profile, |caller: Option<(StackId, bool)>, id, site| {
        let is_runtime = is_runtime[profile.function_id(site) as usize];
        // A collection has a track of its own, wherever it strikes.
        let is_rare = !is_common[id as usize] && profile.function_of(site).name != GARBAGE_COLLECTION;
        match caller {
            Some((stand_in, true)) if is_runtime && is_rare => (stand_in, true),
            _ => (id, is_runtime),
        }
    });
    stand_ins.into_iter().map(|(stack, _)| stack).collect()
}
