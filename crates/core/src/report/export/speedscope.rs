//! speedscope's JSON: one sampled profile for each thread, in the order of time where that is known.

use serde::Serialize;

use super::{NO_STACK, from_root, placement, sequence};
use crate::model::{Activity, Metric, Profile};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    exporter: &'static str,
    name: String,
    active_profile_index: usize,
    shared: Shared<'a>,
    profiles: Vec<Track>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Track {
    #[serde(rename = "type")]
    kind: &'static str,
    name: String,
    unit: &'static str,
    start_value: f64,
    end_value: f64,
    samples: Vec<Vec<u32>>,
    weights: Vec<f64>,
    /// What makes one of `unit`.
    #[serde(skip)]
    divisor: f64,
    #[serde(skip)]
    busy: u64,
}

impl Track {
    fn add(&mut self, frames: Vec<u32>, amount: u64) {
        let weight = amount as f64 / self.divisor;
        self.end_value += weight;
        match self.weights.last_mut() {
            _ if amount == 0 => {}
            Some(last) if self.samples.last() == Some(&frames) => *last += weight,
            _ => {
                self.samples.push(frames);
                self.weights.push(weight);
            }
        }
    }
}

/// CPU seconds by thread, or sample counts where the profile has no times.
pub fn speedscope(profile: &Profile) -> String {
    let (unit, divisor) = if profile.measured.has(Metric::Cpu) { ("seconds", 1e9) } else { ("none", 1.0) };
    let track = |name| Track {
        kind: "sampled",
        name,
        unit,
        start_value: 0.0,
        end_value: 0.0,
        samples: Vec::new(),
        weights: Vec::new(),
        divisor,
        busy: 0,
    };
    let mut tracks: Vec<_> = profile.tracks.iter().map(|thread| track(title(profile, thread))).collect();
    let no_stack = profile.functions.len() as u32;
    let mut add = |activity: &Activity, gap: u64, amount: u64| {
        let track = &mut tracks[activity.track as usize];
        let functions = from_root(profile, activity.stack).map(|site| profile.sites[site].function);
        // speedscope leaves a sample without frames blank, and out of its totals.
        track.add(Vec::new(), gap);
        track.add(functions.chain(activity.stack.is_none().then_some(no_stack)).collect(), amount);
        track.busy = track.busy.saturating_add(amount);
    };
    if profile.slices.is_some() && profile.measured.has(Metric::Cpu) {
        for stretches in sequence::by_thread(profile, &[Metric::Cpu]) {
            let mut end_ns = (profile.span().from_s * 1e9) as u64;
            for stretch in stretches {
                add(
                    &profile.activities[stretch.activity],
                    stretch.start_ns.saturating_sub(end_ns),
                    stretch.length_ns,
                );
                end_ns = stretch.start_ns.saturating_add(stretch.length_ns);
            }
        }
    } else {
        profile.activities.iter().for_each(|activity| add(activity, 0, activity.cost.size(profile)));
    }
    tracks.retain(|track| !track.samples.is_empty());
    if tracks.is_empty() {
        tracks.push(track("No CPU samples".to_owned()));
    }
    let busiest = (0..tracks.len()).max_by_key(|&track| tracks[track].busy);
    let frames =
        profile.functions.iter().map(|f| Frame { name: &f.name, file: f.file.as_deref(), line: f.line });
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        exporter: concat!("tare@", env!("CARGO_PKG_VERSION")),
        name: super::title(profile),
        active_profile_index: busiest.unwrap_or(0),
        shared: Shared { frames: frames.chain([Frame { name: NO_STACK, file: None, line: None }]).collect() },
        profiles: tracks,
    };
    serde_json::to_string(&file).expect("the file has only string keys") + "\n"
}

/// Spelled as py-spy does, so that one reader takes both.
fn title(profile: &Profile, thread: &crate::model::Track) -> String {
    let process = &profile.processes[thread.process as usize];
    let name =
        placement(process).map_or_else(|| thread.name.clone(), |place| format!("{}, {place}", thread.name));
    let pid = process.pid.map(|pid| format!("Process {pid} ")).unwrap_or_default();
    match thread.tid {
        Some(tid) => format!("{pid}Track {tid} \"{name}\""),
        None if name.is_empty() => format!("{pid}all threads"),
        None => format!("{pid}{name}"),
    }
}
