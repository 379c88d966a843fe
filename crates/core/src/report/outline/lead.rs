//! Which table comes first, and which command looks deeper into it.

use crate::analysis::awaits::{self, Kind};
use crate::analysis::opened::address;
use crate::analysis::tree::seconds;
use crate::analysis::{Finding, Measure, Place, Summary};
use crate::model::{Metric, WaitRole};

/// Shorter waits lead nothing, however little the program ran.
const LEAST_WAIT_S: f64 = 0.05;

/// Waiting, where there is more of it than of CPU time.
pub fn larger(summary: &Summary) -> Measure {
    let (profile, all) = (summary.profile, &summary.tree.all);
    // A wait for other threads is their work once more, and tasks await whenever their loop is busy.
    let is_mostly_off =
        profile.wall_s.is_some_and(|wall_s| all.cpu_s() + seconds(all[Metric::Queued]) < wall_s / 2.0);
    let rows = profile.activities.iter().zip(profile.waits_of_activities()).filter(|(row, wait)| {
        let is_for_workers =
            summary.line_of(row.stack).is_some_and(|line| summary.lines[line].waits_for_workers);
        !is_for_workers && (is_mostly_off || wait.is_none_or(|wait| wait.role != Some(WaitRole::ForOthers)))
    });
    let waited_ns: u64 = rows.map(|(row, _)| row.cost.exclusive(Metric::Wait)).sum();
    let awaited_ns =
        if is_mostly_off { all[Metric::Await] - all[Metric::Unmoved].min(all[Metric::Await]) } else { 0 };
    if seconds(waited_ns.max(awaited_ns)) > all.cpu_s().max(LEAST_WAIT_S) {
        Measure::Wait
    } else {
        Measure::Cpu
    }
}

/// The options of `tare report` that open the line which leads.
pub fn deeper(summary: &Summary, lead: Measure, findings: &[Finding]) -> Option<Vec<String>> {
    let at = |place: Place, measure: Option<&str>| {
        let measure = measure.into_iter().flat_map(|name| ["--measure", name]).map(str::to_owned);
        let words = ["--at".to_owned(), address(summary.profile, place)?].into_iter().chain(measure);
        Some(words.collect())
    };
    let leak = findings.iter().find(|finding| finding.note.code == "memory_growth" && finding.line.is_some());
    if let Some(leak) = leak.filter(|_| Measure::Memory.lack(summary.profile).is_none()) {
        return at(Place { file: leak.file.as_deref(), line: leak.line, ..Place::default() }, Some("memory"));
    }
    let served = summary.requests.rows.first().filter(|_| summary.is_serving() && lead != Measure::Memory);
    if let Some(site) = served.and_then(|request| request.site) {
        return at(summary.place(Some(site)), None);
    }
    let amounts = amounts(summary, lead);
    let yours =
        summary.lines.iter().zip(amounts).filter(|&(line, amount)| summary.is_users_line(line) && amount > 0);
    let (line, _) = yours.rev().max_by_key(|&(_, amount)| amount)?;
    at(summary.place(line.site), (lead == Measure::Memory).then_some("memory"))
}

/// For each line, without the waits that are only other work seen from outside, and those of tasks with nothing to do.
pub fn amounts(summary: &Summary, measure: Measure) -> Vec<u64> {
    let mut costs: Vec<_> = summary.lines.iter().map(|line| line.cost.clone()).collect();
    for it in awaits::ranked(summary).into_iter().filter(|it| it.kind != Kind::Result) {
        costs[it.line][Metric::Await] = 0;
    }
    for (cost, _) in costs.iter_mut().zip(&summary.lines).filter(|(_, line)| line.waits_for_workers) {
        cost[Metric::Wait] = 0;
    }
    costs.iter().map(|cost| measure.of(summary.profile, cost)).collect()
}
