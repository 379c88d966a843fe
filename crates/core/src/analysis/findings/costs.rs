//! Findings that join the counting run's figures to the sampled times.

use rustc_hash::FxHashSet;

use super::causes::{self, Cause};
use super::{Finding, gain};
use crate::analysis::libraries::Kind;
use crate::analysis::lines::Line;
use crate::analysis::owners::{self, ANY_LINE};
use crate::analysis::tree::{self, Cost};
use crate::analysis::{Origin, Place, Summary, tables};
use crate::model::{Metric, SiteId, Stack, StackId};
use crate::wording::units::{bytes, count, seconds};

const MANY_CALLS: u64 = 10_000;
const SMALL_CALL_S: f64 = 50e-6;
const CALLS_SHARE: f64 = 0.2;
const MOST_CANDIDATES: usize = 16;

const HEAVY_BYTES: u64 = 32 << 20;
const COPIES_SHARE: f64 = 0.1;
/// A line that copies less than this in a second of CPU time is busy with something else.
const COPYING_RATE: f64 = 200e6;

const MANY_READS: u64 = 500;
const SMALL_READ_BYTES: u64 = 2048;
const READS_SHARE: f64 = 0.02;
/// About the least that a read costs, for lines too brief to be sampled.
const READ_S: f64 = 2e-6;

pub fn many_small_calls(summary: &Summary) -> Option<Finding> {
    let profile = Some(summary.profile).filter(|it| it.has_calls() && it.measured.has(Metric::Cpu))?;
    let small = |calls: Option<u64>, cost: &Cost| {
        let calls = calls.filter(|&calls| calls >= MANY_CALLS)?;
        let is_small = cost.cpu_s() / calls as f64 <= SMALL_CALL_S && summary.share(cost) >= CALLS_SHARE;
        is_small.then(|| (calls, cost.clone()))
    };
    let at_site = |site: SiteId, cost: &Cost| {
        let figures = small(profile.sites[site as usize].calls, cost)?;
        Some((summary.place(Some(site)), Err(site), figures))
    };
    // The most exact wins: an expression that pays by itself, then one with its callees, then a function.
    let paid = owners::paid(profile, &summary.tree, ANY_LINE);
    let expressions = paid.iter().filter_map(|row| at_site(row.site?, &row.cost));
    // The time under a recursive call is mostly that of the bottom of the recursion, and says nothing of the call.
    let function_at = |site: u32| profile.function_id(site);
    let recursive: FxHashSet<u32> = (profile.stacks.iter())
        .filter(|stack| {
            stack
                .0
                .is_some_and(|caller| function_at(profile.stacks[caller as usize].1) == function_at(stack.1))
        })
        .map(|stack| function_at(stack.1))
        .collect();
    let sites = (tables::sites(profile, &summary.tree).into_iter())
        .filter(|site| {
            profile.function_of(site.id).origin() == Origin::User
                && !recursive.contains(&function_at(site.id))
        })
        .filter_map(|site| at_site(site.id, &site.total));
    let functions = (summary.functions.iter())
        .filter(|row| profile.functions[row.id as usize].origin() == Origin::User)
        .filter(|row| !recursive.contains(&row.id) || row.self_cpu_s >= Some(row.total.cpu_s() / 2.0))
        .filter_map(|row| {
            let figures = small(row.calls, &row.total)?;
            let place = Place {
                function: row.name,
                file: row.file,
                line: row.line,
                language: row.language,
                ..Place::default()
            };
            Some((place, Ok(row.id), figures))
        });
    let batches = tree::under(profile, |function| Kind::Batches.has(function));
    let mut candidates = expressions.chain(sites).chain(functions).take(MOST_CANDIDATES);
    candidates.find_map(|(place, code, (calls, cost))| {
        let is_chosen = |site: SiteId| code == Err(site) || code == Ok(function_at(site));
        let is_under = tree::inherit(profile, |caller, _, site| caller == Some(true) || is_chosen(site));
        let can_batch =
            2 * cpu_ns(summary, |id| is_under[id] && batches[id]) > cpu_ns(summary, |id| is_under[id]);
        let is_users_call = |&Stack(caller, site): &Stack| {
            let callers = caller.filter(|_| code.is_ok()).map(|caller| profile.stacks[caller as usize].1);
            is_chosen(site) && callers.into_iter().chain([site]).any(|site| summary.is_users(site))
        };
        let line = summary.line_above(is_chosen).filter(|line| summary.is_users_line(line));
        let (subject, named) = match line.map(|line| summary.place_by(line, Metric::Cpu)) {
            Some(yours) if yours.file == place.file => (place.to_string(), Some(place)),
            // Every library makes many small calls, and mostly the cure is a cache or another algorithm.
            _ if !can_batch && !profile.stacks.iter().any(is_users_call) => return None,
            Some(yours) => (format!("{yours} leads to {place}, which"), Some(yours)),
            None => (place.to_string(), None),
        };
        let saving = gain::saving(summary, |id| is_under[id as usize]).min(gain::of_cpu(summary, &cost));
        let message = format!(
            "Many small calls: {subject} pays {} {} times. {}",
            seconds(cost.cpu_s() / calls as f64),
            count(calls),
            gain::sentence(
                summary,
                if can_batch { "Batching or removing them" } else { "Removing them" },
                saving
            ),
        );
        Some(Finding::new("many_small_calls", message, named).saving(saving))
    })
}

