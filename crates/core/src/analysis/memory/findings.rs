//! Says which growth matters, and when memory would be full.

use std::collections::BTreeSet;
use std::mem::take;

use super::rises::{self, RESIDENT_BYTES, RESIDENT_SHARE, Resident};
use super::trend::{Onset, Rise};
use super::{held_by, keeping_place};
use crate::analysis::lines::Line;
use crate::analysis::{Finding, Place, Summary};
use crate::model::{Metric, Profile};
use crate::wording::function_name;
use crate::wording::units::{bytes, seconds};

const CODE: &str = "memory_growth";
pub const MOST_LINES: usize = 3;
/// Of the fastest line's rate.
const MINOR_RATE: f64 = 0.1;

/// What a line must gain after the warm-up, in bytes and in samples, and in how long.
const LINE_BYTES: u64 = 2 << 20;
const LINE_SAMPLES: u64 = 8;
const LINE_S: f64 = 1.0;
/// For a line that keeps this much, though it allocates so many times more: it is not filling a container.
const GROSS_LINE_S: f64 = 0.5;
const GROSS_BYTES: u64 = 100 << 20;
const CHURN: u64 = 4;
/// For a rise that began late, stopped with the work or was freed at the end: the loading of a data set can look the same.
const DOUBTFUL_LINE_S: f64 = 2.0;
/// Growth below this share of the peak matters only if it fills the memory within a day.
const LINE_SHARE: f64 = 0.01;
const DAY_S: f64 = 86_400.0;

/// The forecast goes by resident memory where that grows so many times faster than the lines.
const FASTER: f64 = 1.25;

pub fn findings(summary: &Summary) -> Vec<Finding> {
    let resident = Resident::of(summary.profile);
    let rest = resident.as_ref().map(|resident| (resident, Gain::of(summary.profile, resident)));
    let endless = rest.filter(|rest| rest.1 != Gain::Filling).map(|rest| rest.0);
    let mut findings = growing_lines(summary, endless);
    let is_only = findings.is_empty();
    findings.extend(match rest.filter(|rest| rest.0.is_notable()) {
        Some((resident, Gain::Unattributed)) => Some(without_line(summary.profile, resident, is_only)),
        Some((resident, Gain::Filling)) if is_only => filling(summary, resident),
        _ => None,
    });
    findings
}

/// For a profile that followed no allocations.
pub fn growing_resident(profile: &Profile) -> Option<Finding> {
    Resident::of(profile).filter(Resident::is_notable).map(|resident| without_line(profile, &resident, true))
}

/// Where most of what resident memory gained has gone.
#[derive(Clone, Copy, PartialEq)]
enum Gain {
    NewBlocks,
    /// Into blocks that were reserved before, which has an end.
    Filling,
    Unattributed,
}

impl Gain {
    fn of(profile: &Profile, resident: &Resident) -> Self {
        let Some(holdings) = &profile.holdings else { return Self::Unattributed };
        let (held, half) =
            (resident.grid.held(holdings.step_ns, &holdings.rows), resident.grown_bytes() / 2.0);
        let held = &held[resident.rise.span.0..];
        match profile.memory.unattributed_bytes {
            _ if held.iter().any(|&level| level as f64 >= held[0] as f64 + half) => Self::NewBlocks,
            Some(rest) if (rest as f64) < half => Self::Filling,
            _ => Self::Unattributed,
        }
    }
}

/// A row of the summary's lines whose growth matters.
pub struct Leak {
    pub line: usize,
    bytes_per_s: f64,
    unseen_s: f64,
    rise: Rise,
}

