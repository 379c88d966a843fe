//! The waiting that matters to the program, without that of libraries' idle helper threads.

use super::lines::{Line, USER_LINE, owners};
use super::tree::{self, Cost};
use crate::analysis::Origin;
use crate::model::{Activity, Function, Metric, Profile};

/// A thread with less than this part of the CPU time is idle.
const IDLE: f64 = 0.01;

pub fn by_thread(profile: &Profile) -> Vec<Cost> {
    let mut threads = vec![Cost::default(); profile.threads.len()];
    profile.activities.iter().for_each(|activity| threads[activity.thread as usize] += activity.cost);
    threads
}

/// The lines of those samples that wait and are wanted.
pub fn lines_where(profile: &Profile, wanted: impl Fn(&Activity) -> bool) -> Vec<Line> {
    let owners = owners(profile, USER_LINE);
    let sites = (0..profile.sites.len() as u32).map(Some).chain([None]);
    let mut lines: Vec<Line> = sites.map(|site| Line { site, ..Line::default() }).collect();
    for activity in
        profile.activities.iter().filter(|activity| activity.cost[Metric::Wait] > 0 && wanted(activity))
    {
        let row = activity.stack.map_or(profile.sites.len(), |stack| owners[stack as usize].site as usize);
        lines[row].cost += activity.cost;
    }
    lines.retain(|line| line.cost != Cost::default());
    lines
}

pub fn lines(profile: &Profile) -> Vec<Line> {
    let stacks_with = |test: fn(&Function) -> bool| {
        let functions: Vec<bool> = profile.functions.iter().map(test).collect();
        tree::inherit(profile, |caller, _, site| {
            caller == Some(true) || functions[profile.sites[site as usize].function as usize]
        })
    };
    let (users, own) = (stacks_with(|function| function.origin() == Origin::User), stacks_with(is_own));
    let is_in =
        |stacks: &[bool], activity: &Activity| activity.stack.is_some_and(|stack| stacks[stack as usize]);
    let is_in_some = |stacks: &[bool]| profile.activities.iter().any(|activity| is_in(stacks, activity));
    let (has_users, has_own) = (is_in_some(&users), is_in_some(&own));

    let threads = by_thread(profile);
    let idle_ns = IDLE * threads.iter().map(|thread| thread[Metric::Cpu]).sum::<u64>() as f64;
    let mut matters: Vec<bool> =
        threads.iter().map(|thread| !has_own || thread[Metric::Cpu] as f64 > idle_ns).collect();
    profile.activities.iter().for_each(|activity| matters[activity.thread as usize] |= is_in(&own, activity));
    lines_where(profile, |activity| {
        activity.stack.is_none()
            || (matters[activity.thread as usize] && (!has_users || is_in(&users, activity)))
    })
}

/// The program itself, and not a package that it uses.
fn is_own(function: &Function) -> bool {
    let is_installed = |file: &String| file.contains("/site-packages/") || file.contains("/dist-packages/");
    function.origin() == Origin::User && !function.file.as_ref().is_some_and(is_installed)
}