fn cpu_ns(summary: &Summary, is_counted: impl Fn(usize) -> bool) -> u64 {
    summary
        .tree
        .own
        .iter()
        .enumerate()
        .filter(|&(id, _)| is_counted(id))
        .map(|(_, cost)| cost[Metric::Cpu])
        .sum()
}

pub fn heavy_copies(summary: &Summary) -> Option<Finding> {
    let profile = Some(summary.profile).filter(|profile| profile.measured.has(Metric::Allocated))?;
    let is_heavy = |cost: &Cost| {
        let copied = cost[Metric::Copied];
        copied >= HEAVY_BYTES
            && summary.share(cost) >= COPIES_SHARE
            && copied as f64 >= COPYING_RATE * cost.cpu_s()
    };
    let (causes, arrays) =
        (causes::of_stacks(profile), tree::under(profile, |function| Kind::Batches.has(function)));
    let is_mostly = |line: &Line, is_so: &dyn Fn(StackId) -> bool| {
        let stacks = line.stacks.iter().filter(|&&stack| is_so(stack));
        2 * stacks.map(|&id| summary.tree.own[id as usize][Metric::Cpu]).sum::<u64>() > line.cost[Metric::Cpu]
    };
    let lines = summary.lines.iter().filter(|line| line.cost[Metric::Copied] >= HEAVY_BYTES);
    // A pattern that backtracks copies its state all the time, and nothing of the user's.
    let mut lines = lines.filter(|line| !is_mostly(line, &|id| causes[id as usize] != Cause::None));
    let (line, subject, cost) = lines.find_map(|line| {
        let yours = summary.place_by(line, Metric::Copied);
        // A library does more than copy, and only the time of its copying line can be gained.
        let copier = summary.below(line, |_, cost| cost[Metric::Copied])?.line(false);
        let (subject, cost) =
            match copier.filter(|it| it.cost[Metric::Copied] > line.cost[Metric::Copied] / 2) {
                Some(inside) => (format!("{yours} leads to {}, which", inside.place(profile)), inside.cost),
                None => (yours.to_string(), line.cost.clone()),
            };
        is_heavy(&cost).then_some((line, subject, cost))
    })?;
    let saving =
        gain::saving(summary, |id| line.stacks.binary_search(&id).is_ok()).min(gain::of_cpu(summary, &cost));
    let remedy = if is_mostly(line, &|id| arrays[id as usize]) {
        "Using views or working in place"
    } else {
        "Not copying"
    };
    let message = format!(
        "Heavy copies: {subject} copies at least {} in {}. {}",
        bytes(cost[Metric::Copied]),
        seconds(cost.cpu_s()),
        gain::sentence(summary, remedy, saving),
    );
    Some(Finding::new("heavy_copies", message, summary.users_place(line.site)).saving(saving))
}

pub fn small_reads(summary: &Summary) -> Option<Finding> {
    let all_s = summary.tree.all.cpu_s() + summary.tree.all.wait_s();
    let share = |cost: &Cost| {
        let time_s = cost.cpu_s() + cost.wait_s();
        let time_s = if time_s > 0.0 { time_s } else { cost[Metric::Reads] as f64 * READ_S };
        time_s / all_s.max(time_s)
    };
    // A small message is mostly all that the peer has sent, so no buffer would help.
    let (messages, files): (Vec<_>, Vec<_>) =
        summary.profile.files.iter().partition(|file| file.is_messages());
    let file_reads = files.iter().map(|file| file.io.reads).fold(0, u64::saturating_add);
    let most_reads = if messages.is_empty() { u64::MAX } else { file_reads };
    let is_small = |cost: &Cost| {
        let io = cost.io();
        (MANY_READS..=most_reads).contains(&io.reads)
            && io.read_bytes / io.reads < SMALL_READ_BYTES
            && share(cost) >= READS_SHARE
    };
    let lines = summary
        .lines
        .iter()
        .filter(|line| summary.profile.measured.has(Metric::Reads) && line.site.is_some());
    let line = lines.filter(|line| is_small(&line.cost)).max_by_key(|line| line.cost[Metric::Reads])?;
    let (io, stacks) = (line.cost.io(), &line.stacks);
    let saving =
        gain::saving_with_waits(summary, |id| stacks.binary_search(&id).is_ok()).min(share(&line.cost));
    let message = format!(
        "Small reads: {} reads {} times, {} on average. {}",
        summary.place_by(line, Metric::Reads),
        count(io.reads),
        bytes(io.read_bytes / io.reads),
        gain::sentence(summary, "Buffering or reading larger blocks", saving),
    );
    Some(Finding::new("small_reads", message, summary.users_place(line.site)).saving(saving))
}
