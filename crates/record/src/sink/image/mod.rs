//! Takes in the events of one image.

mod loops;
mod requests;
mod samples;

use std::ops::Range;

use rustc_hash::FxHashMap;
use tare_core::analysis::bounds::folding::{OTHER_THREADS, Renumbering};
use tare_core::model::{
    self, Blocker, Cost, Entry, LabelSetId, ProcessId, StackId, TrackId, TrackKind, Wait,
};

use self::requests::OpenRequests;
use super::Common;
use super::counts::Counted;
use super::history::History;
use crate::event::{Description, EndedRequest, ImageEvent, Track};
use crate::resolve::Resolver;

/// A process has a track for as many threads as it runs at once, within these bounds. Further ones share one.
const THREAD_TRACKS: [usize; 2] = [64, 512];

#[derive(Default)]
pub struct Image {
    pub process: ProcessId,
    pub resolver: Resolver,
    pub threads: FxHashMap<u32, LiveThread>,
    pub counted: Counted,
    tracks: FxHashMap<Track, TrackId>,
    requests: OpenRequests,
}

#[derive(Default)]
pub struct LiveThread {
    pub name: String,
    pub parked_at: Option<StackId>,
    /// What for, which is said only once however long it waits.
    blocked_on: Option<Blocker>,
    history: History,
    /// Where and when it was last sampled from outside.
    sampled_at: Option<(StackId, Option<LabelSetId>, u64)>,
    /// Where it was last sampled with the GIL, and what others waited for it before it ever was.
    held_gil_at: Option<StackId>,
    unplaced_gil: Option<(Range<u64>, Cost)>,
    /// As of its last sample.
    ran_at: Option<StackId>,
    ticked_ns: [u64; 2],
}

impl LiveThread {
    fn places(&mut self) -> impl Iterator<Item = &mut StackId> {
        let sampled_at = self.sampled_at.as_mut().map(|(stack, ..)| stack);
        [self.parked_at.as_mut(), self.held_gil_at.as_mut(), self.ran_at.as_mut(), sampled_at]
            .into_iter()
            .flatten()
    }
}

impl Image {
    pub fn new(process: ProcessId, pid: u32) -> Self {
        Self { process, resolver: Resolver::new(pid), ..Self::default() }
    }

    pub fn apply(&mut self, event: ImageEvent, common: &mut Common) {
        self.resolver.take_turn(&mut common.tables);
        let profile = &mut common.tables.builder.profile;
        let process = &mut profile.processes[self.process as usize];
        let track_of = |tid| self.tracks.get(&Track::Thread(tid)).map(|&id| id as usize);
        match event {
            ImageEvent::Began { .. } => {}
            ImageEvent::Described(description) => self.describe(*description, common),
            // By the time of an exec it may be an orphan.
            ImageEvent::Parent(pid) => _ = process.parent_pid.get_or_insert(pid),
            ImageEvent::Role(role) => process.role = role,
            ImageEvent::Cores(cores) => process.cores = Some(cores),
            ImageEvent::Code(event) => self.resolver.learn(&mut common.tables, event),
            ImageEvent::NoProfiling { name, file, first_line } => {
                common.no_profiling.insert((name, self.resolver.path(&file), first_line));
            }
            ImageEvent::Sample(sample) => self.sample(sample, common),
            ImageEvent::Parked { tid, place } => {
                let stack = place.and_then(|place| self.resolver.place(&mut common.tables, &place).stack);
                let thread = self.threads.entry(tid).or_default();
                (thread.parked_at, thread.blocked_on) = (stack, None);
                self.counted.see_move(tid, stack, common);
            }
            ImageEvent::Blocked { track, stack, on } => self.blocked(common, track, &stack, on),
            ImageEvent::LoopHeld { tid, when, blocked_ns, is_continued } => {
                self.loop_held(common, tid, when, blocked_ns, is_continued)
            }
            ImageEvent::Entry(entry) => {
                // The last entry of a thread may come after its end.
                let (track, none) = (self.track_id(Track::Thread(entry.tid), common), History::default());
                let history = self.threads.get(&entry.tid).map_or(&none, |thread| &thread.history);
                common.entries.add(&mut common.tables.builder, track, history, &entry);
            }
            ImageEvent::Request(EndedRequest { label: region, serial, tid, when }) => {
                let (thread, sampled) =
                    (self.track_id(Track::Thread(tid), common), self.requests.end(serial));
                let entry = Entry {
                    region,
                    thread,
                    start_ns: when.start,
                    duration_ns: when.end - when.start,
                    ..sampled
                };
                common.entries.add_request(&mut common.tables.builder, entry);
            }
            ImageEvent::ThreadNamed { tid, name } => {
                track_of(tid).into_iter().for_each(|id| profile.tracks[id].name.clone_from(&name));
                self.threads.entry(tid).or_default().name = name;
            }
            ImageEvent::LeftRunning { tid } => {
                track_of(tid).into_iter().for_each(|id| profile.tracks[id].was_left_running = true)
            }
            ImageEvent::Tail { tid, function, cpu_ns } => {
                common.tails.end_thread((self.process, tid), function, cpu_ns)
            }
            ImageEvent::ThreadEnded { tid } => {
                self.place_gil(common, tid, None);
                self.threads.remove(&tid);
                self.counted.see_move(tid, None, common);
            }
            ImageEvent::Cpu { clock_ns } => {
                let clocks = &mut common.clocks[self.process as usize];
                clocks.latest_ns = clocks.latest_ns.max(clock_ns);
            }
            ImageEvent::Count(event) => self.counted.apply(event, self.process, &mut self.resolver, common),
            ImageEvent::Ended => {
                common.tails.end_image(self.process);
                self.resolver.settle(&mut common.tables);
                self.counted.add_to(&mut common.totals, self.process)
            }
        }
    }

