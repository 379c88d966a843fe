//! Splits a piece of one line of Python into its tokens.

/// In the order of their bytes.
#[rustfmt::skip]
const KEYWORDS: [&str; 35] = [
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue", "def", "del",
    "elif", "else", "except", "finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal",
    "not", "or", "pass", "raise", "return", "try", "while", "with", "yield",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    Keyword(&'a str),
    Number(&'a str),
    /// With its prefix and its quotes.
    Text(&'a str),
    Sign(&'a str),
}

pub fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || !letter.is_ascii()
}

/// Up to a comment.
pub fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        let word = rest.find(|letter| !is_word(letter)).unwrap_or(rest.len());
        let is_digit = |text: &str| text.starts_with(|letter: char| letter.is_ascii_digit());
        let is_prefix =
            word <= 2 && rest[..word].chars().all(|letter| "bfrtu".contains(letter.to_ascii_lowercase()));
        let (length, kind): (_, fn(_) -> _) = match rest.as_bytes() {
            [] | [b'#', ..] => return tokens,
            _ if is_digit(rest) || rest.strip_prefix('.').is_some_and(is_digit) => {
                (number_length(rest), Token::Number)
            }
            _ if is_prefix && rest[word..].starts_with(['"', '\'']) => {
                (word + text_length(&rest[word..]), Token::Text)
            }
            _ if KEYWORDS.binary_search(&&rest[..word]).is_ok() => (word, Token::Keyword),
            _ if word > 0 => (word, Token::Name),
            [first, more @ ..] => {
                let doubled = usize::from(b"*/<>".contains(first) && more.first() == Some(first));
                let assigns = b"+-*/%@&|^<>=!:".contains(first) && more.get(doubled) == Some(&b'=');
                (1 + doubled + usize::from(assigns), Token::Sign)
            }
        };
        tokens.push(kind(&rest[..length]));
        rest = &rest[length..];
    }
}

fn number_length(text: &str) -> usize {
    let is_signed = |at: usize| text[..at].ends_with(['e', 'E']) && !text[..at].contains(['x', 'X']);
    let is_part =
        |at, letter: char| is_word(letter) || letter == '.' || "+-".contains(letter) && is_signed(at);
    text.char_indices().find(|&(at, letter)| !is_part(at, letter)).map_or(text.len(), |(at, _)| at)
}

fn text_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let quote = &bytes[..if bytes.starts_with(&[bytes[0]; 3]) { 3 } else { 1 }];
    let mut at = quote.len();
    while at < bytes.len() && !bytes[at..].starts_with(quote) {
        at += 1 + usize::from(bytes[at] == b'\\');
    }
    (at + quote.len()).min(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::Token::*;
    use super::*;

    #[test]
    fn each_kind_is_told() {
        let expected = [
            Name("é"),
            Sign("**="),
            Number("1e-3"),
            Keyword("if"),
            Text(r##"rb"\"#""##),
            Sign("-"),
            Number(".5"),
        ];
        assert_eq!(tokens(r##"é **= 1e-3 if rb"\"#" -.5 # no"##), expected);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_but_spaces_is_lost(text in r#"[a-f0-9é日_ .*=<'"\\(-]{0,30}"#) {
            let joined: String = tokens(&text).into_iter().map(|(Name(it) | Keyword(it) | Number(it) | Text(it) | Sign(it))| it).collect();
            proptest::prop_assert_eq!(joined.replace(' ', ""), text.replace(' ', ""));
        }
    }
}
