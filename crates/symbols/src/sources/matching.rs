//! Tells whether a code object was compiled from a text. Each instruction has the place of its expression, where the text
//! must have whole tokens, and the very names, constants and operators that the object holds.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::Source;
use super::tokens::{Token, is_word, tokens};
use crate::code::{Code, Constant, Contents};

/// A line and a column.
type Point = (u32, u32);

/// In the order of `BINARY_OP`'s argument, each with how tightly it binds. Those that assign follow in the same order.
const ARITHMETIC: [(&str, u8); 13] = [
    ("+", 5),
    ("&", 3),
    ("//", 6),
    ("<<", 4),
    ("@", 6),
    ("*", 6),
    ("%", 6),
    ("|", 1),
    ("**", 7),
    (">>", 4),
    ("-", 5),
    ("/", 6),
    ("^", 2),
];
const COMPARISONS: [&str; 6] = ["<", "<=", "==", "!=", ">", ">="];

struct Expression {
    start: Point,
    end: Point,
    /// Where its instructions lie.
    offsets: Vec<usize>,
}

/// In the order of the text. Formatted strings are left out with all in and after them, since their places may be off.
fn expressions(source: &Source, code: &Code, most: usize) -> Vec<Expression> {
    let (mut places, mut start) = (BTreeMap::<_, Vec<usize>>::new(), 0);
    for (end, position) in code.positions().take(most) {
        if let Some(span) = position.span {
            let place = ((position.line, span.column), std::cmp::Reverse((span.end_line, span.end_column)));
            places.entry(place).or_default().extend((start..end as usize).step_by(2));
        }
        start = end as usize;
    }
    let (mut expressions, mut formatted_end) = (Vec::new(), (0, 0));
    for ((start, std::cmp::Reverse(end)), offsets) in places {
        if end > formatted_end
            && source.line(start.0).as_deref().and_then(formatted_at).is_none_or(|at| at >= start.1 as usize)
        {
            match starts_formatted(source, start, end) {
                true => formatted_end = end,
                false => expressions.push(Expression { start, end, offsets }),
            }
        }
    }
    expressions
}

fn starts_formatted(source: &Source, start: Point, end: Point) -> bool {
    let first = source.line(start.0).unwrap_or_default();
    let first = first.get(start.1 as usize..).unwrap_or_default();
    first.trim_start_matches(['f', 'F', 'r', 'R', 't', 'u']).starts_with(['"', '\''])
        && (start.0..=end.0).map_while(|number| source.line(number)).any(|line| formatted_at(&line).is_some())
}

/// The column of a line's first formatted string.
fn formatted_at(line: &str) -> Option<usize> {
    line.match_indices(['"', '\'']).find_map(|(quote, _)| {
        let start = line[..quote].trim_end_matches(is_word).len();
        ["f", "fr", "rf", "t"]
            .iter()
            .any(|prefix| line[start..quote].eq_ignore_ascii_case(prefix))
            .then_some(start)
    })
}

impl Expression {
    /// Whether it starts and ends where words do.
    fn has_edges(&self, source: &Source) -> bool {
        let is_edge = |(number, column): Point, is_start: bool| {
            let line = source.line(number)?;
            let (before, after) = line.split_at_checked(column as usize)?;
            let (before, after) = (before.chars().next_back(), after.chars().next());
            let (inside, outside) = if is_start { (after?, before) } else { (before?, after) };
            Some(!(inside.is_whitespace() || is_word(inside) && outside.is_some_and(is_word)))
        };
        is_edge(self.start, true) == Some(true) && is_edge(self.end, false) == Some(true)
    }

