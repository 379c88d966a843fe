//! Records this process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tare_record::inside::{self, OwnRecording};

use super::{agent, no_profiling};

/// Loads this extension by its path, so that the helper needs neither `site` nor the package.
const HELPER: &str = "\
import _imp, sys
from _frozen_importlib import ModuleSpec
module = _imp.create_dynamic(ModuleSpec('tare._native', None, origin=sys.argv[1]))
_imp.exec_dynamic(module)
module.serve_recording()";

/// The process that last started a `Recording`.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Records this process, with all its threads and new children, from now until `stop`.
#[pyclass(module = "tare._native")]
pub struct Recording(Option<OwnRecording>);

#[pymethods]
impl Recording {
    /// `python` runs the helper.
    #[new]
    fn new(py: Python<'_>, python: OsString) -> PyResult<Self> {
        if recording_active() {
            return Err(PyRuntimeError::new_err(
                "this process is already being profiled, by `tare run` or by an outer tare.profile(); \
                 mark the block with tare.region(name) to see it in that profile",
            ));
        }
        let mut helper = Command::new(python);
        helper
            .args(["-S", "-P", "-c", HELPER])
            .arg(py.import("tare._native")?.getattr("__file__")?.extract::<OsString>()?);
        // SAFETY: Python code changes the environment only with the GIL, which is held here and in `stop`. Where there
        // is none, two changes at once can undo one another, but no list is freed.
        let recording = unsafe { OwnRecording::start(helper) }.map_err(failure)?;
        OWNER.store(std::process::id(), Relaxed);
        agent::find();
        no_profiling::tell_new_recording();
        Ok(Self(Some(recording)))
    }

    /// End the recording, and return a saved profile's bytes. `sources` has the text of files that are not on disk.
    fn stop<'py>(
        &mut self,
        py: Python<'py>,
        sources: BTreeMap<String, String>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let recording =
            self.0.take().ok_or_else(|| PyRuntimeError::new_err("the recording has been stopped already"))?;
        if !recording.is_owner() {
            // The child's time goes on into its parent's recording.
            std::mem::forget(recording);
            return Err(PyRuntimeError::new_err(
                "the recording belongs to the parent of this forked process",
            ));
        }
        Ok(PyBytes::new(py, &recording.stop(sources).map_err(failure)?))
    }
}

fn failure(error: tare_record::Error) -> PyErr {
    PyRuntimeError::new_err(error.to_string())
}

/// Whether this process is being recorded, by `tare run` or by a `Recording` of its own.
///
/// A parent's `Recording` gives way, so that `pytest --tare` does not fail a test whose child profiles itself.
#[pyfunction]
pub fn recording_active() -> bool {
    agent::recording().is_some() && (!inside::is_from_inside() || OWNER.load(Relaxed) == std::process::id())
}

/// The helper process of a `Recording`. It never returns.
#[pyfunction]
pub fn serve_recording() {
    // SAFETY: only `HELPER` calls this, in a fresh interpreter that has started no thread.
    unsafe { inside::serve() }
}
