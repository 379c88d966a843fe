//! Where a value ends, and whether it can be a secret. A NUL parts the words of a command, and ends any value.
//!
//! Every range starts and ends at an ASCII byte or at an end of the text, and so on a character's boundary.

use std::ops::Range;

use super::MASK;
use super::names::{Name, Noun, Sign, is_among, is_name_byte};

/// The first two are a single quote inside single quotes, as shells spell it.
const QUOTES: [&str; 9] = [r#"'"'"'"#, r"'\''", r#"""""#, "'''", r#"\""#, r"\'", "\"", "'", "`"];
/// What `auth` and `credentials` are set to where they choose a way to log in.
const MODES: &str = "basic digest bearer oauth oauth2 ntlm kerberos include omit same-origin";
const SCHEMES: [&str; 5] = ["bearer ", "basic ", "token ", "digest ", "apikey "];

/// A NUL beyond either end.
pub(super) fn byte(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

pub(super) fn skip(text: &[u8], from: usize, is_skipped: impl Fn(u8) -> bool) -> usize {
    from + text.get(from..).unwrap_or_default().iter().take_while(|&&byte| is_skipped(byte)).count()
}

pub(super) fn has(text: &[u8], at: usize, word: &str) -> bool {
    text.get(at..).is_some_and(|rest| rest.starts_with(word.as_bytes()))
}

fn is_gap(byte: u8) -> bool {
    byte == 0 || byte.is_ascii_whitespace()
}

/// Whether a quote or a bracket here closes something around the value, rather than being part of it.
fn closes(text: &[u8], at: usize) -> bool {
    let next = byte(text, at + 1);
    match byte(text, at) {
        b'"' | b'\'' | b'`' | b')' | b']' | b'}' => is_gap(next) || b",)]};:.\"'`".contains(&next),
        b'\\' => b"\"'".contains(&next) && closes(text, at + 1),
        _ => false,
    }
}

/// Whether a separator here ends the value, as in `a=1&b=2`, `a=1;b=2` and `a=1; b`.
fn separates(text: &[u8], at: usize) -> bool {
    b"&;,|".contains(&text[at]) && {
        let end = skip(text, at + 1, is_name_byte);
        if end > at + 1 { byte(text, end) == b'=' } else { is_gap(byte(text, end)) || text[end] == text[at] }
    }
}

/// What is inside the string that starts here, and where the string ends. One that was cut ends with its line.
pub(super) fn literal(text: &[u8], at: usize) -> Option<(Range<usize>, usize)> {
    let prefix = text.get(at..)?.iter().take(3).take_while(|byte| b"bfruBFRUL8@#".contains(byte)).count();
    let quote = QUOTES.into_iter().find(|quote| has(text, at + prefix, quote))?;
    let (start, spans_lines) = (at + prefix + quote.len(), quote.len() == 3);
    // Such a quote ends a string instead, as in `"token=" + token`.
    if !spans_lines && (is_gap(byte(text, start)) || b",)".contains(&text[start])) {
        return None;
    }
    let mut end = start;
    while !has(text, end, quote) {
        match byte(text, end) {
            b'\n' if spans_lines => end += 1,
            0 | b'\n' => return Some((start..end, end)),
            b'\\' if b"\\\"'".contains(&byte(text, end + 1)) => end += 2,
            _ => end += 1,
        }
    }
    // A shell joins what follows, as in `'it'\''s'`.
    let after = end + quote.len();
    if has(text, after, r"\''") || has(text, after, r#""'"'"#) || byte(text, after).is_ascii_alphanumeric() {
        let end = skip(text, after, |byte| !is_gap(byte));
        return Some((start..end - usize::from(b"\"'".contains(&text[end - 1])), end));
    }
    Some((start..end, after))
}

/// A value without quotes.
pub(super) fn bare(text: &[u8], start: usize) -> Range<usize> {
    let mut end = start;
    while !is_gap(byte(text, end)) && !closes(text, end) && !separates(text, end) {
        end += if has(text, end, "\\ ") { 2 } else { 1 };
    }
    start..end
}

/// A header's value.
pub(super) fn phrase(text: &[u8], start: usize) -> Range<usize> {
    let is_end =
        |at| matches!(byte(text, at), 0 | b'\n' | b'\r') || !b")]}".contains(&text[at]) && closes(text, at);
    start..(start..).find(|&at| is_end(at)).unwrap_or(start)
}

/// The rest of a command's word.
pub(super) fn word(text: &[u8], start: usize) -> Range<usize> {
    start..skip(text, start, |byte| byte != 0)
}

/// Without a leading `Bearer` or its like.
pub(super) fn after_scheme(text: &[u8], value: Range<usize>) -> Range<usize> {
    let leads = |scheme: &&str| {
        text[value.clone()]
            .get(..scheme.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    value.start + SCHEMES.into_iter().find(leads).map_or(0, str::len)..value.end
}

/// `$TOKEN`, `{token}` or `%s`, which say where a secret will go.
pub(super) fn is_placeholder(value: &[u8]) -> bool {
    let is_field = |inside: &[u8]| {
        !byte(inside, 0).is_ascii_digit()
            && inside.iter().all(|&byte| byte != b'-' && is_name_byte(byte) || b"[]()'\"!".contains(&byte))
    };
    match value {
        [] | b"?" | [b'$', b'1'..=b'9'] | [b'%', b'(', ..] | b"%s" | b"%r" | b"%s:%s" | [b'$', b'(', ..] => {
            true
        }
        [b'$', b'{', inside @ ..] | [b'{', inside @ ..] => {
            is_field(inside.strip_suffix(b"}").unwrap_or(inside))
        }
        [b'$', name @ ..] => name.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_'),
        _ => false,
    }
}

fn is_path(value: &[u8]) -> bool {
    ["/", "./", "../", "~/"].iter().any(|start| has(value, 0, start))
}

pub(super) fn looks_random(value: &[u8]) -> bool {
    let is_mixed = |run: &[u8]| run.iter().any(u8::is_ascii_digit) && run.iter().any(u8::is_ascii_alphabetic);
    let mut runs = value.split(|byte| !byte.is_ascii_alphanumeric());
    value.len() >= 16 && !is_path(value) && runs.any(|run| run.len() >= 12 && is_mixed(run))
}

pub(super) fn is_secret(name: Name, value: &[u8]) -> bool {
    let is_plain = || {
        !value.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
            || value.len() <= 2 && value.iter().all(u8::is_ascii_digit)
            || name.noun == Noun::Place && is_path(value)
            || matches!(value, [b'<', .., b'>'] | [b'[', .., b']']) && !looks_random(value)
            || is_among(value, MODES)
    };
    value == MASK.as_bytes()
        || !is_placeholder(value)
            && !is_among(value, "none null true false")
            && match name.sign {
                Sign::Sure => true,
                Sign::Likely => !is_plain(),
                Sign::Faint => looks_random(value),
            }
}

/// The secret of a URL whose `://` ends at `start`: its password, or a token in the place of its user.
pub(super) fn in_url(text: &[u8], start: usize) -> Option<Range<usize>> {
    let is_end = |at| {
        is_gap(byte(text, at)) || has(text, at, "://") || b"\"'`".contains(&text[at]) && closes(text, at)
    };
    let url = &text[..(start..).find(|&at| is_end(at))?];
    let colon = skip(url, start, |byte| !b":/?[".contains(&byte));
    let user = start..skip(&url[..colon], start, |byte| byte != b'@');
    if byte(url, colon) != b':' {
        return (user.end < colon && looks_random(&url[user.clone()])).then_some(user);
    }
    let port = &url[colon + 1..skip(url, colon + 1, |byte| !b"/?,".contains(&byte))];
    if !port.is_empty() && (port.iter().all(u8::is_ascii_digit) || is_placeholder(port)) {
        return None;
    }
    // A password may hold `@` and `/`, so only a path after a sure host ends the search.
    let mut end = None;
    for at in (colon..url.len()).filter(|&at| url[at] == b'@') {
        let host_end = skip(url, at + 1, |byte| !b"@/?".contains(&byte));
        end = Some(at);
        if byte(url, host_end) != b'@' && url[at..host_end].iter().any(|byte| b".:".contains(byte)) {
            break;
        }
    }
    let is_image = text[..start].ends_with(b"docker://");
    // A text that was cut may have lost its `@`.
    let is_cut = (url.len() == text.len() || url.ends_with("…".as_bytes()))
        && user.end == colon
        && colon + 1 + port.len() == url.len()
        && !byte(port, skip(port, 0, |byte| byte.is_ascii_digit())).is_ascii_punctuation();
    let is_cut = is_cut || url[colon + 1..] == *MASK.as_bytes();
    let password = colon + 1..end.or(is_cut.then_some(url.len())).filter(|_| !is_image)?;
    let from = if looks_random(&url[user]) { start } else { password.start };
    (!is_placeholder(&url[password.clone()])).then_some(from..password.end)
}
