//! What a blocked thread waits for: the system call, and the primitive through which the user's line came to it.

use crate::analysis::billing::signs::{is_runtime_library, is_wrapper, library};
use crate::analysis::libraries::Kind;
use crate::model::{Blocker, Flow, Function, Home, Language, Profile, SiteId, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Whoever comes to a server, or an event loop's next task.
    Request,
    /// The next step of a task, in a runtime whose tasks are not followed.
    UnseenTasks(&'static str),
    /// A queue, a channel or a condition. Only the shape of the stacks tells a job from a pool's connection.
    NextItem,
    /// The same, from another process.
    Message,
    /// The end of a queue's jobs.
    Backlog,
    /// A `threading.Event`.
    Flag,
    Lock,
    Gil,
    /// The start or the end of a thread.
    Join,
    /// Something else that a thread or a child brings about, such as a future, or the end of a library's call.
    Outcome,
    Timer,
    /// The next event, in a loop that listens for no connections.
    Epoll,
    Transfer,
    Other,
}

/// Calls that last as long as a service does, and whose own waits are on no listening socket: by file and function.
const SERVING: [(&str, &str); 7] = [
    ("/socketserver.py", "BaseServer.serve_forever"),
    ("/tkinter/__init__.py", "Misc.mainloop"),
    ("/gunicorn/arbiter.py", "Arbiter.run"),
    ("/uvicorn/supervisors/multiprocess.py", "Multiprocess.run"),
    ("/uvicorn/supervisors/basereload.py", "BaseReload.run"),
    ("/werkzeug/_reloader.py", "run_with_reloader"),
    ("/grpc/_server.py", "_Server.wait_for_termination"),
];

const PYTHON_PRIMITIVES: [(&str, Cause); 7] = [
    ("Queue.get", Cause::NextItem),
    ("Queue.join", Cause::Backlog),
    ("Condition.wait", Cause::NextItem),
    ("Condition.wait_for", Cause::NextItem),
    ("Event.wait", Cause::Flag),
    ("Thread.join", Cause::Join),
    ("Thread.start", Cause::Join),
];
const BETWEEN_PROCESSES: [&str; 4] =
    ["Queue.get", "SimpleQueue.get", "_ConnectionBase.recv", "_ConnectionBase.recv_bytes"];
/// Parts of the names in libc, C++ and Rust. The kernel sees a futex in each.
const NATIVE_PRIMITIVES: [(&[&str], Cause); 4] = [
    (&["mutex_lock", "mutex::lock", "Mutex::lock", "lock_contended", "rwlock"], Cause::Lock),
    (&["pthread_join", "clockjoin", "::join"], Cause::Join),
    (&["Barrier", "__assoc_"], Cause::Outcome),
    (
        &["pthread_cond", "condition_variable", "Condvar", "sem_wait", "sem_timedwait", "::recv"],
        Cause::NextItem,
    ),
];
/// These start a thread or a process, or stand between two of the user's functions, and hand out no work.
const STARTERS: [&str; 6] = [
    "/threading.py",
    "/multiprocessing/process.py",
    "/multiprocessing/spawn.py",
    "/contextlib.py",
    "/runpy.py",
    "<frozen runpy>",
];
const EXECUTORS: [&str; 2] = ["/concurrent/futures/thread.py", "/multiprocessing/pool.py"];

/// A waiting stack, cut at the user's innermost line. Frames are innermost first.
pub struct Frames<'a> {
    expression: &'a str,
    /// Of each of the user's frames.
    flows: Vec<Option<Flow>>,
    all: Vec<&'a Function>,
    /// How many are below that line, and how many below the program's own code, which `--own` does not change.
    below: usize,
    installed: usize,
}

