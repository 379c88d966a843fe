//! Names a site briefly.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::model::{Language, Profile, SiteId};
use crate::wording::{function_name, shorten_middle};

/// Expressions longer than this lose their arguments.
const BRIEF: usize = 36;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place<'a> {
    pub function: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub cell: Option<u32>,
    pub expression: Option<&'a str>,
    pub language: Language,
}

impl<'a> Place<'a> {
    /// What stands for the cost that has no stack.
    pub const UNKNOWN: &'static str = "[no stack]";

    pub fn of(profile: &'a Profile, site: Option<SiteId>) -> Self {
        let Some(id) = site else { return Self { function: Self::UNKNOWN, ..Self::default() } };
        let (site, function) = (&profile.sites[id as usize], profile.function_of(id));
        Self {
            function: &function.name,
            file: function.file.as_deref(),
            line: site.line,
            cell: function.cell,
            expression: site.expression.as_deref(),
            language: function.language,
        }
    }

    /// `pescador/mux.py:447`. A library's files carry its name, and those that many folders have carry their folder.
    pub fn location(&self) -> Option<String> {
        let path = self.file?;
        let mut parts = path.rsplit('/');
        let name = parts.next().unwrap_or(path);
        let is_common = ["__init__.py", "__main__.py", "mod.rs"].contains(&name);
        let file = match (library_path(path), parts.next().filter(|_| is_common)) {
            _ if self.cell.is_some() => format!("cell {}", self.cell?),
            (Some((library, inside)), _) if inside == name || is_common => format!("{library}/{inside}"),
            (Some((library, _)), _) => format!("{library}/…/{name}"),
            (None, Some(folder)) => format!("{folder}/{name}"),
            (None, None) => name.to_owned(),
        };
        Some(self.line.map_or(file.clone(), |line| format!("{file}:{line}")))
    }

    /// The text of its source line, without a comment at the end.
    pub fn whole_line(&self, profile: &'a Profile) -> Option<&'a str> {
        let text = profile.sources.get(self.file?)?.get(&self.line?)?.trim();
        Some(without_comment(text, self.language))
    }

    /// The function that its line stands in, which a comprehension or a lambda is not.
    pub fn scope(&self) -> &'a str {
        let mut scope = self.function;
        while let Some((outer, _)) = scope.rsplit_once(".<locals>.<") {
            scope = outer;
        }
        if self.line.is_some() && scope.starts_with('<') && !scope.contains("::") {
            "<module>"
        } else {
            scope
        }
    }

    /// The whole expression if it has at most `width` columns, and else the brief one.
    pub fn expression_within(&self, width: usize) -> Option<String> {
        let whole = without_comment(self.expression?, self.language);
        if whole.width() <= width { Some(whole.to_owned()) } else { self.brief_expression() }
    }

    /// The expression, with `(...)` for its arguments if it is long.
    pub fn brief_expression(&self) -> Option<String> {
        let expression = without_comment(self.expression?, self.language);
        Some(if expression.chars().count() > BRIEF && !starts_with_long_text(expression) {
            without_arguments(expression)
        } else {
            expression.to_owned()
        })
    }
}

/// For sentences: `mux.py:447 self.rng.choice(...) in Mux.iterate`.
impl fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(location) = self.location() else { return write!(out, "{}", name(self.function)) };
        write!(out, "{}", name(&location))?;
        if let Some(expression) = self.brief_expression() {
            write!(out, " {}", name(&expression))?;
        }
        if self.scope() == "<module>" {
            Ok(())
        } else {
            write!(out, " in {}", function_name(self.scope(), 60))
        }
    }
}

/// Such as a query, which says more than the name of the call.
fn starts_with_long_text(expression: &str) -> bool {
    let argument = expression.split_once('(').map_or("", |(_, rest)| rest.trim_start_matches('f'));
    argument
        .strip_prefix(['"', '\''])
        .is_some_and(|text| text.split(['"', '\'']).next().is_some_and(|text| text.len() > BRIEF / 2))
}

fn without_comment(line: &str, language: Language) -> &str {
    // In Rust, a lone apostrophe begins a lifetime.
    let (start, quotes) = if language == Language::Python { (" #", "\"'") } else { (" //", "\"") };
    let comment = characters(line, quotes).find(|&(at, _, is_code)| is_code && line[at..].starts_with(start));
    line[..comment.map_or(line.len(), |(at, ..)| at)].trim_end()
}

