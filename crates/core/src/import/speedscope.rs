//! speedscope's JSON, both sampled and evented.

use serde::Deserialize;

use super::frames::{self, Owner, Tables};
use super::{Fault, damaged};
use crate::model::{Activity, Cost, Metric, Note, Profile, SiteId, StackId, TrackId};

#[derive(Deserialize)]
struct File {
    shared: Shared,
    profiles: Vec<Track>,
    exporter: Option<String>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    name: String,
    file: Option<String>,
    line: Option<f64>,
}

/// What speedscope calls a profile: one thread, as a rule.
#[derive(Deserialize)]
struct Track {
    #[serde(rename = "type")]
    kind: Kind,
    name: Option<String>,
    unit: Unit,
    samples: Option<Vec<Box<[u32]>>>,
    weights: Option<Vec<f64>>,
    events: Option<Vec<Event>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Sampled,
    Evented,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    None,
    Bytes,
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
}

impl Unit {
    fn nanoseconds(self) -> Option<f64> {
        match self {
            Self::None | Self::Bytes => None,
            Self::Nanoseconds => Some(1.0),
            Self::Microseconds => Some(1e3),
            Self::Milliseconds => Some(1e6),
            Self::Seconds => Some(1e9),
        }
    }
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    action: Action,
    at: f64,
    frame: u32,
}

#[derive(Deserialize)]
enum Action {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

pub fn recognises(text: &str) -> bool {
    let has = |word| text.contains(word);
    text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
        && (has("speedscope.app")
            || (has("\"profiles\"") && has("\"unit\""))
            || (has("\"shared\"") && has("\"frames\"")))
}

pub fn read(text: &str) -> Result<Profile, Fault> {
    let file: File = serde_json::from_str(text).map_err(|error| {
        let cause = if error.is_eof() { "it ends early".to_owned() } else { error.to_string() };
        // The message quotes the file's own text, which may be long or hold escape codes.
        Fault::Damaged(cause.chars().filter(|c| !c.is_control()).take(200).collect())
    })?;
    let timed = file.profiles.iter().any(|track| track.unit.nanoseconds().is_some());
    let usable =
        |track: &&Track| if timed { track.unit.nanoseconds().is_some() } else { track.unit == Unit::None };
    let used = file.profiles.iter().filter(usable).count();
    if used == 0 {
        return Err(Fault::Unusable("holds neither times nor sample counts. Export a CPU profile"));
    }
    let exporter = file.exporter.as_deref().unwrap_or_default();
    let mut reader = Reader {
        tables: Tables::default(),
        frames: &file.shared.frames,
        sites: vec![None; file.shared.frames.len()],
        lines_are_definitions: exporter.starts_with("pyinstrument") || exporter.starts_with("tare"),
        rows_are_samples: exporter.starts_with("py-spy"),
        has_gaps: exporter.starts_with("tare"),
        remainder: 0.0,
    };
    for (index, track) in file.profiles.iter().enumerate().filter(|(_, track)| usable(track)) {
        let result = match track.kind {
            Kind::Sampled => reader.sampled(track),
            Kind::Evented => reader.evented(track),
        };
        result.map_err(|fault| match fault {
            Fault::Damaged(cause) => Fault::Damaged(format!("in profile {}, {cause}", index + 1)),
            other => other,
        })?;
    }
    let profile = &mut reader.tables.builder.profile;
    profile.measured.set([Metric::Cpu], timed);
    profile.measured.set([Metric::Samples], !timed || reader.rows_are_samples);
    if exporter.starts_with("pyinstrument") {
        profile.warnings.push(super::wall_clock_note("pyinstrument"));
    }
    if used < file.profiles.len() {
        let message = format!(
            "{} of the file's {} profiles are in another unit and were left out. Open the file in speedscope \
             to see them.",
            file.profiles.len() - used,
            file.profiles.len()
        );
        profile.warnings.push(Note::new("profiles_left_out", message));
    }
    Ok(reader.tables.finish())
}

struct Reader<'a> {
    tables: Tables,
    frames: &'a [Frame],
    sites: Vec<Option<SiteId>>,
    /// A frame's line is where its function starts, and not where it was seen running.
    lines_are_definitions: bool,
    /// Each row is one sample. Other writers merge equal stacks, which loses the count.
    rows_are_samples: bool,
    /// A sample without frames is a time in which the thread did not run.
    has_gaps: bool,
    /// What rounding has left over, so that many small fractions still add up.
    remainder: f64,
}

