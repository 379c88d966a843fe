//! Learns from outside what an agent would tell of its process: what it is, and which threads it has.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tare_symbols::native::interpreter;
use tare_sys::memory::Live;
use tare_sys::proc::{self, ProcFile, field_bytes};
use tare_wire::memory::Memory;
use tare_wire::python::Interpreter;
use tare_wire::session::RANK_VARIABLES;
use tare_wire::shared::MAX_THREADS;

use super::thread::ThreadSampler;
use crate::command::words;
use crate::event::Description;
use crate::text;

/// A program may load its interpreter at any time. The pauses between searches grow from the first to the second.
const SEARCH_PAUSES_NS: [u64; 2] = [20_000_000, 1_000_000_000];

pub struct Process {
    pid: u32,
    /// The place of the random bytes that the kernel gives each program, and the first of them. An exec changes both.
    token: Option<(u64, u64)>,
    /// Whether its ids differ from tare's.
    is_nested: bool,
    pub threads: BTreeMap<u32, Sampled>,
    pub has_too_many_threads: bool,
    /// How many threads the last poll saw.
    pub sighted: usize,
    pub is_list_stale: bool,
    began_ns: u64,
    pub is_descendant: bool,
    earlier_cpu_ns: Option<u64>,
    /// When to search for an interpreter again. Missing once it has one.
    next_search_ns: Option<u64>,
}

pub struct Sampled {
    /// What it is called in its own PID namespace.
    pub inner_id: u32,
    pub sampler: ThreadSampler,
    pub was_running: bool,
}

/// The id of a thread or a process in its own PID namespace, if that is not tare's.
fn inner_id(id: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{id}/status")).ok()?;
    let status = text(&status);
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
            pid,
            token: token(pid),
            is_nested: inner_id(pid).is_some(),
            threads: BTreeMap::new(),
            has_too_many_threads: false,
            sighted: 0,
            is_list_stale: true,
            began_ns: now_ns,
            is_descendant,
            earlier_cpu_ns: crate::clock::process_cpu_ns(pid).filter(|_| has_run),
            next_search_ns: Some(now_ns + SEARCH_PAUSES_NS[0]),
        }
    }

    /// A 32-bit program has no token, and neither has one that tare may not read.
    pub fn can_be_sampled(&self) -> bool {
        self.token.is_some()
    }

    pub fn has_executed(&self) -> bool {
        let pid = self.pid;
        let has_changed = self.token.is_none_or(|(address, word)| Live(pid).word(address) != Some(word));
        // Without a token it is ending, or it has become a program that tare may not read.
        has_changed && token(pid).is_some_and(|now| Some(now) != self.token)
    }

    pub fn description(&self) -> Description {
        let pid = self.pid;
        let mut python = interpreter::symbols(pid, &mut Live(pid));
        python.is_supported = Interpreter::inspect(python, &mut Live(pid)).is_some();
        Description {
            command: words(&std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()),
            folder: std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default(),
            rank: rank(pid),
            python,
            earlier_cpu_ns: self.earlier_cpu_ns,
            is_descendant: self.is_descendant,
            root: other_root(pid),
            inner_pid: inner_id(pid),
        }
    }

    /// Searches only now and then, and says yes only once.
    pub fn has_loaded_python(&mut self, now_ns: u64) -> bool {
        if self.next_search_ns.is_none_or(|due_ns| now_ns < due_ns) {
            return false;
        }
        let [shortest_ns, longest_ns] = SEARCH_PAUSES_NS;
        let pause_ns = (2 * now_ns.saturating_sub(self.began_ns)).clamp(shortest_ns, longest_ns);
        let has_it = interpreter::symbols(self.pid, &mut Live(self.pid)).code_type != 0;
        self.next_search_ns = (!has_it).then_some(now_ns + pause_ns);
        has_it
    }

    /// `has_run` says whether new threads ran before this image was followed. Returns those that have ended.
    pub fn list_threads(&mut self, has_run: bool) -> Vec<Sampled> {
        let folder = format!("/proc/{}/task", self.pid);
        let tids: FxHashSet<u32> = proc::threads(self.pid).collect();
        let gone: Vec<u32> = self.threads.keys().copied().filter(|tid| !tids.contains(tid)).collect();
        let ended = gone.iter().filter_map(|tid| self.threads.remove(tid)).collect();
        let mut new: Vec<u32> = tids.into_iter().filter(|tid| !self.threads.contains_key(tid)).collect();
        new.sort_unstable();
        let room = MAX_THREADS - self.threads.len();
        self.has_too_many_threads |= new.len() > room;
        for tid in new.into_iter().take(room) {
            let inner_id = self.is_nested.then(|| inner_id(tid)).flatten().unwrap_or(tid);
            let counters = || ProcFile::open(format!("{folder}/{tid}/schedstat")).ok()?.counters();
            let ran_ns = has_run.then(counters).flatten().map(|[ran_ns, ..]| ran_ns);
            let sampler = ThreadSampler::new(tid, inner_id, ran_ns);
            self.threads.insert(tid, Sampled { inner_id, sampler, was_running: false });
        }
        self.is_list_stale = false;
        ended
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
    let is_fork = proc::stat(pid).is_some_and(|stat| proc::is_fork(&stat));
    let status = is_fork.then(|| std::fs::read(format!("/proc/{pid}/status")).ok()).flatten();
    status.and_then(|status| field_bytes(&status, "RssAnon:")).unwrap_or(0)
}

fn rank(pid: u32) -> Option<u32> {
    let environment = text(&std::fs::read(format!("/proc/{pid}/environ")).ok()?);
    RANK_VARIABLES.into_iter().find_map(|name| {
        let mut variables = environment.split('\0').filter_map(|variable| variable.split_once('='));
        variables.find(|variable| variable.0.as_bytes() == name.to_bytes())?.1.parse().ok()
    })
}
