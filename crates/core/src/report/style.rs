//! Fitting text to a terminal.

use anstyle::AnsiColor;
use unicode_width::UnicodeWidthStr;

use crate::analysis::Measure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    /// In columns.
    pub width: usize,
    pub colour: bool,
    pub layout: Layout,
}

/// What the user asks of a profile's main table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub view: View,
    /// Without it, as many as suit the format.
    pub rows: Option<usize>,
    /// Without it, CPU time or waiting, whichever is larger.
    pub measure: Option<Measure>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Lines,
    Functions,
    Tree,
    Threads,
    Imports,
    Source,
    Requests,
}

impl View {
    pub const NAMED: [(&str, Self); 7] = [
        ("lines", Self::Lines),
        ("functions", Self::Functions),
        ("tree", Self::Tree),
        ("threads", Self::Threads),
        ("imports", Self::Imports),
        ("source", Self::Source),
        ("requests", Self::Requests),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|known| known.0 == name).map(|known| known.1)
    }
}

impl Default for Style {
    fn default() -> Self {
        Self { width: 80, colour: false, layout: Layout::default() }
    }
}

impl Style {
    pub fn paint(self, look: anstyle::Style, text: &str) -> String {
        if self.colour { format!("{look}{text}{look:#}") } else { text.to_owned() }
    }

    pub fn bold(self, text: &str) -> String {
        self.paint(anstyle::Style::new().bold(), text)
    }

    pub fn dim(self, text: &str) -> String {
        self.paint(anstyle::Style::new().dimmed(), text)
    }

    pub fn warning(self, text: &str) -> String {
        self.paint(AnsiColor::Yellow.on_default(), text)
    }
}

/// Breaks a paragraph at spaces. Lines after the first start with `indent`. There is no final newline.
pub fn wrap(text: &str, width: usize, indent: &str) -> String {
    let mut wrapped = String::new();
    let mut used = 0;
    for word in text.split(' ') {
        if used > 0 && used + 1 + word.width() > width {
            wrapped.extend(["\n", indent]);
            used = indent.width();
        } else if used > 0 {
            wrapped.push(' ');
            used += 1;
        }
        wrapped += word;
        used += word.width();
    }
    wrapped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widths_are_in_columns() {
        assert_eq!(wrap("one two three four", 9, "  "), "one two\n  three\n  four");
    }
}
