//! Finds CPU time that is mostly the kernel's.

use super::causes::{self, Cause};
use super::{Finding, gain};
use crate::analysis::Summary;
use crate::analysis::billing::SPINNING;
use crate::analysis::lines::Line;
use crate::analysis::tree;
use crate::model::{Metric, StackId};
use crate::wording::units::{bytes, count, percent, seconds};

const NOTABLE_SHARE: f64 = 0.4;
const NOTABLE_S: f64 = 0.25;
/// About what a page fault costs in a virtual machine, and the least memory that it brings.
const FAULT_S: f64 = 2e-6;
const PAGE_BYTES: u64 = 4096;
/// Memory that is touched afresh this many times over its peak is given back and taken again.
const REFILLS: u64 = 3;

pub fn kernel_time(summary: &Summary) -> Option<Finding> {
    let (profile, cpu_s) = (summary.profile, summary.tree.all.cpu_s());
    summary.system_s().filter(|&system_s| system_s >= NOTABLE_S.max(NOTABLE_SHARE * cpu_s))?;
    let (causes, spins) =
        (causes::of_stacks(profile), tree::under(profile, |function| function.name == SPINNING));
    let is_work = |id: StackId| causes[id as usize] != Cause::Import && !spins[id as usize];
    let stacks = (0..).zip(&summary.tree.own).filter(|&(id, _)| is_work(id));
    let lines = summary.by_line(stacks.map(|(id, cost)| (Some(id), cost[Metric::System])));
    let system_s = lines.iter().map(|line| line.1).sum::<u64>() as f64 / 1e3;
    // In a long run a sample covers several ticks, and so gives some of a line's time in the kernel to its neighbours.
    let weight = |&(line, system_ms): &(&Line, u64)| (system_ms as f64).powi(2) / line.cost.cpu_s().max(1e-3);
    let (line, line_ms) = lines.into_iter().max_by(|left, right| weight(left).total_cmp(&weight(right)))?;
    let line_s = line_ms as f64 / 1e3;
    if system_s < NOTABLE_S.max(NOTABLE_SHARE * cpu_s)
        || line_s < system_s / 4.0
        || !summary.is_users_line(line)
    {
        return None;
    }

    let faults = profile.page_faults.filter(|&faults| faults as f64 * FAULT_S >= system_s / 4.0);
    let fresh = faults.map(|faults| faults.saturating_mul(PAGE_BYTES)).zip(profile.memory.max_rss_bytes);
    // Each process has a peak of its own.
    let refilled = fresh.filter(|&(fresh, peak)| profile.processes.len() == 1 && fresh / REFILLS >= peak);
    let in_kernel = (line_s / line.cost.cpu_s()).min(1.0);
    let saving = in_kernel * gain::saving(summary, |id| line.stacks.binary_search(&id).is_ok());
    // Other time in the kernel may be the price of the work itself.
    let advice = refilled.map(|(fresh, peak)| {
        let remedy = gain::sentence(summary, "Reusing buffers", saving);
        format!(
            " The program takes {} of fresh memory, and never holds over {}. {remedy}",
            bytes(fresh),
            bytes(peak)
        )
    });
    let message = format!(
        "Time in the kernel: {}, {} of the CPU time{}. {} of it is at {}.{}",
        seconds(system_s),
        percent((system_s / cpu_s).min(1.0)),
        faults.map(|faults| format!(", with {} page faults", count(faults))).unwrap_or_default(),
        seconds(line_s),
        summary.place_by(line, Metric::System),
        advice.unwrap_or_default(),
    );
    Some(Finding::new("kernel_time", message, summary.users_place(line.site)).saving(saving))
}
