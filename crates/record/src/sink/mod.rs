//! Builds the profile from events. Its times are theirs, so tests can replay them.

mod counts;
mod cutting;
mod dump;
mod dump_details;
mod entries;
mod finish;
mod history;
mod image;
mod tails;
#[cfg(test)]
mod tests;
mod warnings;

pub use finish::Ending;
use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::analysis::bounds::{folding, thinning};
use tare_core::model::{Home, Io, LabelId, Process, ProcessId, TRUNCATED};
use tare_wire::python::Symbols;
use tare_wire::session::{COUNT_MEMORY, Session};

use self::image::Image;
use crate::event::{Event, ImageEvent, ImageId, Progress};
use crate::resolve::Tables;
use crate::work::Work;

pub struct Sink {
    session: Session,
    images: FxHashMap<ImageId, Image>,
    common: Common,
    progress: Progress,
    /// Missing unless the recording is continuous.
    current: Option<cutting::Current>,
    /// The reader stopped before it was asked to.
    pub is_cut_short: bool,
}

/// What all images add to.
#[derive(Default)]
struct Common {
    tables: Tables,
    totals: counts::Totals,
    /// One for each process.
    clocks: Vec<CpuClock>,
    entries: entries::Entries,
    thinning: thinning::Thinning,
    folding: folding::Folding,
    tails: tails::Tails,
    has_blocks: bool,
    /// The deepest stack that each label's samples had.
    stack_bytes: FxHashMap<LabelId, u64>,
    /// The name, file and first line of each function that some process marked `no_profiling`.
    no_profiling: FxHashSet<(String, String, u32)>,
    unsupported_python: Option<Symbols>,
    unreadable_python_samples: u64,
    /// Whether samples have said how much of their time was in the kernel.
    has_ticks: bool,
}

#[derive(Clone, Copy, Default)]
struct CpuClock {
    start_ns: u64,
    latest_ns: u64,
    sampled_ns: u64,
}

impl CpuClock {
    fn used_ns(&self) -> u64 {
        self.latest_ns.saturating_sub(self.start_ns).max(self.sampled_ns)
    }
}

impl Sink {
    /// `tick_ns` is the period of the samples.
    pub fn new(session: Session, tick_ns: u64, started_unix_s: Option<f64>) -> Self {
        let mut common = Common { has_blocks: session.has(COUNT_MEMORY), ..Common::default() };
        common.tails.tick_ns = tick_ns;
        common.tables.builder.profile.started_unix_s = started_unix_s;
        // A run without a single sample still has times.
        common.tables.builder.slicer();
        Self {
            session,
            images: FxHashMap::default(),
            common,
            progress: Progress::default(),
            current: None,
            is_cut_short: false,
        }
    }

    pub fn apply(&mut self, event: Event) {
        let builder = &mut self.common.tables.builder;
        match event {
            Event::Image(id, event) => self.apply_to_image(id, event),
            Event::Label(label) => builder.profile.labels.push(label),
            Event::Renamed(label, name) => builder.profile.labels[label as usize].name = name,
            Event::RegionTime(piece) => builder.slicer().add(piece),
            Event::Entries { group, when } => builder.add_entries_at(group, when),
            Event::Progress(progress) => {
                self.progress = match &mut self.current {
                    Some(current) => current.own_part(*progress),
                    None => *progress,
                }
            }
            Event::Cut(cut) => _ = self.cut(cut),
            Event::Stopping => self.fold(),
        }
        if self.common.thinning.is_due(&self.common.tables.builder.profile) {
            self.thin();
        }
    }

    pub fn work(&self, kernel_io: Option<Io>) -> Work {
        self.common.totals.work(kernel_io)
    }

    fn thin(&mut self) {
        let common = &mut self.common;
        let cut = common.tables.builder.marker(TRUNCATED, Home::Marker);
        let pinned = self.images.values_mut().flat_map(Image::stacks_in_use).chain(common.totals.stacks());
        let (stacks, activities) = common.thinning.thin(&mut common.tables.builder, pinned, cut);
        self.images.values_mut().for_each(|image| image.renumber(&stacks));
        common.totals.renumber(&stacks);
        common.entries.renumber(&stacks);
        common.tails.renumber(&activities);
    }

    fn fold(&mut self) {
        let common = &mut self.common;
        let builder = &mut common.tables.builder;
        let mut is_alive = vec![false; builder.profile.processes.len()];
        self.images.values().for_each(|image| is_alive[image.process as usize] = true);
        let cpu_ns = common.clocks.iter().map(CpuClock::used_ns).collect();
        let new = common.folding.fold(&mut builder.profile, &is_alive, cpu_ns);
        common.tails.renumber(&builder.replace_tracks(&new.tracks));
        common.tails.fold(&new.processes, &builder.profile);
        common.totals.fold(&new.processes);
        common.entries.fold(&new.tracks);
        self.images.values_mut().for_each(|image| image.fold(&new));
        let mut clocks: Vec<CpuClock> = Vec::new();
        for (clock, &id) in common.clocks.iter().zip(&new.processes) {
            match clocks.get_mut(id as usize) {
                Some(sum) => {
                    let (latest_ns, sampled_ns) =
                        (sum.used_ns() + clock.used_ns(), sum.sampled_ns + clock.sampled_ns);
                    *sum = CpuClock { start_ns: 0, latest_ns, sampled_ns };
                }
                None => clocks.push(*clock),
            }
        }
        common.clocks = clocks;
    }

    fn apply_to_image(&mut self, id: ImageId, event: ImageEvent) {
        if let ImageEvent::Began { pid, after_exec } = event {
            if self.common.folding.is_due(&self.common.tables.builder.profile) {
                self.fold();
            }
            let process =
                after_exec.and_then(|earlier| self.images.get(&earlier)).map(|earlier| earlier.process);
            let image = Image::new(process.unwrap_or_else(|| self.add_process(pid)), pid);
            self.images.insert(id, image);
            self.common.folding.note_alive(self.images.len());
        }
        let has_ended = matches!(event, ImageEvent::Ended);
        if let Some(image) = self.images.get_mut(&id) {
            image.apply(event, &mut self.common);
        }
        self.common.tables.tidy();
        if has_ended {
            self.images.remove(&id);
        }
    }

    fn add_process(&mut self, pid: u32) -> ProcessId {
        let host = Some(rustix::system::uname().nodename().to_string_lossy().into_owned());
        self.common.tables.builder.profile.processes.push(Process {
            host,
            pid: Some(pid),
            ..Process::default()
        });
        self.common.clocks.push(CpuClock::default());
        self.common.clocks.len() as ProcessId - 1
    }
}
