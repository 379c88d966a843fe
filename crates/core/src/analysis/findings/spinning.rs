//! Finds the CPU time that pools spend polling for work.

use super::Finding;
use crate::analysis::billing::SPINNING;
use crate::analysis::libraries::remedy_for_spinning;
use crate::analysis::{Summary, tree};
use crate::model::Metric;
use crate::wording::units::{counted, percent, seconds};

/// Of all CPU time. OpenBLAS spins for a tenth of a second as it loads, which is no finding.
const NOTABLE_SHARE: f64 = 0.1;
const NOTABLE_NS: u64 = 300_000_000;

pub fn spinning_threads(summary: &Summary) -> Option<Finding> {
    let profile = summary.profile;
    let spins = tree::under(profile, |function| function.name == SPINNING);
    let mut spinning: Vec<_> = (profile.activities.iter())
        .filter(|row| row.cost[Metric::Cpu] > 0 && row.stack.is_some_and(|stack| spins[stack as usize]))
        .collect();
    let spun_ns: u64 = spinning.iter().map(|row| row.cost[Metric::Cpu]).sum();
    let share = spun_ns as f64 / summary.tree.all[Metric::Cpu] as f64;
    let mut threads = vec![0; profile.tracks.len()];
    spinning.iter().for_each(|row| threads[row.track as usize] += row.cost[Metric::Cpu]);
    if share < NOTABLE_SHARE || spun_ns < NOTABLE_NS || threads.iter().max() < Some(&(NOTABLE_NS / 2)) {
        return None;
    }
    spinning.sort_by_key(|row| std::cmp::Reverse(row.cost[Metric::Cpu]));
    let mut own_frames = profile
        .frames(spinning[0].stack)
        .map(|site| profile.function_of(site))
        .take_while(|frame| frame.name != SPINNING);
    let (pool, remedy) = (own_frames.find_map(remedy_for_spinning))
        .unwrap_or(("a library", "Give that pool fewer threads, or larger pieces of work"));

    let by_line = summary.by_line(spinning.iter().map(|row| (row.stack, row.cost[Metric::Cpu])));
    let place = (by_line.into_iter())
        .filter(|(line, _)| summary.is_users_line(line))
        .max_by_key(|&(_, spun_ns)| spun_ns)
        .map(|(line, _)| summary.place_by(line, Metric::Cpu));
    let message = format!(
        "Spinning threads: {} of {pool} spent {} polling for work{}. That is {} of the CPU time. {remedy}.",
        counted(threads.iter().filter(|&&spun_ns| spun_ns > 0).count() as u64, "thread"),
        seconds(tree::seconds(spun_ns)),
        place.map(|place| format!(", around {place}")).unwrap_or_default(),
        percent(share),
    );
    Some(Finding::new("spinning_threads", message, place))
}
