//! Keeps users' names and paths as plain text wherever they are shown.

use std::borrow::Cow;

/// Characters that command a terminal, break a line, or reorder what follows.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line without control characters: those are spelled out, as in `\n` and `\x1b`.
pub fn terminal(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            _ if !is_unsafe(c) => shown.push(c),
            '\n' | '\r' | '\t' => shown.extend(c.escape_default()),
            ..='\u{ff}' => shown += &format!("\\x{:02x}", c as u32),
            _ => shown += &format!("\\u{:04x}", c as u32),
        }
    }
    Cow::Owned(shown)
}

/// One line that Markdown shows as it stands, in a table cell too.
pub fn markdown(text: &str) -> String {
    let characters: Vec<char> = terminal(text).chars().collect();
    let is_word = |at: usize| characters.get(at).is_some_and(|c| c.is_alphanumeric());
    let mut shown = String::new();
    for (at, &c) in characters.iter().enumerate() {
        match c {
            '<' => shown += "&lt;",
            '>' => shown += "&gt;",
            '&' => shown += "&amp;",
            // Inside a word, an underscore marks nothing.
            '_' if at > 0 && is_word(at - 1) && is_word(at + 1) => shown.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => shown.extend(['\\', c]),
            _ => shown.push(c),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(terminal("größe\x1b[2J\n\u{9b}\u{202e}"), r"größe\x1b[2J\n\x9b\u202e");
    }

    #[test]
    fn markdown_marks_nothing() {
        assert_eq!(markdown("<lambda> a|b __init__ a_b *x*"), r"&lt;lambda&gt; a\|b \_\_init\_\_ a_b \*x\*");
    }
}
