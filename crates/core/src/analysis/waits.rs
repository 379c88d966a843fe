//! The waiting that matters to the program, without that of libraries' idle helper threads.

use super::lines::{Line, USER_LINE, owners};
use super::tree::{self, Cost};
use crate::model::{Function, Origin, Profile, Sample, Weight};

/// A thread with less than this part of the CPU time is idle.
const IDLE: f64 = 0.01;

pub fn by_thread(profile: &Profile) -> Vec<Weight> {
    let mut threads = vec![Weight::default(); profile.threads.len()];
    profile.samples.iter().for_each(|sample| threads[sample.thread as usize] += sample.weight);
    threads
}

/// The lines of those samples that wait and are wanted.
pub fn lines_where(profile: &Profile, wanted: impl Fn(&Sample) -> bool) -> Vec<Line> {
    let owners = owners(profile, USER_LINE);
    let sites = (0..profile.sites.len() as u32).map(Some).chain([None]);
    let mut lines: Vec<Line> = sites.map(|site| Line { site, ..Line::default() }).collect();
    for sample in profile.samples.iter().filter(|sample| sample.weight.wait_ns > 0 && wanted(sample)) {
        let row = sample.stack.map_or(profile.sites.len(), |stack| owners[stack as usize].site as usize);
        lines[row].cost.weight += sample.weight;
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
    let (users, own) = (stacks_with(|function| function.origin == Origin::User), stacks_with(is_own));
    let is_in = |stacks: &[bool], sample: &Sample| sample.stack.is_some_and(|stack| stacks[stack as usize]);
    let is_in_some = |stacks: &[bool]| profile.samples.iter().any(|sample| is_in(stacks, sample));
    let (has_users, has_own) = (is_in_some(&users), is_in_some(&own));

    let threads = by_thread(profile);
    let idle_ns = IDLE * threads.iter().map(|thread| thread.cpu_ns).sum::<u64>() as f64;
    let mut matters: Vec<bool> =
        threads.iter().map(|thread| !has_own || thread.cpu_ns as f64 > idle_ns).collect();
    profile.samples.iter().for_each(|sample| matters[sample.thread as usize] |= is_in(&own, sample));
    lines_where(profile, |sample| {
        sample.stack.is_none() || (matters[sample.thread as usize] && (!has_users || is_in(&users, sample)))
    })
}

/// The program itself, and not a package that it uses.
fn is_own(function: &Function) -> bool {
    let is_installed = |file: &String| file.contains("/site-packages/") || file.contains("/dist-packages/");
    function.origin == Origin::User && !function.file.as_ref().is_some_and(is_installed)
}
