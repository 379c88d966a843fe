//! Renders analysed results as text, pages and other tools' formats.
//!
//! The reports of a profile take one that is [billed](crate::analysis::Part::billed).

pub mod comparison;
pub mod dump;
pub mod export;
mod format;
mod heap;
pub mod html;
pub mod json;
pub mod live;
mod markdown;
mod outline;
pub mod safe;
mod scale;
pub mod style;
mod suite;
mod table;
pub mod text;

pub use crate::wording::units;
pub use format::{Format, FormatError, shown};
pub use style::{Layout, Style, View};
pub use table::{Align, Table};
