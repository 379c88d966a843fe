//! Finds the rank that holds the others up.
//!
//! Ranks that wait for it spin inside their communication library, so all use the same CPU time.
//! Only the time outside that library tells them apart.

use std::collections::BTreeMap;

use super::Finding;
use crate::analysis::libraries::Kind;
use crate::analysis::{Place, Summary, tree};
use crate::model::{Activity, Metric, Profile, SiteId, StackId};
use crate::wording::units::{percent, seconds, times};

const SLOWER: f64 = 1.25;
/// Smaller differences are start-up and sampling noise.
const LONGER_S: f64 = 0.1;
/// A line with this part of the difference is named alone.
const MOST: f64 = 0.5;
const MOST_LINES: usize = 3;

pub fn slow_rank(summary: &Summary) -> Option<Finding> {
    let profile = summary.profile;
    let ranks = Ranks::of(profile).filter(|_| profile.measured.has(Metric::Cpu))?;
    let communicates = communicating_stacks(profile);
    let own_work = |activity: &&Activity| !activity.stack.is_some_and(|stack| communicates[stack as usize]);
    // Helper threads are idle for as long as a rank lives, so only its first thread's waits count.
    let cpu = |activity: &Activity| tree::seconds(activity.cost[Metric::Cpu]);
    let elapsed = |activity: &Activity| {
        cpu(activity)
            + if ranks.is_first[activity.track as usize] {
                tree::seconds(activity.cost[Metric::Wait])
            } else {
                0.0
            }
    };
    let by = |time: &dyn Fn(&Activity) -> f64, what: &str| {
        let samples = || {
            let rows = profile.activities.iter().filter(own_work);
            rows.filter_map(|row| Some((ranks.of_thread[row.track as usize]?, row.stack, time(row))))
        };
        let mut totals: Vec<_> = (0..ranks.names.len()).map(|rank| (rank, 0.0f64)).collect();
        samples().for_each(|(rank, _, time_s)| totals[rank].1 += time_s);
        totals.sort_by(|left, right| left.1.total_cmp(&right.1));
        let (slow, slow_s) = totals.pop()?;
        let (typical_s, next_s) = (totals[(totals.len() - 1) / 2].1, totals.last()?.1);
        if slow_s < (SLOWER * typical_s).max(typical_s + LONGER_S) {
            return None;
        }
        let mut excess = vec![0.0; profile.stacks.len()];
        for (rank, stack, time_s) in samples() {
            if let Some(stack) = stack {
                excess[stack as usize] += if rank == slow { time_s } else { -time_s / totals.len() as f64 };
            }
        }
        let mean_s = (totals.iter().map(|total| total.1).sum::<f64>() + slow_s) / ranks.names.len() as f64;
        let (rank, host) = ranks.names[slow];
        let (difference, place) = where_it_differs(summary, &excess).unzip();
        let message = format!(
            "Slow rank: rank {rank}{} spends {} {what}, against {} for a typical rank{}.{} \
             Spreading the work evenly gains at most {}.",
            host.map(|host| format!(" on {host:.100}")).unwrap_or_default(),
            seconds(slow_s),
            seconds(typical_s),
            if next_s > SLOWER * typical_s + LONGER_S {
                format!(" and {} for the next", seconds(next_s))
            } else {
                String::new()
            },
            difference.unwrap_or_default(),
            times(slow_s / mean_s),
        );
        Some(Finding::new("slow_rank", message, place).saving(1.0 - mean_s / slow_s))
    };
    by(&cpu, "of CPU time").or_else(|| by(&elapsed, "working or blocked"))
}

struct Ranks<'a> {
    names: Vec<(u32, Option<&'a str>)>,
    of_thread: Vec<Option<usize>>,
    is_first: Vec<bool>,
}

impl<'a> Ranks<'a> {
    /// Nothing unless there are two ranks or more.
    fn of(profile: &'a Profile) -> Option<Self> {
        let (mut ids, mut names) = (BTreeMap::new(), Vec::new());
        let (mut of_thread, mut is_first) = (Vec::new(), Vec::new());
        for thread in &profile.tracks {
            let process = &profile.processes[thread.process as usize];
            let known = names.len();
            of_thread.push(process.rank.map(|rank| (rank, process.host.as_deref())).map(|name| {
                *ids.entry(name).or_insert_with(|| {
                    names.push(name);
                    known
                })
            }));
            is_first.push(names.len() > known);
        }
        (names.len() > 1).then_some(Self { names, of_thread, is_first })
    }
}

fn communicating_stacks(profile: &Profile) -> Vec<bool> {
    let functions: Vec<bool> = profile.functions.iter().map(|it| Kind::Communication.has(it)).collect();
    // The stack of a blocked thread may end at the Python call.
    let calls =
        ["barrier(", "allreduce(", "all_reduce(", "allgather(", "alltoall(", "bcast(", "mpi4py", "mpi_"];
    let is_call = |text: &str| calls.iter().any(|call| text.contains(call));
    let sites: Vec<bool> = (profile.sites.iter())
        .map(|site| {
            functions[site.function as usize]
                || site.expression.as_ref().is_some_and(|text| is_call(&text.to_lowercase()))
        })
        .collect();
    tree::inherit(profile, |caller, _, site| caller == Some(true) || sites[site as usize])
}

/// Names the lines that pay for the extra time, whoever called them. `excess` is that of each stack, without its callees.
fn where_it_differs<'a>(summary: &Summary<'a>, excess: &[f64]) -> Option<(String, Place<'a>)> {
    let stacks = || (0..).zip(excess.iter().copied()).filter(|&(_, time_s)| time_s != 0.0);
    let lines = largest(stacks().filter_map(|(stack, time_s)| Some((summary.line_of(Some(stack))?, time_s))));
    let (all_s, &(first, first_s)) = (lines.iter().map(|line| line.1).sum::<f64>(), lines.first()?);
    let place = |line: usize| summary.place(summary.lines[line].site);
    if first_s > MOST * all_s {
        let caller_of = |stack: StackId| -> Option<SiteId> {
            let mut sites = summary.profile.frames(Some(stack)).filter(|&site| summary.is_users(site));
            sites.find(|&site| summary.place(Some(site)).scope() != place(first).scope())
        };
        let its = stacks().filter(|&(stack, _)| summary.line_of(Some(stack)) == Some(first));
        let callers = largest(its.filter_map(|(stack, time_s)| Some((caller_of(stack)?, time_s))));
        let caller = callers.first().filter(|caller| caller.1 > MOST * first_s);
        let caller = caller.map(|caller| format!(", called from {}", summary.place(Some(caller.0))));
        return Some((
            format!(" It differs at {}{}.", place(first), caller.unwrap_or_default()),
            place(first),
        ));
    }
    let named = lines.into_iter().take(MOST_LINES).filter(|line| line.1 > first_s / 4.0);
    let parts: Vec<_> =
        named.map(|(line, time_s)| format!("{} ({})", place(line), percent(time_s / all_s))).collect();
    Some((format!(" It differs most at {}.", parts.join(", ")), place(first)))
}

/// The sums by key that are above zero, largest first.
fn largest<K: Ord>(times: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut sums = BTreeMap::<K, f64>::new();
    times.for_each(|(key, time_s)| *sums.entry(key).or_default() += time_s);
    let mut sums: Vec<_> = sums.into_iter().filter(|sum| sum.1 > 0.0).collect();
    sums.sort_by(|left, right| right.1.total_cmp(&left.1));
    sums
}