/// The fastest first.
pub fn leaks(summary: &Summary) -> Vec<Leak> {
    let profile = summary.profile;
    let (Some(holdings), Some((grid, rises))) = (&profile.holdings, rises::of_lines(summary)) else {
        return Vec::new();
    };
    let leak = |(line, rise): (usize, Rise)| {
        let was_freed = summary.lines[line].cost[Metric::Live] < rise.last_bytes / 2;
        let (lasted_s, bytes_per_s) =
            (rise.points as f64 * grid.interval_s, rise.bytes_per_point / grid.interval_s);
        let grown = lasted_s * bytes_per_s;
        let is_large = grown >= RESIDENT_BYTES.max(RESIDENT_SHARE * peak_bytes(profile) as f64);
        let least_s = match summary.lines[line].cost[Metric::Allocated] / CHURN >= rise.last_bytes {
            _ if rise.is_doubtful() || was_freed => DOUBTFUL_LINE_S,
            true if grown as u64 >= GROSS_BYTES => GROSS_LINE_S,
            _ => LINE_S,
        };
        let matters = lasted_s >= least_s
            && (rise.onset != Onset::LastPhase || is_large)
            && grown as u64 >= LINE_BYTES.max(holdings.sample_bytes.saturating_mul(LINE_SAMPLES))
            && (grown >= LINE_SHARE * peak_bytes(profile) as f64
                || until_full(profile, bytes_per_s).is_some_and(|(_, left_s)| left_s < DAY_S));
        matters.then_some(Leak {
            line,
            bytes_per_s,
            unseen_s: rise.unseen_points as f64 * grid.interval_s,
            rise,
        })
    };
    let mut leaks: Vec<Leak> = rises.into_iter().filter_map(leak).collect();
    leaks.sort_by(|left, right| right.bytes_per_s.total_cmp(&left.bytes_per_s));
    leaks
}

fn growing_lines(summary: &Summary, resident: Option<&Resident>) -> Vec<Finding> {
    let leaks = leaks(summary);
    let lines_rate: f64 = leaks.iter().map(|leak| leak.bytes_per_s).sum();
    let (opening, rate) =
        match (resident.filter(|resident| resident.bytes_per_s() > FASTER * lines_rate), leaks.len()) {
            (Some(resident), _) => {
                let rate = resident.bytes_per_s();
                (format!("The whole program takes {}, so", pace(rate, &resident.rise)), rate)
            }
            _ if leaks.iter().any(|leak| leak.unseen_s > 0.0) => {
                ("If growth goes on,".to_owned(), lines_rate)
            }
            (_, 1) => ("At that rate".to_owned(), lines_rate),
            (_, count) => (format!("With the {count} lines that grow,"), lines_rate),
        };
    let mut outlook = outlook(summary.profile, &opening, rate);
    let holders = held_by::of_lines(summary, &leaks.iter().map(|leak| leak.line).collect::<Vec<_>>());
    let finding = |(leak, holder): (&Leak, Option<&str>)| {
        let line = &summary.lines[leak.line];
        let (place, outlook) = (keeping_place(summary, line), take(&mut outlook));
        let gain = gain(leak.bytes_per_s, &leak.rise);
        let maker = maker(summary, line, place)
            + &holder.map(|path| format!(" It is held by {path}.")).unwrap_or_default();
        let message = match leak.rise.unseen_points {
            0 => format!("Memory growth: {place} keeps {gain}.{maker}{outlook}"),
            _ => format!(
                "Memory growth: {place} kept {gain}. It may have stopped: its last step was {} before the end, and a \
                 hash table shows nothing between steps. A longer run tells.{maker}{outlook}",
                seconds(leak.unseen_s)
            ),
        };
        Finding {
            held_by: holder.map(str::to_owned),
            ..Finding::new(CODE, message, summary.users_place(line.site))
        }
    };
    let is_major = |(leak, _): &(&Leak, _)| leak.bytes_per_s >= MINOR_RATE * leaks[0].bytes_per_s;
    leaks.iter().zip(holders).take(MOST_LINES).filter(is_major).map(finding).collect()
}

/// The call that allocates it, where the line's brief text hides that, and the library's place in which it does.
fn maker(summary: &Summary, line: &Line, shown: Place) -> String {
    let call = line.heaviest(Metric::Live).and_then(|(site, _)| summary.place(Some(site)).brief_expression());
    let is_hidden = |call: &String| {
        let name = call.split_once('(').map(|(name, _)| name);
        name.zip(shown.brief_expression()).is_some_and(|(name, text)| !text.contains(name))
    };
    let inside = summary.below(line, |_, cost| cost[Metric::Live]).and_then(|below| below.inside(None));
    let inside =
        inside.filter(|inside| inside.cost[Metric::Live] > line.cost[Metric::Live] / 2).map(|inside| {
            let place = inside.place(summary.profile);
            if place.expression.is_some() { place.to_string() } else { function_name(place.function, 60) }
        });
    match (call.filter(is_hidden), inside) {
        (Some(call), Some(inside)) => format!(" It comes from {call}, and there from {inside}."),
        (Some(only), None) | (None, Some(only)) => format!(" It comes from {only}."),
        (None, None) => String::new(),
    }
}

