//! The options that say whose code is the user's, and what the main table shows.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tare_core::report::{Layout, Style, View};

#[derive(clap::Args)]
pub struct Shape {
    /// Also count as yours the packages with this name, or the files with this path; '*' looks inside everything
    /// (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub own: Vec<String>,
    /// The main table: your lines, self and total time by function, the call tree, the threads, or the imports
    #[arg(long, default_value = "lines", value_parser = views())]
    view: View,
    /// How many rows. What is cut is summed in a last row
    #[arg(long, value_name = "N")]
    rows: Option<std::num::NonZeroUsize>,
}

fn views() -> impl TypedValueParser<Value = View> {
    PossibleValuesParser::new(View::NAMED.map(|view| view.0))
        .map(|name| View::named(&name).unwrap_or_default())
}

impl Shape {
    pub fn is_usual(&self) -> bool {
        self.own.is_empty() && self.view == View::Lines && self.rows.is_none()
    }

    pub fn applied_to(&self, style: Style) -> Style {
        Style { layout: Layout { view: self.view, rows: self.rows.map(usize::from) }, ..style }
    }
}
