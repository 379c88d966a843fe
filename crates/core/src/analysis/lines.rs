//! Bills every cost to one line, so that the lines add up to the whole.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::tree::{self, Cost, Tree};
use crate::analysis::Origin;
use crate::model::{Function, FunctionId, Home, Language, Metric, Profile, RegionId, SiteId};

/// How strongly a frame attracts cost. A stack is billed to the innermost of its strongest frames.
pub type Rule = fn(&Function) -> u8;

/// The user's Python expression; failing that, their native line; failing that, whatever ran.
pub const USER_LINE: Rule = |function| match (function.origin(), function.language) {
    (Origin::User, Language::Python) => 4,
    (Origin::User, Language::Native) => 3,
    (Origin::Runtime, Language::Python) => 2,
    (Origin::Runtime, Language::Native) => 1,
    (Origin::Marker, _) => 0,
};

/// As [`USER_LINE`], but a line of the program itself comes before any in a package.
pub const PROGRAM_LINE: Rule = |function| {
    USER_LINE(function)
        + if function.origin() == Origin::User && function.home == Home::Program { 4 } else { 0 }
};

/// The user's innermost line in any language.
pub const USER_FRAME: Rule = |function| u8::from(function.origin() == Origin::User);

/// The innermost Python site, whoever wrote it; failing that, the innermost frame.
pub const PYTHON_SITE: Rule = |function| match (function.origin(), function.language) {
    (Origin::Marker, _) => 0,
    (_, Language::Native) => 1,
    (_, Language::Python) => 2,
};

#[derive(Clone, Copy, Debug)]
pub struct Owner {
    pub site: SiteId,
    /// The function that the site went on to.
    pub callee: Option<FunctionId>,
}

/// Who pays for each stack.
pub fn owners(profile: &Profile, rule: Rule) -> Vec<Owner> {
    tree::inherit(profile, |caller: Option<Owner>, _, site| match caller {
        Some(owner) if rule(profile.function_of(owner.site)) > rule(profile.function_of(site)) => {
            Owner { callee: owner.callee.or(Some(profile.sites[site as usize].function)), ..owner }
        }
        _ => Owner { site, callee: None },
    })
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    /// Missing for the cost that has no stack.
    pub site: Option<SiteId>,
    pub cost: Cost,
    /// The function in which most of this line's time went.
    pub callee: Option<FunctionId>,
}

/// Every line that has a cost, with the most CPU time first.
pub fn billed(profile: &Profile, tree: &Tree, rule: Rule) -> Vec<Line> {
    let mut costs = vec![Cost::default(); profile.sites.len()];
    let mut callees = Callees::default();
    for (owner, &cost) in owners(profile, rule).iter().zip(&tree.own) {
        costs[owner.site as usize] += cost;
        if let Some(callee) = owner.callee {
            callees.add(profile, owner.site, callee, &cost);
        }
    }
    let callees = callees.dominant(profile, &costs);
    let sites =
        (0..).zip(costs).zip(callees).map(|((site, cost), callee)| Line { site: Some(site), cost, callee });
    let mut lines: Vec<Line> = sites
        .chain([Line { cost: tree.stackless, ..Line::default() }])
        .filter(|line| line.cost != Cost::default())
        .collect();
    lines.sort_by_key(|line| Reverse(line.cost.size(profile)));
    lines
}

/// The lines of each outermost region, its stages included, with the most time first.
pub fn by_pipeline(profile: &Profile) -> FxHashMap<RegionId, Vec<(SiteId, Cost)>> {
    let (owners, pipelines) = (owners(profile, USER_LINE), super::stages::pipelines(profile));
    let mut weights: FxHashMap<RegionId, FxHashMap<SiteId, Cost>> = FxHashMap::default();
    for activity in &profile.activities {
        if let (Some(region), Some(stack)) = (activity.region, activity.stack) {
            let sites = weights.entry(pipelines[region as usize]).or_default();
            *sites.entry(owners[stack as usize].site).or_default() += activity.cost;
        }
    }
    let sorted = |sites: FxHashMap<SiteId, Cost>| {
        let mut sites: Vec<_> = sites.into_iter().collect();
        sites.sort_by_key(|&(site, weight)| (Reverse(weight[Metric::Cpu] + weight[Metric::Wait]), site));
        sites
    };
    weights.into_iter().map(|(region, sites)| (region, sorted(sites))).collect()
}

/// The time that sites spent in each function that they called.
#[derive(Default)]
pub(super) struct Callees(FxHashMap<(SiteId, FunctionId), u64>);

impl Callees {
    pub fn add(&mut self, profile: &Profile, site: SiteId, callee: FunctionId, cost: &Cost) {
        if profile.functions[callee as usize].origin() != Origin::Marker {
            *self.0.entry((site, callee)).or_default() += Self::time(profile, cost);
        }
    }

    /// For each site, the callee that has over half of its cost.
    pub fn dominant(self, profile: &Profile, costs: &[Cost]) -> Vec<Option<FunctionId>> {
        let mut dominant = vec![None; costs.len()];
        for ((site, callee), time) in self.0 {
            if time > Self::time(profile, &costs[site as usize]) / 2 {
                dominant[site as usize] = Some(callee);
            }
        }
        dominant
    }

    /// A thread can lose the GIL anywhere, so that wait says nothing about what it calls.
    fn time(profile: &Profile, cost: &Cost) -> u64 {
        cost.size(profile) + cost[Metric::Wait].saturating_sub(cost[Metric::GilWait])
    }
}
