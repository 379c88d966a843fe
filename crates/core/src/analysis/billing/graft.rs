//! Makes new stacks out of those that were recorded. The old ones keep their ids.

use rustc_hash::FxHashMap;

use super::context::Contexts;
use super::{ELSEWHERE, SPINNING};
use crate::model::{Function, Home, ProcessId, Profile, Site, SiteId, Stack, StackId};

#[derive(Default)]
pub struct Grafter {
    sites: FxHashMap<(String, Home), SiteId>,
    stacks: FxHashMap<Stack, StackId>,
    /// By the new root, and the old stack.
    grafts: FxHashMap<(StackId, StackId), StackId>,
}

impl Grafter {
    /// The stack in which `caller` goes on to a frame that stands for no code.
    pub fn name(
        &mut self,
        profile: &mut Profile,
        caller: Option<StackId>,
        name: &str,
        home: Home,
    ) -> StackId {
        let site = *self.sites.entry((name.to_owned(), home)).or_insert_with_key(|(name, home)| {
            let function = Function { name: name.clone(), home: home.clone(), ..Function::default() };
            let function = add(&mut profile.functions, function);
            add(&mut profile.sites, Site { function, ..Site::default() })
        });
        *self.stacks.entry(Stack(caller, site)).or_insert_with_key(|&stack| add(&mut profile.stacks, stack))
    }

    /// The frames of `stack`, under `root`.
    pub fn graft(&mut self, profile: &mut Profile, root: StackId, stack: StackId) -> StackId {
        let callers = profile.callers(Some(stack));
        let new: Vec<StackId> = callers.take_while(|&id| !self.grafts.contains_key(&(root, id))).collect();
        for id in new.into_iter().rev() {
            let Stack(caller, site) = profile.stacks[id as usize];
            let caller = caller.map_or(root, |caller| self.grafts[&(root, caller)]);
            self.grafts.insert((root, id), add(&mut profile.stacks, Stack(Some(caller), site)));
        }
        self.grafts[&(root, stack)]
    }

    /// A worker's stack, under the call that it worked for.
    pub fn for_host(
        &mut self,
        profile: &mut Profile,
        contexts: &Contexts,
        worker: Option<StackId>,
        host: Option<StackId>,
    ) -> Option<StackId> {
        let (worker, call) = (worker?, contexts.get(host?)?.call);
        let mut root = self.name(profile, call, ELSEWHERE, Home::Marker);
        if contexts.get(worker)?.is_polling {
            root = self.name(profile, Some(root), SPINNING, Home::Marker);
        }
        Some(self.graft(profile, root, worker))
    }
}

/// Returns the new row's id.
pub fn add<T>(table: &mut Vec<T>, row: T) -> u32 {
    table.push(row);
    table.len() as u32 - 1
}

/// A forked worker still has the frames of the line that made its pool, and does no work for that line.
pub fn drop_inherited_frames(profile: &mut Profile) {
    let is_start = |function: &Function| {
        !function.is_yours()
            && ["Process._bootstrap", ".spawn_worker"].iter().any(|end| function.name.ends_with(end))
    };
    let mut new: Vec<StackId> = Vec::with_capacity(profile.stacks.len());
    for id in 0..profile.stacks.len() {
        let Stack(caller, site) = profile.stacks[id];
        let kept = caller.map(|caller| new[caller as usize]).filter(|_| !is_start(profile.function_of(site)));
        new.push(if kept == caller { id as StackId } else { add(&mut profile.stacks, Stack(kept, site)) });
    }
    restack(profile, |_, _, stack| new[stack as usize]);
}

/// Replaces the stack of every cost, given its process.
pub fn restack(
    profile: &mut Profile,
    mut new: impl FnMut(&mut Profile, Option<ProcessId>, StackId) -> StackId,
) {
    let (mut activities, mut usage) =
        (std::mem::take(&mut profile.activities), std::mem::take(&mut profile.usage));
    let (mut holdings, mut slowest) = (profile.holdings.take(), std::mem::take(&mut profile.slowest));
    let processes: Vec<_> = profile.tracks.iter().map(|thread| Some(thread.process)).collect();
    let held = holdings.iter_mut().flat_map(|holdings| &mut holdings.rows);
    let in_entries = slowest.iter_mut().flat_map(|entry| {
        let process = processes[entry.thread as usize];
        entry.spent.iter_mut().map(move |spent| (process, Some(&mut spent.0)))
    });
    let stacks = (activities.iter_mut().map(|row| (processes[row.track as usize], row.stack.as_mut())))
        .chain(usage.iter_mut().map(|row| (row.process, row.stack.as_mut())))
        .chain(held.map(|row| (row.process, row.stack.as_mut())))
        .chain(in_entries);
    for (process, stack) in stacks {
        stack.into_iter().for_each(|stack| *stack = new(profile, process, *stack));
    }
    (profile.activities, profile.usage, profile.holdings, profile.slowest) =
        (activities, usage, holdings, slowest);
}
