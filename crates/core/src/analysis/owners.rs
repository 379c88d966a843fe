//! Picks one site of each stack to pay for it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Origin;
use super::tree::{self, Cost, Tree};
use crate::model::{Function, FunctionId, Language, Profile, SiteId};

/// How strongly a frame attracts cost. A stack is billed to the innermost of its strongest frames.
pub type Rule = fn(&Function) -> u8;

/// In a billed profile: the user's Python expression; failing that, their native line; failing that, the heading.
pub const USER_LINE: Rule = |function| match function.language {
    Language::Python if function.is_yours() => 3,
    _ => USER_FRAME(function),
};

/// In a billed profile: the user's innermost line in any language.
pub const USER_FRAME: Rule = |function| if function.is_yours() { 2 } else { u8::from(function.is_heading()) };

/// The innermost expression of the program or a package; failing that, their native line; failing that, whatever ran.
pub const ANY_LINE: Rule = |function| match (function.origin(), function.language) {
    (Origin::User, Language::Python) => 4,
    (Origin::User, Language::Native) => 3,
    _ => PYTHON_SITE(function),
};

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

pub fn of_stacks(profile: &Profile, rule: Rule) -> Vec<Owner> {
    let ranks: Vec<u8> = profile.functions.iter().map(rule).collect();
    let function = |site: SiteId| profile.function_id(site);
    tree::inherit(profile, |caller: Option<Owner>, _, site| match caller {
        Some(owner) if ranks[function(owner.site) as usize] > ranks[function(site) as usize] => {
            Owner { callee: owner.callee.or(Some(function(site))), ..owner }
        }
        _ => Owner { site, callee: None },
    })
}

#[derive(Clone, Debug, Default)]
pub struct Paid {
    /// Missing for the cost that has no stack.
    pub site: Option<SiteId>,
    pub cost: Cost,
    /// The function in which most of its CPU time went.
    pub callee: Option<FunctionId>,
}

/// Every site that pays for something, with the most CPU time first.
pub fn paid(profile: &Profile, tree: &Tree, rule: Rule) -> Vec<Paid> {
    let mut costs = vec![Cost::default(); profile.sites.len()];
    let mut callees = Callees::default();
    for (owner, cost) in of_stacks(profile, rule).iter().zip(&tree.own) {
        costs[owner.site as usize] += cost;
        owner
            .callee
            .into_iter()
            .for_each(|callee| callees.add(profile, owner.site, callee, cost.size(profile)));
    }
    let callees = callees.dominant(costs.iter().map(|cost| cost.size(profile)).collect());
    let sites =
        (0..).zip(costs).zip(callees).map(|((site, cost), callee)| Paid { site: Some(site), cost, callee });
    let mut rows: Vec<Paid> = sites
        .chain([Paid { cost: tree.stackless.clone(), ..Paid::default() }])
        .filter(|row| !row.cost.is_zero())
        .collect();
    rows.sort_by_key(|row| Reverse(row.cost.size(profile)));
    rows
}

/// The time that sites spent in each function that they called.
#[derive(Default)]
pub(super) struct Callees(FxHashMap<(SiteId, FunctionId), u64>);

impl Callees {
    pub fn add(&mut self, profile: &Profile, site: SiteId, callee: FunctionId, time: u64) {
        if profile.functions[callee as usize].origin() != Origin::Marker {
            *self.0.entry((site, callee)).or_default() += time;
        }
    }

    /// For each site, the callee that has over half of its time.
    pub fn dominant(self, times: Vec<u64>) -> Vec<Option<FunctionId>> {
        let mut dominant = vec![None; times.len()];
        for ((site, callee), time) in self.0 {
            if time > times[site as usize] / 2 {
                dominant[site as usize] = Some(callee);
            }
        }
        dominant
    }
}
