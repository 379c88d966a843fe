//! Finds the entries of a region that take far longer than the usual ones, and the line that makes them.

use std::collections::BTreeMap;

use super::Finding;
use crate::analysis::entries::{self, Slow};
use crate::analysis::place::name;
use crate::analysis::{Place, Summary, stages, tree};
use crate::model::{Entry, SiteId};
use crate::wording::units::{count, percent, seconds, times};

/// Of the region's time.
const NOTABLE_SHARE: f64 = 0.1;
/// Less than this, in all, is start-up or an interruption, and rests on too few samples to name a line.
const NOTABLE_NS: u64 = 30_000_000;
/// Of the extra time: a line with less is not named, and one with more needs no figure.
const SOME: f64 = 0.2;
const NEARLY_ALL: f64 = 0.85;
/// With less of their time seen running or waiting, entries were held up from outside, as by a virtual machine's host.
const SEEN: f64 = 0.3;
const MOST_FINDINGS: usize = 3;

pub fn slow_entries(summary: &Summary) -> Vec<Finding> {
    let profile = summary.profile;
    let mut all = entries::slow(profile);
    all.retain(|slow| slow.share >= NOTABLE_SHARE && slow.total_ns >= NOTABLE_NS);
    all.retain(|slow| {
        let spent_ns: u64 = slow.kept(profile).flat_map(|entry| &entry.spent).map(|spent| spent.1).sum();
        spent_ns as f64 >= SEEN * slow.kept(profile).map(Entry::busy_ns).sum::<u64>() as f64
    });
    all.sort_by_key(|slow| std::cmp::Reverse(slow.total_ns));
    let pipelines = stages::pipelines(profile);
    let (mut findings, mut told) = (Vec::new(), Vec::new());
    for slow in all.iter().take(4 * MOST_FINDINGS) {
        let lines = whole_lines(summary, slow.lines(profile));
        // A slow stage makes the regions around it slow too.
        let cause =
            (pipelines[slow.region as usize], lines.first().map(|(place, _)| (place.file, place.line)));
        if !told.contains(&cause) {
            told.push(cause);
            findings.push(finding(summary, slow, &lines));
        }
    }
    findings.truncate(MOST_FINDINGS);
    findings
}

/// Adds up the expressions of each line under its heaviest, and keeps the two largest that matter.
fn whole_lines<'a>(summary: &Summary<'a>, sites: Vec<(SiteId, f64)>) -> Vec<(Place<'a>, f64)> {
    let mut lines = BTreeMap::new();
    for (site, share) in sites {
        let place = summary.place(Some(site));
        lines.entry((place.file, place.line, place.function)).or_insert((place, 0.0)).1 += share;
    }
    let mut lines: Vec<_> = lines.into_values().filter(|line| line.1 >= SOME).collect();
    lines.sort_by(|left, right| right.1.total_cmp(&left.1));
    lines.truncate(2);
    lines
}

fn finding(summary: &Summary, slow: &Slow, lines: &[(Place, f64)]) -> Finding {
    let (take, they_spend) = if slow.count == 1 { ("takes", "It spends") } else { ("take", "They spend") };
    let cause = match lines {
        [] => String::new(),
        [(place, share)] if *share >= NEARLY_ALL => format!(" {they_spend} it in {place}."),
        [(place, share)] => format!(" {they_spend} {} of the extra time in {place}.", percent(*share)),
        [(first, most), (second, less), ..] => format!(
            " {they_spend} {} of the extra time in {first}, and {} in {second}.",
            percent(*most),
            percent(*less)
        ),
    };
    // The table's median includes that time, and would seem to disagree.
    let p50_s = summary.regions.iter().find(|row| row.id == slow.region).and_then(|row| row.p50_s);
    let was_queued = p50_s > Some(1.25 * tree::seconds(slow.usual_ns));
    let message = format!(
        "Slow entries: {} of {} entries of {} {take} {} the {} {}, and {} of its time{}.{cause}",
        count(slow.count),
        count(slow.entries),
        name(&summary.profile.labels[slow.region as usize].name),
        times(slow.total_ns as f64 / slow.count as f64 / slow.usual_ns as f64),
        if slow.is_usual_untimed { "usual" } else { "median of" },
        seconds(tree::seconds(slow.usual_ns)),
        percent(slow.share),
        if was_queued { ", not counting time queued for a core" } else { "" },
    );
    Finding {
        region: Some(slow.region),
        saving: super::gain::of_wall(
            summary,
            tree::seconds(slow.total_ns.saturating_sub(slow.count.saturating_mul(slow.usual_ns))),
        ),
        ..Finding::new("slow_entries", message, lines.first().map(|line| line.0))
    }
}
