//! Writes an SQL statement with `?` for each value, so that no value leaves the process and equal statements look equal.

use core::iter::Peekable;

/// A list of columns that is longer than the first is cut to about the second, so that there is room for what follows.
const LONG_COLUMNS: [usize; 2] = [1000, 200];
/// Of a keyword that matters here.
const LONGEST_WORD: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Standard,
    /// A backslash escapes a quote, and double quotes make a string.
    MySql,
}

/// What came last.
#[derive(Clone, Copy, Default, PartialEq)]
enum Token {
    #[default]
    Other,
    Value,
    Comparison,
    Opening,
    Comma,
    /// A minus that can only be a sign, and where it begins.
    Sign(usize),
    /// A letter or a character set that may be a string's prefix, where it begins, and whether it allows escapes.
    Prefix(usize, bool),
    /// `IS` or `NOT`, after which `NULL` is no value.
    Is,
    In,
    Savepoint,
}

struct Writer<'a, I: Iterator<Item = u8>> {
    text: Peekable<I>,
    dialect: Dialect,
    is_whole: bool,
    out: &'a mut [u8],
    /// It may be more than there is room for.
    length: usize,
    last: Token,
    has_space: bool,
    depth: u32,
    /// The depth inside a list after `IN` or `ARRAY`, and whether it has had a value.
    list: Option<(u32, bool)>,
    /// The depth of `VALUES`, and where its first row ended.
    rows: Option<(u32, Option<usize>)>,
    last_comma: usize,
    has_had_from: bool,
    /// Where the first string's `?` ends.
    first_string: Option<usize>,
    /// A quote within a value has ended it, so that what is a value and what is not has changed places.
    is_malformed: bool,
}

/// Says how much of `out` it has filled. A list of values becomes one value, and a list of rows its first row.
///
/// `is_whole` says that the text was not cut.
pub fn without_values(
    text: impl Iterator<Item = u8>,
    (dialect, is_whole): (Dialect, bool),
    out: &mut [u8],
) -> usize {
    let mut writer = Writer {
        text: text.peekable(),
        dialect,
        is_whole,
        out,
        length: 0,
        last: Token::Other,
        has_space: false,
        depth: 0,
        list: None,
        rows: None,
        last_comma: 0,
        has_had_from: false,
        first_string: None,
        is_malformed: false,
    };
    while let Some(byte) = writer.text.next() {
        writer.take(byte);
    }
    writer.drop_later_rows();
    if let Some(end) = writer.first_string.filter(|_| writer.is_malformed) {
        (writer.length, writer.has_space) = (end.min(writer.length), true);
        b"...".iter().for_each(|&byte| writer.push(byte));
    }
    let written = writer.out.get(..writer.length).unwrap_or(writer.out);
    written.iter().rposition(|byte| !b"; ".contains(byte)).map_or(0, |last| last + 1)
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || *byte >= 0x80
}

