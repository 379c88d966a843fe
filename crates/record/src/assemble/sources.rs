//! Source text, read as soon as a file is first seen, since the program may delete or change it.

mod cython;
mod files;

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tare_core::analysis::Origin;
use tare_core::model::{Language, Profile, Span};
use tare_core::secrets;

use self::cython::Translation;
use crate::native::{Location, names};

const LONGEST_EXPRESSION: usize = 200;
const LONGEST_LINE: usize = 400;
/// Lines kept of an expression that spans many.
const MOST_LINES: u32 = 8;
/// More than it takes to fill an expression's text.
const MOST_JOINED_LINES: u32 = 64;

pub struct Source {
    text: Vec<u8>,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(bytes: &[u8]) -> Self {
        let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).to_vec();
        let ends_line =
            |&at: &usize| text[at] == b'\n' || text[at] == b'\r' && text.get(at + 1) != Some(&b'\n');
        let line_starts =
            std::iter::once(0).chain((0..text.len()).filter(ends_line).map(|at| at + 1)).collect();
        Self { text, line_starts }
    }

    /// In UTF-8, as Python's columns are. A line that is not is taken for Latin-1.
    pub fn line(&self, number: u32) -> Option<String> {
        let start = *self.line_starts.get(number.checked_sub(1)? as usize)?;
        let end = self.line_starts.get(number as usize).copied().unwrap_or(self.text.len());
        let bytes = self.text[start..end].trim_ascii_end();
        Some(
            str::from_utf8(bytes)
                .map_or_else(|_| bytes.iter().map(|&byte| char::from(byte)).collect(), str::to_owned),
        )
    }

    /// These lines, as far as there are any, with their secrets blanked. A secret's name may be on the line before.
    fn blanked(&self, first: u32, last: u32) -> Vec<String> {
        let lead =
            self.line(first.saturating_sub(1)).filter(|line| line.ends_with(['=', '(', ':', ',', '\\']));
        let skipped = usize::from(lead.is_some());
        let lines: Vec<_> =
            lead.into_iter().chain((first..=last).map_while(|number| self.line(number))).collect();
        secrets::blank_lines(&lines).split_off(skipped)
    }

    /// On one line. Of a compound statement, only the head.
    pub fn expression(&self, line: u32, span: Span) -> Option<String> {
        let mut text = String::new();
        let last = span.end_line.min(line.saturating_add(MOST_JOINED_LINES));
        let mut lines = self.blanked(line, last).into_iter();
        for number in line..=last {
            let whole = lines.next()?;
            let end = if number == span.end_line { span.end_column as usize } else { whole.len() };
            let part = whole.get(if number == line { span.column as usize } else { 0 }..end)?;
            let part = if number == span.end_line { part } else { without_comment(part) }
                .trim()
                .trim_end_matches('\\')
                .trim_end();
            if !text.is_empty()
                && !text.ends_with(['(', '[', '{'])
                && !part.starts_with([')', ']', '}', '.'])
                && !part.is_empty()
            {
                text.push(' ');
            }
            text += part;
            let is_head = part.ends_with(':') && is_compound(&text);
            if is_head || text.len() > 4 * LONGEST_EXPRESSION {
                break;
            }
        }
        Some(shortened(&text, LONGEST_EXPRESSION)).filter(|text| !text.is_empty())
    }
}

fn is_compound(text: &str) -> bool {
    let keyword = text.split([' ', ':', '(']).next().unwrap_or_default();
    ["for", "while", "if", "elif", "with", "try", "except", "def", "class", "async", "match", "case"]
        .contains(&keyword)
}

/// Errs on the side of keeping text, since a `#` after a quote may be inside a string.
fn without_comment(line: &str) -> &str {
    line.split_once('#').map(|(code, _)| code).filter(|code| !code.contains(['"', '\''])).unwrap_or(line)
}

