//! Finds the rank that holds the others up.
//!
//! Ranks that wait for it spin inside their communication library, so all use the same CPU time.
//! Only the time outside that library tells them apart.

use std::collections::BTreeMap;

use super::Finding;
use crate::analysis::{Place, Summary, tree};
use crate::model::{Activity, Function, Metric, Profile, SiteId, StackId};
use crate::wording::units::{seconds, times};

const SLOWER: f64 = 1.25;
/// Smaller differences are start-up and sampling noise.
const LONGER_S: f64 = 0.1;
/// The search for the line goes on into a callee that has this part of the difference.
const MOST: f64 = 0.5;

pub fn slow_rank(summary: &Summary) -> Option<Finding> {
    let profile = summary.profile;
    let ranks = Ranks::of(profile).filter(|_| profile.measured.has(Metric::Cpu))?;
    let communicates = communicating_stacks(profile);
    let own_work = |activity: &&Activity| !activity.stack.is_some_and(|stack| communicates[stack as usize]);
    // Helper threads are idle for as long as a rank lives, so only its first thread's waits count.
    let cpu = |activity: &Activity| tree::seconds(activity.cost[Metric::Cpu]);
    let elapsed = |activity: &Activity| {
        cpu(activity)
            + if ranks.is_first[activity.thread as usize] {
                tree::seconds(activity.cost[Metric::Wait])
            } else {
                0.0
            }
    };
    let by = |time: &dyn Fn(&Activity) -> f64, what: &str| {
        let samples: Vec<_> = (profile.activities.iter().filter(own_work))
            .filter_map(|activity| {
                Some((ranks.of_thread[activity.thread as usize]?, activity.stack, time(activity)))
            })
            .collect();
        let mut totals: Vec<_> = (0..ranks.names.len()).map(|rank| (rank, 0.0f64)).collect();
        samples.iter().for_each(|&(rank, _, time_s)| totals[rank].1 += time_s);
        totals.sort_by(|left, right| left.1.total_cmp(&right.1));
        let (slow, slow_s) = totals.pop()?;
        let (typical_s, next_s) = (totals[(totals.len() - 1) / 2].1, totals.last()?.1);
        if slow_s < (SLOWER * typical_s).max(typical_s + LONGER_S) {
            return None;
        }
        let mut excess = vec![0.0; profile.stacks.len()];
        for &(rank, stack, time_s) in &samples {
            if let Some(stack) = stack {
                excess[stack as usize] += if rank == slow { time_s } else { -time_s / totals.len() as f64 };
            }
        }
        let mean_s = (totals.iter().map(|total| total.1).sum::<f64>() + slow_s) / ranks.names.len() as f64;
        let (rank, host) = ranks.names[slow];
        let (difference, place) = where_it_differs(summary, &tree::with_callees(profile, excess)).unzip();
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
        Some(Finding::new("slow_rank", message, place))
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
        for thread in &profile.threads {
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
    let functions: Vec<bool> = profile.functions.iter().map(is_communication).collect();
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

fn is_communication(function: &Function) -> bool {
    let prefixes = ["MPI_", "PMPI_", "PMIx_", "ompi_", "opal_", "nccl", "gloo::", "c10d::"];
    let files = ["/libmpi", "/libopen-pal", "/libpmix", "/libnccl", "/mpi4py/MPI.", "/distributed_c10d.py"];
    prefixes.iter().any(|prefix| function.name.starts_with(prefix))
        || function.file.as_ref().is_some_and(|path| files.iter().any(|file| path.contains(file)))
}

/// Follows the extra time down the call tree, and names the last of the user's lines on the way.
fn where_it_differs<'a>(summary: &Summary<'a>, excess: &[f64]) -> Option<(String, Place<'a>)> {
    let profile = summary.profile;
    let largest = excess.iter().copied().fold(0.0, f64::max);
    let depths = tree::inherit(profile, |caller: Option<u32>, _, _| caller.map_or(0, |depth| depth + 1));
    let candidates = (0..excess.len()).filter(|&id| excess[id] > MOST * largest);
    let deepest = candidates.max_by_key(|&id| depths[id])?;
    let path: Vec<SiteId> = profile.frames(Some(deepest as StackId)).collect();
    let mut lines =
        path.iter().filter(|&&site| summary.is_users(site)).map(|&site| summary.place(Some(site)));
    let line = lines.next().unwrap_or_else(|| summary.place(path.first().copied()));
    let caller = lines.next().map(|caller| format!(", called from {caller}")).unwrap_or_default();
    Some((format!(" It differs at {line}{caller}."), line))
}
