//! What is measured after the timed rounds, in runs of its own: memory, I/O and the explanation.

use std::time::{SystemTime, UNIX_EPOCH};

use tare_core::analysis::billing::THE_CALL;
use tare_core::analysis::comparison::{cpu_summary, wall_summary};
use tare_core::analysis::diff;
use tare_core::analysis::select::{Selection, select};
use tare_core::model::comparison::{Change, Comparison};
use tare_core::model::resource::{Group, RESOURCES, Resource, Resources};
use tare_core::model::{Cost, Metric, Note, Profile};
use tare_record::{Counting, Options, Recorder};

use super::explanation_length::clear_cpu_s;
use super::settings::Settings;
use crate::error::{Error, Result};
use crate::process::Context;
use crate::side::{DryRun, NamedSide};
use crate::worker::PACKAGE;

/// The most runs of a command that are profiled for an explanation.
const EXPLAINED_RUNS: f64 = 500.0;

pub(crate) fn add(
    context: &Context,
    settings: &Settings,
    sides: &mut [NamedSide],
    dry_runs: &[DryRun],
    comparison: &mut Comparison,
) -> Result<()> {
    if settings.memory || settings.io {
        for ((side, dry_run), variant) in sides.iter_mut().zip(dry_runs).zip(&mut comparison.variants) {
            context.observer.progress(&format!("counting {}", side.title()), None);
            comparison.warnings.extend(count(settings, side, dry_run, &mut variant.resources)?);
        }
    }
    if settings.explain {
        let seconds = (settings.rule.budget_s / 8.0).clamp(1.0, 4.0);
        explain(context, seconds, [f64::INFINITY; 2], sides, dry_runs, comparison)?;
    }
    Ok(())
}

fn record(side: &mut NamedSide, dry_run: &DryRun, counting: Counting, calls: u64) -> Result<Profile> {
    let options = Options {
        counting,
        gated: dry_run.calibration.is_some(),
        every_allocation: counting.memory,
        ..Options::default()
    };
    let failed = |cause: String| Error::failed(format!("could not be profiled: {cause}"), "");
    side.act(|side| {
        let recorder = Recorder::start(options).map_err(|error| failed(error.to_string()))?;
        let span = side.record(&recorder.environment(), calls)?;
        let profile = recorder.finish();
        let Some((span, started_s)) = span.zip(profile.started_unix_s) else { return Ok(profile) };
        let offset = |time: SystemTime| {
            time.duration_since(UNIX_EPOCH).ok().map(|since| (since.as_secs_f64() - started_s).max(0.0))
        };
        let window = Selection { from_s: offset(span.start), to_s: offset(span.end), ..Selection::default() };
        select(profile, &window).map_err(|error| failed(error.to_string()))
    })
}

/// The kernel's figures come from a call without the agent, whose own memory would be in them.
fn count(
    settings: &Settings,
    side: &mut NamedSide,
    dry_run: &DryRun,
    resources: &mut Resources,
) -> Result<Option<Note>> {
    let mut seen = side.act(|side| side.count())?;
    let profile =
        record(side, dry_run, Counting { calls: false, memory: settings.memory, io: settings.io }, 1)?;
    seen[Resource::PeakHeap] = profile.memory.peak_heap_bytes;
    if let (true, Some(most), Some(used), 2..) =
        (settings.memory, seen[Resource::MaxRss], seen[Resource::Used], profile.processes.len())
    {
        let together = peak_together(&record(side, dry_run, Counting::default(), 1)?);
        seen[Resource::Used] = Some(used.max(together.unwrap_or(0).saturating_sub(most - used)));
    }
    let total: Cost = profile.usage.iter().map(|row| &row.cost).sum();
    for (resource, about) in RESOURCES {
        let is_wanted = match about.group {
            Group::Io => settings.io,
            Group::Memory => settings.memory,
        };
        // The hooks miss stdio and static programs; the kernel misses sockets and counts no seeks.
        let hooked =
            about.counted_as.filter(|&metric| profile.measured.has(metric)).map(|metric| total[metric]);
        resources[resource] = resources[resource].or(seen[resource].max(hooked).filter(|_| is_wanted));
    }
    let is_whole = (profile.measured.has(Metric::Allocated) || !settings.memory)
        && (profile.measured.has(Metric::Reads) || !settings.io);
    let cause = profile.warnings.first().map_or("", |note| &note.message);
    let message =
        format!("{} has only the kernel's figures, without seeks or allocations. {cause}", side.label);
    Ok((!is_whole).then(|| Note::new("not_counted", message.trim_end())))
}

/// The most that several processes had resident at once, if that is more than any had alone. The kernel has no such figure.
fn peak_together(profile: &Profile) -> Option<u64> {
    const NOTABLE_BYTES: u64 = 2 << 20;
    let peak = profile.timeline.iter().map(|moment| moment.anonymous_bytes + moment.file_bytes).max()?;
    (peak >= profile.memory.max_rss_bytes? + NOTABLE_BYTES).then_some(peak)
}

