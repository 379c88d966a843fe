//! What comparisons and profiles do alike on their way to Python: exceptions, and the style of a report.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tare_core::report::Style;
use tare_store as store;

/// Turns a panic into an ordinary exception.
pub fn catching<T>(subject: &str, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    let bug =
        |_| Err(PyRuntimeError::new_err(format!("tare failed on this {subject}; please report the bug")));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(bug)
}

pub fn value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub fn store_error(error: store::Error) -> PyErr {
    match &error {
        store::Error::Read(_, cause) | store::Error::Write(_, cause) => {
            io::Error::new(cause.kind(), error.to_string()).into()
        }
        _ => value_error(error),
    }
}

pub fn plain(width: usize) -> Style {
    Style { width: width.clamp(40, 1000), ..Style::default() }
}
