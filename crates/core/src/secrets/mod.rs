//! Replaces passwords, tokens and keys by `***`.
//!
//! `names` knows which names mark a secret, `scan` finds them in a text, `values` says where their values lie, and
//! [`Mask`] takes that to every field of the model.

mod names;
mod owned;
mod scan;
#[cfg(test)]
mod tests;
mod values;

use std::borrow::Cow;
use std::ops::Range;

pub use owned::Mask;
use scan::find;

pub const MASK: &str = "***";
/// ASCII's "substitute".
const BLANK: u8 = 0x1a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Commands, names and messages. In `token=abc`, the secret is `abc`.
    Text,
    /// Source code. Outside its strings and comments, `abc` is only a variable.
    Code,
}

/// A command, a name or a message, without its secrets.
pub fn mask(text: &str) -> Cow<'_, str> {
    masked(text, Syntax::Text)
}

pub(crate) fn masked(text: &str, syntax: Syntax) -> Cow<'_, str> {
    const MOST_PASSES: usize = 4;
    let mut text = Cow::Borrowed(text);
    // A secret with a stray quote in it changes how the rest is read, so one pass may not settle it.
    for _ in 0..MOST_PASSES {
        let secrets = find(text.as_bytes(), syntax);
        if secrets.is_empty() {
            break;
        }
        text = Cow::Owned(replaced(&text, secrets));
    }
    text
}

fn replaced(text: &str, secrets: Vec<Range<usize>>) -> String {
    let (mut shown, mut from) = (String::new(), 0);
    for secret in secrets {
        shown.extend([&text[from..secret.start], MASK]);
        from = secret.end;
    }
    shown + &text[from..]
}

/// For a text that is about to be cut, which might part a secret from its name: overwrites its secrets, and keeps
/// every line and column in place. What is cut out of it then goes through [`with_masks`].
pub fn blank(text: &mut [u8], syntax: Syntax) {
    for secret in find(text, syntax) {
        text[secret].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = BLANK);
    }
}

/// Lines that follow one another in a source file, [`blank`]ed together.
pub fn blank_lines(lines: &[impl std::borrow::Borrow<str>]) -> Vec<String> {
    let mut text = lines.join("\n").into_bytes();
    blank(&mut text, Syntax::Code);
    String::from_utf8_lossy(&text).split('\n').take(lines.len()).map(str::to_owned).collect()
}

/// Puts `***` for each stretch that [`blank`] overwrote.
pub fn with_masks(text: &str) -> String {
    let mut parts = text.split(char::from(BLANK));
    let (mut shown, mut is_open) = (parts.next().unwrap_or_default().to_owned(), false);
    for part in parts {
        shown.extend([if is_open { "" } else { MASK }, part]);
        is_open = part.is_empty();
    }
    shown
}

/// Whether exactly this value stands in a command as a secret.
pub(crate) fn holds_as_secret(command: &str, value: &str) -> bool {
    find(command.as_bytes(), Syntax::Text).into_iter().any(|secret| command[secret] == *value)
}

/// Whether whatever goes by this name is a secret. It may end a path, as in `result["password"]`.
pub fn is_secret_name(name: &str) -> bool {
    let last = name.as_bytes().rsplit(|&byte| !names::is_name_byte(byte)).find(|part| !part.is_empty());
    last.and_then(names::classify).is_some_and(|name| name.sign > names::Sign::Faint)
}
