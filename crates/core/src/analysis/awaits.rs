//! Puts the lines at which asyncio's tasks were suspended in order, for every report.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Summary;
use super::steps::Steps;
use crate::model::{Activity, Blocker, Function, FunctionId, Metric, Profile};

/// Of the wall time.
const NOTABLE: f64 = 0.02;
const LEAST_NOTABLE_NS: u64 = 20_000_000;
/// The rank of the lines with less.
const BRIEF: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Result,
    /// The end of other tasks, which have rows of their own.
    Tasks,
    /// A queue's next item, or anything for long while nothing waits for the task.
    IdleOrStuck,
}

pub struct Await {
    /// In [`Summary::lines`].
    pub line: usize,
    pub kind: Kind,
    /// Lower ones come first, and equal ones by their time.
    pub rank: u8,
}

impl Await {
    pub fn is_notable(&self) -> bool {
        self.rank < BRIEF
    }
}

/// What the chain of one activity shows.
struct Chain {
    line: usize,
    /// The task's own coroutine.
    root: FunctionId,
    is_for_tasks: bool,
    /// That coroutine itself awaits a queue.
    is_for_item: bool,
}

pub fn ranked(summary: &Summary) -> Vec<Await> {
    let profile = summary.profile;
    if summary.tree.all[Metric::Await] == 0 {
        return Vec::new();
    }
    let chains: Vec<_> = (profile.activities.iter().zip(profile.waits_of_activities()))
        .map(|(row, wait)| chain(summary, row, wait.is_some_and(|wait| wait.on == Blocker::Tasks)))
        .collect();
    // By line: the time awaiting tasks, and that awaiting items.
    let mut parts = FxHashMap::<usize, ([u64; 2], FunctionId)>::default();
    let mut served = FxHashMap::<usize, u64>::default();
    for (row, chain) in
        profile.activities.iter().zip(&chains).filter_map(|(row, it)| Some((row, it.as_ref()?)))
    {
        let (times, _) = parts.entry(chain.line).or_insert(([0; 2], chain.root));
        times[0] += u64::from(chain.is_for_tasks) * row.cost[Metric::Await];
        times[1] += u64::from(chain.is_for_item) * row.cost[Metric::Await];
        *served.entry(chain.line).or_default() +=
            u64::from(profile.is_serving(row)) * row.cost[Metric::Await];
    }
    let mut kinds: FxHashMap<usize, Kind> = (parts.iter())
        .map(|(&line, &([for_tasks, for_items], _))| {
            let cost = &summary.lines[line].cost;
            let is_most = |part_ns: u64| part_ns > cost[Metric::Await] / 2;
            match () {
                _ if is_most(for_tasks) => (line, Kind::Tasks),
                _ if is_most(served[&line]) => (line, Kind::Result),
                _ if is_most(for_items) || is_most(cost[Metric::Unmoved]) => (line, Kind::IdleOrStuck),
                _ => (line, Kind::Result),
            }
        })
        .collect();

    let steps = Steps::of(profile);
    let times = steps.times(&[Metric::Await, Metric::Unmoved], |row| chains[row].as_ref().map(|it| it.line));
    let wall_ns = steps.length_ns * steps.count as u64;
    let time_ns = |line: usize| summary.lines[line].cost[Metric::Await];
    // Tasks that take turns with a pool's items are woken by each other: one is always busy, and no other task is.
    let is_pool = |&(&line, &([_, for_items], root)): &(&usize, &([u64; 2], FunctionId))| {
        let moving_ns = |is_peer: bool| -> u64 {
            let others = parts.iter().filter(|(other, part)| **other != line && (part.1 == root) == is_peer);
            others.filter(|(other, _)| kinds[other] == Kind::Result).map(|(&other, _)| time_ns(other)).sum()
        };
        let present_ns: u64 = times.get(&line).into_iter().flatten().map(|&it| it.min(steps.length_ns)).sum();
        for_items > time_ns(line) / 2
            && moving_ns(true) >= present_ns / 5 * 4
            && moving_ns(false) < present_ns / 10
    };
    let pools: Vec<usize> = parts.iter().filter(is_pool).map(|(&line, _)| line).collect();
    kinds.extend(pools.into_iter().map(|line| (line, Kind::Result)));

    // Many brief awaits add up to more than the one that holds everything up.
    let results = || times.iter().filter(|(line, _)| kinds[line] == Kind::Result);
    let all: Vec<u64> = (0..steps.count).map(|step| results().map(|(_, times)| times[step]).sum()).collect();
    let alone_ns = |line| -> u64 {
        let alone = |(&own, &all): (&u64, &u64)| own.min(steps.length_ns).saturating_sub(all - own);
        times.get(&line).into_iter().flatten().zip(&all).map(alone).sum()
    };
    let rank = |line: usize, kind| match (kind, summary.is_users_line(&summary.lines[line])) {
        _ if time_ns(line) < ((NOTABLE * wall_ns as f64) as u64).max(LEAST_NOTABLE_NS) => BRIEF,
        (Kind::Result, _) if alone_ns(line) > wall_ns / 3 => 0,
        (Kind::Result, true) => 1,
        (Kind::Result, false) => 2,
        (_, true) => 3,
        (_, false) => 4,
    };
    let mut awaits: Vec<_> =
        kinds.iter().map(|(&line, &kind)| Await { line, kind, rank: rank(line, kind) }).collect();
    awaits.sort_by_key(|it| (it.rank, Reverse(time_ns(it.line)), it.line));
    awaits
}

fn chain(summary: &Summary, row: &Activity, is_for_tasks: bool) -> Option<Chain> {
    let profile: &Profile = summary.profile;
    let line = summary.line_of(row.stack).filter(|_| row.cost[Metric::Await] > 0)?;
    let ids: Vec<_> = profile.frames(row.stack).map(|site| profile.function_id(site)).collect();
    let functions: Vec<&Function> = ids.iter().map(|&id| &profile.functions[id as usize]).collect();
    // These wait for tasks through a future of their own.
    let watches_tasks = |function: &&&Function| {
        function.is_in("/asyncio/taskgroups.py")
            || function.is_in("/asyncio/tasks.py") && function.name.contains("_wait")
    };
    let is_for_item =
        matches!(functions[..], [get, _] if get.name == "Queue.get" && get.is_in("/asyncio/queues.py"));
    Some(Chain {
        line,
        root: ids.last().copied().unwrap_or(FunctionId::MAX),
        is_for_tasks: is_for_tasks || functions.iter().take(2).any(|function| watches_tasks(&function)),
        is_for_item,
    })
}
