//! Renders analysed results as text, pages and other tools' formats.

pub mod comparison;
pub mod export;
pub mod html;
pub mod safe;
pub mod style;
mod table;
pub mod units;

pub use style::Style;
pub use table::{Align, Table};
