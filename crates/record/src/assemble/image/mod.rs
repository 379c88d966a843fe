//! Takes in the events of one image.

mod asyncio;
mod counted;
mod jit;
mod outside;
mod waits;

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashMap;
use tare_core::model::{Activity, ActivityId, Cost, LabelId, Metric, ProcessId, StackId, Track, TrackId};

use self::counted::Counted;
use self::jit::JitSites;
use self::outside::Callees;
use super::Common;
use super::folding::{OTHER_THREADS, Renumbering};
use super::history::History;
use super::python::PythonSites;
use super::stacks::Frames;
use crate::event::{Description, ImageEvent, Native, Place, Sample};
use tare_symbols::native::perf_map::PerfMap;
use tare_symbols::native::{AddressSpace, GdbJit, MOST_FRAMES, Mappings, NativeFrame, Role};

/// A process has a row for as many threads as it runs at once, within these bounds. Further ones share one row.
const THREAD_ROWS: [usize; 2] = [64, 512];

#[derive(Default)]
pub struct Image {
    pub process: ProcessId,
    pub python: PythonSites,
    pub has_python_frames: bool,
    /// The last stack ran Python code, whose frames were not found.
    has_lost_python: bool,
    pub space: AddressSpace,
    pid: u32,
    mappings: Mappings,
    gdb_jit: GdbJit,
    jit: JitSites,
    callees: Callees,
    pub threads: FxHashMap<u32, LiveThread>,
    thread_rows: FxHashMap<Option<u32>, TrackId>,
    tasks_row: Option<TrackId>,
    /// The path that leads to its root folder, if that is not tare's, for as long as the folder is kept open.
    root: (Arc<str>, Option<Arc<File>>),
    started: Option<SystemTime>,
    /// The time of its latest event, if no agent tells of the libraries that it loads.
    attached_at_ns: Option<u64>,
    pub counted: Counted,
}

#[derive(Default)]
pub struct LiveThread {
    pub name: String,
    pub parked_at: Option<StackId>,
    history: History,
    /// Where and when it was last sampled from outside.
    sampled_at: Option<(StackId, u64)>,
    /// Where it was last sampled with the GIL, and what others waited for it before it ever was.
    held_gil_at: Option<StackId>,
    unplaced_gil: Option<(Range<u64>, u64)>,
}

impl Image {
    pub fn new(process: ProcessId) -> Self {
        Self { process, ..Self::default() }
    }

    /// Makes the names of source files mean what they mean to this process.
    pub fn take_turn(&self, common: &mut Common) {
        common.stacks.sources.root.clone_from(&self.root.0);
        common.stacks.sources.started = self.started;
    }

