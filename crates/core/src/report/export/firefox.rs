//! The Firefox Profiler's processed format: running and waiting by thread, entries as markers, and memory.

use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, FrameFlags, MarkerLocations, StackHandle,
    ThreadHandle, Timestamp,
};
use rustc_hash::FxHashMap;

use super::sequence::{self, SAMPLE_NS, Stretch};
use super::{NO_STACK, label, placement, title};
use crate::analysis::Origin;
use crate::model::{GARBAGE_COLLECTION, Language, Metric, Note, Profile, Stack, StackId};
use crate::report::outline::brief_command;
use crate::report::safe;

/// The format's weights are whole numbers, and its unit of time is this.
const WEIGHT_NS: u64 = SAMPLE_NS;
/// Long stretches are cut into samples, so that a range takes its part. All threads together get this many.
const MOST_CUTS: f64 = 300_000.0;

pub fn firefox(profile: &Profile) -> String {
    let stretches = sequence::by_thread(profile, &[Metric::Cpu, Metric::Wait, Metric::GilWait]);
    let all_ns: f64 = stretches.iter().flatten().map(|stretch| stretch.length_ns as f64).sum();
    let interval_ns = ((all_ns / MOST_CUTS) as u64).clamp(1, 1 << 62).next_multiple_of(WEIGHT_NS);
    let mut writer = Writer::new(profile, interval_ns);
    let (processes, threads) = writer.threads(&stretches);
    for (&thread, stretches) in threads.iter().zip(&stretches) {
        writer.samples(thread, stretches, interval_ns);
    }
    for entry in profile.slowest.iter().filter(|entry| profile.labels[entry.region as usize].is_region()) {
        let name = writer.out.intern_string(&safe::terminal(&profile.labels[entry.region as usize].name));
        let timing = fx::MarkerTiming::Interval(at(entry.start_ns), at(entry.end_ns()));
        writer.out.add_marker(threads[entry.thread as usize], timing, RegionEntry(name, writer.region));
    }
    if let Some(thread) = profile.tracks.first().filter(|_| !profile.timeline.is_empty()) {
        writer.memory(processes[thread.process as usize]);
    }
    serde_json::to_string(&writer.out).expect("the file has only string keys") + "\n"
}

pub fn firefox_notes(profile: &Profile) -> Vec<Note> {
    let message = "This profile has no times, so its stacks are laid end to end. The call tree and the flame graph \
                   are right, and the order means nothing.";
    Vec::from_iter(profile.slices.is_none().then(|| Note::new("no_times", message)))
}

fn at(time_ns: u64) -> Timestamp {
    Timestamp::from_nanos_since_reference(time_ns)
}

fn nanoseconds(time_s: f64) -> u64 {
    (time_s * 1e9) as u64
}

struct Writer<'a> {
    profile: &'a Profile,
    out: fx::Profile,
    /// One for each function.
    frames: Vec<fx::FrameInfo>,
    no_stack: fx::FrameInfo,
    waiting: fx::FrameInfo,
    gil: fx::FrameInfo,
    region: CategoryHandle,
}

impl<'a> Writer<'a> {
    fn new(profile: &'a Profile, interval_ns: u64) -> Self {
        let started_ms = profile.started_unix_s.unwrap_or(0.0) * 1e3;
        let mut out = fx::Profile::new(
            &safe::terminal(&title(profile)),
            fx::ReferenceTimestamp::from_millis_since_unix_epoch(started_ms),
            fx::SamplingInterval::from_nanos(interval_ns),
        );
        out.set_symbolicated(true);
        let [python, native, collecting, waiting, gil, region] = [
            ("Python", CategoryColor::Blue),
            ("Native", CategoryColor::Orange),
            ("Garbage collection", CategoryColor::Purple),
            ("Waiting", CategoryColor::Transparent),
            ("Waiting for the GIL", CategoryColor::Red),
            ("Region", CategoryColor::Green),
        ]
        .map(|(name, colour)| out.add_category(name, colour));
        let mut frame = |label: &str, category: CategoryHandle, flags| fx::FrameInfo {
            frame: fx::Frame::Label(out.intern_string(&safe::terminal(label))),
            category_pair: category.into(),
            flags,
        };
        // The viewer's switch for JavaScript then leaves the Python frames.
        let (script, kept) = (FrameFlags::IS_JS, FrameFlags::IS_RELEVANT_FOR_JS);
        let frames = profile.functions.iter().map(|function| match (function.origin(), function.language) {
            _ if function.name == GARBAGE_COLLECTION => frame(&function.name, collecting, kept),
            (Origin::Marker, _) => frame(&function.name, CategoryHandle::OTHER, kept),
            (_, Language::Python) => frame(&label(&function.name, function, None), python, script),
            (_, Language::Native) => {
                frame(&label(&function.name, function, None), native, FrameFlags::empty())
            }
        });
        Self {
            profile,
            frames: frames.collect(),
            no_stack: frame(NO_STACK, CategoryHandle::OTHER, kept),
            waiting: frame("[waiting]", waiting, kept),
            gil: frame("[waiting for the GIL]", gil, kept),
            region,
            out,
        }
    }

