//! Goes through a text once, and finds the value that follows each name of a secret.

use std::ops::Range;

use super::names::{self, Name, Noun, Options, Short, Sign, is_among, is_name_byte};
use super::values::{self, bare, byte, has, literal, skip};
use super::{MASK, Syntax};

/// A value is judged by this much of the text. One that is taken is then passed over, so the work stays linear.
const LOOKAHEAD: usize = 256;
/// Calls that make a value of their argument, by the last part of their name.
const WRAPPERS: &str = "from new some str string bytes secret secretstr b64decode fromhex";
const SETTERS: &str = "get set setdefault put insert add header";

/// In order, and apart. The mask itself is not among them.
pub(super) fn find(text: &[u8], syntax: Syntax) -> Vec<Range<usize>> {
    let (mut found, mut at): (Vec<Range<usize>>, _) = (Vec::new(), 0);
    let (mut prose, mut options) = (Prose::default(), None);
    while at < text.len() {
        let ahead = found.last().filter(|secret| secret.end > at).cloned();
        if let Some(secret) = ahead.as_ref().filter(|secret| secret.start <= at) {
            at = secret.end;
        } else if is_name_byte(text[at]) {
            let name = at..skip(text, at, is_name_byte);
            at = name.end;
            if ahead.is_some() {
                continue;
            }
            options = names::options_of(&text[name.clone()]).or(options);
            let is_code = syntax == Syntax::Code && prose.end.is_none();
            let spot = Spot { text, name, syntax, is_code };
            found.extend(spot.secret(options));
        } else {
            if b"\n|;".contains(&text[at])
                && syntax == Syntax::Text
                && byte(text, at.wrapping_sub(1)) != b'\\'
            {
                options = None;
            }
            at += if syntax == Syntax::Code { prose.step(text, at) } else { 1 };
        }
    }
    // They were passed over like any secret, so that a second pass takes the way of the first.
    found.retain(|secret| text[secret.clone()] != *MASK.as_bytes());
    found
}

/// Follows the strings and comments of source code, in whatever language.
#[derive(Default)]
struct Prose {
    /// What ends the one that is open.
    end: Option<&'static str>,
}

impl Prose {
    /// Returns how many bytes it has taken.
    fn step(&mut self, text: &[u8], at: usize) -> usize {
        match self.end {
            Some(end) if has(text, at, end) || end.len() == 1 && text[at] == b'\n' => {
                self.end = None;
                end.len()
            }
            Some(_) => 1 + usize::from(text[at] == b'\\' && b"\\\"'".contains(&byte(text, at + 1))),
            // A lifetime of Rust's.
            None if text[at] == b'\'' && b"&<".contains(&byte(text, at.wrapping_sub(1))) => 1,
            None if has(text, at, "# ") || has(text, at, "// ") => {
                self.end = Some("\n");
                1
            }
            None => {
                self.end = [r#"""""#, "'''", "\"", "'", "`"].into_iter().find(|quote| has(text, at, quote));
                self.end.map_or(1, str::len)
            }
        }
    }
}

/// A name in its text.
#[derive(Clone)]
struct Spot<'a> {
    text: &'a [u8],
    name: Range<usize>,
    syntax: Syntax,
    /// It is in source code, and in no string or comment.
    is_code: bool,
}

