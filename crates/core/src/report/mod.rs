//! Renders analysed results as text, pages and other tools' formats.

pub mod comparison;
pub mod export;
pub mod html;
