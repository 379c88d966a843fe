//! Builds the profile from the reader's events.

mod code;
mod counts;
mod finish;
mod image;
mod native;
mod python;
mod sources;
mod stacks;
mod warnings;

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use code::Code;
pub use finish::Ending;
use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::model::{Process, ProcessId, RegionId, StackId, ThreadId};
use tare_wire::python::Symbols;
use tare_wire::session::Session;

use super::Checkpoint;
use super::event::{Event, ImageEvent, ImageId, Progress};
use super::native::{Binaries, Unwinder};
use image::Image;

pub struct Assembler {
    session: Session,
    images: FxHashMap<ImageId, Image>,
    common: Common,
    progress: Progress,
    /// The reader stopped before it was asked to.
    pub is_cut_short: bool,
}

/// What all images add to.
#[derive(Default)]
struct Common {
    stacks: stacks::Stacks,
    binaries: Binaries,
    unwinder: Unwinder,
    totals: counts::Totals,
    /// One for each process.
    clocks: Vec<CpuClock>,
    now_ns: u64,
    tick_ns: u64,
    /// How far each thread's first sample fell short of a whole tick.
    first_sample_deficits: FxHashMap<(ThreadId, Option<StackId>, Option<RegionId>), u64>,
    region_stack_bytes: FxHashMap<RegionId, u64>,
    /// The name, file and first line of each function that some process marked `no_profiling`.
    folded: FxHashSet<(String, String, u32)>,
    unsupported_python: Option<Symbols>,
    unreadable_python_samples: u64,
}

#[derive(Clone, Copy, Default)]
struct CpuClock {
    start_ns: u64,
    latest_ns: u64,
    sampled_ns: u64,
}

impl Assembler {
    pub fn new(session: Session) -> Self {
        let mut common = Common { tick_ns: super::tick_ns(), ..Common::default() };
        common.stacks.builder.profile.started_unix_s =
            SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|since| since.as_secs_f64());
        Self {
            session,
            images: FxHashMap::default(),
            common,
            progress: Progress::default(),
            is_cut_short: false,
        }
    }

    pub fn run(mut self, batches: &Receiver<Vec<Event>>, mut checkpoint: Option<Checkpoint>) -> Self {
        /// Checkpoints get rarer as they get slower, to take little of a core, but most of a run is always saved.
        const REST_FACTOR: u64 = 200;
        let mut next_checkpoint = Instant::now();
        for event in batches.iter().flatten() {
            match event {
                Event::Now(time_ns) => self.common.now_ns = time_ns,
                Event::Image(id, event) => self.apply(id, event),
                Event::Progress(progress) => {
                    self.progress = *progress;
                    let start = Instant::now();
                    if let Some(save) =
                        checkpoint.as_mut().filter(|_| start >= next_checkpoint && !self.progress.is_last)
                    {
                        let cpu_ns = || super::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0);
                        let before = cpu_ns();
                        save(self.snapshot(None));
                        let rest_ns =
                            (REST_FACTOR * cpu_ns().saturating_sub(before)).min(self.progress.wall_ns / 2);
                        next_checkpoint =
                            start + Duration::from_nanos(rest_ns).max(Duration::from_millis(400));
                    }
                }
            }
        }
        self
    }

    fn apply(&mut self, id: ImageId, event: ImageEvent) {
        if let ImageEvent::Began { pid, after_exec } = event {
            let process =
                after_exec.and_then(|earlier| self.images.get(&earlier)).map(|earlier| earlier.process);
            let image = Image::new(process.unwrap_or_else(|| self.add_process(pid)));
            self.images.insert(id, image);
        }
        let has_ended = matches!(event, ImageEvent::Ended(_));
        if let Some(image) = self.images.get_mut(&id) {
            image.apply(event, &mut self.common);
        }
        if has_ended {
            self.images.remove(&id);
        }
    }

    fn add_process(&mut self, pid: u32) -> ProcessId {
        let host = Some(rustix::system::uname().nodename().to_string_lossy().into_owned());
        self.common.stacks.builder.profile.processes.push(Process {
            host,
            pid: Some(pid),
            ..Process::default()
        });
        self.common.clocks.push(CpuClock::default());
        self.common.clocks.len() as ProcessId - 1
    }
}
