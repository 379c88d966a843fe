//! Keeps up with the names of one process's threads, with its role, and with its notebook cells and templates.

pub mod objects;

use std::time::{Duration, SystemTime};

use procfs::process::Stat;
use rustc_hash::{FxHashMap, FxHashSet};
use tare_sys::proc::{ProcFile, is_fork, stat};
use tare_wire::python::Interpreter;

use self::objects::Objects;
use crate::command::{FORK_SERVER, WORKER, helper_role};
use crate::event::{CodeEvent, Description, ImageEvent};
use crate::observe::threads::Observation;
use crate::text;
use tare_symbols::code::Template;

/// Names are mostly given just after a start, so the pauses between readings double from the first to the second.
const PAUSES_NS: [u64; 2] = [4_000_000, 500_000_000];
/// Later they are one part in this many of the thread's age, up to the longest.
const AGE_PARTS: u64 = 8;
const LONGEST_PAUSE_NS: u64 = 5_000_000_000;
const AWAITED_NS: u64 = 40_000_000;
/// What `threading` calls it.
const MAIN_THREAD: &str = "MainThread";
const LONGEST_TITLE: usize = 120;

#[derive(Default)]
pub struct Naming {
    pid: u32,
    parent_pid: Option<u32>,
    started: Option<SystemTime>,
    threads: FxHashMap<u32, Named>,
    pub objects: Objects,
    /// The command's first word, which a title replaces.
    program: String,
    /// What the command and the manner of its start say.
    first_role: Option<&'static str>,
    role: Option<String>,
    cells: FxHashSet<String>,
}

#[derive(Default)]
struct Named {
    name: String,
    /// The name is Python's.
    is_given: bool,
    inner_id: u32,
    born_ns: u64,
    due_ns: u64,
    seen_ns: u64,
    has_run: bool,
}

impl Naming {
    pub fn new(pid: u32, description: &Description) -> Self {
        let stat = stat(pid);
        let is_before_exec = stat.as_ref().is_some_and(is_fork);
        let is_forked = is_before_exec && (description.earlier_cpu_ns.is_none() || description.is_descendant);
        let first_role = match helper_role(&description.command) {
            Some(FORK_SERVER | WORKER) if is_forked => Some(WORKER),
            _ if is_forked => Some("forked"),
            role => role,
        };
        let program = description.command.first().cloned().unwrap_or_default();
        Self {
            pid,
            parent_pid: stat.as_ref().map(|stat| stat.ppid as u32),
            started: stat.and_then(start_of_program),
            program,
            first_role,
            role: first_role.map(str::to_owned),
            ..Self::default()
        }
    }

    pub fn introduction(&self) -> impl Iterator<Item = ImageEvent> {
        let role = ImageEvent::Role(self.role.clone());
        let started = self.started.map(|moment| ImageEvent::Code(CodeEvent::Started(moment)));
        [self.parent_pid.map(ImageEvent::Parent), started, Some(role)].into_iter().flatten()
    }

