//! Learns from outside what an agent would tell of its process: what it is, and which threads it has.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use tare_sys::memory::Live;
use tare_wire::memory::Memory;
use tare_wire::python::Interpreter;
use tare_wire::session::RANK_VARIABLES;
use tare_wire::shared::{MAX_THREADS, Shortfall};

use crate::event::{Description, ImageEvent};
use crate::reader::target::Target;
use crate::reader::thread::ThreadWatch;
use crate::reader::usage::field_bytes;
use crate::reader::{Outbox, decode};
use crate::source::attach::ThreadSampler;
use crate::source::attach::family::{ids_in, stat};
use tare_symbols::native::interpreter;

/// A program may load its interpreter at any time. The pauses between searches grow from the first to the second.
const SEARCH_PAUSES_NS: [u64; 2] = [20_000_000, 1_000_000_000];

pub struct Process {
    /// The place of the random bytes that the kernel gives each program, and the first of them. An exec changes both.
    token: Option<(u64, u64)>,
    /// Whether its ids differ from tare's.
    is_nested: bool,
    pub threads: FxHashMap<u32, Sampled>,
    free_slots: Vec<usize>,
    /// How many threads the last look saw.
    pub sighted: usize,
    pub is_roster_stale: bool,
    began_ns: u64,
    is_descendant: bool,
    earlier_cpu_ns: Option<u64>,
    /// When to search for an interpreter again. Missing once it has one.
    next_search_ns: Option<u64>,
}

pub struct Sampled {
    slot: usize,
    pub sampler: ThreadSampler,
    pub was_running: bool,
}

/// The id of a thread or a process in its own PID namespace, if that is not tare's.
fn inner_id(id: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{id}/status")).ok()?;
    let status = decode::text(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    ids.split_whitespace().skip(1).last()?.parse().ok()
}

fn token(pid: u32) -> Option<(u64, u64)> {
    let vector = std::fs::read(format!("/proc/{pid}/auxv")).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes)).collect();
    let address = words.as_chunks().0.iter().find(|[key, _]| *key == libc::AT_RANDOM)?[1].next_multiple_of(8);
    Some((address, Live(pid).word(address)?))
}

impl Process {
    /// `has_run` says whether it ran before the recording began.
    pub fn new(pid: u32, now_ns: u64, has_run: bool, is_descendant: bool) -> Self {
        Self {
            token: token(pid),
            is_nested: inner_id(pid).is_some(),
            threads: FxHashMap::default(),
            free_slots: Vec::new(),
            sighted: 0,
            is_roster_stale: true,
            began_ns: now_ns,
            is_descendant,
            earlier_cpu_ns: crate::process_cpu_ns(pid).filter(|_| has_run),
            next_search_ns: Some(now_ns + SEARCH_PAUSES_NS[0]),
        }
    }

    /// A 32-bit program has no token, and neither has one that tare may not read.
    pub fn can_be_sampled(&self) -> bool {
        self.token.is_some()
    }

    pub fn has_executed(&self, pid: u32) -> bool {
        let has_changed = self.token.is_none_or(|(address, word)| Live(pid).word(address) != Some(word));
        // Without a token it is ending, or it has become a program that tare may not read.
        has_changed && token(pid).is_some_and(|now| Some(now) != self.token)
    }
}

/// Its root folder, if paths mean other files to it than to tare.
fn other_root(pid: u32) -> Option<Arc<File>> {
    let identity = |path: String| std::fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let differs = |part| identity(format!("/proc/{pid}/{part}")) != identity(format!("/proc/self/{part}"));
    (differs("root") || differs("ns/mnt"))
        .then(|| File::open(format!("/proc/{pid}/root")).ok().map(Arc::new))?
}

/// What a fork may have in common with its parent. The kernel's proportional figures soon take its place.
pub fn inherited_bytes(pid: u32) -> u64 {
    let is_fork = stat(pid).is_some_and(|stat| stat.flags & libc::PF_FORKNOEXEC as u32 != 0);
    let status = is_fork.then(|| std::fs::read(format!("/proc/{pid}/status")).ok()).flatten();
    status.and_then(|status| field_bytes(&status, "RssAnon:")).unwrap_or(0)
}

