//! The call tree of a billed profile, reduced to the frames that a view shows.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::billing::is_wrapper;
use super::imports::{is_importer, module_name};
use super::tree::{self, Cost, Preorder};
use super::{Place, Summary};
use crate::model::Function;

#[derive(Clone, Default)]
pub struct Branch<'a> {
    /// It comes earlier in the list.
    parent: Option<u32>,
    pub name: String,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    /// With that of the frames below it that are no branch.
    pub own: Cost,
    pub total: Cost,
    /// It is of a standard or system library, whose caller says more than it does.
    pub is_runtime: bool,
}

impl<'a> Branch<'a> {
    pub fn of(name: &str, file: Option<&'a str>, line: Option<u32>) -> Self {
        Self { name: name.to_owned(), file, line, ..Self::default() }
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.name, self.file) == (&other.name, other.file)
    }
}

type Identity<'a> = (Option<u32>, String, Option<&'a str>, Option<u32>);

#[derive(Default)]
pub struct Forest<'a> {
    branches: Vec<Branch<'a>>,
    ids: FxHashMap<Identity<'a>, u32>,
}

impl<'a> Forest<'a> {
    pub fn child(&mut self, parent: Option<u32>, new: Branch<'a>) -> u32 {
        *self.ids.entry((parent, new.name.clone(), new.file, new.line)).or_insert_with(|| {
            self.branches.push(Branch { parent, ..new });
            self.branches.len() as u32 - 1
        })
    }

    /// The branch of the same function that is `parent`, or above it.
    pub fn around(&self, parent: Option<u32>, new: &Branch) -> Option<u32> {
        let mut above = std::iter::successors(parent, |&id| self.branches[id as usize].parent);
        above.find(|&id| self.branches[id as usize].is_same(new))
    }

    pub fn add(&mut self, id: u32, cost: &Cost) {
        self.branches[id as usize].own += cost;
    }

    pub fn finish(self) -> Vec<Branch<'a>> {
        let mut branches = self.branches;
        let own = branches.iter().map(|branch| branch.own.clone()).collect();
        let totals = tree::with_descendants(branches.iter().map(|branch| branch.parent), own);
        branches.iter_mut().zip(totals).for_each(|(branch, total)| branch.total = total);
        branches
    }
}

/// The user's functions, and the calls that they make into libraries. A call of a function by itself adds no branch.
pub fn of_calls<'a>(summary: &Summary<'a>) -> Vec<Branch<'a>> {
    let branch = |is_called_by_user: bool, function: &'a Function| {
        let is_wrapper = is_wrapper(function);
        let is_shown = function.is_yours() || function.is_heading() || is_called_by_user && !is_wrapper;
        let branch = match is_importer(function) {
            true => Branch::of("[import]", None, None),
            false => Branch::of(&function.name, function.file.as_deref(), function.line),
        };
        (is_shown.then_some(branch), function.is_yours() || is_called_by_user && is_wrapper)
    };
    let (mut branches, own) = (reduced(summary, branch), &summary.tree.stackless);
    let stackless =
        Branch { name: Place::UNKNOWN.to_owned(), own: own.clone(), total: own.clone(), ..Branch::default() };
    branches.extend((!own.is_zero()).then_some(stackless));
    branches
}

/// The bodies of imported modules. Finding and loading a module is the own time of the one that imports it.
pub fn of_imports<'a>(summary: &Summary<'a>) -> Vec<Branch<'a>> {
    reduced(summary, |is_importing, function| {
        let name = module_name(function).filter(|_| is_importing);
        (name.map(|name| Branch { name, ..Branch::default() }), is_importing || is_importer(function))
    })
}

/// `branch` gets what it returned for the caller beside that one's branch, and may make a branch of a function.
fn reduced<'a>(
    summary: &Summary<'a>,
    branch: impl Fn(bool, &'a Function) -> (Option<Branch<'a>>, bool),
) -> Vec<Branch<'a>> {
    let profile = summary.profile;
    let mut forest = Forest::default();
    let of_stacks = tree::inherit(profile, |caller: Option<(Option<u32>, bool)>, _, site| {
        let (parent, state) = caller.unwrap_or_default();
        let (new, state) = branch(state, profile.function_of(site));
        let new = new.filter(|new| !parent.is_some_and(|id| forest.branches[id as usize].is_same(new)));
        (new.map(|new| forest.child(parent, new)).or(parent), state)
    });
    for ((id, _), cost) in of_stacks.into_iter().zip(&summary.tree.own) {
        id.into_iter().for_each(|id| forest.add(id, cost));
    }
    forest.finish()
}

/// Takes out the branches that only pass their cost on, until at most `count` have over `least`. The next gets `… `
/// before its name.
pub fn shortened(
    mut all: Vec<Branch>,
    count: usize,
    least: u64,
    amount: impl Fn(&Cost) -> u64,
) -> Vec<Branch> {
    let totals: Vec<u64> = all.iter().map(|branch| amount(&branch.total)).collect();
    let excess = totals.iter().filter(|&&total| total > least).count().saturating_sub(count);
    let mut heirs = vec![None; all.len()];
    for (id, branch) in all.iter().enumerate().filter(|&(id, _)| totals[id] > least) {
        let parent = branch.parent.map(|parent| parent as usize);
        let passes = |&parent: &usize| {
            all[parent].parent.is_some()
                && (all[parent].is_runtime || !branch.is_runtime)
                && totals[id] >= totals[parent] / 10 * 9
        };
        parent.filter(passes).into_iter().for_each(|parent| heirs[parent] = Some(id));
    }
    // Those nearest to the leaves say the most.
    let mut is_gone = vec![false; all.len()];
    for (id, heir) in heirs.iter().enumerate().filter_map(|(id, heir)| Some((id, (*heir)?))).take(excess) {
        (is_gone[id], all[heir].name) = (true, format!("… {}", all[heir].name));
    }
    let (mut kept, mut places) = (Vec::<Branch>::new(), Vec::<Option<u32>>::new());
    for (branch, is_gone) in all.into_iter().zip(is_gone) {
        let parent = branch.parent.and_then(|parent| places[parent as usize]);
        places.push(if is_gone { parent } else { Some(kept.len() as u32) });
        match parent.filter(|_| is_gone) {
            Some(parent) => kept[parent as usize].own += branch.own,
            None => kept.push(Branch { parent, ..branch }),
        }
    }
    kept
}

/// The heaviest branches with their depths, each followed by those below it; and the others that have any amount.
pub fn heaviest<'a>(
    all: Vec<Branch<'a>>,
    count: usize,
    amount: impl Fn(&Cost) -> u64,
) -> (Vec<(usize, Branch<'a>)>, Vec<Branch<'a>>) {
    // A parent has at least the amount of its children and comes before them, so it stays before them.
    let mut sorted: Vec<_> = (0u32..).zip(all).filter(|(_, branch)| amount(&branch.total) > 0).collect();
    sorted.sort_by_key(|(_, branch)| Reverse(amount(&branch.total)));
    let rest = sorted.split_off(count.min(sorted.len()));
    let places: FxHashMap<u32, u32> = sorted.iter().map(|(id, _)| *id).zip(0..).collect();
    let parents: Vec<_> = sorted.iter().map(|(_, branch)| places.get(&branch.parent?).copied()).collect();
    let depth = |row: usize| std::iter::successors(parents[row], |&parent| parents[parent as usize]).count();
    let order = Preorder::of(parents.iter().copied()).rows;
    (
        order.into_iter().map(|row| (depth(row), sorted[row].1.clone())).collect(),
        rest.into_iter().map(|row| row.1).collect(),
    )
}