impl<I: Iterator<Item = u8>> Writer<'_, I> {
    fn push(&mut self, byte: u8) {
        if core::mem::take(&mut self.has_space) && self.length > 0 {
            self.push(b' ');
        }
        self.out.get_mut(self.length).into_iter().for_each(|cell| *cell = byte);
        self.length += 1;
    }

    fn follows(&mut self, byte: u8) -> bool {
        self.text.next_if_eq(&byte).is_some()
    }

    fn skip_while(&mut self, goes_on: impl Fn(&u8) -> bool) {
        while self.text.next_if(&goes_on).is_some() {}
    }

    /// Takes back what was written from here on, but not the space before it.
    fn rewind(&mut self, start: usize) {
        self.has_space = self.out.get(start) == Some(&b' ');
        self.length = start;
    }

    fn take(&mut self, byte: u8) {
        let (start, is_mysql) = (self.length, self.dialect == Dialect::MySql);
        match byte {
            _ if byte.is_ascii_whitespace() => self.has_space = true,
            b'-' if self.follows(b'-') => self.skip_while(|&byte| byte != b'\n'),
            b'#' if is_mysql => self.skip_while(|&byte| byte != b'\n'),
            b'/' if self.follows(b'*') => {
                while self.text.next().is_some_and(|byte| byte != b'*' || !self.follows(b'/')) {}
                self.has_space = true;
            }
            b'\'' => self.string(byte),
            b'"' if is_mysql => self.string(byte),
            b'"' | b'`' => self.quoted_name(byte),
            b'$' => self.after_dollar(),
            b'0'..=b'9' => self.number(),
            b'.' if self.text.peek().is_some_and(u8::is_ascii_digit) => self.number(),
            b'?' => self.parameter(),
            b'%' if self.follows(b'(') => {
                self.skip_while(|&byte| byte != b')');
                self.text.next();
                self.parameter();
            }
            b'%' if self.text.peek().is_some_and(|letter| b"sbt".contains(letter)) => self.parameter(),
            b':' if self.follows(b':') => b"::".iter().for_each(|&byte| self.sign(byte, Token::Other)),
            b':' if self.text.peek().is_some_and(is_in_word) => self.parameter(),
            b'%' if self.follows(b'%') => self.sign(byte, Token::Other),
            b'-' if matches!(self.last, Token::Comparison | Token::Opening | Token::Comma) => {
                self.sign(byte, Token::Sign(start))
            }
            b'=' | b'<' | b'>' => self.sign(byte, Token::Comparison),
            b',' => {
                self.last_comma = start;
                self.sign(byte, Token::Comma);
            }
            b'(' | b'[' => {
                self.depth = self.depth.saturating_add(1);
                self.list = (self.last == Token::In).then_some((self.depth, false));
                self.sign(byte, Token::Opening);
            }
            b')' | b']' => self.close(byte),
            _ if is_in_word(&byte) => self.word(byte),
            _ => self.sign(byte, Token::Other),
        }
    }

    fn sign(&mut self, byte: u8, token: Token) {
        self.push(byte);
        self.last = token;
    }

    fn close(&mut self, byte: u8) {
        (self.depth, self.list) = (self.depth.saturating_sub(1), None);
        self.sign(byte, Token::Other);
        match &mut self.rows {
            Some((depth, _)) if *depth > self.depth => self.rows = None,
            Some((depth, end)) if *depth == self.depth => self.length = *end.get_or_insert(self.length),
            _ => {}
        }
    }

    /// For a text that was cut inside a row.
    fn drop_later_rows(&mut self) {
        if let Some((_, Some(end))) = self.rows {
            self.length = end;
        }
    }

    fn value(&mut self) {
        if let Token::Sign(start) = self.last {
            self.rewind(start);
            self.last = if self.last_comma + 1 == start { Token::Comma } else { Token::Other };
        }
        match &mut self.list {
            Some((_, true)) if self.last == Token::Comma => {
                (self.length, self.has_space) = (self.last_comma, false)
            }
            list => {
                list.iter_mut().for_each(|(_, has_value)| *has_value = true);
                self.push(b'?');
            }
        }
        self.last = Token::Value;
    }

    fn parameter(&mut self) {
        self.skip_while(is_in_word);
        self.value();
    }

    fn number(&mut self) {
        while let Some(byte) = self.text.next_if(|byte| is_in_word(byte) || *byte == b'.') {
            _ = byte.eq_ignore_ascii_case(&b'e') && (self.follows(b'-') || self.follows(b'+'));
        }
        self.value();
    }

    fn string(&mut self, quote: u8) {
        let mut has_escapes = self.dialect == Dialect::MySql;
        if let (Token::Prefix(start, allows_escapes), false) = (self.last, self.has_space) {
            self.rewind(start);
            self.last = if self.last_comma + 1 == start { Token::Comma } else { Token::Other };
            has_escapes |= allows_escapes;
        }
        let is_closed = loop {
            match self.text.next() {
                None => break false,
                Some(byte) if byte == quote && !self.follows(quote) => break true,
                Some(b'\\') if has_escapes => _ = self.text.next(),
                Some(_) => {}
            }
        };
        self.value();
        self.first_string.get_or_insert(self.length);
        self.is_malformed |= self.text.peek().is_some_and(is_in_word) || !is_closed && self.is_whole;
    }

    /// SQLite takes a name that no column has for a string, so where a value may stand it counts as one.
    fn quoted_name(&mut self, quote: u8) {
        let (start, before) = (self.length, self.last);
        self.push(quote);
        while let Some(byte) = self.text.next().filter(|&byte| byte != quote || self.follows(quote)) {
            self.push(byte);
        }
        self.sign(quote, Token::Other);
        let is_listed = self.list.is_some() || self.rows.is_some_and(|(depth, _)| depth < self.depth);
        let may_be_value =
            before == Token::Comparison || is_listed && matches!(before, Token::Opening | Token::Comma);
        if before == Token::Savepoint || quote == b'"' && may_be_value && self.text.peek() != Some(&b'.') {
            self.rewind(start);
            self.last = before;
            self.value();
        }
    }

    /// A numbered parameter, or a string between two equal tags.
    fn after_dollar(&mut self) {
        let tag = |writer: &mut Self| {
            core::iter::from_fn(|| writer.text.next_if(is_in_word))
                .fold(0, |hash, byte| crate::mix(hash, byte.into()))
        };
        let opening = tag(self);
        if self.follows(b'$') {
            self.skip_while(|&byte| byte != b'$');
            while self.text.next().is_some() && !(tag(self) == opening && self.follows(b'$')) {
                self.skip_while(|&byte| byte != b'$');
            }
        }
        self.value();
    }

    fn word(&mut self, first: u8) {
        let (start, before, mut word, mut length) = (self.length, self.last, [0; LONGEST_WORD], 0);
        let mut next = Some(first);
        while let Some(byte) = next {
            self.push(byte);
            word.get_mut(length).into_iter().for_each(|cell| *cell = byte.to_ascii_lowercase());
            (length, next) = (length + 1, self.text.next_if(|byte| is_in_word(byte) || *byte == b'$'));
        }
        let word = word.get(..length).unwrap_or_default();
        if before == Token::Savepoint || before != Token::Is && matches!(word, b"null" | b"true" | b"false") {
            self.rewind(start);
            self.last = before;
            return self.value();
        }
        let may_be_prefix = (length == 1 || first == b'_') && self.text.peek() == Some(&b'\'');
        if !may_be_prefix {
            self.list = None;
            self.rows = self.rows.filter(|&(depth, _)| depth < self.depth);
        }
        self.last = match word {
            _ if may_be_prefix => Token::Prefix(start, word == b"e"),
            b"is" | b"not" => Token::Is,
            b"in" | b"array" => Token::In,
            b"like" | b"ilike" | b"glob" | b"match" | b"between" => Token::Comparison,
            b"savepoint" => Token::Savepoint,
            _ => Token::Other,
        };
        match word {
            b"values" if before != Token::Comparison && self.rows.is_none() => {
                self.rows = Some((self.depth, None))
            }
            b"from" if self.depth == 0 && !core::mem::replace(&mut self.has_had_from, true) => {
                self.shorten_columns(start, first)
            }
            _ => {}
        }
    }

    /// After the first `FROM`, which begins at `end`.
    fn shorten_columns(&mut self, end: usize, first: u8) {
        let comma =
            self.out.get(..LONG_COLUMNS[1]).and_then(|start| start.iter().rposition(|&byte| byte == b','));
        if let Some(comma) = comma.filter(|_| end > LONG_COLUMNS[0]) {
            self.length = comma;
            let rest = if first == b'F' { b", ... FROM" } else { b", ... from" };
            rest.iter().for_each(|&byte| self.push(byte));
        }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::format;
    use std::string::String;
    use std::vec::Vec;

    use super::*;

    fn shape_in(dialect: Dialect, text: &str) -> String {
        let mut out = [0; 2048];
        let length = without_values(text.bytes(), (dialect, text.len() < 5000), &mut out);
        String::from_utf8_lossy(&out[..length]).into_owned()
    }

    fn shape(text: &str) -> String {
        shape_in(Dialect::Standard, text)
    }

    #[test]
    fn every_kind_of_value_becomes_a_question_mark() {
        let values = [
            "7",
            "-7",
            "1.5e-3",
            ".5",
            "0xFF",
            "'a''b'",
            "'a\\'",
            "E'a\\'b'",
            "x'00'",
            "_utf8'a'",
            "$$a'b$$",
            "$t$a$$b$t$",
            "$1",
            "?",
            "?2",
            "%s",
            "%(name)s",
            ":name",
            "NULL",
            "true",
            "\"alice\"",
        ];
        for value in values {
            assert_eq!(
                shape(&format!("select a from t1 where b = {value} and c")),
                "select a from t1 where b = ? and c"
            );
            assert_eq!(shape(&format!("b in ({value}, {value},{value}) or c")), "b in (?) or c");
        }
        assert_eq!(shape_in(Dialect::MySql, r#"select `a`, "x\"y", 'x\'y' # z"#), "select `a`, ?, ?");
    }

    #[test]
    fn names_and_structure_stay() {
        for text in [
            r#"SELECT "t"."a2", b::text FROM "t" JOIN u ON "t"."id" = "u"."id" WHERE a IS NOT NULL AND b - c > d"#,
            "select größe from t where a in (select b from u where c = ? and d = ?)",
            "insert into t (a, b) values (?, ?) on conflict (a) do update set b = lower(c)",
            "select a % b from t",
        ] {
            assert_eq!(shape(text), text);
        }
    }

    #[test]
    fn statements_that_differ_in_values_alone_look_equal() {
        assert_eq!(shape("  select /* user=bob */ 1 -- bob\n\t from t;\n"), "select ? from t");
        assert_eq!(shape(r#"RELEASE SAVEPOINT "s140_x7""#), "RELEASE SAVEPOINT ?");
        let rows = format!("insert into t values (1, f('a')){} returning id", ", (2, f('b'))".repeat(900));
        assert_eq!(shape(&rows), "insert into t values (?, f(?)) returning id");
        assert_eq!(shape(&rows[..5003]), "insert into t values (?, f(?))");
        let columns = shape(&format!("SELECT {}z FROM t WHERE id = 3", "a.column, ".repeat(500)));
        assert!(columns.ends_with("a.column, ... FROM t WHERE id = ?") && columns.len() < 250, "{columns}");
    }

    #[test]
    fn a_quote_that_was_not_escaped_lets_no_value_through() {
        for value in ["baker's Z loaf", "rock'Z'roll", "bakers' Z", "a'', Z'Z"] {
            assert_eq!(
                shape(&format!("select 1 where a like '%{value}%' or b = 'Z'")),
                "select ? where a like ? ..."
            );
        }
    }

    #[test]
    fn no_string_gets_through_whatever_is_around_it() {
        let pieces = [
            "(", ")", ",", " ", "-", "=", "in ", "values ", " from ", "a", "e ", "7", "$1 ", ":", "%", "[",
            "]", "\"n\"", "é", ";",
        ];
        let mut state = 1;
        let mut below = |end: usize| {
            state = crate::mix(state, 1);
            (state >> 20) as usize % end
        };
        for _ in 0..20_000 {
            let part = |_| if below(6) == 0 { " 'Z(''--Z' " } else { pieces[below(pieces.len())] };
            let text =
                (0..24).map(part).collect::<Vec<_>>().concat().replace("--", "- -").replace("%(", "% (");
            let (mut out, room, end) = ([0; 64], below(65), below(text.len() + 1));
            let length = without_values(text.bytes().take(end), (Dialect::Standard, false), &mut out[..room]);
            assert!(!out[..length].contains(&b'Z'), "{text}");
        }
    }
}