fn without_line(profile: &Profile, resident: &Resident, is_only: bool) -> Finding {
    const CAUSES: &str = "so look for fragmentation, or for a library with an allocator of its own";
    let advice = match (&profile.holdings, is_only) {
        (None, _) => "If it is a leak, tare run --leaks names the line.".to_owned(),
        (_, true) => format!("No line holds it, {CAUSES}."),
        _ => format!("No line holds most of it, {CAUSES}."),
    };
    let rate = resident.bytes_per_s();
    let outlook = if is_only { outlook(profile, "At that rate", rate) } else { String::new() };
    let gain = gain(rate, &resident.rise);
    Finding::new(
        CODE,
        format!("Memory growth: the program's resident memory takes {gain}.{outlook} {advice}"),
        None,
    )
}

fn filling(summary: &Summary, resident: &Resident) -> Option<Finding> {
    let line = summary.lines.iter().max_by_key(|line| line.cost[Metric::PeakResident])?;
    let (place, filled_bytes) =
        (summary.place_by(line, Metric::PeakResident), line.cost[Metric::PeakResident]);
    let message = format!(
        "Memory filling: resident memory takes {}, as blocks that were reserved earlier are written to. That ends when \
         they are full. The most at the peak, {}, is at {place}.",
        pace(resident.bytes_per_s(), &resident.rise),
        bytes(filled_bytes)
    );
    (filled_bytes as f64 >= resident.grown_bytes() / 2.0)
        .then(|| Finding::new("memory_filling", message, summary.users_place(line.site)))
}

fn peak_bytes(profile: &Profile) -> u64 {
    profile.timeline.iter().map(|moment| moment.anonymous_bytes).max().unwrap_or(0)
}

/// The limit, and the seconds from the profile's end until it is reached.
fn until_full(profile: &Profile, bytes_per_s: f64) -> Option<(u64, f64)> {
    // The figures of several hosts are summed, and each has a limit of its own.
    let hosts: BTreeSet<_> = profile.processes.iter().map(|process| &process.host).collect();
    let limit = profile.memory.limit_bytes.filter(|_| hosts.len() <= 1)?;
    Some((limit, limit.saturating_sub(peak_bytes(profile)) as f64 / bytes_per_s))
}

fn outlook(profile: &Profile, opening: &str, bytes_per_s: f64) -> String {
    match until_full(profile, bytes_per_s) {
        None => String::new(),
        Some((limit, ..1.0)) => format!(" The limit of {} has been reached.", bytes(limit)),
        Some((limit, left_s)) => format!(" {opening} {} are full in {}.", bytes(limit), duration(left_s)),
    }
}

/// `2.40 MiB more each second, 150 MiB by the end`.
fn gain(bytes_per_s: f64, rise: &Rise) -> String {
    let how = match rise.onset {
        Onset::LastPhase => " of the run's last phase",
        _ if rise.is_in_steps => " on average, in ever larger steps",
        _ => "",
    };
    format!("{}{how}, {} by the end", pace(bytes_per_s, rise), bytes(rise.last_bytes))
}

/// Where a second's is little, each minute or hour.
fn pace(bytes_per_s: f64, rise: &Rise) -> String {
    let units = [(1.0, "second"), (60.0, "minute"), (3600.0, "hour")];
    let (seconds, unit) =
        units.into_iter().find(|unit| unit.0 * bytes_per_s >= 100.0 * 1024.0).unwrap_or(units[2]);
    let (more, when) =
        (bytes((seconds * bytes_per_s) as u64), if rise.is_while_busy { " of work" } else { "" });
    format!("{more} more each {unit}{when}")
}

/// `1.9 hours`: two digits are more than a forecast has.
fn duration(time_s: f64) -> String {
    let units = [(DAY_S, "days"), (3600.0, "hours"), (60.0, "minutes"), (1.0, "seconds")];
    let (seconds, unit) = units.into_iter().find(|unit| time_s >= 1.5 * unit.0).unwrap_or(units[3]);
    let number = time_s / seconds;
    format!("{number:.*} {unit}", usize::from(number < 9.95))
}
