//! Renders analysed results as text, pages and other tools' formats.
