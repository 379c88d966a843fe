//! Keeps the call tree within bounds, since a longer run keeps finding more rare stacks.
//!
//! Calls inside the runtime go first, and only those so rare that a report of the whole run would not show them. If that
//! is not enough, the rarest of the other stacks are cut short and marked.

use crate::analysis::{Origin, RARE_SHARE, tree};
use crate::model::{ActivityId, Metric, Note, Profile, ProfileBuilder, SiteId, StackId, TRUNCATED};
use crate::wording::units::percent;

pub struct Thinning {
    most_stacks: usize,
    most_activities: usize,
    /// What was left the last time. Counted stacks, threads and regions may keep that above the limits.
    stacks_left: usize,
    activities_left: usize,
    /// The CPU time of the stacks that were cut short.
    cut_ns: u64,
}

/// The limits of a recording.
impl Default for Thinning {
    fn default() -> Self {
        Self::within(120_000, 40_000)
    }
}

impl Thinning {
    pub fn within(most_stacks: usize, most_activities: usize) -> Self {
        Self { most_stacks, most_activities, stacks_left: 0, activities_left: 0, cut_ns: 0 }
    }

    pub fn is_due(&self, profile: &Profile) -> bool {
        self.is_past(profile, 3)
    }

    pub fn is_near(&self, profile: &Profile) -> bool {
        self.is_past(profile, 2)
    }

    fn is_past(&self, profile: &Profile, thirds: usize) -> bool {
        3 * profile.stacks.len() > thirds * self.most_stacks.max(self.stacks_left * 3 / 2)
            || 3 * profile.activities.len() > thirds * self.most_activities.max(self.activities_left * 3 / 2)
    }

    /// Those that are `pinned` stay. `cut` is the marker's site. Returns the new ids of all stacks and of all activities.
    pub fn thin(
        &mut self,
        builder: &mut ProfileBuilder,
        pinned: impl Iterator<Item = StackId>,
        cut: SiteId,
    ) -> (Vec<StackId>, Vec<ActivityId>) {
        let (stand_ins, profile) = (stand_ins(self, builder, pinned, cut), &builder.profile);
        let site = |stack: StackId| profile.stacks[stack as usize].1;
        let is_cut = |stack: StackId| site(stack) != cut && site(stand_ins[stack as usize]) == cut;
        let activities = profile.activities.iter().filter(|activity| activity.stack.is_some_and(is_cut));
        self.cut_ns += activities.map(|activity| activity.cost[Metric::Cpu]).sum::<u64>();
        let new = builder.replace_stacks(&stand_ins);
        (self.stacks_left, self.activities_left) =
            (builder.profile.stacks.len(), builder.profile.activities.len());
        new
    }

    pub fn warning(&self, profile: &Profile, remedy: &str) -> Option<Note> {
        let share = tree::seconds(self.cut_ns) / profile.cpu_s?;
        let message = format!(
            "The run has more distinct stacks than a profile holds. The rarest, with {} of the CPU time, end in \
             {TRUNCATED} under their last common caller. To see them, {remedy}.",
            percent(share)
        );
        (share >= 0.01).then(|| Note::new("stacks_truncated", message))
    }
}

/// For each stack, the one that takes its place.
fn stand_ins(
    limits: &Thinning,
    builder: &mut ProfileBuilder,
    pinned: impl Iterator<Item = StackId>,
    cut: SiteId,
) -> Vec<StackId> {
    let profile = &builder.profile;
    let (mut times, _) = tree::totals(profile, |activity| {
        // A statement that was counted keeps its line, though no sample may have met it.
        let counted_ns = activity.cost[Metric::Executions].min(1000) * 1_000_000;
        activity.cost[Metric::Cpu] + activity.cost[Metric::Wait] + activity.cost[Metric::Await] + counted_ns
    });
    for stack in pinned {
        let mut next = Some(stack as usize);
        while let Some(id) = next.filter(|&id| times[id] < u64::MAX) {
            (times[id], next) = (u64::MAX, profile.stacks[id].0.map(|caller| caller as usize));
        }
    }
    let is_runtime: Vec<bool> =
        profile.stacks.iter().map(|stack| profile.function_of(stack.1).origin() == Origin::Runtime).collect();
    let is_inner =
        |id: usize| is_runtime[id] && profile.stacks[id].0.is_some_and(|caller| is_runtime[caller as usize]);
    let cpu_ns: u64 = profile.activities.iter().map(|activity| activity.cost[Metric::Cpu]).sum();
    let unseen_ns = (RARE_SHARE * cpu_ns as f64) as u64;

    // The most time that a stack inside the runtime, and any other, may have and be dropped.
    let kept_with = |inner_ns: u64, other_ns: u64| {
        let mut kept: Vec<bool> = (times.iter().enumerate())
            .map(|(id, &time_ns)| time_ns > if is_inner(id) { inner_ns } else { other_ns })
            .collect();
        for (id, stack) in profile.stacks.iter().enumerate().rev() {
            stack.0.into_iter().for_each(|caller| kept[caller as usize] |= kept[id]);
        }
        kept
    };
    let fits = |kept: &Vec<bool>| {
        let activities =
            profile.activities.iter().filter(|row| row.stack.is_some_and(|id| kept[id as usize]));
        kept.iter().filter(|&&is_kept| is_kept).count() <= limits.most_stacks / 3
            && activities.count() <= limits.most_activities / 3
    };
    let limits = || {
        std::iter::successors(Some(1_000_000u64), |&ns| Some(ns + ns / 4)).take_while(|&ns| ns < unseen_ns)
    };
    let trials = limits().map(|limit_ns| (limit_ns, 0)).chain(limits().map(|limit_ns| (unseen_ns, limit_ns)));
    let trials: Vec<(u64, u64)> = trials.chain([(unseen_ns, unseen_ns)]).collect();
    let first_fit = trials.partition_point(|&(inner_ns, other_ns)| !fits(&kept_with(inner_ns, other_ns)));
    let (inner_ns, other_ns) = trials[first_fit.min(trials.len() - 1)];
    let kept = kept_with(inner_ns, other_ns);

    // The nearest caller that is kept, and whether more than the runtime's inner calls lie between.
    let heirs = tree::inherit(profile, |caller: Option<(Option<StackId>, bool)>, id, site| match caller {
        _ if kept[id as usize] && site != cut => (Some(id), false),
        Some((heir, is_cut)) => (heir, is_cut || !is_inner(id as usize)),
        None => (None, true),
    });
    let mut stand_ins: Vec<StackId> = (heirs.into_iter())
        .map(|(heir, is_cut)| heir.filter(|_| !is_cut).unwrap_or_else(|| builder.push(heir, cut)))
        .collect();
    stand_ins.extend(stand_ins.len() as StackId..builder.profile.stacks.len() as StackId);
    stand_ins
}
