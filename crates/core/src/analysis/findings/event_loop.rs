//! Finds the lines that keep an event loop from its other tasks.

use super::Finding;
use crate::analysis::Summary;
use crate::analysis::libraries::Kind;
use crate::analysis::lines::Line;
use crate::analysis::tree::seconds as to_seconds;
use crate::model::{LONG_STEP_NS, Metric};
use crate::wording::units::{count, seconds};

const MOST_FINDINGS: usize = 3;

pub fn loop_blocked(summary: &Summary) -> Vec<Finding> {
    let mut lines: Vec<_> = summary.lines.iter().filter(|line| line.cost[Metric::LoopHeld] > 0).collect();
    // A library's one long step is its start.
    lines.retain(|line| summary.is_users_line(line) || line.cost[Metric::LongSteps] > 1);
    lines.sort_by_key(|line| std::cmp::Reverse(line.cost[Metric::LoopHeld]));
    lines.into_iter().take(MOST_FINDINGS).map(|line| finding(summary, line)).collect()
}

fn finding(summary: &Summary, line: &Line) -> Finding {
    let (held_s, steps) = (to_seconds(line.cost[Metric::LoopHeld]), line.cost[Metric::LongSteps]);
    let how_long = match steps {
        0 => format!("for {}, in a step of {} or more", seconds(held_s), seconds(to_seconds(LONG_STEP_NS))),
        1 => format!("once, for {}", seconds(held_s)),
        _ => format!(
            "{} times, {} each and {} in all",
            count(steps),
            seconds(held_s / steps as f64),
            seconds(held_s)
        ),
    };
    let remedy = match line.cost[Metric::LoopBlocked] > line.cost[Metric::LoopHeld] / 2 {
        true => format!(
            "It blocks: {}",
            hub_remedy(summary).unwrap_or("await an async call instead, or use asyncio.to_thread")
        ),
        false => "It computes: do less, or move it to a thread or a process".to_owned(),
    };
    let place = summary.place_by(line, Metric::LoopHeld);
    let message = format!("Loop blocked: {place} holds the event loop {how_long}. {remedy}.");
    Finding::new("loop_blocked", message, summary.users_place(line.site))
        .saving(super::gain::of_wall(summary, held_s))
}

/// For a program whose loop is gevent's or eventlet's.
fn hub_remedy(summary: &Summary) -> Option<&'static str> {
    let hubs = summary.profile.functions.iter().filter(|function| function.name.ends_with("Hub.run"));
    hubs.filter_map(|function| Kind::Hub.library_of(function)).find_map(|library| library.remedy)
}