impl<'a> Frames<'a> {
    /// `recorded` has the profile's functions with the homes that they were saved with.
    pub fn of(profile: &'a Profile, recorded: &[Function], stack: StackId) -> Self {
        let sites: Vec<_> = profile.frames(Some(stack)).collect();
        let all: Vec<_> = sites.iter().map(|&site| profile.function_of(site)).collect();
        let below = all.iter().take_while(|function| !function.is_yours()).count();
        let is_installed = |&&site: &&SiteId| !recorded[profile.function_id(site) as usize].is_yours();
        let expression =
            sites.get(below).and_then(|&site| profile.sites[site as usize].expression.as_deref());
        let installed = sites.iter().take_while(is_installed).count();
        let yours = sites.iter().filter(|&&site| profile.function_of(site).is_yours());
        let flows = yours.map(|&site| profile.sites[site as usize].flow).collect();
        Self { expression: expression.unwrap_or_default(), flows, all, below, installed }
    }

    fn below(&self) -> impl DoubleEndedIterator<Item = &'a Function> {
        self.all[..self.below].iter().copied()
    }

    /// The frames by which a library called the user's code.
    fn dispatchers(&self) -> impl Iterator<Item = &'a Function> {
        self.all[self.below..].iter().copied().filter(|function| {
            let is_library = library(function).is_some_and(|name| name != "tare")
                || function.home == Home::Standard && function.language == Language::Python;
            let only_starts = is_wrapper(function) || STARTERS.iter().any(|file| function.is_in(file));
            is_library && !function.is_yours() && !only_starts
        })
    }

    /// Whether a library called the user's code, as it does for a request or a job.
    pub fn is_dispatched(&self) -> bool {
        self.dispatchers().next().is_some()
    }

    /// Whether a queue here may be where the thread's jobs come from. That takes a loop of the user's own. An executor's
    /// job may loop over its items too, so there it takes one with no set end.
    pub fn may_take_jobs(&self) -> bool {
        let has = |flow| self.flows.contains(&Some(flow));
        match () {
            _ if self.flows.first() == Some(&Some(Flow::Borrows)) => false,
            _ if self.is_dispatched() => {
                has(Flow::While) && self.dispatchers().all(|it| EXECUTORS.iter().any(|file| it.is_in(file)))
            }
            _ => self.flows.iter().any(|&flow| flow != Some(Flow::Once)),
        }
    }

    /// Whether the line is known to stand in a worker's loop itself, and to give nothing back.
    pub fn is_in_open_loop(&self) -> bool {
        self.flows.first() == Some(&Some(Flow::While))
    }

    /// Whether it lies in a call that was handed to an executor.
    pub fn is_in_job(&self) -> bool {
        self.below().any(|it| it.name == "_WorkItem.run" && it.is_in(EXECUTORS[0]))
    }

    /// For files that do not say: libc's functions have the names of their system calls.
    pub fn likely_blocker(&self) -> Blocker {
        const CALLS: [(&[&str], Blocker); 6] = [
            (&["sleep", "pause", "sigsuspend"], Blocker::Timer),
            (
                &["futex", "sem_wait", "pthread_", "barrier", ".wait", ".join(", ".result(", ".acquire("],
                Blocker::Futex,
            ),
            (&["wait4", "waitid", "waitpid"], Blocker::Child),
            (&["accept"], Blocker::Listener),
            (&["epoll_"], Blocker::Epoll),
            (&["pread", "pwrite", "fsync", "fdatasync", "connect"], Blocker::Transfer),
        ];
        let names = self.below().take(4).map(|function| function.name.as_str());
        let mut names = names.chain((self.below == 0).then_some(self.expression));
        let named = |name: &str| CALLS.iter().find(|(parts, _)| parts.iter().any(|part| name.contains(part)));
        names.find_map(named).map_or(Blocker::Other, |call| call.1)
    }

    pub fn cause(&self, on: Blocker, has_tasks: bool) -> Cause {
        let first_library = self.below().rfind(|it| !is_runtime_library(it) && it.home != Home::Marker);
        let runtime = first_library.and_then(|function| Kind::Tasks.library_of(function)).map(|it| it.name);
        let is_serving =
            |it: &&Function| SERVING.iter().any(|&(file, name)| it.name == name && it.is_in(file));
        let is_for_result = |it: &Function| it.name.ends_with("run_until_complete");
        let is_in_python = self.all.get(self.below).is_some_and(|it| it.language == Language::Python);
        let is_polling = matches!(on, Blocker::Epoll | Blocker::Listener);
        // The outermost, which is the one that the line calls.
        let python = self.below().rfind(|function| function.language == Language::Python);
        let is_message = python.is_some_and(|function| {
            let is_multiprocessing =
                function.file.as_deref().is_some_and(|it| it.contains("/multiprocessing/"));
            is_multiprocessing && BETWEEN_PROCESSES.contains(&function.name.as_str())
        });
        if let Some(runtime) = runtime.filter(|_| is_polling || on.is_futex()) {
            return Cause::UnseenTasks(runtime);
        }
        if let Some(hub) = self.resting_hub().filter(|_| is_polling || on == Blocker::Timer) {
            // A release of greenlet whose layout is unknown shows no tasks.
            return if has_tasks { Cause::Request } else { Cause::UnseenTasks(hub) };
        }
        match on {
            Blocker::Listener => Cause::Request,
            _ if self.all[..self.installed].iter().any(is_serving) => Cause::Request,
            // Its tasks say what the loop waits for. Without any, it may have been started for one result.
            _ if self.is_loop_at_rest(is_polling) && (has_tasks || !self.below().any(is_for_result)) => {
                Cause::Request
            }
            _ if is_message => Cause::Message,
            Blocker::Futex | Blocker::TimedFutex if !is_in_python => self.native_primitive(),
            Blocker::Futex | Blocker::TimedFutex if first_library.is_some() => Cause::Outcome,
            Blocker::Futex | Blocker::TimedFutex => self.python_primitive(python),
            Blocker::Child | Blocker::Pipes | Blocker::Tasks => Cause::Outcome,
            Blocker::Timer => Cause::Timer,
            // Python's clients use a selector to wait for one reply.
            Blocker::Epoll if is_in_python && first_library.is_some() => Cause::Other,
            Blocker::Epoll => Cause::Epoll,
            Blocker::Transfer => Cause::Transfer,
            Blocker::Other => Cause::Other,
        }
    }

    /// The library whose hub this is, unless it has called back into other code.
    fn resting_hub(&self) -> Option<&'static str> {
        let python = self.all.iter().filter(|function| function.language == Language::Python);
        let mut own = python.map_while(|function| Some((function, Kind::Hub.library_of(function)?)));
        own.find(|(function, _)| function.name.ends_with("Hub.run")).map(|(_, library)| library.name)
    }

    fn is_loop_at_rest(&self, is_polling: bool) -> bool {
        let is_uvloop = |it: &&Function| matches!(&it.home, Home::Package(name) if name == "uvloop");
        let mut python = self.all.iter().filter(|function| function.language == Language::Python);
        let is_selecting = python.next().is_some_and(|function| function.is_in("/selectors.py"));
        is_selecting && python.next().is_some_and(|function| function.name == "BaseEventLoop._run_once")
            || is_polling && self.all[..self.installed].iter().any(is_uvloop)
    }

    fn python_primitive(&self, called: Option<&Function>) -> Cause {
        let Some(called) = called else {
            // A stripped interpreter shows no frame for a built-in method.
            let is_get =
                self.expression.contains(".get(") || self.below().any(|it| it.name.contains("SimpleQueue"));
            return if is_get { Cause::NextItem } else { Cause::Lock };
        };
        PYTHON_PRIMITIVES
            .iter()
            .find(|primitive| primitive.0 == called.name)
            .map_or(Cause::Outcome, |it| it.1)
    }

    fn native_primitive(&self) -> Cause {
        let named = |function: &Function| {
            NATIVE_PRIMITIVES.iter().find(|(parts, _)| parts.iter().any(|part| function.name.contains(part)))
        };
        let found = (0..self.below).rev().find_map(|at| Some((at, named(self.all[at])?.1)));
        let Some((at, cause)) = found else { return Cause::Outcome };
        // A library that uses a condition does so to finish the call that the line made.
        let is_direct = |caller: &&Function| is_runtime_library(caller) || caller.home == self.all[at].home;
        if self.all[at + 1..self.below].iter().all(is_direct) { cause } else { Cause::Outcome }
    }
}
