//! What the text of a variant stands for.

use std::path::Path;

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// A program and its arguments.
    Command(Vec<String>),
    /// `file.py:function` or `package.module:function`.
    Callable(String),
}

impl Target {
    /// `shell` is the shell's own command line, without `-c`.
    pub fn parse(text: &str, shell: Option<&[String]>) -> Result<Self> {
        if is_callable(text) {
            return Ok(Self::Callable(text.to_owned()));
        }
        if let Some(shell) = shell {
            return Ok(Self::Command([shell, &["-c".to_owned(), text.to_owned()]].concat()));
        }
        let words = split(text)?;
        let assignment = words[0].split_once('=').filter(|(name, _)| is_name(name)).map(|_| "=".to_owned());
        let operator = || bare_characters(text).find(|c| "|&;<>`$\n".contains(*c)).map(String::from);
        match assignment.or_else(operator) {
            Some(syntax) => Err(Error::Usage(format!(
                "`{text}` has the shell syntax `{syntax}`, but variants run without a shell: add `--shell sh`, or put \
                 quotes around it to pass it as it is"
            ))),
            None => Ok(Self::Command(words)),
        }
    }

    /// The words that may name files.
    pub fn paths(&self) -> Vec<String> {
        match self {
            Self::Callable(text) => {
                text.rsplit_once(':').map(|(place, _)| place.to_owned()).into_iter().collect()
            }
            Self::Command(words) => {
                let script =
                    words.windows(2).find(|pair| pair[0] == "-c").and_then(|pair| shlex::split(&pair[1]));
                words.iter().cloned().chain(script.unwrap_or_default()).collect()
            }
        }
    }
}

/// At least one word, split as a shell would.
pub(crate) fn split(text: &str) -> Result<Vec<String>> {
    match shlex::split(text) {
        Some(words) if !words.is_empty() => Ok(words),
        Some(_) => Err(Error::Usage("a command is empty: give a program to run".to_owned())),
        None => Err(Error::Usage(format!(
            "`{text}` has an unclosed quote: close it, or escape it with a backslash"
        ))),
    }
}

/// Whether a shell would have expanded a pattern in this command.
pub(crate) fn has_pattern(text: &str) -> bool {
    bare_characters(text).any(|c| "*?~".contains(c))
}

pub(crate) fn is_callable(text: &str) -> bool {
    let is_dotted = |text: &str| text.split('.').all(is_name);
    let is_file =
        |place: &str| place.ends_with(".py") && (!place.contains(' ') || Path::new(place).is_file());
    text.rsplit_once(':').is_some_and(|(place, name)| is_dotted(name) && (is_file(place) || is_dotted(place)))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_numeric()) && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// The characters that are neither quoted nor escaped.
fn bare_characters(text: &str) -> impl Iterator<Item = char> {
    let (mut quote, mut is_escaped) = (None, false);
    text.trim().chars().filter(move |&c| {
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '"' | '\'') => quote = Some(c),
            (None, _) => return true,
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callables_are_told_from_commands() {
        for text in ["a.py:f", "../x-1/a.py:Class.method", "package.module:f", "größe:f"] {
            assert_eq!(Target::parse(text, None).unwrap(), Target::Callable(text.into()));
        }
        for text in ["true", "python a.py:f", "echo a:b", "./a:b", "a.py:"] {
            assert!(matches!(Target::parse(text, None), Ok(Target::Command(_))), "{text}");
        }
    }

    #[test]
    fn shell_syntax_needs_a_shell_or_quotes() {
        for text in ["a | b", "a>out", "a && b", "a &", "a; b", "a $(b)", "a $HOME", "X=1 a", "a 'b' < c"] {
            assert!(Target::parse(text, None).unwrap_err().to_string().contains("--shell"), "{text}");
            assert!(Target::parse(text, Some(&["sh".into()])).is_ok());
        }
        let words = ["grep", "a|b", "c;\"d", ">", "--x=1"].map(String::from).to_vec();
        assert_eq!(Target::parse(r#"grep 'a|b' "c;\"d" \> --x=1"#, None).unwrap(), Target::Command(words));
    }
}
