//! Takes in the events of one image.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustc_hash::FxHashMap;
use tare_core::model::{Activity, Cost, Metric, ProcessId, RegionId, StackId, Thread, ThreadId};
use tare_wire::python::{Frame, Symbols};
use tare_wire::record::{Record, Registers, SampleHead, WHOLE_FUNCTION};

use super::counts::Subject;
use super::python::PythonSites;
use super::stacks::Frames;
use super::{Code, Common};
use crate::event::ImageEvent;
use crate::native::{AddressSpace, MOST_FRAMES, NativeFrame};

/// Further threads of a process share one row.
const MOST_THREAD_ROWS: usize = 64;

#[derive(Default)]
pub struct Image {
    pub process: ProcessId,
    python: PythonSites,
    has_python_frames: bool,
    space: AddressSpace,
    threads: FxHashMap<u32, LiveThread>,
    thread_rows: FxHashMap<Option<u32>, ThreadId>,
    subjects: FxHashMap<u32, Subject>,
}

#[derive(Default)]
struct LiveThread {
    name: String,
    parked_at: Option<StackId>,
    waited_until_ns: u64,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Image {
    pub fn new(process: ProcessId) -> Self {
        Self { process, ..Self::default() }
    }

    pub fn apply(&mut self, event: ImageEvent, common: &mut Common) {
        match event {
            ImageEvent::Began { .. } => {}
            ImageEvent::Record { body, region } => {
                Record::decode(&body).into_iter().for_each(|record| self.record(record, region, common))
            }
            ImageEvent::Code { key, code } => self.python.add_code(key, code),
            ImageEvent::ThreadNamed { tid, name } => {
                if let Some(&row) = self.thread_rows.get(&Some(tid)) {
                    common.stacks.builder.profile.threads[row as usize].name.clone_from(&name);
                }
                self.threads.entry(tid).or_default().name = name;
            }
            ImageEvent::Parked { tid, place } => {
                let stack = place.and_then(|place| {
                    self.stack(common, &place.frames, place.registers, &place.stack, place.stack_bytes)
                });
                let thread = self.threads.entry(tid).or_default();
                (thread.parked_at, thread.waited_until_ns) = (stack, common.now_ns);
            }
            ImageEvent::Waited { tid, region, wait_ns, is_gil } => {
                let cost = Cost::of(if is_gil { Metric::GilWait } else { Metric::Wait }, wait_ns);
                let (thread, stack) = (
                    self.thread_row(tid, common),
                    self.threads.get(&tid).and_then(|thread| thread.parked_at),
                );
                let until_ns = &mut self.threads.entry(tid).or_default().waited_until_ns;
                *until_ns += wait_ns;
                common
                    .stacks
                    .builder
                    .add_at(Activity { thread, stack, region, cost }, *until_ns - wait_ns..*until_ns);
            }
            ImageEvent::ThreadEnded { tid } => drop(self.threads.remove(&tid)),
            ImageEvent::Cpu { clock_ns } => {
                let clocks = &mut common.clocks[self.process as usize];
                clocks.latest_ns = clocks.latest_ns.max(clock_ns);
            }
            ImageEvent::Ended(counts) => {
                common.totals.add(
                    &mut common.stacks.builder.profile,
                    self.process,
                    std::mem::take(&mut self.subjects),
                    &counts,
                );
            }
        }
    }

    fn record(&mut self, record: Record, region: Option<RegionId>, common: &mut Common) {
        match record {
            Record::Start { cpu_ns, is_attached, rank, python, command, folder } => {
                let command: Vec<String> = command
                    .strip_suffix(b"\0")
                    .unwrap_or(command)
                    .split(|&byte| byte == 0)
                    .map(text)
                    .collect();
                self.python.begin(Path::new(OsStr::from_bytes(folder)), &command);
                self.has_python_frames = python.is_supported;
                common.note_interpreter(python);
                if is_attached {
                    common.clocks[self.process as usize].start_ns = cpu_ns;
                }
                let process = &mut common.stacks.builder.profile.processes[self.process as usize];
                (process.rank, process.command) = (rank, command);
            }
            Record::Module { bias, path } => {
                if let Some(binary) = common.binaries.open(Path::new(OsStr::from_bytes(path))) {
                    self.space.load(bias, binary);
                }
            }
            Record::Code { key, first_line, name, file, positions } => {
                self.python.add_code(key, Code::new(first_line, name, file, positions))
            }
            Record::NoProfiling { first_line, name, file } => {
                common.folded.insert((text(name), self.python.path(&text(file)), first_line));
            }
            Record::Sample { head, frames, stack } => {
                let stack = self.stack(
                    common,
                    &frames.iter().collect::<Vec<_>>(),
                    head.registers,
                    stack,
                    head.stack_bytes,
                );
                self.sample(head, stack, region, common);
            }
            Record::StackRow { row, frames, addresses } => {
                let known = addresses.iter().filter_map(|address| self.space.find(address.wrapping_sub(1)));
                let native: Vec<_> = known.map(|code| NativeFrame { code: Some(code), end: None }).collect();
                let python: Vec<_> = frames.iter().collect();
                let frames = Frames {
                    in_python: self.has_python_frames,
                    python: &python,
                    native: &native,
                    is_cut: false,
                };
                self.subjects.insert(row, Subject::Stack(common.stacks.intern(&mut self.python, &frames)));
            }
            Record::FileRow { row, path } => drop(self.subjects.insert(row, Subject::File(text(path)))),
            Record::CallRow { row, code, offset } => {
                let stacks = &mut common.stacks;
                let subject = match offset {
                    WHOLE_FUNCTION => self.python.function(&mut stacks.builder, code).map(Subject::Function),
                    _ => self
                        .python
                        .call_site(&mut stacks.builder, &mut stacks.sources, code, offset as u32)
                        .map(Subject::Site),
                };
                self.subjects.extend(subject.map(|subject| (row, subject)));
            }
        }
    }

    fn stack(
        &mut self,
        common: &mut Common,
        python: &[Frame],
        registers: Registers,
        stack: &[u64],
        stack_bytes: u64,
    ) -> Option<StackId> {
        let native = common.unwinder.unwind(&self.space, registers, stack);
        let is_cut = stack_bytes > 8 * stack.len() as u64 + 8 || native.len() == MOST_FRAMES;
        common.stacks.intern(
            &mut self.python,
            &Frames { in_python: self.has_python_frames, python, native: &native, is_cut },
        )
    }

    fn sample(
        &mut self,
        head: SampleHead,
        stack: Option<StackId>,
        region: Option<RegionId>,
        common: &mut Common,
    ) {
        // No tick's worth of CPU time is this long, so the program has scribbled on the sample.
        const LONGEST_NS: u64 = 3600 * 1_000_000_000;
        if head.cpu_ns > LONGEST_NS {
            return;
        }
        let thread = self.thread_row(head.tid, common);
        let cost = Cost::sampled(1, head.cpu_ns / 1000 * 1000);
        let when = common.now_ns.saturating_sub(head.cpu_ns)..common.now_ns;
        common.stacks.builder.add_at(Activity { thread, stack, region, cost }, when);
        common.clocks[self.process as usize].sampled_ns += cost[Metric::Cpu];
        if head.is_first {
            *common.first_sample_deficits.entry((thread, stack, region)).or_default() +=
                common.tick_ns.saturating_sub(head.cpu_ns);
        }
        if let Some(region) = region {
            let deepest = common.region_stack_bytes.entry(region).or_default();
            *deepest = head.stack_bytes.max(*deepest);
        }
        common.unreadable_python_samples += u64::from(head.python_unreadable);
        self.subjects.extend(head.fill_row.map(|row| (row, Subject::Stack(stack))));
    }

    fn thread_row(&mut self, tid: u32, common: &mut Common) -> ThreadId {
        let has_own_row =
            self.thread_rows.len() < MOST_THREAD_ROWS || self.thread_rows.contains_key(&Some(tid));
        let tid = has_own_row.then_some(tid);
        *self.thread_rows.entry(tid).or_insert_with(|| {
            let name = match tid {
                Some(tid) => self.threads.get(&tid).map(|thread| thread.name.clone()).unwrap_or_default(),
                None => "other threads".to_owned(),
            };
            let threads = &mut common.stacks.builder.profile.threads;
            threads.push(Thread { process: self.process, tid, name });
            threads.len() as ThreadId - 1
        })
    }
}

impl Common {
    fn note_interpreter(&mut self, python: Symbols) {
        if python.code_type != 0 && !python.is_supported {
            self.unsupported_python = Some(python);
        }
    }
}
