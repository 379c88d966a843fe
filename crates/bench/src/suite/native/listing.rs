//! What one revision's program turned out to have.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::harness::Bench;
use crate::error::{Error, Result};
use crate::suite::Names;

#[derive(Default)]
pub struct Listing<'a> {
    pub entries: Vec<Entry<'a>>,
    pub gaps: Vec<Gap>,
    /// What the program has that tare does not time.
    pub left_out: Vec<String>,
}

pub struct Entry<'a> {
    pub name: String,
    /// The test case and the sections that it stands in. They become part of a name that is not unique.
    pub within: Vec<String>,
    pub outcome: Outcome<'a>,
}

pub type Outcome<'a> = crate::suite::Outcome<Rc<dyn Bench + 'a>>;

/// A program, or a test case of it, that did not get as far as naming all its benchmarks.
pub struct Gap {
    pub case: Option<String>,
    /// Missing if it was skipped.
    pub failure: Option<String>,
    /// It may well have no benchmarks that could run here, so it counts only if the other revision ran some.
    pub is_optional: bool,
}

/// The two revisions' listings, by the name of their program.
pub type Programs<'a> = BTreeMap<String, [Listing<'a>; 2]>;

impl Listing<'_> {
    pub fn broken(failure: String, is_optional: bool) -> Self {
        Self { gaps: vec![Gap { case: None, failure: Some(failure), is_optional }], ..Self::default() }
    }

    /// One program's failure does not end the others.
    pub fn of(listed: Result<Self>) -> Result<Self> {
        listed.or_else(|error| Ok(Self::broken(failure(error)?, false)))
    }
}

impl<'a> Entry<'a> {
    pub fn new(name: &str, outcome: Outcome<'a>) -> Self {
        Self { name: name.to_owned(), within: Vec::new(), outcome }
    }

    /// The entries that a first run gave, or one for its failure.
    pub fn tried(name: &str, entries: Result<Vec<Self>>) -> Result<Vec<Self>> {
        entries.or_else(|error| Ok(vec![Self::new(name, Outcome::Failed(failure(error)?))]))
    }
}

impl Gap {
    pub fn covers(&self, entry: &Entry) -> bool {
        self.case.is_none() || self.case.as_ref() == entry.within.first()
    }
}

/// The words for a failure of the user's program. Any other error stays one.
pub fn failure(error: Error) -> Result<String> {
    match error {
        Error::Failed { .. } => Ok(error.of("It").to_string()),
        other => Err(other),
    }
}

/// Whether a program need not even be built.
pub fn is_unwanted(names: &Names, program: &str) -> bool {
    matches!(names, Names::Exactly(name) if !name.starts_with(&format!("{program}::")))
}
