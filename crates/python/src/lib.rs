//! `tare._native`: the Python package's way into the Rust core.

mod bridge;
mod compare;
mod record;
mod report;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    compare::register(module)?;
    record::register(module)?;
    report::register(module)
}
