//! The lines and expressions of one text.

use tare_core::model::Span;
use tare_core::secrets;

pub const LONGEST_EXPRESSION: usize = 200;
/// More than it takes to fill an expression's text.
const MOST_JOINED_LINES: u32 = 64;

pub struct Source {
    pub text: Vec<u8>,
    line_starts: Vec<u32>,
}

impl Source {
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        let text = text.into();
        let start = if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
        let ends = memchr::memchr2_iter(b'\n', b'\r', &text).filter(|&at| !text[at..].starts_with(b"\r\n"));
        let mut line_starts = Vec::with_capacity(memchr::memchr_iter(b'\n', &text).count() + 1);
        line_starts.extend(std::iter::once(start).chain(ends.map(|at| at as u32 + 1)));
        Self { text, line_starts }
    }

    /// In UTF-8, as Python's columns are. A line that is not is taken for Latin-1.
    pub fn line(&self, number: u32) -> Option<String> {
        let start = *self.line_starts.get(number.checked_sub(1)? as usize)? as usize;
        let end = self.line_starts.get(number as usize).map_or(self.text.len(), |&end| end as usize);
        let bytes = self.text[start..end].trim_ascii_end();
        Some(
            str::from_utf8(bytes)
                .map_or_else(|_| bytes.iter().map(|&byte| char::from(byte)).collect(), str::to_owned),
        )
    }

    /// These lines, as far as there are any, with their secrets blanked. A secret's name may be on the line before.
    pub fn blanked(&self, first: u32, last: u32) -> Vec<String> {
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

pub fn shortened(text: &str, characters: usize) -> String {
    let text = &secrets::with_masks(text);
    text.char_indices()
        .nth(characters)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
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