    fn holds(&self, source: &Source, contents: &Contents) -> bool {
        let line = source.line(self.start.0).filter(|line| self.start.0 == self.end.0 && line.is_ascii());
        let Some(text) = line.as_ref().and_then(|line| line.get(self.start.1 as usize..self.end.1 as usize))
        else {
            return true;
        };
        let starts_with = |words| line.as_ref().is_some_and(|line| line.trim_start().starts_with(words));
        let arguments =
            || self.offsets.iter().filter_map(|&offset| contents.instructions.get(offset + 1).copied());
        let has_name = |name: &str| {
            // A private name gets its class's before it.
            let is_it = |known: &String| known == name || name.starts_with("__") && known.ends_with(name);
            contents.names.iter().chain(&contents.variables).any(is_it) || name == "__debug__" || name == "_"
        };
        let has_integer = |value: u64| {
            // From 3.14 on, a small one is the argument itself.
            let is_inline =
                contents.minor_version >= 14 && arguments().any(|argument| u64::from(argument) == value);
            is_inline || contents.constants.contains(&Constant::Integer(value))
        };
        // The compiler drops a constant that is a whole statement or condition, and keeps its place.
        let is_dropped =
            || starts_with("assert 0") || self.offsets.iter().all(|&offset| is_nop(contents, offset));
        // An annotation may have been compiled to its own text.
        let bare = |text: &str| text.replace([' ', '"', '\'', '(', ')'], "");
        let is_annotation = || {
            let is_it = |constant: &Constant| matches!(constant, Constant::Text(known) if known.len() < 2 * text.len() && bare(known) == bare(text));
            contents.constants.iter().any(is_it)
        };
        let tokens = tokens(text);
        let has_keyword = tokens.iter().any(|token| matches!(token, Token::Keyword(_)));
        let holds = match tokens[..] {
            // From 3.15 on these have instructions of their own, and a pattern's `|` is no operator.
            _ if ["-1", "''", "\"\""].contains(&text) || starts_with("case ") => true,
            [Token::Name(name)] => has_name(name),
            [Token::Number(number)] | [Token::Sign("-"), Token::Number(number)] => {
                let has_it = match (integer(number), number.replace('_', "").parse()) {
                    (Some(value), _) => has_integer(value),
                    (None, Ok(value)) if number.contains(['.', 'e', 'E']) => {
                        contents.constants.contains(&Constant::Float(value))
                    }
                    _ => true,
                };
                has_it || is_dropped()
            }
            [Token::Text(text)] => plain_text(text).is_none_or(|text| {
                contents.constants.contains(&Constant::Text(text.to_owned())) || is_dropped()
            }),
            [Token::Number(left), Token::Sign(sign), Token::Number(right)] => {
                let operands = integer(left).zip(integer(right));
                operands.and_then(|operands| folded(operands, sign)).is_none_or(has_integer) || is_dropped()
            }
            _ if has_keyword || !tokens.iter().any(|token| matches!(token, Token::Name(_))) => true,
            _ => {
                let has_attribute = if let [.., Token::Sign("."), Token::Name(name)] = tokens[..] {
                    has_name(name)
                } else {
                    true
                };
                let shift = [0, 4, 5][usize::from(contents.minor_version.clamp(11, 13) - 11)];
                has_attribute
                    && operator(&tokens).is_none_or(|(is_comparison, number)| {
                        arguments()
                            .any(|argument| argument >> if is_comparison { shift } else { 0 } == number)
                    })
            }
        };
        holds || is_annotation()
    }
}

fn is_nop(contents: &Contents, offset: usize) -> bool {
    let opcode = match contents.minor_version {
        ..=12 => 9,
        13 => 30,
        14 => 27,
        _ => 25,
    };
    contents.instructions.get(offset) == Some(&opcode)
}

fn integer(text: &str) -> Option<u64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let base = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(mark, base)| Some((text.strip_prefix(mark)?, base)));
    base.map_or_else(|| text.parse().ok(), |(digits, base)| u64::from_str_radix(digits, base).ok())
}

/// The compiler works such sums out itself.
fn folded((left, right): (u64, u64), sign: &str) -> Option<u64> {
    match sign {
        "+" => left.checked_add(right),
        "-" => Some(left.abs_diff(right)),
        "*" => left.checked_mul(right),
        "**" => left.checked_pow(right.try_into().ok()?),
        "<<" => left.checked_mul(1u64.checked_shl(right.try_into().ok()?)?),
        _ => None,
    }
}

/// Of a string that is as it is written.
fn plain_text(token: &str) -> Option<&str> {
    let text = token.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
    (!text.contains(['"', '\'', '\\'])).then_some(text)
}

