//! Fitting names into a number of columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Cuts the end off a text that is wider than `width` columns.
pub fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    fitting(text.chars(), width.saturating_sub(1)).chain(['…']).collect()
}

/// Cuts the middle out of a text that is wider than `width` columns: for paths and test ids.
pub fn shorten_middle(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let end: Vec<char> = fitting(text.chars().rev(), room - room / 3).collect();
    fitting(text.chars(), room / 3).chain(['…']).chain(end.into_iter().rev()).collect()
}

/// Cuts the start off a text that is wider than `width` columns.
pub fn shorten_start(text: &str, width: usize) -> String {
    shorten(&text.chars().rev().collect::<String>(), width).chars().rev().collect()
}

fn fitting(characters: impl Iterator<Item = char>, width: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    characters.take_while(move |c| {
        used += c.width().unwrap_or(1);
        used <= width
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widths_are_in_columns() {
        assert_eq!(shorten("日本語の名前", 6), "日本…");
        assert_eq!(shorten_middle("tests/a/b/test_it.py", 13), "test…st_it.py");
    }
}
