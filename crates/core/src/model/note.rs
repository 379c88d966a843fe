use serde::{Deserialize, Serialize};

/// A warning or a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// A stable name for programs to match on, such as `few_samples`.
    pub code: String,
    /// The cause and its remedy, in plain sentences.
    pub message: String,
}

impl Note {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}