fn rank(pid: u32) -> Option<u32> {
    let environment = decode::text(&std::fs::read(format!("/proc/{pid}/environ")).ok()?);
    RANK_VARIABLES.into_iter().find_map(|name| {
        let mut variables = environment.split('\0').filter_map(|variable| variable.split_once('='));
        variables.find(|variable| variable.0.as_bytes() == name.to_bytes())?.1.parse().ok()
    })
}

impl Target {
    pub(super) fn introduce(&mut self, outbox: &mut Outbox) {
        let (pid, Some(process)) = (self.pid, &self.attached) else { return };
        let mut python = interpreter::symbols(pid, &mut Live(pid));
        python.is_supported = Interpreter::inspect(python, &mut Live(pid)).is_some();
        let inner_pid = inner_id(pid);
        let description = Description {
            command: decode::words(&std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()),
            folder: std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default(),
            rank: rank(pid),
            python,
            earlier_cpu_ns: process.earlier_cpu_ns,
            is_descendant: process.is_descendant,
            root: other_root(pid),
            inner_pid,
        };
        self.describe(Box::new(description), outbox);
        self.waits.python = self.waits.python.map(|python| python.in_process(inner_pid.unwrap_or(pid)));
        outbox.send(self.image, ImageEvent::Mapped);
    }

    pub(super) fn look_for_python(&mut self, now_ns: u64, outbox: &mut Outbox) {
        let Some(process) = self.attached.as_mut().filter(|_| self.waits.python.is_none()) else { return };
        if self.has_run && process.next_search_ns.is_some_and(|due_ns| now_ns >= due_ns) {
            let [shortest_ns, longest_ns] = SEARCH_PAUSES_NS;
            process.next_search_ns =
                Some(now_ns + (2 * now_ns.saturating_sub(process.began_ns)).clamp(shortest_ns, longest_ns));
            if interpreter::symbols(self.pid, &mut Live(self.pid)).code_type != 0 {
                process.next_search_ns = None;
                self.introduce(outbox);
            }
        }
    }

    /// Keeps the list of threads, as an agent would. `has_run` says whether new ones ran before this image was followed.
    /// Returns those that have ended.
    pub(super) fn list_threads(&mut self, has_run: bool) -> Vec<Sampled> {
        let (shared, Some(process)) = (self.mapping.view().shared, &mut self.attached) else {
            return Vec::new();
        };
        let mut ended = Vec::new();
        let tids = ids_in(&format!("/proc/{}/task", self.pid));
        for (tid, thread) in process.threads.extract_if(|tid, _| !tids.contains(tid)) {
            shared.threads[thread.slot].tid.store(0, Relaxed);
            process.free_slots.push(thread.slot);
            self.waits.inner_ids.remove(&tid);
            ended.push(thread);
        }
        let mut new: Vec<u32> = tids.into_iter().filter(|tid| !process.threads.contains_key(tid)).collect();
        new.sort_unstable();
        for tid in new {
            let Some(index) =
                process.free_slots.pop().or(Some(process.threads.len())).filter(|&at| at < MAX_THREADS)
            else {
                shared.header.note(Shortfall::Threads);
                break;
            };
            let slot = &shared.threads[index];
            [&slot.stack_top, &slot.python_state].into_iter().for_each(|word| word.store(0, Relaxed));
            slot.tid.store(tid, Relaxed);
            shared.header.threads_used.fetch_max(index as u32 + 1, Relaxed);
            self.waits.inner_ids.extend(process.is_nested.then(|| Some((tid, inner_id(tid)?))).flatten());
            let ran_ns = has_run.then(|| ThreadWatch::open(self.pid, tid).counters()).flatten();
            let sampler =
                ThreadSampler::new(tid, self.waits.inner_id(tid), ran_ns.map(|counters| counters[0]));
            process.threads.insert(tid, Sampled { slot: index, sampler, was_running: false });
        }
        process.is_roster_stale = false;
        ended
    }
}