impl Spot<'_> {
    fn secret(&self, options: Option<Options>) -> Option<Range<usize>> {
        let (spelling, end) = (self.spelling(), self.name.end);
        if has(self.text, end, "://") {
            return values::in_url(self.text, end + 3);
        }
        if let Some(options) = options.filter(|_| !self.is_code) {
            let is_it = |(option, _): &&(&str, Short)| {
                spelling == option.as_bytes() || option.len() == 2 && has(spelling, 0, option)
            };
            if let Some(&(option, short)) = options.iter().find(is_it) {
                return self.judged(Name { sign: Sign::Sure, noun: Noun::Other }, |spot| {
                    spot.of_short(option, short)
                });
            }
        }
        if spelling == b"Bearer" && byte(self.text, end) == b' ' && !self.is_code {
            return self.judged(Name { sign: Sign::Faint, noun: Noun::Other }, |spot| {
                Some(bare(spot.text, end + 1))
            });
        }
        let mut name = names::classify(spelling)?;
        if b"?&".contains(&self.before(1)) && !self.is_code {
            name.sign = name.sign.max(Sign::Likely);
        } else if name.sign == Sign::Likely && self.is_only_mentioned() {
            name.sign = Sign::Faint;
        }
        self.judged(name, |spot| spot.value(name))
    }

    fn judged(&self, name: Name, value: impl Fn(&Self) -> Option<Range<usize>>) -> Option<Range<usize>> {
        let secret = |spot: &Self| value(spot).map(|value| values::after_scheme(spot.text, value));
        let near =
            Self { text: &self.text[..self.text.len().min(self.name.end + LOOKAHEAD)], ..self.clone() };
        secret(&near).filter(|start| values::is_secret(name, &near.text[start.clone()]))?;
        secret(self).filter(|whole| !values::is_placeholder(&self.text[whole.clone()]))
    }

    fn spelling(&self) -> &[u8] {
        &self.text[self.name.clone()]
    }

    fn before(&self, distance: usize) -> u8 {
        byte(self.text, self.name.start.wrapping_sub(distance))
    }

    fn is_option(&self) -> bool {
        self.text[self.name.start] == b'-' && !self.is_code
    }

    /// As in `unexpected token: x`, `token == "if"` and `Token("if")`.
    fn is_only_mentioned(&self) -> bool {
        let next = skip(self.text, self.name.end, |byte| byte == b' ');
        let is_in_sentence = !self.is_code && self.before(1) == b' ' && self.before(2).is_ascii_lowercase();
        let is_word = self.spelling()[1..].iter().all(u8::is_ascii_lowercase) && !self.is_option();
        is_word
            && (["==", "!=", "("].iter().any(|sign| has(self.text, next, sign))
                || is_in_sentence && has(self.text, next, ":"))
    }

    fn value(&self, name: Name) -> Option<Range<usize>> {
        let (text, end) = (self.text, self.name.end);
        // Past the end of `"name"`, `["name"]` or `name[16]`.
        let closed = skip(text, end, |byte| b"\\\"'".contains(&byte));
        let is_quoted = text[end..closed].iter().any(|&byte| byte != b'\\');
        let sized = skip(text, closed + 1, |byte| byte.is_ascii_digit());
        let closed = match byte(text, closed) {
            b']' if is_quoted => closed + 1,
            b'[' if byte(text, sized) == b']' => sized + 1,
            _ => closed,
        };
        let at = skip(text, closed, |byte| byte == b' ');
        let is_bare = !is_quoted && !self.is_code;
        match (byte(text, at), byte(text, at + 1)) {
            (b'=', _) if at == end && is_bare && byte(text, at + 1) != b'=' => self.assigned(name, at + 1),
            (b'=' | b'!', b'=') | (b':', b'=') | (b'=', b'>') => {
                self.constant(name, skip(text, at + 2, |byte| byte == b'='))
            }
            (b'=', _) => self.constant(name, at + 1).or_else(|| {
                let start = skip(text, at + 1, |byte| byte == b' ');
                let value = self.unless_code(bare(text, start)).filter(|_| is_bare)?;
                (name.sign == Sign::Sure || values::looks_random(&text[value.clone()])).then_some(value)
            }),
            (b':', b':') => None,
            (b':', _) if is_quoted => self.constant(name, at + 1),
            (b':', _) if at == end => self.after_colon(name, at + 1),
            (b'(', _) if at == end => self.constant(name, at),
            (b',', _) if is_quoted && !self.is_option() => {
                self.constant(name, at + 1).filter(|_| self.is_set())
            }
            _ if self.is_option() => self.argument(),
            // `#define PASSWORD "x"`, and SQL.
            _ if at > end && !is_quoted && name.sign > Sign::Faint => {
                let is_capital = !self.spelling().iter().any(u8::is_ascii_lowercase);
                let typed = || self.constant(name, at + 8).filter(|_| has(text, at, "string ="));
                literal(text, at).filter(|_| is_capital).map(|(inside, _)| inside).or_else(typed)
            }
            _ => None,
        }
    }

    /// After `name=` in a command, a URL or a connection string.
    fn assigned(&self, name: Name, start: usize) -> Option<Range<usize>> {
        let text = self.text;
        let word = || values::word(text, start);
        if self.before(1) == 0 && self.name.start > 0 && self.is_whole_word(start) {
            return Some(word());
        }
        if let Some(value) = self.constant(name, start).filter(|_| byte(text, start) != b' ') {
            return Some(value);
        }
        // `"--password=a b"`
        let is_enclosed = self.is_option() && b"\"'".contains(&self.before(1));
        let value = if is_enclosed { values::phrase(text, start) } else { bare(text, start) };
        let is_variable = !self.spelling().iter().any(u8::is_ascii_lowercase);
        if self.is_option() || is_variable { Some(value) } else { self.unless_code(value) }
    }

    /// Whether a command's word is this one assignment, and no script or connection string that starts with it.
    fn is_whole_word(&self, start: usize) -> bool {
        let earlier = &self.text[..self.name.start - 1];
        let value = &self.text[values::word(self.text, start)];
        self.is_option()
            || ["env", "\0-e"].iter().any(|word| earlier.ends_with(word.as_bytes()))
            || !value.iter().any(|byte| b" \n;&".contains(byte))
    }

    /// After `name:`, which starts a header, an entry of a map, or a type.
    fn after_colon(&self, name: Name, from: usize) -> Option<Range<usize>> {
        let text = self.text;
        let start = skip(text, from, |byte| byte == b' ');
        let sign = skip(text, start, |byte| is_name_byte(byte) || b" &'[]<>|".contains(&byte));
        let is_typed = sign > start && has(text, sign - 1, " = ");
        let constant = self.constant(name, if is_typed { sign + 1 } else { start });
        if constant.is_some() || is_typed || self.is_code || matches!(byte(text, start), 0 | b'\n') {
            return constant.filter(|_| byte(text, start) != b'\n');
        }
        match name.noun {
            Noun::Header => Some(values::phrase(text, start)),
            // `auth:main` is a function, and `my-secret:latest` an image.
            _ if start == from
                && !text[self.name.start].is_ascii_uppercase()
                && !self.follows_header_option() =>
            {
                None
            }
            _ => self.unless_code(bare(text, values::after_scheme(text, start..text.len()).start)),
        }
    }

    fn follows_header_option(&self) -> bool {
        let earlier = &self.text[..self.name.start];
        let end = earlier.iter().rposition(|byte| !b"\0 \"',".contains(byte)).map_or(0, |at| at + 1);
        ["-H", "--header"].iter().any(|option| earlier[..end].ends_with(option.as_bytes()))
    }

    /// Commands and messages quote code too: `token=lexer.next()`, `f(token=token)`.
    fn unless_code(&self, value: Range<usize>) -> Option<Range<usize>> {
        let text = self.text;
        let end = skip(text, value.start, |byte| byte != b'-' && is_name_byte(byte));
        let is_argument = self.before(1) == b'(' || self.before(1) == b' ' && self.before(2) == b',';
        let is_code = !byte(text, value.start).is_ascii_digit()
            && match byte(text, end) {
                b'(' | b'[' => text[end..].iter().take(LOOKAHEAD / 2).any(|byte| b")]".contains(byte)),
                b',' | b')' => is_argument && !values::looks_random(&text[value.start..end]),
                _ => has(text, value.start, "self."),
            };
        (!is_code).then_some(value)
    }

    /// The string that code has here, perhaps in brackets or a wrapper, or in several pieces.
    fn constant(&self, name: Name, from: usize) -> Option<Range<usize>> {
        let (text, is_source) = (self.text, self.syntax == Syntax::Code);
        let blanks = |at| skip(text, at, |byte| byte == b' ' || is_source && b"\t\n".contains(&byte));
        let mut at = blanks(from);
        if has(text, at, "\\\n") {
            at = blanks(at + 2);
        }
        let call = skip(text, at, |byte| is_name_byte(byte) || byte == b':');
        let callee = text.get(at..call)?.rsplit(|byte| b".:".contains(byte)).next()?;
        let is_bracketed = byte(text, call) == b'(' && (call == at || is_among(callee, WRAPPERS));
        if is_bracketed {
            at = blanks(call + 1);
            let user = literal(text, at).map_or_else(|| skip(text, at, is_name_byte), |(_, end)| end);
            if name.noun == Noun::Auth && byte(text, user) == b',' {
                at = blanks(user + 1);
            }
        }
        if !is_source && byte(text, at) == b'`' {
            return None;
        }
        let Some((mut inside, mut end)) = literal(text, at) else {
            let number = at..skip(text, at, |byte| byte.is_ascii_digit());
            let is_whole = number.len() >= 4 && !is_name_byte(byte(text, number.end));
            return (is_whole && name.sign == Sign::Sure && self.is_code).then_some(number);
        };
        let is_between = |byte| b" +".contains(&byte) || is_bracketed && byte == b'\n';
        while let Some((more, after)) = literal(text, skip(text, end, is_between)).filter(|_| is_source) {
            (inside.end, end) = (more.end, after);
        }
        Some(inside)
    }

    /// Whether it is a call's first argument and the second its value, as in `setenv("TOKEN", "x")`, and no list of names.
    fn is_set(&self) -> bool {
        let callee =
            self.text[..self.name.start.saturating_sub(2)].rsplit(|byte| !byte.is_ascii_alphabetic()).next();
        self.before(2) == b'('
            && self.before(3).is_ascii_alphabetic()
            && (self.spelling().iter().any(u8::is_ascii_uppercase)
                || callee.is_some_and(|it| is_among(it, SETTERS)))
    }

    /// The word after an option: in a command's words, in a shell's line, or in a list of strings.
    fn argument(&self) -> Option<Range<usize>> {
        let (text, end) = (self.text, self.name.end);
        let closed = end + usize::from(b"\"'".contains(&byte(text, end)));
        let value = match byte(text, closed) {
            0 if closed < text.len() => values::word(text, closed + 1),
            b',' if closed > end => {
                literal(text, skip(text, closed + 1, |byte| byte.is_ascii_whitespace()))?.0
            }
            b' ' | b'\t' => {
                let mut start = skip(text, closed, |byte| b" \t".contains(&byte));
                if has(text, start, "\\\n") {
                    start = skip(text, start + 2, |byte| b" \t".contains(&byte));
                }
                if b"<>|&;".contains(&byte(text, start)) {
                    return None;
                }
                literal(text, start).map_or_else(|| bare(text, start), |(inside, _)| inside)
            }
            _ => return None,
        };
        let is_option = matches!(text[value.clone()], [b'-', b'-', ..] | [b'-', _] | [b'-']);
        (!is_option).then_some(value)
    }

    fn of_short(&self, option: &str, short: Short) -> Option<Range<usize>> {
        let text = self.text;
        let start = self.name.start + option.len();
        let start = start + usize::from(option.len() > 2 && byte(text, start) == b'=');
        let value = match byte(text, start) {
            _ if self.before(1) == 0 && byte(text, start) != 0 => values::word(text, start),
            b'"' | b'\'' if self.before(1) != text[start] => literal(text, start)?.0,
            0 | b' ' | b'"' | b'\'' => self.argument().filter(|_| short != Short::Joined)?,
            _ => bare(text, start),
        };
        match short {
            Short::Pair => {}
            Short::Cookies => return text[value.clone()].contains(&b'=').then_some(value),
            Short::Joined | Short::Apart => return Some(value),
        }
        let colon = value.clone().find(|&at| text[at] == b':')?;
        // Some services take a key in the place of the user.
        Some(if colon + 1 == value.end { value.start..colon } else { colon + 1..value.end })
    }
}
