//! Turns figures into the next step, with the most that it could gain.

mod blame;
mod causes;
mod costs;
mod entries;
mod event_loop;
mod gain;
mod kernel;
mod locks;
mod pauses;
mod ranks;
mod requests;
mod spinning;
mod waits;

use super::place::name;
use super::{Finding, Summary};
use crate::model::{Note, Selected};
use crate::wording::units::{counted, percent, seconds};

/// With fewer samples, a share can be off by ten points.
const ENOUGH_SAMPLES: u64 = 100;
/// The part of a region's time above which its probes are noticeable.
const NOTICEABLE_PROBES: f64 = 0.02;
/// The time that a region may have taken without being seen by a sample.
const UNSEEN_S: f64 = 0.005;
const REGIONS_NAMED: usize = 20;

impl Summary<'_> {
    /// A leak first, and then by what they could gain.
    pub fn findings(&self) -> Vec<Finding> {
        let rules = [
            ranks::slow_rank,
            costs::many_small_calls,
            costs::heavy_copies,
            costs::small_reads,
            kernel::kernel_time,
            waits::mostly_waiting,
            waits::gil_contention,
            locks::lock_contention,
            locks::deadlock,
            spinning::spinning_threads,
            region_too_small,
        ];
        let mut findings: Vec<_> = (entries::slow_entries(self).into_iter())
            .chain(requests::repeated_query(self))
            .chain(requests::slow_requests(self))
            .chain(event_loop::loop_blocked(self))
            .chain(causes::findings(self))
            .chain(rules.into_iter().filter_map(|rule| rule(self)))
            .collect();
        findings.sort_by(|left, right| right.saving.total_cmp(&left.saving));
        let growth = super::memory::findings(self);
        // What leaks keeps the collector busy, and collecting less would be no cure.
        let has_leak =
            growth.iter().any(|finding| finding.note.code == "memory_growth" && finding.line.is_some());
        findings.retain(|finding| !has_leak || finding.note.code != "gc_time");
        growth.into_iter().chain(findings).collect()
    }

    /// Those of the recording, then those of the analysis.
    pub fn warnings(&self) -> Vec<Note> {
        let mut warnings = self.profile.warnings.clone();
        let has = |code| warnings.iter().any(|warning| warning.code == code);
        if let Some(samples) = self.samples().filter(|&samples| samples < ENOUGH_SAMPLES)
            && !has("few_samples")
            && (samples > 0 || !has("not_sampled"))
        {
            let seen = match samples {
                0 => "No CPU samples were taken".to_owned(),
                _ => format!("The shares of CPU time rest on only {}", counted(samples, "sample")),
            };
            let remedy = match self.profile.was_attached {
                _ if self.profile.selected != Selected::default() => {
                    "Select more of the run, or record a longer one"
                }
                true => "Record for longer, or while the program has more to do",
                false => "Run longer, or repeat the work in a loop",
            };
            warnings.push(Note::new("few_samples", format!("{seen}. {remedy}.")));
        }
        warnings.extend(waits::awaits_unseen(self));
        warnings.extend(waits::workers_left_out(self));
        warnings
    }
}

fn region_too_small(summary: &Summary) -> Option<Finding> {
    let mut small: Vec<_> = (summary.profile.labels.iter())
        .filter_map(|region| {
            Some((region, region.calls? as f64 * region.probe_s?, region.active_s.max(region.total_s)))
        })
        .filter(|&(_, probes_s, time_s)| probes_s >= NOTICEABLE_PROBES * (time_s + UNSEEN_S))
        .collect();
    small.sort_by(|left, right| right.1.total_cmp(&left.1));
    let mut named: Vec<_> = (small.iter().take(REGIONS_NAMED))
        .map(|&(region, probes_s, time_s)| {
            let each = seconds(time_s.max(probes_s) / region.calls.unwrap_or(1) as f64);
            format!(
                "{} ({} of {each} an entry)",
                name(&region.name),
                percent(probes_s / time_s.max(probes_s))
            )
        })
        .collect();
    if small.len() > named.len() {
        named.push(format!("{} more", small.len() - named.len()));
    }
    let message = format!(
        "Region too small: probes are a noticeable part of {}. They cost {} in all, and more where they keep a \
         loop from being optimised. Mark {} no_profiling.",
        named.join(", "),
        seconds(small.iter().map(|row| row.1).sum()),
        if small.len() == 1 { "it" } else { "them" },
    );
    (!small.is_empty()).then(|| Finding::new("region_too_small", message, None))
}
