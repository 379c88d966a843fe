//! A table of plain-text cells, for a terminal, Markdown or a page.

use unicode_width::UnicodeWidthStr;

use super::Style;
use super::{Align::Left, safe};
use crate::analysis::Place;
use crate::model::LabelId;
use crate::wording::{shorten, shorten_apart};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// Text, which may be shortened to fit.
    Left,
    /// Figures, which never are.
    Right,
}

const GAP: &str = "  ";
/// Text is of no use below this width, so a table overflows instead.
const NARROWEST: usize = 12;
/// What the page's narrow layout has room for in a line: so many figures, of so many characters.
const PHONE_FIGURES: usize = 4;
const PHONE_FIGURE: usize = 9;

/// What a row is about, for a page to act on.
#[derive(Clone, Debug)]
pub(super) enum Subject {
    Region(LabelId),
    /// A file, and a line in it.
    Line(String, u32),
    /// With its line, if it has one.
    Request(LabelId, Option<(String, u32)>),
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    aligns: Vec<Align>,
    /// The headings come first.
    rows: Vec<Vec<String>>,
    /// For each row below the headings.
    subjects: Vec<Option<Subject>>,
}

impl Table {
    pub fn new<S: Into<String>>(columns: impl IntoIterator<Item = (S, Align)>) -> Self {
        let (headings, aligns) = columns.into_iter().map(|(heading, align)| (heading.into(), align)).unzip();
        Self { aligns, rows: vec![headings], subjects: Vec::new() }
    }

    pub fn with_rows(mut self, rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        rows.into_iter().for_each(|row| self.row(row));
        self
    }

    /// Adds a row. Pass the text as it is: the table escapes it.
    pub fn row<S: Into<String>>(&mut self, cells: impl IntoIterator<Item = S>) {
        self.row_about(None, cells);
    }

    fn row_about<S: Into<String>>(&mut self, subject: Option<Subject>, cells: impl IntoIterator<Item = S>) {
        let mut row: Vec<String> = cells.into_iter().map(Into::into).collect();
        row.resize(self.aligns.len(), String::new());
        self.rows.push(row);
        self.subjects.push(subject);
    }

    /// Adds a row whose figures a page works out again for a range of time.
    pub(super) fn region_row(&mut self, region: LabelId, cells: impl IntoIterator<Item = String>) {
        self.row_about(Some(Subject::Region(region)), cells);
    }

    /// Adds a row whose line a page can open.
    pub(super) fn place_row<S: Into<String>>(&mut self, place: Place, cells: impl IntoIterator<Item = S>) {
        self.row_about(
            place.file.zip(place.line).map(|(file, line)| Subject::Line(file.to_owned(), line)),
            cells,
        );
    }

    /// Adds a row that belongs to a request, which a page can select.
    pub(super) fn request_row<S: Into<String>>(
        &mut self,
        request: Option<LabelId>,
        place: Place,
        cells: impl IntoIterator<Item = S>,
    ) {
        let Some(request) = request else { return self.place_row(place, cells) };
        self.row_about(Some(Subject::Request(request, place.file.map(str::to_owned).zip(place.line))), cells);
    }

    pub(super) fn headings(&self) -> impl Iterator<Item = (&String, &Align)> {
        self.rows.iter().take(1).flatten().zip(&self.aligns)
    }

    /// Each cell comes with its column.
    pub(super) fn body(
        &self,
    ) -> impl Iterator<Item = (&Option<Subject>, impl Iterator<Item = (&String, (&String, &Align))>)> {
        self.subjects.iter().zip(self.rows.iter().skip(1).map(|row| row.iter().zip(self.headings())))
    }

    /// Whether the figures are too many or too wide to stand under their headings on a phone.
    pub(super) fn needs_labels(&self) -> bool {
        let figures: Vec<_> = (0..self.aligns.len()).filter(|&column| self.aligns[column] != Left).collect();
        let is_wide = |row: &Vec<String>| figures.iter().any(|&column| row[column].width() > PHONE_FIGURE);
        figures.len() > PHONE_FIGURES || self.rows.iter().skip(1).any(is_wide)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() <= 1
    }

    /// The columns that a terminal of this width has left after those of this table.
    pub fn room_after(&self, width: usize) -> usize {
        width.saturating_sub(self.widths().iter().map(|column| column + GAP.len()).sum())
    }

    fn widths(&self) -> Vec<usize> {
        let widest = |column: usize| self.rows.iter().map(|row| safe::terminal(&row[column]).width()).max();
        (0..self.aligns.len()).map(|column| widest(column).unwrap_or(0)).collect()
    }

    /// Aligned lines, each with its newline.
    pub fn text(&self, style: Style) -> String {
        let mut widths = self.widths();
        let total = widths.iter().sum::<usize>() + GAP.len() * widths.len().saturating_sub(1);
        for _ in style.width..total {
            let texts = widths.iter_mut().zip(&self.aligns).filter(|(_, align)| **align == Left);
            match texts.map(|(width, _)| width).max() {
                Some(widest) if *widest > NARROWEST => *widest -= 1,
                _ => break,
            }
        }
        let fitted = |(column, &width): (usize, &usize)| {
            let cells: Vec<_> = self.rows.iter().map(|row| safe::terminal(&row[column])).collect();
            let (heading, body) = cells.split_at(cells.len().min(1));
            [heading, body].map(|cells| shorten_apart(cells, width, shorten)).concat()
        };
        let columns: Vec<_> = widths.iter().enumerate().map(fitted).collect();
        let mut text = String::new();
        for number in 0..self.rows.len() {
            let mut line = String::new();
            for ((column, &width), &align) in columns.iter().zip(&widths).zip(&self.aligns) {
                let cell = &column[number];
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line.extend(if align == Left { [cell, &padding, GAP] } else { [&padding, cell, GAP] });
            }
            let line = line.trim_end();
            text += &if number == 0 { style.dim(line) } else { line.to_owned() };
            text.push('\n');
        }
        text
    }

    /// A GitHub-flavoured table. Indented cells stay indented.
    pub fn markdown(&self) -> String {
        let cell = |text: &String| {
            let bare = text.trim_start_matches(' ');
            "&nbsp;".repeat(text.len() - bare.len()) + &safe::markdown(bare)
        };
        let line =
            |row: &Vec<String>| format!("| {} |\n", row.iter().map(cell).collect::<Vec<_>>().join(" | "));
        let mut lines: Vec<String> = self.rows.iter().map(line).collect();
        let rule: String =
            self.aligns.iter().map(|&align| if align == Left { ":---|" } else { "---:|" }).collect();
        lines.insert(lines.len().min(1), format!("|{rule}\n"));
        lines.concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Table {
        let mut table = Table::new([("CPU", Align::Right), ("where", Left)]);
        table.row(["1.75 s", "a|b\x1b and a long tail"]);
        table
    }

    #[test]
    fn text_is_shortened_and_figures_are_not() {
        assert_eq!(
            table().text(Style { width: 22, ..Style::default() }),
            "   CPU  where\n1.75 s  a|b\\x1b and a…\n"
        );
    }

    #[test]
    fn markdown_keeps_its_columns() {
        assert_eq!(
            table().markdown(),
            "| CPU | where |\n|---:|:---|\n| 1.75 s | a\\|b\\\\x1b and a long tail |\n"
        );
    }
}