    pub fn apply(&mut self, event: ImageEvent, common: &mut Common) {
        self.take_turn(common);
        match event {
            ImageEvent::Began { pid, .. } => {
                (self.pid, self.mappings, self.gdb_jit) = (pid, Mappings::new(pid), GdbJit::new(pid))
            }
            ImageEvent::Described(description) => self.describe(*description, common),
            ImageEvent::Module { bias, end, build, path } => {
                self.mappings.load(bias..end, build, &path, &mut common.binaries, &mut self.space)
            }
            ImageEvent::Mapped => {
                self.attached_at_ns.get_or_insert(0);
                self.mappings.read(&mut common.binaries, &mut self.space);
            }
            ImageEvent::Code { key, code } => self.python.add_code(key, code, &common.stacks.sources),
            ImageEvent::CodeFreed { key } => self.python.free_code(key),
            ImageEvent::NoProfiling { name, file, first_line } => {
                common.no_profiling.insert((name, self.python.path(&file), first_line));
            }
            ImageEvent::Sample(sample) => self.sample(&sample, common),
            ImageEvent::ThreadNamed { tid, name } => {
                if let Some(&row) = self.thread_rows.get(&Some(tid)) {
                    common.stacks.builder.profile.tracks[row as usize].name.clone_from(&name);
                }
                self.threads.entry(tid).or_default().name = name;
            }
            ImageEvent::Parent(pid) => {
                // By the time of an exec it may be an orphan.
                common.stacks.builder.profile.processes[self.process as usize].parent_pid.get_or_insert(pid);
            }
            ImageEvent::Started(moment) => self.started = Some(moment),
            ImageEvent::LeftRunning { tid } => {
                if let Some(&row) = self.thread_rows.get(&Some(tid)) {
                    common.stacks.builder.profile.tracks[row as usize].was_left_running = true;
                }
            }
            ImageEvent::Role(role) => {
                common.stacks.builder.profile.processes[self.process as usize].role = role
            }
            ImageEvent::Cell { file, number, text } => {
                self.python.add_cell(&file, number);
                text.into_iter().for_each(|text| common.stacks.sources.supply(file.clone(), &text));
            }
            ImageEvent::Parked { tid, place } => {
                let stack = place.and_then(|place| self.stack(common, &place));
                self.threads.entry(tid).or_default().parked_at = stack;
            }
            ImageEvent::Blocked { tid, on } => self.blocked(common, tid, on),
            ImageEvent::Waited { tid, region, when, is_gil } => {
                let cost =
                    Cost::of(if is_gil { Metric::GilWait } else { Metric::Wait }, when.end - when.start);
                let stack = self.threads.get(&tid).and_then(|thread| thread.parked_at);
                self.spend(common, tid, stack, region, cost, when);
            }
            ImageEvent::GilHeld { tid, when, held_ns, is_parked } => {
                let thread = self.threads.entry(tid).or_default();
                match if is_parked { thread.parked_at } else { thread.held_gil_at } {
                    None => {
                        let (earlier, earlier_ns) = thread.unplaced_gil.take().unwrap_or((when.clone(), 0));
                        thread.unplaced_gil = Some((earlier.start..when.end, earlier_ns + held_ns));
                    }
                    stack => self.note(common, tid, stack, Cost::of(Metric::GilHeld, held_ns), when),
                }
            }
            ImageEvent::Queued { tid, seen, queued_ns } => {
                let when = seen.start.min(seen.end.saturating_sub(queued_ns))..seen.end;
                self.threads.entry(tid).or_default().history.queue(seen, queued_ns);
                self.note(common, tid, None, Cost::of(Metric::Queued, queued_ns), when);
            }
            ImageEvent::Awaited { frames, when, await_ns, unmoved_ns, ready_ns } => {
                let cost = Cost::of(Metric::Await, await_ns.saturating_sub(unmoved_ns))
                    .with(Metric::Unmoved, unmoved_ns)
                    .with(Metric::Ready, ready_ns);
                self.awaited(common, &frames, cost, when)
            }
            ImageEvent::AwaitedTasks { frames } => self.awaited_tasks(common, &frames),
            ImageEvent::LoopHeld { tid, when, blocked_ns, is_continued } => {
                self.loop_held(common, tid, when, blocked_ns, is_continued)
            }
            ImageEvent::Entry(entry) => {
                // The last entry of a thread may come after its end.
                let (thread, none) = (self.thread_row(entry.tid, common), History::default());
                let history = self.threads.get(&entry.tid).map_or(&none, |thread| &thread.history);
                common.entries.add(&mut common.stacks.builder, thread, history, &entry);
            }
            ImageEvent::Tail { tid, function, cpu_ns } => {
                common.tails.end_thread((self.process, tid), function, cpu_ns)
            }
            ImageEvent::ThreadEnded { tid } => {
                self.place_gil(common, tid, None);
                self.threads.remove(&tid);
            }
            ImageEvent::Cores(cores) => {
                common.stacks.builder.profile.processes[self.process as usize].cores = Some(cores)
            }
            ImageEvent::Cpu { clock_ns } => {
                let clocks = &mut common.clocks[self.process as usize];
                clocks.latest_ns = clocks.latest_ns.max(clock_ns);
            }
            ImageEvent::Count(event) => self.count(event, common),
            ImageEvent::Ended => {
                common.tails.end_image(self.process);
                self.jit.settle(&mut common.stacks);
                self.add_counts(&mut common.totals)
            }
        }
    }

