//! The options that say which code a report bills, and what its main table shows.

use std::num::NonZeroUsize;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tare_core::analysis::Measure;
use tare_core::analysis::globs::Globs;
use tare_core::model::Profile;
use tare_core::report::{Layout, Style, View};

use super::output::say;

#[derive(clap::Args, Default, PartialEq)]
pub struct Shape {
    #[command(flatten)]
    pub lines: Lines,
    /// The main table: your lines, self and total time by function, the call tree, the threads, the imports,
    /// your hot functions in full, or all requests, statements and peers
    #[arg(long, default_value = "lines", value_parser = views())]
    pub view: View,
    /// What the tables rank by; wall is running, waiting and awaiting together [default: cpu or wait, whichever is larger]
    #[arg(long, value_parser = measures())]
    pub measure: Option<Measure>,
    /// Open one place: the source around it, its callers, and all that it calls
    #[arg(long, value_name = "FILE:LINE|FUNCTION", conflicts_with = "view")]
    pub at: Option<String>,
}

#[derive(clap::Args, Default, PartialEq)]
pub struct Lines {
    /// Bill functions and regions with a matching name or path to their caller (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub no_profiling: Vec<String>,
    /// Also count as yours the packages with this name, or the files with this path; '*' looks inside everything
    /// (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub own: Vec<String>,
    /// How many rows. What is cut is summed in a last row
    #[arg(long, value_name = "N")]
    rows: Option<NonZeroUsize>,
}

fn views() -> impl TypedValueParser<Value = View> {
    PossibleValuesParser::new(View::NAMED.map(|view| view.0))
        .map(|name| View::named(&name).unwrap_or_default())
}

fn measures() -> impl TypedValueParser<Value = Measure> {
    PossibleValuesParser::new(Measure::NAMED.map(|measure| measure.0))
        .map(|name| Measure::named(&name).unwrap_or(Measure::Cpu))
}

impl Shape {
    pub fn applied_to(&self, style: Style) -> Style {
        let Self { view, measure, .. } = *self;
        Style { layout: Layout { view, measure, rows: self.lines.rows.map(usize::from) }, ..style }
    }

    pub fn has_only_rows(&self) -> bool {
        *self == Self { lines: Lines { rows: self.lines.rows, ..Lines::default() }, ..Self::default() }
    }

    /// Adds the globs, and points out those that do nothing.
    pub fn add_to(&self, profiles: &mut [&mut Profile]) {
        let Lines { no_profiling, own, .. } = &self.lines;
        let is_unused = |glob: &String, matches: fn(&Globs, &Profile) -> bool| {
            !profiles.iter().any(|profile| matches(&Globs::new(std::slice::from_ref(glob)), profile))
        };
        for glob in no_profiling.iter().filter(|glob| is_unused(glob, Globs::hides_any_in)) {
            say(&format!(
                "--no-profiling {glob:?} matches nothing; names are qualified, as in Class.method, and paths have a slash or an ending"
            ));
        }
        let claims_any =
            |globs: &Globs, profile: &Profile| profile.functions.iter().any(|it| globs.claims(it));
        for glob in own.iter().filter(|glob| is_unused(glob, claims_any)) {
            say(&format!(
                "--own {glob:?} matches nothing; give a package by the name that imports it, or a path"
            ));
        }
        for profile in profiles {
            profile.no_profiling.extend_from_slice(no_profiling);
            profile.own.extend_from_slice(own);
            profile.at.clone_from(&self.at);
        }
    }
}
