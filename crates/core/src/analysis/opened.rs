//! One place in the code, with its callers and all that it calls.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::branches::{Branch, Forest};
use super::imports::{is_importer, module_name};
use super::place::name;
use super::tree::{self, Cost};
use super::{Measure, Origin, Place, Summary};
use crate::model::{Function, FunctionId, Profile, SiteId, StackId};

/// Callers in libraries are shown this far up, and the user's this far.
const NEAR_CALLERS: usize = 2;
const MOST_CALLERS: usize = 6;
/// Stands among the callees for what the place does without a call.
const ITSELF: &str = "[its own code]";

pub struct Opened<'a> {
    pub function: FunctionId,
    /// Missing where a function was named.
    pub line: Option<u32>,
    pub cost: Cost,
    /// Other places that the name fits, heaviest first.
    pub namesakes: Vec<String>,
    summary: &'a Summary<'a>,
    is_chosen: Vec<bool>,
    /// Those at the place, without the ones that a recursion leads back to it.
    stacks: Vec<StackId>,
}

/// What `--at` takes for a line: as few folders as tell its file from the others.
pub fn address(profile: &Profile, place: Place) -> Option<String> {
    let (file, line) = place.file.zip(place.line)?;
    let files: BTreeSet<_> =
        profile.functions.iter().filter_map(|function| function.file.as_deref()).collect();
    let mut ends = file.rmatch_indices('/').map(|(at, _)| &file[at + 1..]);
    let end = ends.find(|end| !files.iter().any(|&other| other != file && ends_in(other, end)));
    Some(format!("{}:{line}", end.unwrap_or(file)))
}

fn ends_in(path: &str, end: &str) -> bool {
    path.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/') || end.starts_with('/'))
}

/// `written` is the end of its path, or its file as reports print it.
fn is_in(function: &Function, written: &str) -> bool {
    let printed =
        || Place { file: function.file.as_deref(), cell: function.cell, ..Place::default() }.location();
    function.file.as_deref().is_some_and(|file| ends_in(file, written.trim_start_matches("./")))
        || printed().is_some_and(|printed| is_short_for(written, &printed))
}

/// Reports put `…` for the middle of what is too long.
fn is_short_for(written: &str, whole: &str) -> bool {
    let ends = written.split_once('…').zip(written.rsplit_once('…'));
    written == whole
        || ends.is_some_and(|((start, _), (_, end))| whole.starts_with(start) && whole.ends_with(end))
}

/// The functions that a name fits best.
fn named(profile: &Profile, written: &str) -> Vec<FunctionId> {
    let fit = |function: &Function| {
        let bare = function.name.split_once('(').map_or(&*function.name, |(bare, _)| bare);
        let end = written.trim_start_matches('…');
        match [&function.name, bare].iter().find_map(|name| name.strip_suffix(end)) {
            Some("") => 2,
            Some(scope) if scope.ends_with(['.', ':']) => 1,
            _ if is_short_for(written, &function.name) => 1,
            _ => 2 * u8::from(module_name(function).as_deref() == Some(written)),
        }
    };
    let rank = |function: &Function| (fit(function) > 0).then(|| (function.is_yours(), fit(function)));
    let best = profile.functions.iter().filter_map(rank).max();
    (0..)
        .zip(&profile.functions)
        .filter(|(_, it)| best.is_some() && rank(it) == best)
        .map(|(id, _)| id)
        .collect()
}

