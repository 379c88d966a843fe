//! What a function's name and file say about it: its library, and whether a pool polls in it.

use crate::analysis::libraries::Kind;
use crate::model::{Function, Home, Language};

/// A function of a stripped binary, which is known by its address.
pub fn is_unnamed(function: &Function) -> bool {
    function.language == Language::Native && function.name.contains("+0x")
}

/// The libraries that every program and every other library calls.
pub fn is_runtime_library(function: &Function) -> bool {
    function.home == Home::Standard || Kind::System.has(function)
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
        _ => stem(function.file_name()?),
    }
}