fn shortened(text: &str, characters: usize) -> String {
    let text = &secrets::with_masks(text);
    text.char_indices()
        .nth(characters)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

#[derive(Default)]
pub struct Sources {
    /// What goes before the paths of the process whose event is being taken in.
    pub root: Arc<str>,
    files: FxHashMap<String, Option<Source>>,
    /// The latest programs that were given with `-c`, whose functions may turn up in workers.
    programs: VecDeque<Arc<Source>>,
    translations: FxHashMap<String, Option<Translation>>,
}

impl Sources {
    pub fn load(&mut self, file: &str) {
        if !self.files.contains_key(file) {
            self.files
                .insert(file.to_owned(), files::read(&self.root, file).map(|bytes| Source::new(&bytes)));
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&String, &Source)> {
        self.files.iter().filter_map(|(file, source)| Some((file, source.as_ref()?)))
    }

    pub fn add_program(&mut self, text: &str) -> Arc<Source> {
        const MOST_PROGRAMS: usize = 16;
        let program = Arc::new(Source::new(text.as_bytes()));
        self.programs.truncate(MOST_PROGRAMS - 1);
        self.programs.push_front(Arc::clone(&program));
        program
    }

    pub fn programs(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.programs.iter()
    }

    /// Moves a place in Cython's output to the line that it was made from. Says whether it is Cython's own code instead.
    pub fn undo_cython(&mut self, location: &mut Location) -> bool {
        let Location { symbol: Some(symbol), file: Some(file), line } = location else { return false };
        if !symbol.contains("__pyx_") {
            return false;
        }
        let translation =
            self.translations.entry(file.clone()).or_insert_with(|| Translation::read(&self.root, file));
        let Some(translation) = translation else { return false };
        let original =
            line.filter(|_| names::is_translated(symbol)).and_then(|line| translation.original(line));
        original.map(|(source, number)| (*file, *line) = (source.to_owned(), Some(number))).is_none()
    }

    /// For a file that is not on disk, such as a notebook's cell.
    pub fn supply(&mut self, file: String, text: &str) {
        self.files.entry(file).or_default().get_or_insert_with(|| Source::new(text.as_bytes()));
    }

    /// Gives each site its expression, and the profile the lines of the user's sites.
    pub fn fill(&self, profile: &mut Profile) {
        for site in &mut profile.sites {
            let function = &profile.functions[site.function as usize];
            let Some((file, line)) = function.file.as_ref().zip(site.line) else { continue };
            let Some(Some(source)) = self.files.get(file) else { continue };
            site.expression = match (site.span, function.language) {
                (Some(span), _) => source.expression(line, span),
                (None, Language::Native) => {
                    source.blanked(line, line).pop().map(|text| shortened(text.trim(), LONGEST_EXPRESSION))
                }
                (None, Language::Python) => None,
            };
            if function.origin() == Origin::User {
                let last =
                    site.span.map_or(line, |span| span.end_line.min(line.saturating_add(MOST_LINES - 1)));
                let lines = (line..=last).zip(source.blanked(line, last));
                let lines = lines.map(|(number, text)| (number, shortened(&text, LONGEST_LINE)));
                profile.sources.entry(file.clone()).or_default().extend(lines);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expression(source: &[u8], line: u32, column: u32, end_line: u32, end_column: u32) -> Option<String> {
        Source::new(source).expression(line, Span { column, end_line, end_column })
    }

    #[test]
    fn line_endings_a_bom_and_latin_1_read_alike() {
        let forms: [&[u8]; 5] = [
            "a = 1\né = f(x)\n".as_bytes(),
            "a = 1\r\né = f(x)\r\n".as_bytes(),
            "a = 1\ré = f(x)".as_bytes(),
            "\u{feff}a = 1\né = f(x)\n".as_bytes(),
            b"a = 1\n\xe9 = f(x)\n",
        ];
        for source in forms {
            assert_eq!(expression(source, 1, 0, 1, 1).as_deref(), Some("a"));
            assert_eq!(expression(source, 2, 5, 2, 9).as_deref(), Some("f(x)"));
        }
    }

    #[test]
    fn long_expressions_are_joined_and_statements_cut() {
        assert_eq!(expression(b"y = f(\n  a,  # why\n  b\n)\n", 1, 4, 4, 1).as_deref(), Some("f(a, b)"));
        assert_eq!(expression(b"for x in y:\n  g(x)\n", 1, 0, 2, 6).as_deref(), Some("for x in y:"));
    }

    #[test]
    fn a_file_that_no_longer_fits_gives_no_text() {
        assert_eq!(expression(b"short\n", 1, 3, 1, 40), None);
        assert_eq!(expression(b"short\n", 9, 0, 9, 2), None);
    }
}
