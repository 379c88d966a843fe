//! Names a site briefly.

use std::fmt;

use crate::model::{Language, Profile, SiteId};
use crate::wording::shorten_middle;

/// Expressions longer than this lose their arguments.
const BRIEF: usize = 36;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place<'a> {
    pub function: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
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
            expression: site.expression.as_deref(),
            language: function.language,
        }
    }

    /// `mux.py:447`. File names that many packages share keep their folder.
    pub fn location(&self) -> Option<String> {
        let path = self.file?;
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_common = ["__init__.py", "__main__.py", "mod.rs"].contains(&name);
        let start = path.rmatch_indices('/').nth(usize::from(is_common)).map_or(0, |(at, _)| at + 1);
        let name = &path[start..];
        Some(self.line.map_or_else(|| name.to_owned(), |line| format!("{name}:{line}")))
    }

    /// The expression, with `(...)` for its arguments if it is long.
    pub fn brief_expression(&self) -> Option<String> {
        let expression = self.expression?;
        Some(if expression.chars().count() > BRIEF {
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
        if self.function == "<module>" { Ok(()) } else { write!(out, " in {}", name(self.function)) }
    }
}

/// A name that leaves room for the sentence around it.
pub(super) fn name(text: &str) -> String {
    shorten_middle(text, 60)
}

/// `f(a, b).g(c + d)` as `f(...).g(...)`. Brackets in string literals do not count.
pub fn without_arguments(expression: &str) -> String {
    let (mut brief, mut arguments) = (String::new(), String::new());
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    for c in expression.chars() {
        let is_code = quote.is_none();
        match (quote, c) {
            (Some(open), _) if c == open && !escaped => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            _ => {}
        }
        escaped = c == '\\' && !escaped;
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
    fn common_file_names_keep_their_folder() {
        let at = |file| Place { file: Some(file), line: Some(3), ..Place::default() }.location().unwrap();
        assert_eq!(
            ["/a/b/c.py", "/a/b/__init__.py", "mod.rs"].map(at),
            ["c.py:3", "b/__init__.py:3", "mod.rs:3"]
        );
    }
}
