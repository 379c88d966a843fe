//! Findings that join the counting run's figures to the sampled times.

use rustc_hash::FxHashSet;

use super::{Finding, gain};
use crate::analysis::lines::Inside;
use crate::analysis::owners::{self, ANY_LINE};
use crate::analysis::tree::Cost;
use crate::analysis::{Origin, Place, Summary, tables};
use crate::model::{Metric, SiteId};
use crate::wording::units::{bytes, count, seconds};

const MANY_CALLS: u64 = 10_000;
const SMALL_CALL_S: f64 = 50e-6;
const CALLS_SHARE: f64 = 0.2;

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
        Some((summary.place(Some(site)), summary.line_above(|other| other == site), figures))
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
            Some((place, summary.line_above(|site| function_at(site) == row.id), figures))
        });
    let (place, line, (calls, cost)) = expressions.chain(sites).chain(functions).next()?;
    let yours =
        line.filter(|line| summary.is_users_line(line)).map(|line| summary.place_by(line, Metric::Cpu));
    let (subject, named) = match yours {
        Some(yours) if yours.file == place.file => (place.to_string(), Some(place)),
        Some(yours) => (format!("{yours} leads to {place}, which"), Some(yours)),
        None => (place.to_string(), None),
    };
    let message = format!(
        "Many small calls: {subject} pays {} {} times. Batching or removing them {}.",
        seconds(cost.cpu_s() / calls as f64),
        count(calls),
        gain(summary.share(&cost)),
    );
    Some(Finding::new("many_small_calls", message, named))
}

pub fn heavy_copies(summary: &Summary) -> Option<Finding> {
    let is_heavy = |cost: &Cost| {
        let copied = cost[Metric::Copied];
        copied >= HEAVY_BYTES
            && summary.share(cost) >= COPIES_SHARE
            && copied as f64 >= COPYING_RATE * cost.cpu_s()
    };
    let (line, subject, cost) = summary.lines.iter().find_map(|line| {
        if !summary.profile.measured.has(Metric::Allocated) || line.site.is_none() {
            return None;
        }
        let yours = summary.place_by(line, Metric::Copied);
        // A library does more than copy, and only the time of its copying line can be gained.
        let (subject, cost) = match &line.copier {
            Some(Inside { site, cost, .. }) => {
                (format!("{yours} leads to {}, which", summary.place(Some(*site))), cost)
            }
            None => (yours.to_string(), &line.cost),
        };
        is_heavy(cost).then_some((line, subject, cost))
    })?;
    let message = format!(
        "Heavy copies: {subject} copies at least {} in {}. Using views or working in place {}.",
        bytes(cost[Metric::Copied]),
        seconds(cost.cpu_s()),
        gain(summary.share(cost)),
    );
    Some(Finding::new("heavy_copies", message, summary.users_place(line.site)))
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
    let io = line.cost.io();
    let message = format!(
        "Small reads: {} reads {} times, {} on average. Buffering or reading larger blocks {}.",
        summary.place_by(line, Metric::Reads),
        count(io.reads),
        bytes(io.read_bytes / io.reads),
        gain(share(&line.cost)),
    );
    Some(Finding::new("small_reads", message, summary.users_place(line.site)))
}
