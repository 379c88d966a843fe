//! The call tree of a billed profile, reduced to the frames that a view shows.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::billing::is_wrapper;
use super::imports::{is_importer, module_name};
use super::tree::{self, Cost, Preorder};
use super::{Place, Summary};
use crate::model::{Function, Profile};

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
}

/// The user's functions, and the calls that they make into libraries. A call of a function by itself adds no branch.
pub fn of_calls<'a>(summary: &Summary<'a>) -> Vec<Branch<'a>> {
    let branch = |is_called_by_user: bool, function: &'a Function| {
        let is_wrapper = is_wrapper(function);
        let is_shown = function.is_yours() || function.is_heading() || is_called_by_user && !is_wrapper;
        let branch = match is_importer(function) {
            true => Branch { name: "[import]".to_owned(), ..Branch::default() },
            false => Branch {
                name: function.name.clone(),
                file: function.file.as_deref(),
                line: function.line,
                ..Branch::default()
            },
        };
        (is_shown.then_some(branch), function.is_yours() || is_called_by_user && is_wrapper)
    };
    let (mut branches, own) = (reduced(summary, branch), &summary.tree.stackless);
    let stackless =
        Branch { name: Place::UNKNOWN.to_owned(), own: own.clone(), total: own.clone(), ..Branch::default() };
    branches.extend((own.size(summary.profile) > 0).then_some(stackless));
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
    let (mut branches, mut ids) = (Vec::<Branch>::new(), FxHashMap::default());
    let of_stacks = tree::inherit(profile, |caller: Option<(Option<u32>, bool)>, _, site| {
        let (parent, state) = caller.unwrap_or_default();
        let (new, state) = branch(state, profile.function_of(site));
        let is_parent = |new: &Branch| {
            parent
                .map(|id| &branches[id as usize])
                .is_some_and(|old| (&old.name, old.file) == (&new.name, new.file))
        };
        let id = new.filter(|new| !is_parent(new)).map(|new| {
            *ids.entry((parent, new.name.clone(), new.file)).or_insert_with(|| {
                branches.push(Branch { parent, ..new });
                branches.len() as u32 - 1
            })
        });
        (id.or(parent), state)
    });
    for ((id, _), cost) in of_stacks.into_iter().zip(&summary.tree.own) {
        id.into_iter().for_each(|id| branches[id as usize].own += cost);
    }
    let own = branches.iter().map(|branch| branch.own.clone()).collect();
    let totals = tree::with_descendants(branches.iter().map(|branch| branch.parent), own);
    branches.iter_mut().zip(totals).for_each(|(branch, total)| branch.total = total);
    branches
}

/// The heaviest branches with their depths, each followed by those below it; and the others that have any time.
pub fn heaviest<'a>(
    profile: &Profile,
    all: Vec<Branch<'a>>,
    count: usize,
) -> (Vec<(usize, Branch<'a>)>, Vec<Branch<'a>>) {
    // A parent has at least the time of its children and comes before them, so it stays before them.
    let mut sorted: Vec<_> = (0u32..).zip(all).filter(|(_, branch)| branch.total.size(profile) > 0).collect();
    sorted.sort_by_key(|(_, branch)| Reverse(branch.total.size(profile)));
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