impl<'a> Reader<'a> {
    fn sampled(&mut self, track: &Track) -> Result<(), Fault> {
        let (Some(samples), Some(weights)) = (&track.samples, &track.weights) else {
            return damaged("`samples` or `weights` is missing");
        };
        if samples.len() != weights.len() {
            return damaged(format!("there are {} samples but {} weights", samples.len(), weights.len()));
        }
        let mut owner = owner(track);
        let mut thread = None;
        for (sample, &weight) in samples.iter().zip(weights) {
            if self.has_gaps && sample.is_empty() {
                continue;
            }
            let mut stack = None;
            for &frame in sample {
                // All rows of a track name the same thread, so only the first one needs to be believed.
                if stack.is_some() || !owner.absorb(&self.frame(frame)?.name) {
                    stack = self.push(stack, frame)?;
                }
            }
            let thread = match thread {
                Some(thread) => thread,
                None => *thread.insert(self.tables.thread(owner.clone())?),
            };
            self.add(thread, stack, weight, track.unit)?;
        }
        Ok(())
    }

    fn evented(&mut self, track: &Track) -> Result<(), Fault> {
        let Some(events) = &track.events else { return damaged("`events` is missing") };
        let thread = self.tables.thread(owner(track))?;
        let mut open: Vec<(u32, Option<StackId>)> = Vec::new();
        let mut now = f64::NEG_INFINITY;
        for (number, event) in (1..).zip(events) {
            if event.at < now {
                return damaged(format!("event {number} is earlier than the one before it"));
            }
            let top = open.last().copied();
            if let Some((_, stack)) = top.filter(|_| event.at > now) {
                self.add(thread, stack, event.at - now, track.unit)?;
            }
            now = event.at;
            match event.action {
                Action::Open => open.push((event.frame, self.push(top.and_then(|top| top.1), event.frame)?)),
                Action::Close if top.is_some_and(|top| top.0 == event.frame) => drop(open.pop()),
                Action::Close => {
                    return damaged(format!(
                        "event {number} closes a frame that is not the innermost open one"
                    ));
                }
            }
        }
        if open.is_empty() { Ok(()) } else { damaged(format!("{} frames are never closed", open.len())) }
    }

    fn frame(&self, index: u32) -> Result<&'a Frame, Fault> {
        let missing =
            || Fault::Damaged(format!("frame {index} is used but only {} exist", self.frames.len()));
        self.frames.get(index as usize).ok_or_else(missing)
    }

    fn push(&mut self, caller: Option<StackId>, index: u32) -> Result<Option<StackId>, Fault> {
        let frame = self.frame(index)?;
        // pyinstrument shows a function's own time as a child of this name.
        if frame.name == "[self]" && frame.file.is_none() {
            return Ok(caller);
        }
        let site = match self.sites[index as usize] {
            Some(site) => site,
            None => {
                let line = frame.line.map(|line| line as u32);
                let function = |start| frames::function(&frame.name, frame.file.as_deref(), start);
                let site = if self.lines_are_definitions {
                    self.tables.whole_function(function(line))?
                } else {
                    self.tables.site(function(None), line)?
                };
                *self.sites[index as usize].insert(site)
            }
        };
        self.tables.push(caller, site).map(Some)
    }

    fn add(&mut self, thread: TrackId, stack: Option<StackId>, value: f64, unit: Unit) -> Result<(), Fault> {
        let exact = value * unit.nanoseconds().unwrap_or(1.0);
        if !(0.0..1e18).contains(&exact) {
            return damaged(format!("a weight of {value:e} is negative or too large"));
        }
        let rounded = (exact + self.remainder).round().max(0.0);
        self.remainder += exact - rounded;
        let cost = match unit {
            Unit::None => Cost::of(Metric::Samples, rounded as u64),
            _ => Cost::sampled(self.rows_are_samples.into(), rounded as u64),
        };
        self.tables.builder.add(Activity { track: thread, stack, labels: None, cost });
        Ok(())
    }
}

/// py-spy names a track `Process 12 Thread 13 "MainThread"` or `Thread 13 "MainThread"`.
fn owner(track: &Track) -> Owner {
    fn number<'a>(text: &'a str, word: &str) -> Option<(u32, &'a str)> {
        let (number, rest) = text.strip_prefix(word)?.split_once(' ')?;
        Some((number.parse().ok()?, rest))
    }
    let name = track.name.as_deref().unwrap_or_default();
    let (pid, rest) = number(name, "Process ").map_or((None, name), |(pid, rest)| (Some(pid), rest));
    let (tid, rest) =
        number(rest, "Thread ").map_or((None, rest), |(tid, rest)| (Some(tid), rest.trim_matches('"')));
    Owner { pid, tid, thread: rest.to_owned(), ..Owner::default() }
}