/// Profiles each side for as long as the measured difference needs, and for about `most_s` at most.
pub(crate) fn explain_briefly(
    context: &Context,
    most_s: f64,
    sides: &mut [NamedSide],
    dry_runs: &[DryRun],
    comparison: &mut Comparison,
) -> Result<()> {
    let [old, new] = [0, 1].map(|index| cpu_summary(&comparison.variants[index]).map(|cpu| cpu.mean));
    let enough_calls = old.zip(new).map_or([f64::INFINITY; 2], |(old, new)| {
        [old, new].map(|call_s| (clear_cpu_s([old, new]) / call_s).ceil())
    });
    explain(context, most_s, enough_calls, sides, dry_runs, comparison)
}

/// Profiles each side for about so many seconds, or until it has made enough calls.
fn explain(
    context: &Context,
    seconds: f64,
    enough_calls: [f64; 2],
    sides: &mut [NamedSide],
    dry_runs: &[DryRun],
    comparison: &mut Comparison,
) -> Result<()> {
    let mut profile = |index: usize| {
        let (side, dry_run) = (&mut sides[index], &dry_runs[index]);
        context.observer.progress(&format!("profiling {}", side.title()), None);
        let call_s = wall_summary(&comparison.variants[index]).map_or(seconds, |wall| wall.mean);
        let calls = match dry_run.calibration {
            Some(calibration) => (seconds / (call_s + calibration.overhead_s / 2.0)).ceil(),
            None => (seconds / call_s).ceil().min(EXPLAINED_RUNS),
        };
        let calls = calls.min(enough_calls[index]);
        let profile = record(side, dry_run, Counting::default(), calls as u64)?;
        let about = |note: &Note| {
            Note::new(&note.code, format!("In the profile of {}: {}", side.label, note.message))
        };
        comparison.warnings.extend(profile.warnings.iter().map(about));
        Ok::<_, Error>((profile, 1.0 / calls))
    };
    let ((old, old_share), (new, new_share)) = (profile(0)?, profile(1)?);
    let are_sampled =
        [&old, &new].iter().all(|profile| !profile.processes.is_empty() && profile.measured.has(Metric::Cpu));
    if are_sampled {
        add_explanation(comparison, [&old, &new], [old_share, new_share]);
    }
    Ok(())
}

/// A harness does not say how many calls it made while profiled, so each side's shares are scaled to its measured time.
///
/// It takes all the time it may, in whole seconds as criterion asks: the program's set-up would weigh more in less.
pub(crate) fn explain_by_time(
    most_s: f64,
    sides: &mut [NamedSide],
    comparison: &mut Comparison,
) -> Result<()> {
    let seconds = most_s.ceil() as u64;
    let mut profile = |index: usize| {
        let profile = record(&mut sides[index], &DryRun::default(), Counting::default(), seconds)?;
        let factor =
            wall_summary(&comparison.variants[index]).zip(profile.cpu_s.filter(|&cpu_s| cpu_s > 0.0));
        Ok::<_, Error>(factor.map(|(wall, cpu_s)| (profile, wall.median / cpu_s)))
    };
    if let Some(((old, old_factor), (new, new_factor))) = profile(0)?.zip(profile(1)?) {
        add_explanation(comparison, [&old, &new], [old_factor, new_factor]);
    }
    Ok(())
}

/// `factors` scale each side's profile to one call.
fn add_explanation(comparison: &mut Comparison, profiles: [&Profile; 2], factors: [f64; 2]) {
    let diff = diff::scaled(profiles, factors);
    comparison.explanation = Some(changes(diff.changes));
    comparison.lines = Some(changes(diff.lines));
}

/// The diff's rows of CPU time, with those in tare's worker taken together.
fn changes(rows: Vec<diff::Change>) -> Vec<Change> {
    let converted = rows.into_iter().filter(diff::Change::runs).map(|row| Change {
        function: row.function,
        file: row.file,
        line: row.line,
        expression: row.expression,
        old_cpu_s: row.old,
        new_cpu_s: row.new,
        significant: row.significant.unwrap_or(false),
        inside: row.inside,
    });
    let is_own = |change: &Change| {
        change.file.as_deref().is_some_and(|file| file == "<tare>" || file.contains(PACKAGE))
    };
    let (own, mut changes): (Vec<_>, Vec<_>) = converted.partition(is_own);
    changes.extend((!own.is_empty()).then(|| Change {
        function: THE_CALL.to_owned(),
        old_cpu_s: own.iter().map(|change| change.old_cpu_s).sum(),
        new_cpu_s: own.iter().map(|change| change.new_cpu_s).sum(),
        significant: own.iter().any(|change| change.significant),
        ..Change::default()
    }));
    let size = |change: &Change| (change.new_cpu_s - change.old_cpu_s).abs();
    changes.sort_by(|a, b| size(b).total_cmp(&size(a)));
    changes
}