/// The operator that an expression applies last: whether it is a comparison, and its number.
fn operator(tokens: &[Token]) -> Option<(bool, u8)> {
    let (mut depth, mut last, mut follows_operand) = (0, None::<(u8, (bool, u8))>, false);
    for token in tokens {
        let Token::Sign(sign) = *token else {
            follows_operand = true;
            continue;
        };
        let arithmetic = |sign: &str| (0..).zip(ARITHMETIC).find(|(_, known)| known.0 == sign);
        let found = match sign {
            "(" | "[" | "{" | ")" | "]" | "}" | "." => None,
            _ if depth > 0 => None,
            _ if !follows_operand => return None,
            _ => Some(match (COMPARISONS.iter().position(|&known| known == sign), sign.strip_suffix('=')) {
                (Some(number), _) => (0, (true, number as u8)),
                (None, Some(sign)) => {
                    return arithmetic(sign).map(|(number, _)| (false, number + ARITHMETIC.len() as u8));
                }
                (None, None) => arithmetic(sign).map(|(number, (_, binding))| (binding, (false, number)))?,
            }),
        };
        last = [found, last].into_iter().flatten().min_by_key(|(binding, _)| *binding);
        follows_operand = matches!(sign, ")" | "]" | "}");
        depth += i32::from(matches!(sign, "(" | "[" | "{")) - i32::from(follows_operand);
    }
    // `%` on a string that is written out may have been compiled to a formatted one.
    last.map(|(_, operator)| operator)
        .filter(|&operator| operator != (false, 6) || !matches!(tokens[0], Token::Text(_) | Token::Sign("(")))
}

/// A function's first line is that of its first decorator.
pub fn is_defined_in(source: &Source, code: &Code) -> bool {
    let Some(line) = source.line(code.first_line) else { return false };
    match code.name.rsplit('.').next().unwrap_or_default() {
        "<lambda>" => line.contains("lambda"),
        name if name.starts_with('<') || name == "__annotate__" => true,
        name => {
            line.trim_start().starts_with('@')
                || line.split(|letter| !is_word(letter)).any(|word| word == name)
        }
    }
}

/// The share of its first expressions that start and end where words of the text do.
fn likeness(source: &Source, code: &Code, most: usize) -> Option<f64> {
    let expressions = expressions(source, code, most);
    let fitting = expressions.iter().filter(|expression| expression.has_edges(source)).count();
    (!expressions.is_empty()).then(|| fitting as f64 / expressions.len() as f64)
}

/// For a text that nothing else ties to the code: what `dataclasses` generates has the file name of a `-c` program.
pub fn fits(source: &Source, code: &Code) -> bool {
    likeness(source, code, 200).is_some_and(|share| share > 0.8)
}

/// For a file that has not changed, whose code an import hook may have added to. What is nested in a formatted string
/// may have no true place at all.
pub fn resembles(source: &Source, code: &Code) -> bool {
    is_nested_expression(code) || likeness(source, code, 48).is_none_or(|share| share >= 0.5)
}

fn is_nested_expression(code: &Code) -> bool {
    code.name.ends_with('>') && code.name != "<module>"
}

/// Without `contents`, an edit that leaves every token in its place goes unseen.
pub fn is_source(source: &Source, code: &Code, contents: Option<&Contents>) -> bool {
    let expressions = expressions(source, code, usize::MAX);
    // What a comprehension runs through is worked out by the code around it, and is the place of its own first steps.
    let mut steps: Vec<_> = expressions.iter().map(|expression| expression.offsets.first()).collect();
    steps.sort_unstable();
    let first_steps = &steps[..steps
        .len()
        .min(if is_nested_expression(code) && !code.name.ends_with("<lambda>") { 2 } else { 0 })];
    let mut own = expressions.iter().filter(|expression| !first_steps.contains(&expression.offsets.first()));
    is_defined_in(source, code)
        && expressions.iter().all(|expression| expression.has_edges(source))
        && (is_nested_expression(code) || !has_longer_lines(source, &expressions))
        && contents.is_none_or(|contents| own.all(|expression| expression.holds(source, contents)))
}

/// Whether a statement of one line goes on after the last of its expressions.
fn has_longer_lines(source: &Source, expressions: &[Expression]) -> bool {
    expressions.chunk_by(|one, next| one.start.0 == next.start.0).any(|on_line| {
        let (number, end) = (on_line[0].start.0, on_line.iter().map(|expression| expression.end).max());
        let line = source.line(number).unwrap_or_default();
        let Some((before, after)) =
            end.filter(|end| end.0 == number).and_then(|end| line.split_at_checked(end.1 as usize))
        else {
            return false;
        };
        let is_statement = before.trim_start().len() == before.len() - on_line[0].start.1 as usize;
        is_statement
            && !after.ends_with('\\')
            && !matches!(
                tokens(after)[..],
                [] | [_] | [Token::Sign(")" | "]" | "}" | "," | ":" | ";" | "="), ..]
            )
    })
}
