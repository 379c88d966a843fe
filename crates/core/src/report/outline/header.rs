//! The totals of a run, and how far to trust them.

use unicode_width::UnicodeWidthStr;

use super::{Block, Room};
use crate::analysis::{Summary, tree};
use crate::model::{Memory, Metric, Profile, Selected};
use crate::report::safe;
use crate::wording::units::{bytes, count, counted, percent, seconds};
use crate::wording::{clock, shorten_middle, without_folders};

/// A command within `width` columns, without the folders of absolute paths.
pub fn brief_command(words: &[String], width: usize) -> Option<String> {
    Some(shorten_middle(&safe::terminal(&without_folders(words)?), width))
}

/// Where queueing was not measured: the wall time in which no thread ran or blocked, if that is a large part.
fn unexplained_s(summary: &Summary) -> Option<f64> {
    let profile = summary.profile;
    let is_whole = !profile.selected.lacks_tracks();
    let wall_s = profile.wall_s.filter(|_| {
        is_whole
            && profile.measured.has(Metric::Wait)
            && !profile.measured.has(Metric::Queued)
            && profile.processes.len() == 1
    })?;
    Some(
        wall_s - summary.cpu_s()? - summary.tree.all.wait_s() - tree::seconds(summary.tree.all[Metric::Idle]),
    )
    .filter(|&rest_s| rest_s > (wall_s / 4.0).max(0.2))
}

/// What the profile covers by the clock, and what it lacks of that.
fn by_the_clock(profile: &Profile) -> Option<String> {
    let (span, gaps) = (clock::covered_by(profile)?, counted(profile.gaps.len() as u64, "gap"));
    let longest = profile.gaps.iter().max_by(|left, right| left.length_s().total_cmp(&right.length_s()));
    let Some(longest) = longest else { return Some(span) };
    let start_s = profile.started_unix_s?;
    let when = clock::span(&(start_s + longest.from_s..start_s + longest.to_s), profile.zone.as_ref()?)?;
    let which = if profile.gaps.len() > 1 { ", the longest" } else { "" };
    Some(format!("{span}; {} not recorded, in {gaps}{which} from {when}", seconds(profile.missing_s())))
}

/// What was cut out of the run, if anything.
fn selection(profile: &Profile) -> Option<String> {
    let Selected { window, labels, threads } = &profile.selected;
    // The seconds of a continuous recording count from whichever file came first.
    let window = window.filter(|_| !profile.is_continuous || profile.zone.is_none());
    let window = window.map(|window| format!("{:.3} s to {:.3} s of the run", window.from_s, window.to_s));
    let named = |(key, glob): (&str, &str)| format!("{key} {}", shorten_middle(glob, 60));
    let parts: Vec<String> = window
        .into_iter()
        .chain(labels.iter().filter_map(|label| label.split_once('=')).map(named))
        .chain(threads.iter().map(|glob| named(("thread", glob))))
        .collect();
    (!parts.is_empty()).then(|| format!("Only {}", parts.join(", ")))
}

pub struct Header {
    pub title: String,
    /// Each figure, with what it is.
    pub totals: Vec<(&'static str, String)>,
    /// What was selected, and how far to trust the figures.
    pub remarks: Vec<String>,
}

const PEAK: &str = "peak resident";

impl Header {
    pub fn of(summary: &Summary, room: Room) -> Self {
        let profile = summary.profile;
        Self {
            title: brief_command(&profile.command, room.width).unwrap_or_else(|| "Profile".to_owned()),
            totals: totals(summary),
            remarks: [by_the_clock(profile), selection(profile), trust(summary)]
                .into_iter()
                .flatten()
                .collect(),
        }
    }