    /// The stacks that later events may add to.
    pub fn stacks_in_use(&self) -> impl Iterator<Item = StackId> {
        let places = |it: &LiveThread| [it.parked_at, it.held_gil_at, it.sampled_at.map(|(stack, _)| stack)];
        self.counted.stacks().chain(self.threads.values().flat_map(places).flatten())
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        self.counted.renumber(stacks);
        for thread in self.threads.values_mut() {
            let sampled_at = thread.sampled_at.as_mut().map(|(stack, _)| stack);
            for stack in
                [thread.parked_at.as_mut(), thread.held_gil_at.as_mut(), sampled_at].into_iter().flatten()
            {
                *stack = stacks[*stack as usize];
            }
            thread.history.renumber(stacks);
        }
    }

    pub fn fold(&mut self, new: &Renumbering) {
        self.process = new.processes[self.process as usize];
        for row in self.thread_rows.values_mut().chain(&mut self.tasks_row) {
            *row = new.threads[*row as usize];
        }
    }

    fn describe(
        &mut self,
        Description { command, folder, rank, python, earlier_cpu_ns, root, inner_pid, is_descendant }: Description,
        common: &mut Common,
    ) {
        self.python.begin(&folder, &command, &mut common.stacks.sources);
        // Files get their times from a coarse clock.
        let started_s = common.stacks.builder.profile.started_unix_s.filter(|_| earlier_cpu_ns.is_none());
        let not_before =
            started_s.map(|seconds| UNIX_EPOCH + Duration::from_secs_f64((seconds - 0.02).max(0.0)));
        // For a process that is gone before the reader learns of its start.
        self.started = not_before.filter(|_| !is_descendant);
        self.python.process = (self.pid, python);
        let path = root.as_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
        self.root = (path.unwrap_or_default().into(), root);
        self.jit = JitSites::new(PerfMap::new(&self.root.0, inner_pid.unwrap_or(self.pid), not_before));
        self.has_python_frames = python.is_supported;
        if python.code_type != 0 && !python.is_supported {
            common.unsupported_python = Some(python);
        }
        if let Some(cpu_ns) = earlier_cpu_ns {
            common.clocks[self.process as usize].start_ns = cpu_ns;
        }
        let process = &mut common.stacks.builder.profile.processes[self.process as usize];
        (process.rank, process.command) = (rank, command);
    }

    pub fn stack(&mut self, common: &mut Common, place: &Place) -> Option<StackId> {
        let Place { registers, stack, .. } = place;
        let mut native = common.unwinder.unwind(&self.space, *registers, stack);
        let swapped =
            self.attached_at_ns.map(|time_ns| self.mappings.swapped(&native.frames, &self.space, time_ns));
        if let Some(swapped) = swapped.filter(|swapped| !swapped.is_empty()) {
            swapped.into_iter().for_each(|place| self.space.unload(place));
            self.mappings.read(&mut common.binaries, &mut self.space);
            native = common.unwinder.unwind(&self.space, *registers, stack);
        }
        let is_jit = |frame: &NativeFrame| frame.code.is_none_or(|(binary, _)| binary.role == Role::Jit);
        if native.frames.iter().any(is_jit) {
            let strays = native.strays;
            self.mappings.explain(&strays, &mut common.binaries, &mut self.space);
            self.gdb_jit.poll(&mut common.binaries, &mut self.space);
            self.jit.map.poll();
            self.jit.is_java = self.space.has_jvm();
            native = common.unwinder.unwind(&self.space, *registers, stack);
        }
        if native.frames.first().is_some_and(|frame| frame.code.is_none()) {
            self.mappings.blame_change(registers.ip, &mut common.binaries);
        }
        let is_code = |address| {
            address == registers.ip
                || self.mappings.is_executable(address)
                || self.jit.map.find(address).is_some()
        };
        native.cut_at_garbage(is_code);
        if matches!(native.frames[..], [NativeFrame { code: None, .. }]) {
            native = common.unwinder.unwind_by_search(&self.space, *registers, stack).unwrap_or(native);
        }
        let is_cut = place.stack_bytes > 8 * stack.len() as u64 + 8 || native.frames.len() == MOST_FRAMES;

        // Where no map is to be expected, one unknown frame says as much as a run of them.
        let expects_map = self.jit.map.exists() || self.jit.is_java;
        let strays = native.stray_frames().map(|(index, address)| {
            let is_repeat = index > 0 && native.frames[index - 1].code.is_none() && !expects_map;
            if is_repeat { None } else { self.jit.site(&mut common.stacks, address) }
        });
        let strays = strays.collect();
        let frames = Frames {
            in_python: self.has_python_frames,
            python: &place.frames,
            native: &native.frames,
            is_cut,
        };
        self.has_lost_python = frames.lacks_python();
        common.stacks.intern_with_strays(&mut self.python, &frames, strays)
    }