impl<'a> Opened<'a> {
    /// `at` is `FILE:LINE` or a function's name. The error says what to give instead.
    pub fn find(summary: &'a Summary<'a>, at: &str, measure: Measure) -> Result<Self, String> {
        let profile = summary.profile;
        let line = at.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse::<u32>().ok()?)));
        let mut places: Vec<(FunctionId, Option<u32>)> = match line {
            Some((file, line)) => {
                on_line(profile, file, line)?.into_iter().map(|id| (id, Some(line))).collect()
            }
            None => named(profile, at).into_iter().map(|id| (id, None)).collect(),
        };
        let totals: FxHashMap<_, _> = summary.functions.iter().map(|row| (row.id, &row.total)).collect();
        places
            .sort_by_key(|(id, _)| std::cmp::Reverse(totals.get(id).map(|total| measure.of(profile, total))));
        let Some(&(function, line)) = places.first() else {
            return Err(format!(
                "no sample was in a function called {:?}; give FILE:LINE, or a name that --view functions lists",
                name(at)
            ));
        };
        let file = |id: FunctionId| &profile.functions[id as usize].file;
        let is_chosen: Vec<bool> = (profile.sites.iter())
            .map(|site| match line {
                Some(_) => site.line == line && file(site.function) == file(function),
                None => site.function == function,
            })
            .collect();
        let outermost = tree::outermost(profile, 2, |site| is_chosen[site as usize].into());
        let stacks = (0..)
            .zip(&profile.stacks)
            .filter(|(id, stack)| is_chosen[stack.1 as usize] && outermost[*id as usize]);
        let stacks: Vec<StackId> = stacks.map(|(id, _)| id).collect();
        let namesake = |&(id, line): &(FunctionId, Option<u32>)| {
            let mut sites = profile.sites.iter().filter(|site| site.function == id);
            let line = line.or_else(|| sites.find_map(|site| site.line));
            address(profile, Place { file: file(id).as_deref(), line, ..Place::default() })
        };
        let others = places[1..].iter().filter(|other| line.is_none() || file(other.0) != file(function));
        let mut namesakes: Vec<_> = others.filter_map(namesake).collect();
        namesakes.dedup();
        let cost = stacks.iter().map(|&id| &summary.tree.total[id as usize]).sum();
        Ok(Self { function, line, cost, namesakes, summary, is_chosen, stacks })
    }

    /// Each branch is called by those below it.
    pub fn callers(&self) -> Vec<Branch<'a>> {
        let (profile, mut forest) = (self.summary.profile, Forest::default());
        for &stack in &self.stacks {
            let sites =
                profile.frames(Some(stack)).skip(1).filter(|&site| !is_importer(profile.function_of(site)));
            let is_shown = |&(near, site): &(usize, SiteId)| {
                let function = profile.function_of(site);
                near < NEAR_CALLERS || function.is_yours() || function.is_heading()
            };
            let (mut end, mut next) = (None, 0);
            for (near, site) in sites.enumerate().filter(is_shown).take(MOST_CALLERS) {
                let Place { function, file, line, .. } = self.summary.place(Some(site));
                let gap = if std::mem::replace(&mut next, near + 1) < near { "… " } else { "" };
                end = Some(forest.child(end, Branch::of(&[gap, function].concat(), file, line)));
            }
            end.into_iter().for_each(|end| forest.add(end, &self.summary.tree.total[stack as usize]));
        }
        forest.finish()
    }

    /// Each branch is a function, with its heaviest line. A recursion goes back to the branch that it came from.
    pub fn callees(&self, measure: Measure) -> Vec<Branch<'a>> {
        let (Summary { profile, tree, .. }, mut forest) = (self.summary, Forest::default());
        let mut lines = FxHashMap::<(u32, u32), u64>::default();
        let branches = tree::inherit(profile, |caller: Option<Option<Option<u32>>>, id, site| {
            let function = profile.function_of(site);
            let parent = if self.is_chosen[site as usize] { return Some(None) } else { caller.flatten()? };
            if is_importer(function) {
                return Some(parent);
            }
            let name = module_name(function).unwrap_or_else(|| function.name.clone());
            let mut new = Branch::of(
                &name,
                function.file.as_deref().filter(|_| !function.is_built_in() || function.line.is_some()),
                function.line,
            );
            new.is_runtime = function.origin() == Origin::Runtime;
            let branch = forest.around(parent, &new).unwrap_or_else(|| forest.child(parent, new));
            if let Some(line) = profile.sites[site as usize].line {
                *lines.entry((branch, line)).or_default() += measure.of(profile, &tree.total[id as usize]);
            }
            Some(Some(branch))
        });
        for (branch, cost) in branches.into_iter().zip(&tree.own) {
            let own = || forest.child(None, Branch::of(ITSELF, None, None));
            let branch = branch.filter(|_| !cost.is_zero()).map(|branch| branch.unwrap_or_else(own));
            branch.into_iter().for_each(|branch| forest.add(branch, cost));
        }
        let (mut branches, mut lines) = (forest.finish(), Vec::from_iter(lines));
        lines.sort_by_key(|&(place, amount)| (amount, place));
        lines.into_iter().for_each(|((branch, line), _)| branches[branch as usize].line = Some(line));
        branches
    }
}

/// In each file of that name, the functions that were sampled on the line, or else the nearest whose text reaches it.
fn on_line(profile: &Profile, file: &str, line: u32) -> Result<Vec<FunctionId>, String> {
    let is_in: Vec<bool> = profile.functions.iter().map(|function| is_in(function, file)).collect();
    let sites = || profile.sites.iter().filter(|site| is_in[site.function as usize]);
    let sampled: BTreeSet<_> =
        sites().filter(|site| site.line == Some(line)).map(|site| site.function).collect();
    if !sampled.is_empty() {
        return Ok(sampled.into_iter().collect());
    }
    let mut near: Vec<_> =
        sites().filter_map(|site| Some((site.line?.abs_diff(line), site.line?, site.function))).collect();
    near.sort_unstable();
    let Some(&(_, nearest, _)) = near.first() else {
        return Err(format!(
            "no sample has a line in a file called {:?}; give its name as the report shows it",
            name(file)
        ));
    };
    let mut seen = BTreeSet::new();
    let mut functions = near.iter().map(|site| site.2).filter(|&id| seen.insert(id));
    functions.find(|&id| super::listing::shown(profile, id).contains(&line)).map(|id| vec![id]).ok_or_else(
        || format!("no sample was at line {line} of {}; the nearest that has one is {nearest}", name(file)),
    )
}
