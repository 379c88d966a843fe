//! What the readers share: telling what kind of code a name and a file stand for, and keeping threads apart.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Fault, MAX_NAMES, MAX_STACKS, within};
use crate::analysis::select::sum_cpu;
use crate::model::{
    Function, Home, Label, LabelSetId, Language, Process, ProcessId, Profile, ProfileBuilder, Site, SiteId,
    StackId, Track, TrackId,
};

/// The function for a name and a file. These formats do not record the language, so the file decides.
pub fn function(name: &str, file: Option<&str>, line: Option<u32>) -> Function {
    let file = file.filter(|file| !file.is_empty());
    let (language, home) = match file {
        Some("~" | "<built-in>") => return builtin(name),
        Some(file) if Language::of_file(file) == Language::Python => (Language::Python, python_home(file)),
        Some(file) if is_system_binary(file) => (Language::Native, Home::System),
        None if name.starts_with('[') && name.ends_with(']') => (Language::Native, Home::Marker),
        _ => (Language::Native, Home::Program),
    };
    let (name, file) = (name.to_owned(), file.map(str::to_owned));
    Function { name, file, line: line.filter(|&line| line > 0), language, home, ..Function::default() }
}

fn builtin(name: &str) -> Function {
    Function { name: name.to_owned(), home: Home::Standard, ..Function::default() }
}

/// Other tools also write Windows paths, and paths that start at the package.
fn python_home(file: &str) -> Home {
    let file = file.replace('\\', "/");
    match Home::package_of(&file) {
        Some(package) => package,
        None if file.starts_with("numpy/") => Home::Package("numpy".to_owned()),
        None if file.starts_with("<frozen ") || file.contains("/lib/python3") => Home::Standard,
        None => Home::Program,
    }
}

fn is_system_binary(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file);
    ["libc.so", "libc-", "libm.so", "libpthread", "ld-linux", "libstdc++", "libpython", "python3"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// A process and a thread, as far as a file names them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub pid: Option<u32>,
    pub host: Option<String>,
    pub rank: Option<u32>,
    pub command: Option<String>,
    pub tid: Option<u32>,
    pub thread: String,
}

impl Owner {
    /// Takes in a frame that stands for a process or a thread: `process 12:"python s.py"` and
    /// `thread (13): MainThread` from py-spy, or `tid:13` from Python's own sampler.
    pub fn absorb(&mut self, frame: &str) -> bool {
        if let Some((pid, command)) = frame.strip_prefix("process ").and_then(|rest| rest.split_once(":\""))
            && let Ok(pid) = pid.parse()
        {
            self.pid = Some(pid);
            self.command = Some(command.strip_suffix('"').unwrap_or(command).to_owned());
        } else if let Some((tid, name)) = frame.strip_prefix("thread (").and_then(|rest| rest.split_once(')'))
            && (tid.starts_with("0x") || tid.parse::<u64>().is_ok())
        {
            self.tid = tid.parse().ok();
            let name = name.trim_start_matches(':').trim();
            self.thread = if name.is_empty() && self.tid.is_none() { tid } else { name }.to_owned();
        } else if let Some(Ok(tid)) = frame.strip_prefix("tid:").map(str::parse) {
            self.tid = Some(tid);
        } else {
            return false;
        }
        true
    }
}

/// A profile under construction that refuses to outgrow the limits.
#[derive(Default)]
pub struct Tables {
    pub builder: ProfileBuilder,
    /// By owners without a thread or a command.
    processes: FxHashMap<Owner, ProcessId>,
    threads: FxHashMap<(ProcessId, Option<u32>, String), TrackId>,
}

impl Tables {
    pub fn site(&mut self, function: Function, line: Option<u32>) -> Result<SiteId, Fault> {
        let function = self.builder.function(function);
        let site =
            self.builder.site(Site { function, line: line.filter(|&line| line > 0), ..Site::default() });
        within(self.builder.profile.sites.len(), MAX_NAMES, "distinct frames")?;
        Ok(site)
    }

    /// For a file that knows where functions begin, and not which line ran. A module begins where its first function may.
    pub fn whole_function(&mut self, function: Function) -> Result<SiteId, Fault> {
        let line = function.line.filter(|_| function.name != "<module>");
        self.site(function, line)
    }

    pub fn push(&mut self, caller: Option<StackId>, site: SiteId) -> Result<StackId, Fault> {
        let stack = self.builder.push(caller, site);
        within(self.builder.profile.stacks.len(), MAX_STACKS, "nodes in its call tree")?;
        Ok(stack)
    }

    pub fn process(&mut self, owner: &Owner) -> Result<ProcessId, Fault> {
        let processes = &mut self.builder.profile.processes;
        let (pid, rank) = (owner.pid, owner.rank);
        let key = Owner { pid, rank, host: owner.host.clone(), ..Owner::default() };
        let process = *self.processes.entry(key).or_insert_with(|| {
            processes.push(Process { pid, rank, host: owner.host.clone(), ..Process::default() });
            processes.len() as ProcessId - 1
        });
        if let Some(command) = &owner.command {
            processes[process as usize].command = command.split(' ').map(str::to_owned).collect();
        }
        within(processes.len(), MAX_NAMES, "processes")?;
        Ok(process)
    }

    pub fn thread(&mut self, owner: Owner) -> Result<TrackId, Fault> {
        let process = self.process(&owner)?;
        let threads = &mut self.builder.profile.tracks;
        let thread = *self.threads.entry((process, owner.tid, owner.thread)).or_insert_with_key(|key| {
            threads.push(Track { process, tid: key.1, name: key.2.clone(), ..Track::default() });
            threads.len() as TrackId - 1
        });
        within(threads.len(), MAX_NAMES, "threads")?;
        Ok(thread)
    }

    /// By key.
    pub fn labels(&mut self, names: BTreeMap<String, String>) -> Result<Option<LabelSetId>, Fault> {
        let ids =
            names.into_iter().map(|(key, name)| self.builder.label(Label::new(&key, name, None))).collect();
        within(self.builder.profile.labels.len(), MAX_NAMES, "labels")?;
        Ok(self.builder.label_set(ids))
    }

    /// The profile, with the totals that a recording takes from the kernel summed from its samples.
    pub fn finish(self) -> Profile {
        let mut profile = self.builder.finish();
        sum_cpu(&mut profile);
        profile
    }
}