    fn sample(&mut self, sample: &Sample, common: &mut Common) {
        self.has_lost_python = false;
        let (stack, cpu_ns) = (self.sampled_stack(common, sample), sample.cpu_ns / 1000 * 1000);
        let own_ns = cpu_ns - self.share_with_previous(common, sample, stack);
        let when = sample.time_ns.saturating_sub(own_ns)..sample.time_ns;
        let activity = self.spend(common, sample.tid, stack, sample.region, Cost::sampled(1, own_ns), when);
        common.clocks[self.process as usize].sampled_ns += cpu_ns;
        if !sample.lacks_gil && !sample.place.frames.is_empty() {
            self.place_gil(common, sample.tid, stack);
        }
        if sample.native == Native::Own {
            common.tails.sample((self.process, sample.tid), (activity, cpu_ns), sample.is_first);
        } else if sample.is_first {
            common.tails.first_only((activity, cpu_ns));
        }
        if let Some(region) = sample.region {
            let deepest = common.region_stack_bytes.entry(region).or_default();
            *deepest = sample.place.stack_bytes.max(*deepest);
        }
        common.unreadable_python_samples += u64::from(sample.python_unreadable || self.has_lost_python);
        self.count_sample(sample, stack, common);
    }

    fn place_gil(&mut self, common: &mut Common, tid: u32, stack: Option<StackId>) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.held_gil_at = stack;
        if let Some((when, held_ns)) = thread.unplaced_gil.take() {
            self.note(common, tid, stack, Cost::of(Metric::GilHeld, held_ns), when);
        }
    }

    /// Adds a cost that says nothing of where the thread's own time went.
    fn note(&mut self, common: &mut Common, tid: u32, stack: Option<StackId>, cost: Cost, when: Range<u64>) {
        let thread = self.thread_row(tid, common);
        common.stacks.builder.add_at(Activity { track: thread, stack, labels: None, cost }, when);
    }

    fn spend(
        &mut self,
        common: &mut Common,
        tid: u32,
        stack: Option<StackId>,
        region: Option<LabelId>,
        cost: Cost,
        when: Range<u64>,
    ) -> ActivityId {
        self.attached_at_ns = self.attached_at_ns.map(|time_ns| time_ns.max(when.end));
        // A sample that is read after its thread has ended must not bring the thread back.
        if let Some((stack, thread)) = stack.zip(self.threads.get_mut(&tid))
            && (region.is_some() || self.has_python_frames)
        {
            thread.history.spend(when.clone(), stack, region);
        }
        let thread = self.thread_row(tid, common);
        let labels = common.stacks.builder.label_set(Vec::from_iter(region));
        common.stacks.builder.add_at(Activity { track: thread, stack, labels, cost }, when)
    }

    fn thread_row(&mut self, tid: u32, common: &mut Common) -> TrackId {
        let most_rows = (self.threads.len() + 1).clamp(THREAD_ROWS[0], THREAD_ROWS[1]);
        let has_own_row = self.thread_rows.len() < most_rows || self.thread_rows.contains_key(&Some(tid));
        let tid = has_own_row.then_some(tid);
        *self.thread_rows.entry(tid).or_insert_with(|| {
            let name = match tid {
                Some(tid) => self.threads.get(&tid).map(|thread| thread.name.clone()).unwrap_or_default(),
                None => OTHER_THREADS.to_owned(),
            };
            let threads = &mut common.stacks.builder.profile.tracks;
            threads.push(Track { process: self.process, tid, name, ..Track::default() });
            threads.len() as TrackId - 1
        })
    }
}