    /// As lines of text.
    pub fn blocks(self, room: Room) -> Vec<Block> {
        let Self { title, totals, remarks } = self;
        let phrase = |(name, figure): &(&str, String)| match *name {
            PEAK => format!("peak {figure} resident"),
            _ => format!("{figure} {name}"),
        };
        let totals = totals.iter().map(phrase).collect::<Vec<_>>().join("   ");
        let mut blocks = if totals.is_empty() || title.width() + 3 + totals.width() <= room.width.min(120) {
            vec![Block::Title(format!("{title}   {totals}").trim_end().to_owned())]
        } else {
            vec![Block::Title(title), Block::Text(totals)]
        };
        blocks.extend(remarks.into_iter().map(Block::Text));
        blocks
    }
}

fn totals(summary: &Summary) -> Vec<(&'static str, String)> {
    let profile = summary.profile;
    let waited_s = summary.tree.all.wait_s();
    let overlaps = profile.wall_s.is_some_and(|wall_s| waited_s + summary.tree.all.cpu_s() > 1.1 * wall_s);
    let is_summed = overlaps && waited_s > 0.0 && profile.tracks.len() > 1;
    let totals = [
        ("wall", profile.wall_s.map(seconds)),
        // The kind of time in other tools' files is not known.
        (if profile.imported_from.is_some() { "profiled" } else { "CPU" }, summary.cpu_s().map(seconds)),
        (
            if is_summed { "waiting (summed)" } else { "waiting" },
            profile.measured.has(Metric::Wait).then(|| seconds(waited_s)),
        ),
        (
            if profile.processes.len() > 1 && profile.slices.is_none() {
                "resident in the largest process"
            } else {
                PEAK
            },
            peak_bytes(profile).map(bytes),
        ),
    ];
    totals.into_iter().filter_map(|(name, figure)| Some((name, figure?))).collect()
}

/// The high-water mark is exact, but is that of one process.
fn peak_bytes(profile: &Profile) -> Option<u64> {
    let Memory { max_rss_bytes, peak_anonymous_bytes, peak_file_bytes, .. } = profile.memory;
    let together =
        peak_anonymous_bytes.zip(peak_file_bytes).map(|(anonymous, files)| anonymous.saturating_add(files));
    max_rss_bytes.max(together.filter(|_| profile.processes.len() > 1 && profile.slices.is_some()))
}

/// While tare has one thread's core, those that wait for that thread lose the time too. This is what that adds to the cost.
fn holdup(summary: &Summary, queued_s: f64) -> Option<f64> {
    let (recorder_s, wall_s) = summary.profile.recorder_cpu_s.zip(summary.profile.wall_s)?;
    let cpu_s = summary.cpu_s().filter(|&cpu_s| cpu_s > 1.25 * wall_s && queued_s > recorder_s / 4.0)?;
    Some(recorder_s / (wall_s - recorder_s).max(wall_s / 2.0) - recorder_s / cpu_s)
}

fn trust(summary: &Summary) -> Option<String> {
    let profile = summary.profile;
    let lost = profile
        .lost_samples
        .map(|lost| if lost == 0 { ", none lost".to_owned() } else { format!(", {} lost", count(lost)) });
    let queued_s = tree::seconds(summary.tree.all[Metric::Queued]);
    let is_crowded = queued_s > (summary.tree.all.cpu_s() / 10.0).max(0.05);
    let remarks = [
        profile.imported_from.as_ref().map(|format| format!("imported from {format:.40}")),
        profile.was_attached.then(|| "attached".to_owned()),
        summary.samples().map(|samples| counted(samples, "sample") + &lost.unwrap_or_default()),
        profile.overhead.map(|overhead| match overhead {
            ..0.0005 => "profiling cost under 0.1%".to_owned(),
            // A share of next to nothing would say nothing, and most of an attached recording's cost is not the program's.
            _ if profile.was_attached || summary.cpu_s() < profile.wall_s.map(|wall_s| wall_s / 4.0) => {
                let cost_s = overhead * summary.cpu_s().unwrap_or(0.0);
                format!("profiling took about {} of CPU time", seconds(cost_s))
            }
            _ => {
                let by_clock = holdup(summary, queued_s).filter(|&more| more >= 0.01).map(|more| {
                    format!(", or {} by the clock if threads wait for each other", percent(overhead + more))
                });
                format!("profiling cost about {}{}", percent(overhead), by_clock.unwrap_or_default())
            }
        }),
        is_crowded.then(|| format!("{} queued for a core", seconds(queued_s))),
        unexplained_s(summary).map(|rest_s| format!("{} passed without a free core", seconds(rest_s))),
        profile.exit_code.and_then(|code| match code {
            0 => None,
            ..0 => Some(format!("ended by signal {}", code.unsigned_abs())),
            _ => Some(format!("exit code {code}")),
        }),
        profile.partial.then(|| "partial: recording ended before the program did".to_owned()),
    ];
    let remarks: Vec<String> = remarks.into_iter().flatten().collect();
    (!remarks.is_empty()).then(|| remarks.join("; "))
}
