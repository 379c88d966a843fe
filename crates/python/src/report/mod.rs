//! Saved results and their reports, for `tare.Profile`.

use std::path::PathBuf;

use pyo3::prelude::*;
use tare_core::analysis::merge::Merger;
use tare_core::analysis::select::{self, Selection};
use tare_core::analysis::{Measure, Part};
use tare_core::model::saved::{self, Kind, Saved};
use tare_core::model::{Note, Profile};
use tare_core::model::{REGION, REQUEST};
use tare_core::report::{Format, Layout, Style, View, html, text};
use tare_core::secrets::Mask;
use tare_store::{self as store, Destination};

use crate::bridge::{catching, plain, store_error, value_error};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<SavedProfile>()?;
    module.add_class::<Output>()
}

/// A finished profile, and the selections that lead to a part of it.
#[pyclass(frozen, module = "tare._native")]
struct SavedProfile(Profile, Vec<Selection>);

impl SavedProfile {
    fn part(&self) -> Part<'_> {
        Part { whole: &self.0, selections: &self.1 }
    }
}

#[pymethods]
impl SavedProfile {
    /// Merges the bytes of saved files, and adds globs and `(code, message)` warnings.
    #[new]
    fn new(
        py: Python,
        files: Vec<Vec<u8>>,
        no_profiling: Vec<String>,
        warnings: Vec<(String, String)>,
    ) -> PyResult<Self> {
        guarded(py, || {
            let decode = |bytes: &Vec<u8>| only_profile(saved::decode(bytes).map_err(value_error)?);
            let mut profile = match &files[..] {
                [file] => decode(file)?,
                _ => {
                    let mut merger = Merger::default();
                    files.iter().try_for_each(|file| merger.add(decode(file)?).map_err(value_error))?;
                    merger.finish().map_err(value_error)?
                }
            };
            profile.no_profiling.extend(no_profiling);
            profile.warnings.extend(warnings.into_iter().map(|(code, message)| Note { code, message }));
            profile.mask();
            Ok(Self(profile, Vec::new()))
        })
    }

    /// Reads files and folders as `tare report` does.
    #[staticmethod]
    fn open(py: Python, paths: Vec<PathBuf>) -> PyResult<Self> {
        guarded(py, || {
            let opened = store::open(&paths).map_err(store_error)?;
            match opened.failures.into_iter().next() {
                Some(failure) => Err(store_error(failure)),
                None => Ok(Self(only_profile(opened.saved)?, Vec::new())),
            }
        })
    }

    fn select(
        &self,
        py: Python,
        from_s: Option<f64>,
        to_s: Option<f64>,
        region: Option<String>,
        thread: Option<String>,
        request: Option<String>,
    ) -> PyResult<Self> {
        guarded(py, || {
            let named = [(REGION, region), (REQUEST, request)].into_iter();
            let labels = named.filter_map(|(key, glob)| Some((key.to_owned(), glob?))).collect();
            let mut selected = Self(self.0.clone(), self.1.clone());
            selected.1.push(Selection { from_s, to_s, labels, thread });
            selected.part().billed().map_err(unselected)?;
            Ok(selected)
        })
    }

    fn render(
        &self,
        py: Python,
        format: &str,
        width: usize,
        shape: (String, Option<String>, Option<String>),
        rows: Option<usize>,
    ) -> PyResult<Vec<u8>> {
        guarded(py, || {
            let (view, measure, at) = shape;
            let views = View::NAMED.map(|view| view.0).join(", ");
            let view = View::named(&view)
                .ok_or_else(|| value_error(format!("{view:?} is not a view; use one of {views}")))?;
            let measures = Measure::NAMED.map(|measure| measure.0).join(", ");
            let named = |name: String| {
                Measure::named(&name)
                    .ok_or_else(|| value_error(format!("{name:?} is not a measure; use one of {measures}")))
            };
            let style = Style {
                layout: Layout { view, rows, measure: measure.map(named).transpose()? },
                ..plain(width)
            };
            let opened = at.is_some().then(|| Profile { at, ..self.0.clone() });
            let part = Part { whole: opened.as_ref().unwrap_or(&self.0), ..self.part() };
            format.parse::<Format>().map_err(value_error)?.part(part, style).map_err(unselected)
        })
    }

    /// The same profile, in which these packages and paths are the user's too.
    fn owning(&self, globs: Vec<String>) -> Self {
        Self(Profile { own: [self.0.own.clone(), globs].concat(), ..self.0.clone() }, self.1.clone())
    }

    /// HTML that leaves the notebook around it alone.
    fn notebook_cell(&self, py: Python) -> PyResult<String> {
        guarded(py, || Ok(html::profile_cell(&self.part().billed().map_err(unselected)?)))
    }

    fn slowest_regions(&self, py: Python, count: usize, width: usize) -> PyResult<String> {
        guarded(py, || {
            Ok(text::slowest_regions(&self.part().billed().map_err(unselected)?, count, plain(width)))
        })
    }

    /// Without a format, the file's name implies one, or else it is tare's own.
    fn save(&self, py: Python, output: &Output, format: Option<&str>) -> PyResult<()> {
        guarded(py, || {
            let named = format.map(str::parse).transpose().map_err(value_error)?;
            let format = named.unwrap_or(output.0.format());
            output
                .0
                .write(&format.part(self.part(), Style::default()).map_err(unselected)?)
                .map_err(store_error)
        })
    }
}

/// A file, a folder or the default folder, checked to be writable.
#[pyclass(frozen, module = "tare._native")]
struct Output(Destination);

#[pymethods]
impl Output {
    #[new]
    fn new(path: Option<PathBuf>) -> PyResult<Self> {
        Destination::resolve(path.as_deref(), Kind::Profile).map(Self).map_err(store_error)
    }

    #[getter]
    fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }
}

/// Lets other threads run meanwhile.
fn guarded<T: Send>(py: Python, work: impl FnOnce() -> PyResult<T> + Send) -> PyResult<T> {
    py.detach(|| catching("profile", work))
}

fn unselected(error: select::Error) -> PyErr {
    value_error(format!("cannot select from this profile: {error}"))
}

fn only_profile(saved: Saved) -> PyResult<Profile> {
    match saved {
        Saved::Profile(profile) => Ok(*profile),
        _ => Err(value_error("this is a comparison, not a profile; `tare report` shows it")),
    }
}
