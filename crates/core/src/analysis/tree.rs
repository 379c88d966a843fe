//! The call tree with its costs. Nothing here recurses, since stacks can be of any depth.

use std::ops::AddAssign;

pub use crate::model::Cost;
use crate::model::{Activity, Function, Metric, Profile, SiteId, Stack, StackId};

impl Cost {
    /// What shares are taken of: CPU time, or samples where a profile has no times.
    pub fn size(&self, profile: &Profile) -> u64 {
        if profile.measured.has(Metric::Cpu) { self[Metric::Cpu] } else { self[Metric::Samples] }
    }
}

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// Both vectors follow [`Profile::stacks`].
pub struct Tree {
    /// The cost of exactly this stack.
    pub own: Vec<Cost>,
    /// The cost of this stack and all that it called.
    pub total: Vec<Cost>,
    /// The cost for which no stack is known.
    pub stackless: Cost,
    pub all: Cost,
}

impl Tree {
    pub fn of(profile: &Profile) -> Self {
        let mut own = vec![Cost::default(); profile.stacks.len()];
        let (mut stackless, mut all) = (Cost::default(), Cost::default());
        let times = profile.activities.iter().map(|row| (row.stack, &row.cost));
        let counts = profile.usage.iter().map(|row| (row.stack, &row.cost));
        for (stack, cost) in times.chain(counts) {
            *stack.map_or(&mut stackless, |id| &mut own[id as usize]) += cost;
            all += cost;
        }
        Self { total: with_callees(profile, own.clone()), own, stackless, all }
    }

    /// The CPU time that the kernel counted beyond the samples.
    pub fn unsampled(&self, profile: &Profile) -> Option<Cost> {
        let rest_s = profile.cpu_s.filter(|_| profile.measured.has(Metric::Cpu))? - self.all.cpu_s();
        (rest_s > 1e-6).then(|| Cost::of(Metric::Cpu, (rest_s * 1e9) as u64))
    }
}

/// An amount for each stack with all that it called, and for the whole profile.
pub fn totals(profile: &Profile, amount: impl Fn(&Activity) -> u64) -> (Vec<u64>, u64) {
    let mut own = vec![0; profile.stacks.len()];
    for activity in &profile.activities {
        activity.stack.into_iter().for_each(|stack| own[stack as usize] += amount(activity));
    }
    (with_callees(profile, own), profile.activities.iter().map(amount).sum())
}

/// Adds each stack's figure to all of its callers'.
fn with_callees<T: for<'a> AddAssign<&'a T>>(profile: &Profile, figures: Vec<T>) -> Vec<T> {
    with_descendants(profile.stacks.iter().map(|stack| stack.0), figures)
}

/// Adds each row's figure to all of its ancestors'. Parents must come before their children.
pub fn with_descendants<T: for<'a> AddAssign<&'a T>>(
    parents: impl DoubleEndedIterator<Item = Option<u32>> + ExactSizeIterator,
    mut figures: Vec<T>,
) -> Vec<T> {
    for (id, parent) in parents.enumerate().rev() {
        if let Some(parent) = parent {
            let (earlier, rest) = figures.split_at_mut(id);
            earlier[parent as usize] += &rest[0];
        }
    }
    figures
}

/// A value for each stack, worked out from its caller's value, its id and its innermost site.
pub fn inherit<T: Copy>(profile: &Profile, mut next: impl FnMut(Option<T>, StackId, SiteId) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(profile.stacks.len());
    for (id, &Stack(caller, site)) in profile.stacks.iter().enumerate() {
        values.push(next(caller.map(|caller| values[caller as usize]), id as StackId, site));
    }
    values
}

/// For each stack, whether it holds such a function.
pub fn under(profile: &Profile, is_chosen: impl Fn(&Function) -> bool) -> Vec<bool> {
    let is_chosen: Vec<bool> = profile.functions.iter().map(is_chosen).collect();
    inherit(profile, |caller, _, site| caller == Some(true) || is_chosen[profile.function_id(site) as usize])
}

/// For each stack, whether no caller has the same key. Summing only those counts recursion once.
pub fn outermost(profile: &Profile, keys: usize, key: impl Fn(SiteId) -> u32) -> Vec<bool> {
    let order = Preorder::of(profile.stacks.iter().map(|stack| stack.0));
    // Where the outermost subtree that has each key ends.
    let mut covered_until = vec![0; keys];
    let mut is_outermost = vec![false; profile.stacks.len()];
    for (position, &id) in order.rows.iter().enumerate() {
        let end = &mut covered_until[key(profile.stacks[id].1) as usize];
        if position >= *end {
            is_outermost[id] = true;
            *end = position + order.sizes[id];
        }
    }
    is_outermost
}

/// A forest's rows, each followed by its descendants. Parents must come before their children.
pub struct Preorder {
    pub rows: Vec<usize>,
    /// The number of rows in each row's subtree.
    pub sizes: Vec<usize>,
}

impl Preorder {
    pub fn of(parents: impl Iterator<Item = Option<u32>>) -> Self {
        let parents: Vec<_> = parents.collect();
        let sizes = with_descendants(parents.iter().copied(), vec![1usize; parents.len()]);
        let mut rows = vec![0; parents.len()];
        let (mut next_root, mut next_child) = (0, vec![0; parents.len()]);
        for (id, parent) in parents.iter().enumerate() {
            let next = parent.map_or(&mut next_root, |parent| &mut next_child[parent as usize]);
            let position = *next;
            *next += sizes[id];
            rows[position] = id;
            next_child[id] = position + 1;
        }
        Self { rows, sizes }
    }
}