    fn threads(&mut self, stretches: &[Vec<Stretch>]) -> (Vec<fx::ProcessHandle>, Vec<ThreadHandle>) {
        let Self { profile, out, .. } = self;
        let start = at(nanoseconds(profile.span().from_s));
        let processes = profile.processes.iter().map(|process| {
            let name = [placement(process), brief_command(&process.command, 80)];
            let name = name.into_iter().flatten().reduce(|place, command| format!("{place}: {command}"));
            out.add_process(
                &safe::terminal(name.as_deref().unwrap_or("process")),
                process.pid.unwrap_or(0),
                start,
            )
        });
        let processes: Vec<_> = processes.collect();
        let mut threads = Vec::new();
        for (thread, stretches) in profile.tracks.iter().zip(stretches) {
            let process = thread.process as usize;
            // A main thread goes by its process's name.
            let is_main = thread.tid.is_some() && thread.tid == profile.processes[process].pid;
            let first = stretches.first().map_or(start, |stretch| at(stretch.start_ns));
            let handle = out.add_thread(processes[process], thread.tid.unwrap_or(0), first, is_main);
            if !thread.name.is_empty() {
                out.set_thread_name(handle, &safe::terminal(&thread.name));
            }
            if profile.measured.has(Metric::Cpu) {
                out.set_thread_samples_weight_type(handle, fx::WeightType::TracingMs);
            }
            out.set_thread_show_markers_in_timeline(handle, true);
            threads.push(handle);
        }
        let busy_ns = |thread: &usize| {
            let running = stretches[*thread].iter().filter(|stretch| stretch.metric == Metric::Cpu);
            running.fold(0u64, |sum, stretch| sum.saturating_add(stretch.length_ns))
        };
        (0..threads.len())
            .max_by_key(busy_ns)
            .into_iter()
            .for_each(|at| out.add_initial_selected_thread(threads[at]));
        (processes, threads)
    }

    fn samples(&mut self, thread: ThreadHandle, stretches: &[Stretch], interval_ns: u64) {
        let (mut stacks, mut carried) = (FxHashMap::default(), FxHashMap::default());
        for &Stretch { activity, metric, start_ns, length_ns } in stretches {
            let stack = self.stack(thread, self.profile.activities[activity].stack, &mut stacks);
            let stack = match metric {
                Metric::Wait => self.push(thread, Some(stack), self.waiting.clone()),
                Metric::GilWait => self.push(thread, Some(stack), self.gil.clone()),
                _ => stack,
            };
            // Each stack starts with another fraction of a weight, so that many brief ones still add up.
            let next = carried.len();
            let rest_ns = carried.entry(stack).or_insert((sequence::scatter(next) * WEIGHT_NS as f64) as u64);
            for offset_ns in (0..length_ns).step_by(interval_ns as usize) {
                let cut_ns = interval_ns.min(length_ns - offset_ns);
                let weight = (*rest_ns + cut_ns) / WEIGHT_NS;
                *rest_ns = (*rest_ns + cut_ns) % WEIGHT_NS;
                let cpu = CpuDelta::from_nanos(if metric == Metric::Cpu { cut_ns } else { 0 });
                let time = at(start_ns.saturating_add(offset_ns + cut_ns));
                self.out.add_sample(thread, time, Some(stack), cpu, weight.try_into().unwrap_or(i32::MAX));
            }
        }
    }

    /// Each thread has stacks of its own, of which `known` holds those that are written.
    fn stack(
        &mut self,
        thread: ThreadHandle,
        stack: Option<StackId>,
        known: &mut FxHashMap<StackId, StackHandle>,
    ) -> StackHandle {
        let Some(leaf) = stack else { return self.push(thread, None, self.no_stack.clone()) };
        let profile = self.profile;
        let path = profile.callers(stack);
        let new: Vec<StackId> = path.take_while(|id| !known.contains_key(id)).collect();
        for id in new.into_iter().rev() {
            let Stack(caller, site) = profile.stacks[id as usize];
            let frame = self.frames[profile.function_id(site) as usize].clone();
            let handle = self.push(thread, caller.map(|caller| known[&caller]), frame);
            known.insert(id, handle);
        }
        known[&leaf]
    }

    fn push(
        &mut self,
        thread: ThreadHandle,
        caller: Option<StackHandle>,
        frame: fx::FrameInfo,
    ) -> StackHandle {
        let frame = self.out.intern_frame(thread, frame);
        self.out.intern_stack(thread, caller, frame)
    }

    /// The viewer adds a counter's changes up, and draws it from its lowest value.
    fn memory(&mut self, process: fx::ProcessHandle) {
        let description = "Anonymous resident memory of all processes";
        let counter = self.out.add_counter(process, "resident", "Memory", description);
        let span = self.profile.span();
        let mut before = 0.0;
        self.out.add_counter_sample(counter, at(nanoseconds(span.from_s)), 0.0, 0);
        for moment in &self.profile.timeline {
            let bytes = moment.anonymous_bytes as f64;
            let change = bytes - std::mem::replace(&mut before, bytes);
            let time_s = if self.profile.selected.window.is_some() {
                moment.time_s.min(span.to_s)
            } else {
                moment.time_s
            };
            self.out.add_counter_sample(counter, at(nanoseconds(time_s)), change, 0);
        }
    }
}

/// A region's name, and the category of regions.
struct RegionEntry(fx::StringHandle, CategoryHandle);

impl fx::StaticSchemaMarker for RegionEntry {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "Region";
    const DESCRIPTION: Option<&'static str> =
        Some("One entry of a region. Only the longest few of each order of length have a marker.");
    const LOCATIONS: MarkerLocations = MarkerLocations::MARKER_CHART
        .union(MarkerLocations::MARKER_TABLE)
        .union(MarkerLocations::TIMELINE_OVERVIEW);
    const FIELDS: &'static [fx::StaticSchemaMarkerField] = &[];

    fn name(&self, _: &mut fx::Profile) -> fx::StringHandle {
        self.0
    }

    fn category(&self, _: &mut fx::Profile) -> CategoryHandle {
        self.1
    }

    fn string_field_value(&self, _: u32) -> fx::StringHandle {
        unreachable!("the marker has no fields")
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("the marker has no fields")
    }
}
