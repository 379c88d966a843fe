//! The steps in a history, and what else happened to each benchmark.

use super::{benchmarks, explanation, failure};
use crate::model::comparison::Comparison;
use crate::model::history::{Estimate, Gap, History, Shift, Track};
use crate::report::comparison::machine;
use crate::report::outline::Block;
use crate::wording::shorten;
use crate::wording::units::{MISSING, change, count, counted, exact_percent, or_missing, seconds};

/// Of one benchmark's gaps, and of the steps that get their lines in a comment.
const MOST_LISTED: usize = 10;

fn interval(ratio: Estimate) -> String {
    format!("{} to {}", change(ratio.low), change(ratio.high))
}

fn id(history: &History, commit: usize) -> String {
    format!("{:.10}", history.commits[commit].id)
}

fn span(history: &History, first: usize, last: usize) -> String {
    match first == last {
        true => format!("at {}", id(history, first)),
        false => format!("from {} to {}", id(history, first), id(history, last)),
    }
}

pub fn title(history: &History) -> String {
    let steps = || history.benchmarks.iter().flat_map(|track| &track.steps);
    let slower = steps().filter(|step| step.ratio.typical > 1.0).count() as u64;
    let found = match steps().count() as u64 {
        0 => format!("no step of {} or more", exact_percent(history.least_step)),
        all => format!("{} ({} slower, {} faster)", counted(all, "step"), count(slower), count(all - slower)),
    };
    match history.partial {
        true => format!("History interrupted: {found} so far"),
        false => format!("History of {}: {found}", counted(history.commits.len() as u64, "commit")),
    }
}

pub fn outline(history: &History, is_brief: bool, width: usize) -> Vec<Vec<Block>> {
    let mut room = if is_brief { MOST_LISTED } else { usize::MAX };
    let mut sections = vec![[Block::Title(title(history))].into_iter().chain(head(history, width)).collect()];
    for track in &history.benchmarks {
        let details = details(history, track, &mut room);
        if !details.is_empty() {
            sections.push([Block::Title(track.name.clone())].into_iter().chain(details).collect());
        }
    }
    sections.push(Vec::from_iter(footer(history)));
    sections
}

pub fn footer(history: &History) -> Option<Block> {
    machine(&history.machine).map(Block::Text)
}

/// What was measured, and each benchmark's change from its first point to its last.
pub fn head(history: &History, width: usize) -> Vec<Block> {
    let mut done = format!(
        "{} of {} timed, {}.",
        count(history.timed as u64),
        counted(history.commits.len() as u64, "commit"),
        span(history, 0, history.commits.len() - 1)
    );
    if history.reused_pairs > 0 {
        let pairs = counted(history.pairs as u64, "comparison");
        done += &format!(" {} of {pairs} came from an earlier run.", count(history.reused_pairs as u64));
    }
    if history.partial {
        done += " The same command goes on from where it stopped.";
    }
    let figures = |track: &Track| {
        let last = track.points.last().map(|point| point.ratio);
        let was_timed = track.points.iter().any(|point| point.ratio.low < point.ratio.high);
        match last.filter(|_| was_timed || !track.steps.is_empty()) {
            None if last.is_some() => ["0", "unaffected", MISSING].map(str::to_owned),
            timed => [
                or_missing(last, |_| count(track.steps.len() as u64)),
                or_missing(timed, |last| change(last.typical)),
                or_missing(timed, interval),
            ],
        }
    };
    let rows = history.benchmarks.iter().map(|track| (figures(track), track.name.as_str()));
    let table = benchmarks(["steps", "overall", "99% interval"], rows.collect(), width, usize::MAX);
    let warnings = history.warnings.iter().cloned().map(Block::Warning);
    [Block::Text(done)].into_iter().chain(warnings).chain([table]).collect()
}

/// Empty where the table says it all. So many steps get their lines as there is `room` for.
pub fn details(history: &History, track: &Track, room: &mut usize) -> Vec<Block> {
    let mut blocks = Vec::new();
    for step in &track.steps {
        blocks.push(Block::Text(sentence(history, step)));
        let lines = Comparison { lines: Some(step.lines.clone()), ..Comparison::default() };
        blocks.extend(explanation(&lines).filter(|_| *room > 0));
        *room = room.saturating_sub(1);
    }
    blocks.extend(track.gaps.iter().take(MOST_LISTED).map(|it| Block::Text(gap(history, it))));
    if let Some(more @ 1..) = track.gaps.len().checked_sub(MOST_LISTED) {
        blocks.push(Block::Text(format!("It has {} more.", counted(more as u64, "gap"))));
    }
    let last_failure = track.gaps.iter().rev().find_map(|gap| gap.failure.as_deref());
    blocks.extend(last_failure.filter(|_| *room > 0).map(|text| failure("how it last failed", text)));
    if let Some(worst) = track.doubts.iter().max_by(|a, b| a.ratio.high.total_cmp(&b.ratio.high)) {
        blocks.push(Block::Text(format!(
            "A step was neither shown nor ruled out in {}, such as {} ({}). A larger --budget or a quieter machine may \
             decide it.",
            counted(track.doubts.len() as u64, "place"),
            span(history, (worst.base + 1).min(worst.commit), worst.commit),
            interval(worst.ratio)
        )));
    }
    blocks
}

fn sentence(history: &History, step: &Shift) -> String {
    let mut text = format!(
        "{} at {} {}: {} to {} ({}).",
        change(step.ratio.typical),
        id(history, step.commit),
        shorten(&history.commits[step.commit].subject, 72),
        seconds(step.old_s),
        seconds(step.new_s),
        interval(step.ratio)
    );
    if step.edits_benchmark {
        text += " This commit edits the benchmark itself.";
    }
    if step.base + 1 < step.commit {
        let before = span(history, step.base + 1, step.commit - 1);
        text += &format!(" The cause may also lie in what could not be measured, {before}.");
    }
    text
}

fn gap(history: &History, gap: &Gap) -> String {
    let commits = span(history, gap.first, gap.last);
    match (&gap.failure, gap.first == 0, gap.last + 1 == history.commits.len()) {
        (Some(_), ..) => format!("It does not build or run {commits}."),
        (None, true, false) => format!("It appears at {}.", id(history, gap.last + 1)),
        (None, false, true) => format!("It is removed or skipped since {}.", id(history, gap.first)),
        (None, ..) => format!("It is missing or skipped {commits}."),
    }
}
