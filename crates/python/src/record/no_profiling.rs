//! The functions that are marked `no_profiling`.

use std::collections::BTreeSet;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyString;

use super::agent;

/// Most are marked at import, before any recording.
static MARKED: Mutex<BTreeSet<(String, String, u32)>> = Mutex::new(BTreeSet::new());

/// Bill the code object with this qualified name, file and first line to its callers.
#[pyfunction]
pub fn fold(name: &Bound<'_, PyString>, file: &Bound<'_, PyString>, first_line: u32) {
    let (name, file) = (name.to_string_lossy(), file.to_string_lossy());
    let is_new =
        MARKED.lock().is_ok_and(|mut marked| marked.insert((name.to_string(), file.to_string(), first_line)));
    if let Some(agent) = agent::recording().filter(|_| is_new) {
        agent.fold(&name, &file, first_line);
    }
}

pub fn tell_new_recording() {
    if let (Some(agent), Ok(marked)) = (agent::recording(), MARKED.lock()) {
        marked.iter().for_each(|(name, file, first_line)| agent.fold(name, file, *first_line));
    }
}
