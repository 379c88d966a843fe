//! Recording from inside: `Recording`, regions and `no_profiling`.

mod agent;
mod durations;
mod no_profiling;
mod open_regions;
mod recording;
mod region;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    agent::find();
    module.add_class::<recording::Recording>()?;
    module.add_function(wrap_pyfunction!(recording::recording_active, module)?)?;
    module.add_function(wrap_pyfunction!(recording::serve_recording, module)?)?;
    module.add_function(wrap_pyfunction!(no_profiling::fold, module)?)?;
    module.add_class::<region::OpenRegion>()?;
    module.add_class::<region::Region>()
}
