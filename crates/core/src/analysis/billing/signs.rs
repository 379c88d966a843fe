//! What a function's name and file say about it: its library, and what a thread in it waits for.

use crate::model::{Function, Home, Language};

/// What a stack shows below its innermost line of the user's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Signs(u8);

impl Signs {
    pub const SLEEP: Self = Self(1);
    /// For a lock, a condition or another thread.
    pub const THREAD: Self = Self(2);
    /// For a child to end.
    pub const CHILD: Self = Self(4);
    /// For the next item of a queue or a channel.
    pub const NEXT_ITEM: Self = Self(8);
    /// In a loop that serves whoever comes.
    pub const SERVING: Self = Self(16);
    /// For a disk, or for a connection.
    pub const TRANSFER: Self = Self(32);

    /// Inside an event loop, and for descriptors. With both, a loop has nothing to run.
    pub const LOOP: Self = Self(64);
    pub const POLL: Self = Self(128);

    pub fn has(self, sign: Self) -> bool {
        self.0 & sign.0 != 0
    }

    pub fn and(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub fn of(function: &Function) -> Self {
        let name = function.name.as_str();
        let last = name.rsplit(['.', ':']).next().unwrap_or(name).trim_start_matches('_');
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let is = |names: &[&str]| names.contains(&last);
        let is_server = name.ends_with("Server.run") || name.ends_with("Application.run");
        Self::chosen([
            (
                Self::SLEEP,
                is(&["nanosleep", "clock_nanosleep", "time_sleep", "pause", "sigsuspend"])
                    || name.ends_with("thread::sleep"),
            ),
            (
                Self::THREAD,
                has(&[
                    "futex",
                    "sem_wait",
                    "pthread_cond",
                    "pthread_join",
                    "barrier",
                    "Condition.wait",
                    "Thread.join",
                ]),
            ),
            (Self::CHILD, is(&["wait3", "wait4", "waitid", "waitpid", "system"])),
            (
                Self::NEXT_ITEM,
                has(&["Queue.get", "SimpleQueue_get"])
                    || name.contains("Receiver<") && last.starts_with("recv"),
            ),
            (
                Self::SERVING,
                is_server
                    || is(&[
                        "serve_forever",
                        "serve",
                        "run_app",
                        "mainloop",
                        "accept",
                        "accept4",
                        "wait_for_termination",
                    ]),
            ),
            (
                Self::TRANSFER,
                is(&["pread", "pread64", "pwrite", "pwrite64", "fsync", "fdatasync", "connect"]),
            ),
            (
                Self::LOOP,
                name == "BaseEventLoop._run_once"
                    || matches!(&function.home, Home::Package(package) if package == "uvloop"),
            ),
            (
                Self::POLL,
                is(&["epoll_wait", "epoll_pwait", "epoll_pwait2"]) || name.ends_with("Selector.select"),
            ),
        ])
    }

    /// A stripped interpreter shows no frame for a built-in method.
    pub fn of_call(expression: &str) -> Self {
        let has = |parts: &[&str]| parts.iter().any(|part| expression.contains(part));
        Self::chosen([
            (Self::SLEEP, has(&["sleep("])),
            (Self::THREAD, has(&[".join()", ".result(", ".acquire("])),
            (Self::NEXT_ITEM, has(&[".get()"])),
            (Self::SERVING, has(&[".run_forever("])),
        ])
    }

    fn chosen<const N: usize>(signs: [(Self, bool); N]) -> Self {
        signs.into_iter().filter(|sign| sign.1).fold(Self::default(), |all, sign| all.and(sign.0))
    }
}

fn file_name(function: &Function) -> &str {
    function.file.as_deref().and_then(|file| file.rsplit('/').next()).unwrap_or_default()
}

/// A function of a stripped binary, which is known by its address.
pub fn is_unnamed(function: &Function) -> bool {
    function.language == Language::Native && function.name.contains("+0x")
}

/// The libraries that every program and every other library calls.
pub fn is_runtime_library(function: &Function) -> bool {
    const STARTS: [&str; 9] =
        ["libc.", "libc-", "libm.", "libm-", "libpthread", "libstdc++", "libgcc_s", "ld-", "libpython"];
    let file = file_name(function);
    STARTS.iter().any(|start| file.starts_with(start))
        || file.contains("vdso")
        || function.home == Home::Standard
}

pub fn is_openmp(function: &Function) -> bool {
    ["libgomp", "libomp", "libiomp"].iter().any(|start| file_name(function).starts_with(start))
}

/// Whether it belongs to a library whose pool polls for work before it sleeps.
pub fn may_poll(function: &Function) -> bool {
    ["openblas", "onnxruntime", "libtbb"].iter().any(|library| file_name(function).contains(library))
}

/// Whether a pool's thread that is in this very function has found no work.
pub fn is_polling(function: &Function) -> bool {
    const PARTS: [&str; 6] =
        ["sched_yield", "SpinPause", "spin_loop", "thread_server", "WorkerLoop", "wait_until_cold"];
    PARTS.iter().any(|part| function.name.contains(part))
}

/// A decorator's inner function, like numba's dispatcher, says less than the one that it calls.
pub fn is_wrapper(function: &Function) -> bool {
    (function.name.contains("<locals>") || function.name == "Dispatcher_call") && !function.is_yours()
}

/// One word for all the parts of a library: `polars` also for `_polars_runtime_32`.
pub fn library(function: &Function) -> Option<String> {
    let file = function.file.as_deref().unwrap_or_default();
    let stem = |name: &str| name.trim_start_matches('_').split(['_', '-', '.']).next().map(str::to_owned);
    match Home::package_of(file).as_ref().unwrap_or(&function.home) {
        Home::Package(name) => stem(name),
        Home::Marker | Home::Generated => None,
        Home::Standard if file.contains("/concurrent/") || file.contains("/multiprocessing/") => {
            stem("pools")
        }
        _ if function.name.contains("rayon") => stem("rayon"),
        _ if function.language == Language::Python || is_runtime_library(function) || file.is_empty() => None,
        _ => stem(file_name(function)),
    }
}
