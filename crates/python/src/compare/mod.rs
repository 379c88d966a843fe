//! `tare.compare` and `tare.bench`.

mod executor;
mod options;

use std::cell::RefCell;
use std::path::PathBuf;

use executor::{Caller, Watcher};
use options::Options;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyTimeoutError, PyValueError};
use pyo3::prelude::*;
use tare_bench::{self as bench, Callable, Context, Launcher, NamedSide, machine};
use tare_core::analysis::comparison::{Rule, Schedule, ratio};
use tare_core::model::comparison::{Batch, Comparisons, Variant, word};
use tare_core::model::saved::{self, Saved};
use tare_core::report::{Format, Style, html};
use tare_core::secrets::Mask;
use tare_store::Destination;

use crate::bridge::{catching, plain, store_error, value_error};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<SavedComparison>()?;
    module.add_function(wrap_pyfunction!(measure_callables, module)?)?;
    module.add_function(wrap_pyfunction!(replay_rounds, module)?)
}

/// Measures named sides. Each is a `_worker.forks.Forks` or, without `forks`, a `_worker.in_process.InProcess`.
#[pyfunction]
fn measure_callables(
    py: Python,
    executors: Vec<(String, Bound<PyAny>)>,
    forks: bool,
    options: Options,
    python: String,
) -> PyResult<SavedComparison> {
    guarded(|| {
        let settings = options.settings()?;
        let kind = settings.rule.kind;
        let watcher = &Watcher { py, raised: RefCell::default() };
        let context = &Context::new(watcher, options.timeout()?);
        let side = |(index, (name, object)): (usize, (String, _))| {
            let variant = Variant { name: name.clone(), command: name, ..Variant::default() };
            let caller = Caller { object, forks, watcher, context, worker: None };
            let side = Callable::new(context, caller, Launcher::plain(options.ignore_order));
            NamedSide::new(kind, index, variant, Box::new(side))
        };
        let mut sides: Vec<_> = executors.into_iter().enumerate().map(side).collect();
        let (started_unix_s, mut machine) = machine::begin();
        let outcome = bench::measure(context, &settings, &mut sides, None);
        watcher.raised.take().map_or(Ok(()), Err)?;
        let comparisons = vec![outcome.map_err(exception)?];
        machine::finish(&mut machine);
        let workers = if forks { "fresh forks" } else { "this process (forking it is unsafe)" };
        (machine.python, machine.workers) = (Some(python), Some(workers.to_owned()));
        let mut results = Comparisons { kind, started_unix_s, machine, comparisons };
        results.mask();
        Ok(SavedComparison(Saved::Comparisons(Box::new(results))))
    })
}

/// The verdict, the ratio's interval and the seconds spent.
type Replayed = (String, Option<(f64, f64)>, f64);

/// Applies the rule to rounds of (seconds spent, calls, A's seconds, B's seconds), for `benches/compare.py`.
#[pyfunction]
fn replay_rounds(rounds: &Bound<PyAny>, budget: f64, margin: f64) -> PyResult<Replayed> {
    guarded(|| {
        let rule = Rule { budget_s: budget, margin, ..Rule::default() };
        let (mut schedule, mut variants, mut elapsed_s) =
            (Schedule::new(rule), [Variant::default(), Variant::default()], 0.0);
        for (round, item) in rounds.try_iter()?.enumerate() {
            let (spent_s, calls, a_s, b_s): (f64, u64, f64, f64) = item?.extract()?;
            for (variant, wall_s) in variants.iter_mut().zip([a_s, b_s]) {
                variant.batches.push(Batch { round: round as u32, calls, wall_s, ..Batch::default() });
            }
            elapsed_s += spent_s;
            if schedule.is_done(&variants, round + 1, elapsed_s) {
                break;
            }
        }
        let ratio =
            ratio(&variants[0], &variants[1]).ok_or_else(|| PyValueError::new_err("there are no rounds"))?;
        Ok((word(rule.conclude(variants.each_ref(), &ratio).0), ratio.interval, elapsed_s))
    })
}

/// A finished comparison or benchmark.
#[pyclass(frozen, module = "tare._native")]
struct SavedComparison(Saved);

#[pymethods]
impl SavedComparison {
    fn render(&self, format: &str, width: usize) -> PyResult<Vec<u8>> {
        guarded(|| {
            format
                .parse::<Format>()
                .and_then(|format| format.render(&self.0, plain(width)))
                .map_err(value_error)
        })
    }

    /// HTML that leaves the notebook around it alone.
    fn notebook_cell(&self) -> PyResult<String> {
        guarded(|| Ok(self.results().map(html::comparison_cell).unwrap_or_default()))
    }

    /// Without a format, the file's name implies one, or else it is tare's own.
    fn save(&self, path: Option<PathBuf>, format: Option<&str>) -> PyResult<PathBuf> {
        guarded(|| {
            let file =
                Destination::resolve(path.as_deref(), saved::Kind::Comparisons).map_err(store_error)?;
            let implied = file.format().to_string();
            file.write(&self.render(format.unwrap_or(&implied), Style::default().width)?)
                .map_err(store_error)?;
            Ok(file.path().to_owned())
        })
    }
}

impl SavedComparison {
    fn results(&self) -> Option<&Comparisons> {
        if let Saved::Comparisons(results) = &self.0 { Some(results) } else { None }
    }
}

fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catching("comparison", work)
}

fn exception(error: bench::Error) -> PyErr {
    match error {
        bench::Error::Usage(_) => value_error(error),
        bench::Error::Io(..) => PyOSError::new_err(error.to_string()),
        _ if error.is_timeout() => PyTimeoutError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}
