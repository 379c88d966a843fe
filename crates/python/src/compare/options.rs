//! The keywords of `tare.compare` and `tare.bench`, held to the same limits as the command's options.

use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use tare_bench::limits::{self, Checked};
use tare_bench::{Settings, Tolerance};
use tare_core::analysis::comparison::Rule;
use tare_core::model::comparison::Kind;

type Given<'py> = Bound<'py, PyAny>;

#[derive(FromPyObject)]
pub struct Options<'py> {
    judge: bool,
    budget: Given<'py>,
    margin: Given<'py>,
    /// Relative and absolute.
    tolerance: Option<(Given<'py>, Given<'py>)>,
    runs: Option<Given<'py>>,
    warmup: Option<Given<'py>>,
    round_calls: Option<Given<'py>>,
    timeout: Option<Given<'py>>,
    pub ignore_order: bool,
}

impl Options<'_> {
    pub fn settings(&self) -> PyResult<Settings> {
        let count = |name, given: &Option<Given>, range| {
            given.as_ref().map(|given| number(name, given, |value| limits::count(value, range))).transpose()
        };
        let tolerance = |(relative, absolute): &(Given, Given)| {
            let relative = number("rtol", relative, limits::non_negative)?;
            number("atol", absolute, limits::non_negative).map(|absolute| Tolerance { relative, absolute })
        };
        let rule = Rule {
            kind: if self.judge { Kind::Comparison } else { Kind::Bench },
            budget_s: number("budget", &self.budget, limits::seconds)?,
            margin: number("margin", &self.margin, limits::percent)?,
            gate: None,
            rounds: count("runs", &self.runs, limits::TIMED)?.map(|runs| runs as usize),
        };
        Ok(Settings {
            rule,
            tolerance: self.tolerance.as_ref().map(tolerance).transpose()?,
            warmup: count("warmup", &self.warmup, limits::WARMUP)?,
            round_calls: count("round_calls", &self.round_calls, limits::TIMED)?,
            ..Settings::default()
        })
    }

    pub fn timeout(&self) -> PyResult<Option<Duration>> {
        let seconds = self.timeout.as_ref().map(|given| number("timeout", given, limits::seconds));
        Ok(seconds.transpose()?.map(Duration::from_secs_f64))
    }
}

fn number<T>(name: &str, given: &Given, check: impl FnOnce(f64) -> Checked<T>) -> PyResult<T> {
    let value = match given.extract::<f64>() {
        Err(error) if error.is_instance_of::<PyTypeError>(given.py()) => {
            return Err(PyTypeError::new_err(format!(
                "{name} must be a number, not {}",
                given.get_type().name()?
            )));
        }
        value => value?,
    };
    check(value).map_err(|expected| PyValueError::new_err(format!("{name} must be {expected}, not {given}")))
}