/// Each with its offset, and whether it is outside string literals.
fn characters(code: &str, quotes: &str) -> impl Iterator<Item = (usize, char, bool)> {
    let (mut quote, mut escaped) = (None, false);
    code.char_indices().map(move |(at, c)| {
        let is_code = quote.is_none();
        match quote {
            Some(open) if c == open && !escaped => quote = None,
            None if quotes.contains(c) => quote = Some(c),
            _ => {}
        }
        escaped = c == '\\' && !escaped;
        (at, c, is_code)
    })
}

/// The package, crate or standard module that a file belongs to, and its path in that.
fn library_path(path: &str) -> Option<(&str, &str)> {
    let after = |mark| path.rsplit_once(mark).map(|(_, rest)| rest);
    let below = |mark| Some(after(mark)?.split_once('/')?.1);
    if let Some((release, inside)) = below("/registry/src/").and_then(|rest| rest.split_once('/')) {
        let mut ends = release
            .match_indices('-')
            .filter(|(at, _)| release[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
        return Some((
            &release[..ends.next().map_or(release.len(), |(at, _)| at)],
            inside.trim_start_matches("src/"),
        ));
    }
    after("-packages/")
        .or_else(|| below("/lib/python3."))
        .filter(|rest| !rest.starts_with("lib-dynload"))?
        .split_once('/')
}

/// A name that leaves room for the sentence around it.
pub(super) fn name(text: &str) -> String {
    shorten_middle(text, 60)
}

/// `f(a, b).g(c + d)` as `f(...).g(...)`. Brackets in string literals do not count.
pub fn without_arguments(expression: &str) -> String {
    let (mut brief, mut arguments) = (String::new(), String::new());
    let mut depth = 0;
    for (_, c, is_code) in characters(expression, "\"'") {
        if depth == 0 {
            let is_call = brief.ends_with(|last: char| last.is_alphanumeric() || "_)]>!".contains(last));
            depth += usize::from(is_code && c == '(' && is_call);
            brief.push(c);
            continue;
        }
        depth = depth + usize::from(is_code && c == '(') - usize::from(is_code && c == ')');
        if depth == 0 {
            brief.extend([if arguments.len() > 3 { "..." } else { &arguments }, ")"]);
            arguments.clear();
        } else {
            arguments.push(c);
        }
    }
    if depth > 0 { brief + "...)" } else { brief }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_arguments_of_calls_go() {
        assert_eq!(without_arguments("f(a, g(b)).h(x).i()"), "f(...).h(x).i()");
        assert_eq!(without_arguments(r#"(a + b) * log(")\"", 'x')"#), "(a + b) * log(...)");
        assert_eq!(without_arguments("cut(short, by"), "cut(...)");
    }

    #[test]
    fn only_comments_are_cut() {
        for (language, code, comment) in [
            (Language::Python, "x // 2", " # half"),
            (Language::Python, r#"line.split("  # \" # ")"#, "  # it's  # one"),
            (Language::Native, r#"fn f<'a>() { g(" // ") }"#, " // two"),
        ] {
            assert_eq!(without_comment(&format!("{code}{comment}"), language), code);
        }
    }

    #[test]
    fn common_file_names_keep_their_folder() {
        let at = |file| Place { file: Some(file), line: Some(3), ..Place::default() }.location().unwrap();
        assert_eq!(
            ["/a/b/c.py", "/a/b/__init__.py", "mod.rs"].map(at),
            ["c.py:3", "b/__init__.py:3", "mod.rs:3"]
        );
    }

    #[test]
    fn a_librarys_files_carry_its_name() {
        for (file, location) in [
            ("/env/lib/python3.12/site-packages/pescador/mux.py", "pescador/mux.py"),
            ("/env/lib/python3.12/site-packages/pandas/core/flags.py", "pandas/…/flags.py"),
            ("/env/lib/python3.12/site-packages/six.py", "six.py"),
            ("/usr/lib/python3.11/json/encoder.py", "json/encoder.py"),
            ("/c/registry/src/index-1/serde-json-1.0.1-rc/src/de.rs", "serde-json/de.rs"),
        ] {
            assert_eq!(Place { file: Some(file), ..Place::default() }.location().unwrap(), location);
        }
    }
}
