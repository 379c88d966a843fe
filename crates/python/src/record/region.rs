//! `tare.region`.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::agent::{self, Agent};
use super::open_regions;

/// Marks a stage of the program, as a context manager or as a decorator.
///
/// `tare run` and `tare.profile()` report each region's wall time, entries and threads. Without them it does
/// nothing. A region around a `yield` or an `await` is not billed for what runs while it is suspended.
#[pyclass(name = "region", module = "tare", frozen)]
pub struct Region {
    /// The name in the report.
    #[pyo3(get)]
    name: Py<PyString>,
    /// One more than the parent that it was last entered under, and the answer there.
    known: AtomicU64,
    adopted: Option<u32>,
}

#[pymethods]
impl Region {
    /// A `with` in a loop gets the same object each time, which spares allocating it and looking its name up.
    #[new]
    fn new(name: Bound<'_, PyString>) -> PyResult<Bound<'_, Self>> {
        static RECENT: Mutex<[Option<Py<Region>>; 64]> = Mutex::new([const { None }; 64]);
        let (py, place) = (name.py(), name.as_ptr() as usize / 16 % 64);
        let same = |region: &Py<Self>| region.get().name.is(&name).then(|| region.bind(py).clone());
        if let Some(region) = RECENT.try_lock().ok().and_then(|recent| same(recent[place].as_ref()?)) {
            return Ok(region);
        }
        let region = Bound::new(py, Self::named(name.unbind(), None))?;
        // The one that it replaces is dropped outside the lock.
        let _replaced =
            RECENT.try_lock().ok().map(|mut recent| recent[place].replace(region.clone().unbind()));
        Ok(region)
    }

    fn __enter__<'py>(this: Bound<'py, Self>) -> Bound<'py, Self> {
        if let Some(agent) = agent::recording() {
            static IS_MEASURED: AtomicBool = AtomicBool::new(false);
            if !IS_MEASURED.load(Relaxed) {
                IS_MEASURED.store(true, Relaxed);
                agent
                    .shared
                    .regions
                    .python_probe_ns
                    .store(measure_probe(agent, this.py()).unwrap_or(0), Relaxed);
            }
            open_regions::enter(agent, this.py(), this.as_ptr() as usize, |parent| {
                this.get().look_up(agent, this.py(), parent)
            });
        }
        this
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __exit__(
        this: &Bound<'_, Self>,
        _kind: &Bound<'_, PyAny>,
        _error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) {
        if let Some(agent) = agent::loaded() {
            open_regions::exit(agent, this.py(), this.as_ptr() as usize);
        }
    }

    #[pyo3(signature = (function, /))]
    fn __call__<'py>(this: &Bound<'py, Self>, function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("tare._regions")?.call_method1(intern!(this.py(), "decorate"), (this, function))
    }

    /// The region that this thread is in, for worker threads to adopt.
    #[staticmethod]
    fn current(py: Python<'_>) -> OpenRegion {
        OpenRegion(agent::recording().map_or(0, |agent| open_regions::current(agent, py)))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyAny>, (Py<PyString>,)) {
        (this.get_type().into_any(), (this.get().name.clone_ref(this.py()),))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("tare.region({})", self.name.bind(py).repr()?))
    }
}

impl Region {
    fn named(name: Py<PyString>, adopted: Option<u32>) -> Self {
        Self { name, known: AtomicU64::new(0), adopted }
    }

    #[inline]
    fn look_up(&self, agent: &Agent, py: Python<'_>, parent: u32) -> u32 {
        // Counter 0 is never read.
        if let Some(id) = self.adopted {
            return id;
        }
        let known = self.known.load(Relaxed);
        if known >> 32 == u64::from(parent) + 1 {
            return known as u32;
        }
        let answer = agent.region(parent, &self.name.bind(py).to_string_lossy());
        self.known.store((u64::from(parent) + 1) << 32 | u64::from(answer), Relaxed);
        answer
    }
}

/// A region that some thread was in.
#[pyclass(module = "tare._native", frozen)]
pub struct OpenRegion(u32);

#[pymethods]
impl OpenRegion {
    /// A context manager that puts the thread in this region, without counting an entry.
    fn adopt(&self, py: Python<'_>) -> Region {
        Region::named(intern!(py, "").clone().unbind(), Some(self.0))
    }
}

/// Times a few probes, so that the report can tell which regions are too small for theirs.
///
/// It calls them as a `with` statement does, but runs no Python code, which the program's tracer would see.
#[cold]
fn measure_probe(agent: &Agent, py: Python<'_>) -> PyResult<u32> {
    const ENTRIES: u32 = 32;
    let here = OpenRegion(open_regions::current(agent, py));
    let time = |_| {
        let start = Instant::now();
        for _ in 0..ENTRIES {
            // Adopting the current region does the same work as entering one, and leaves no trace.
            let region = Bound::new(py, here.adopt(py))?.into_any();
            let exit = region.getattr(intern!(py, "__exit__"))?;
            region.getattr(intern!(py, "__enter__"))?.call0()?;
            exit.call1((py.None(), py.None(), py.None()))?;
        }
        Ok(start.elapsed().as_nanos() as u32 / ENTRIES)
    };
    Ok((0..3).map(time).collect::<PyResult<Vec<u32>>>()?.into_iter().min().unwrap_or(0))
}
