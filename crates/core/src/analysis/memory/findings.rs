//! Says which growth matters, and when memory would be full.

use std::collections::BTreeSet;
use std::mem::take;

use super::trend::{self, Rise};
use super::{Grid, imports, keeping_place, rises};
use crate::analysis::{Finding, Summary};
use crate::model::{Metric, Profile, Series};
use crate::wording::units::bytes;

const CODE: &str = "memory_growth";
pub const MOST_LINES: usize = 3;
/// Of the fastest line's rate.
const MINOR_RATE: f64 = 0.1;

/// What a line must gain after the warm-up, in bytes and in samples, and in how long.
const LINE_BYTES: u64 = 2 << 20;
const LINE_SAMPLES: u64 = 8;
const LINE_S: f64 = 1.0;
/// For a rise that began late, stopped with the work or was freed at the end: the loading of a data set can look the same.
const DOUBTFUL_LINE_S: f64 = 2.0;
/// Growth below this share of the peak matters only if it fills the memory within a day.
const LINE_SHARE: f64 = 0.01;
const DAY_S: f64 = 86_400.0;

/// The same for resident memory, in which a program's phases can add up to a ramp.
const RESIDENT_BYTES: f64 = (32 << 20) as f64;
const RESIDENT_SHARE: f64 = 0.1;
const RESIDENT_S: f64 = 2.5;
const DOUBTFUL_RESIDENT_S: f64 = 10.0;

pub fn findings(summary: &Summary) -> Vec<Finding> {
    let lines = growing_lines(summary);
    if lines.is_empty() { growing_resident(summary.profile).into_iter().collect() } else { lines }
}

/// A row of the summary's lines whose growth matters.
pub struct Leak {
    pub line: usize,
    bytes_per_s: f64,
    rise: Rise,
}

/// The fastest first.
pub fn leaks(summary: &Summary) -> Vec<Leak> {
    let profile = summary.profile;
    let (Some(holdings), Some((grid, rises))) = (&profile.holdings, rises(summary)) else {
        return Vec::new();
    };
    let leak = |(line, rise): (usize, Rise)| {
        let was_freed = summary.lines[line].cost[Metric::Live] < rise.last_bytes / 2;
        let (lasted_s, bytes_per_s) =
            (rise.points as f64 * grid.interval_s, rise.bytes_per_point / grid.interval_s);
        let grown = lasted_s * bytes_per_s;
        let matters = lasted_s
            >= if rise.is_late || rise.is_while_busy || was_freed { DOUBTFUL_LINE_S } else { LINE_S }
            && grown as u64 >= LINE_BYTES.max(holdings.sample_bytes.saturating_mul(LINE_SAMPLES))
            && (grown >= LINE_SHARE * peak_bytes(profile) as f64
                || until_full(profile, bytes_per_s).is_some_and(|(_, left_s)| left_s < DAY_S));
        matters.then_some(Leak { line, bytes_per_s, rise })
    };
    let mut leaks: Vec<Leak> = rises.into_iter().filter_map(leak).collect();
    leaks.sort_by(|left, right| right.bytes_per_s.total_cmp(&left.bytes_per_s));
    leaks
}

fn growing_lines(summary: &Summary) -> Vec<Finding> {
    let leaks = leaks(summary);
    let opening = match leaks.len() {
        1 => "At that rate".to_owned(),
        count => format!("With the {count} lines that grow,"),
    };
    let mut outlook = outlook(summary.profile, &opening, leaks.iter().map(|leak| leak.bytes_per_s).sum());
    let finding = |leak: &Leak| {
        let line = &summary.lines[leak.line];
        let (place, outlook) = (keeping_place(summary, line), take(&mut outlook));
        let message =
            format!("Memory growth: {place} keeps {}.{outlook}", gain(leak.bytes_per_s, &leak.rise));
        Finding::new(CODE, message, summary.users_place(line.site))
    };
    let is_major = |leak: &&Leak| leak.bytes_per_s >= MINOR_RATE * leaks[0].bytes_per_s;
    leaks.iter().take(MOST_LINES).filter(is_major).map(finding).collect()
}

pub fn growing_resident(profile: &Profile) -> Option<Finding> {
    let grid = Grid::of_timeline(profile);
    let rise = trend::rise(&grid.resident(&profile.timeline), 0, &grid.rests(&profile.timeline))?;
    let (lasted_s, grown) = (rise.points as f64 * grid.interval_s, rise.points as f64 * rise.bytes_per_point);
    let is_notable = lasted_s
        >= if rise.is_late || rise.is_while_busy { DOUBTFUL_RESIDENT_S } else { RESIDENT_S }
        && grown >= RESIDENT_BYTES.max(RESIDENT_SHARE * rise.last_bytes as f64)
        && importing_s(profile, grid.from_s + (grid.points - rise.points) as f64 * grid.interval_s)
            < lasted_s / 4.0;
    let advice = match &profile.holdings {
        None => "tare run --leaks names the line.",
        Some(holdings) => {
            // Otherwise lines account for it, each of which has been found not to leak.
            let held = grid.held(holdings.step_ns, &holdings.rows);
            let gained = held.iter().max()? - held[grid.points - rise.points];
            ((gained as f64) < grown / 2.0).then_some(
                "No line holds it, so look for fragmentation, or for a library with an allocator of its own.",
            )?
        }
    };
    let rate = rise.bytes_per_point / grid.interval_s;
    let (gain, outlook) = (gain(rate, &rise), outlook(profile, "At that rate", rate));
    let message = format!("Memory growth: the program's resident memory takes {gain}.{outlook} {advice}");
    is_notable.then(|| Finding::new(CODE, message, None))
}

/// The time that imports took after a moment.
fn importing_s(profile: &Profile, from_s: f64) -> f64 {
    let is_import = imports(profile);
    let pieces = profile.slices.iter().flat_map(|slices| &slices.pieces).filter(|piece| {
        matches!(piece.series, Series::Activity(_))
            && profile.activities[piece.row as usize].stack.is_some_and(|id| is_import[id as usize])
    });
    pieces.map(|piece| piece.within(&((from_s * 1e9) as u64..u64::MAX)) as f64 / 1e9).sum()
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

/// `2.40 MiB more each second, 150 MiB by the end`. Where that is little, each minute or hour.
fn gain(bytes_per_s: f64, rise: &Rise) -> String {
    let units = [(1.0, "second"), (60.0, "minute"), (3600.0, "hour")];
    let (seconds, unit) =
        units.into_iter().find(|unit| unit.0 * bytes_per_s >= 100.0 * 1024.0).unwrap_or(units[2]);
    let (more, when) =
        (bytes((seconds * bytes_per_s) as u64), if rise.is_while_busy { " of work" } else { "" });
    format!("{more} more each {unit}{when}, {} by the end", bytes(rise.last_bytes))
}

/// `1.9 hours`: two digits are more than a forecast has.
fn duration(time_s: f64) -> String {
    let units = [(DAY_S, "days"), (3600.0, "hours"), (60.0, "minutes"), (1.0, "seconds")];
    let (seconds, unit) = units.into_iter().find(|unit| time_s >= 1.5 * unit.0).unwrap_or(units[3]);
    let number = time_s / seconds;
    format!("{number:.*} {unit}", usize::from(number < 9.95))
}