    /// The stacks that later events may add to.
    pub fn stacks_in_use(&mut self) -> impl Iterator<Item = StackId> {
        let places = self.threads.values_mut().flat_map(LiveThread::places).chain(self.requests.stacks());
        self.counted.stacks().chain(places.map(|it| *it))
    }

    /// Those, and the ones that an entry which is still open may be explained by.
    pub fn stacks_remembered(&mut self) -> Vec<StackId> {
        let mut stacks: Vec<StackId> = self.stacks_in_use().collect();
        stacks.extend(self.threads.values().flat_map(|thread| thread.history.stacks()));
        stacks
    }

    /// As at the end of a recording.
    pub fn mark_left_running(&self, common: &mut Common) {
        let profile = &mut common.tables.builder.profile;
        for &id in self.threads.keys().filter_map(|&tid| self.tracks.get(&Track::Thread(tid))) {
            profile.tracks[id as usize].was_left_running = !profile.is_first(id);
        }
    }

    /// For the next file of a continuous recording, in which its process has another row.
    pub fn start_over(&mut self, process: ProcessId, common: &mut Common) {
        (self.process, self.tracks) = (process, FxHashMap::default());
        let waiting =
            |(&tid, thread): (&u32, &LiveThread)| Some((tid, thread.parked_at?, thread.blocked_on?));
        let mut waits: Vec<_> = self.threads.iter().filter_map(waiting).collect();
        waits.sort_unstable_by_key(|wait| wait.0);
        for (tid, stack, on) in waits {
            let track = self.track_id(Track::Thread(tid), common);
            common.tables.builder.add_wait(Wait { track, stack, on, visits: 0, role: None });
        }
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        self.counted.renumber(stacks);
        self.requests.stacks().for_each(|stack| *stack = stacks[*stack as usize]);
        for thread in self.threads.values_mut() {
            thread.places().for_each(|stack| *stack = stacks[*stack as usize]);
            thread.history.renumber(stacks);
        }
    }

    pub fn fold(&mut self, new: &Renumbering) {
        self.process = new.processes[self.process as usize];
        self.tracks.values_mut().for_each(|track| *track = new.tracks[*track as usize]);
    }

    fn describe(&mut self, description: Description, common: &mut Common) {
        self.resolver.describe(&mut common.tables, &description);
        let Description { command, rank, python, earlier_cpu_ns, .. } = description;
        if python.code_type != 0 && !python.is_supported {
            common.unsupported_python = Some(python);
        }
        if let Some(cpu_ns) = earlier_cpu_ns {
            common.clocks[self.process as usize].start_ns = cpu_ns;
        }
        let process = &mut common.tables.builder.profile.processes[self.process as usize];
        (process.rank, process.command) = (rank, command);
    }

    fn track_id(&mut self, mut track: Track, common: &mut Common) -> TrackId {
        let most = (self.threads.len() + 1).clamp(THREAD_TRACKS[0], THREAD_TRACKS[1]);
        if matches!(track, Track::Thread(_)) && self.tracks.len() >= most && !self.tracks.contains_key(&track)
        {
            track = Track::Named(TrackKind::Thread, OTHER_THREADS.into());
        }
        *self.tracks.entry(track).or_insert_with_key(|track| {
            let (kind, tid, name) = match track {
                Track::Thread(tid) => {
                    (TrackKind::Thread, Some(*tid), self.threads.get(tid).map_or("", |thread| &thread.name))
                }
                Track::Named(kind, name) => (*kind, None, &**name),
            };
            let (tracks, process, name) =
                (&mut common.tables.builder.profile.tracks, self.process, name.into());
            tracks.push(model::Track { process, kind, tid, name, was_left_running: false });
            tracks.len() as TrackId - 1
        })
    }
}