    pub fn poll(
        &mut self,
        python: Option<Interpreter>,
        observations: &[Observation],
        now_ns: u64,
        send: &mut impl FnMut(ImageEvent),
    ) {
        let mut due = Vec::new();
        for observation in observations {
            let tid = observation.tid;
            let new = || Named {
                inner_id: observation.inner_id,
                born_ns: now_ns,
                has_run: true,
                ..Named::default()
            };
            let thread = self.threads.entry(tid).or_insert_with(new);
            thread.seen_ns = now_ns;
            thread.has_run |= observation.is_running || observation.has_moved;
            let age_ns = now_ns - thread.born_ns;
            // Python knows a thread only once that has had the GIL, and a short one is gone soon after.
            let is_awaited = python.is_some() && !thread.is_given && tid != self.pid && age_ns < AWAITED_NS;
            // An old thread that sleeps on is hardly ever renamed, and there may be thousands.
            if now_ns >= thread.due_ns && (thread.has_run || age_ns < PAUSES_NS[1] / 4)
                || is_awaited && thread.has_run
            {
                let longest_ns = (age_ns / AGE_PARTS).clamp(PAUSES_NS[1], LONGEST_PAUSE_NS);
                (thread.due_ns, thread.has_run) = (now_ns + age_ns.clamp(PAUSES_NS[0], longest_ns), false);
                due.push((tid, observation.inner_id));
            }
        }
        if self.threads.len() > observations.len() {
            let ended = self.threads.extract_if(|_, thread| thread.seen_ns != now_ns);
            ended.for_each(|(_, thread)| self.objects.forget_thread(thread.inner_id));
        }

        let pid = self.pid;
        let mut inquiry = python.map(|python| self.objects.inquire(python, pid));
        for (tid, inner_id) in due {
            let Some(kernel_name) = kernel_name(pid, tid) else { continue };
            let is_main = tid == pid;
            if is_main {
                let given = || inquiry.as_mut().filter(|_| self.first_role.is_some())?.process_name();
                if let Some(role) = title(pid, &self.program).or_else(given)
                    && self.role.replace(role.clone()).as_ref() != Some(&role)
                {
                    send(ImageEvent::Role(Some(role)));
                }
            }
            let Some(thread) = self.threads.get_mut(&tid) else { continue };
            // A thread that is alone is not worth a search through the program's modules.
            let given =
                inquiry.as_mut().filter(|_| observations.len() > 1).and_then(|it| it.thread_name(inner_id));
            let was_given = thread.is_given;
            thread.is_given |= given.is_some();
            let name = match given {
                Some(name) => name,
                // Python forgets a thread just before it ends.
                None if was_given => continue,
                None if is_main && python.is_some() => MAIN_THREAD.to_owned(),
                None => kernel_name,
            };
            if name != thread.name {
                thread.name.clone_from(&name);
                send(ImageEvent::ThreadNamed { tid, name });
            }
        }
    }

    /// Sends an event, after what the process knows of it.
    pub fn pass_on(
        &mut self,
        python: Option<Interpreter>,
        mut event: ImageEvent,
        mut send: impl FnMut(ImageEvent),
    ) {
        if let ImageEvent::Code(CodeEvent::Object { key, code }) = &mut event {
            code.template = python.and_then(|python| Template::read(python, self.pid, *key, code));
            self.cell(python, &code.file).into_iter().for_each(&mut send);
        }
        send(event);
    }

    fn cell(&mut self, python: Option<Interpreter>, file: &str) -> Option<ImageEvent> {
        let is_cell = file.starts_with("<ipython-input-")
            || file.contains("/ipykernel_") && !file.contains("-packages/");
        if !is_cell || !self.cells.insert(file.to_owned()) {
            return None;
        }
        let mut inquiry = self.objects.inquire(python?, self.pid);
        let in_name = || file.strip_prefix("<ipython-input-")?.split('-').next()?.parse().ok();
        let number = in_name().or_else(|| inquiry.cell_number(file));
        Some(ImageEvent::Code(CodeEvent::Cell {
            file: file.to_owned(),
            number,
            text: inquiry.cached_source(file),
        }))
    }
}

fn start_of_program(own: Stat) -> Option<SystemTime> {
    const MOST_FORKS: usize = 16;
    let lineage = std::iter::successors(Some(own), |it| is_fork(it).then(|| stat(it.ppid as u32))?);
    let ticks = lineage.take(MOST_FORKS).find(|it| !is_fork(it))?.starttime;
    // The kernel rounds down to its tick, in which no interpreter gets as far as a file of the user's.
    let since_boot = Duration::from_secs_f64((ticks + 1) as f64 / procfs::ticks_per_second() as f64);
    let uptime = Duration::from_nanos(crate::clock::clock_ns(libc::CLOCK_BOOTTIME)?);
    (SystemTime::now() + since_boot).checked_sub(uptime)
}

fn kernel_name(pid: u32, tid: u32) -> Option<String> {
    let name = read(format!("/proc/{pid}/task/{tid}/comm"))?;
    Some(name.trim_end_matches('\n').to_owned())
}

/// What the program wrote over its command line, for `ps` to show.
fn title(pid: u32, program: &str) -> Option<String> {
    let command = read(format!("/proc/{pid}/cmdline"))?;
    let first = command.split('\0').next()?;
    let is_title = !first.trim().is_empty() && !program.is_empty() && !program.starts_with(first);
    is_title.then(|| first.trim().chars().take(LONGEST_TITLE).collect())
}

fn read(path: String) -> Option<String> {
    ProcFile::open(path).ok()?.read(&mut [0; 512]).ok().map(text)
}
