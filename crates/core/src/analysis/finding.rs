//! A common cause of slowness, as a report names it.

use serde::Serialize;

use super::Place;
use crate::model::{LabelId, Note};

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub note: Note,
    /// The line that it names.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// For growing memory, the path of names that keeps it.
    pub held_by: Option<String>,
    /// The region or the request whose slow entries it is about.
    #[serde(skip)]
    pub region: Option<LabelId>,
    /// The share of the wall time, or of a server's requests' time, that acting on it could save, by which findings are ordered.
    #[serde(skip)]
    pub saving: f64,
}

impl Finding {
    pub(super) fn new(code: &str, message: String, place: Option<Place>) -> Self {
        let Place { file, line, .. } = place.filter(|place| place.line.is_some()).unwrap_or_default();
        Self {
            note: Note::new(code, message),
            file: file.map(str::to_owned),
            line,
            held_by: None,
            region: None,
            saving: 0.0,
        }
    }

    pub(super) fn saving(self, saving: f64) -> Self {
        Self { saving, ..self }
    }
}
