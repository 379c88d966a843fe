//! Reads from Python's indentation how a line stands to the rest of its function.

use tare_core::model::Flow;

use super::text::Source;
use super::tokens::Token::{self, Keyword, Name, Sign};
use super::tokens::tokens;

/// Nothing further from the line is read.
const MOST_LINES: usize = 400;

/// A line with code, and its indentation.
type Line = (String, usize);

fn lines(source: &Source, numbers: impl Iterator<Item = u32>) -> impl Iterator<Item = Line> {
    numbers.take(MOST_LINES).map_while(|number| source.line(number)).filter_map(|text| {
        let indent = text.len() - text.trim_start().len();
        (indent < text.len() && !text[indent..].starts_with('#')).then_some((text, indent))
    })
}

/// Of a line in the function with this name.
pub fn of(source: &Source, function: &str, number: u32) -> Option<Flow> {
    if function.ends_with("<lambda>") {
        return Some(Flow::Once);
    }
    let (text, indent) = lines(source, number..=number).next()?;
    let (own, below) = (tokens(&text), || lines(source, number.saturating_add(1)..u32::MAX));
    if is_given_back(&own, indent, below()) {
        return Some(Flow::Borrows);
    }
    let next = below().next();
    let is_followed_by = |word| {
        next.as_ref().is_some_and(|(text, at)| *at == indent && tokens(text).first() == Some(&Keyword(word)))
    };
    let is_last_of = |head: usize| next.as_ref().is_none_or(|&(_, at)| at <= head);
    let has_wait = own.windows(3).any(|part| part == [Sign("."), Name("wait"), Sign("(")]);
    let is_return = own.first() == Some(&Keyword("return")) || is_followed_by("return");

    let (mut flow, mut is_innermost) = (Flow::Once, true);
    let heads = std::iter::once((text.clone(), indent)).chain(heads(source, number, indent));
    for (depth, (head, at)) in heads.enumerate() {
        let head = tokens(&head);
        let kind = match head.strip_prefix(&[Keyword("async")]).unwrap_or(&head) {
            words if words.contains(&Keyword("for")) => {
                let is_open = words.windows(2).any(|pair| pair == [Keyword("in"), Name("iter")]);
                if is_open { Flow::While } else { Flow::ForEach }
            }
            [Keyword("while"), ..] => Flow::While,
            [Keyword("def" | "class"), ..] => break,
            _ => continue,
        };
        // Such loops only try the same call again.
        let is_predicate = has_wait
            && matches!(head[..], [Keyword("while"), word, ..] if word != Keyword("True"))
            && depth <= 1
            && is_last_of(at);
        let is_left = depth > 0 && (is_return || is_innermost && is_followed_by("break"));
        flow = if is_predicate || is_left { flow } else { flow.max(kind) };
        is_innermost = false;
    }
    Some(flow)
}

/// The first lines of the statements around a line, innermost first.
fn heads(source: &Source, number: u32, mut indent: usize) -> impl Iterator<Item = Line> {
    lines(source, (1..number).rev())
        .map_while(move |(text, at)| {
            (indent > 0).then_some(())?;
            // The others are inside a string, or close a bracket.
            let is_head = at < indent && {
                let words = tokens(&text);
                matches!(words.last(), Some(Sign(":" | "(" | "[" | "{" | "," | "\\")))
                    && !matches!(words[0], Sign(")" | "]" | "}"))
                    || matches!(words[..], [Keyword("while" | "def"), ..])
            };
            indent = if is_head { at } else { indent };
            Some(is_head.then_some((text, at)))
        })
        .flatten()
}

/// As with `pool.get()`, and a `pool.put(item)` further down that depends on no condition.
fn is_given_back(own: &[Token], mut indent: usize, below: impl Iterator<Item = Line>) -> bool {
    let gets = (0..own.len()).filter(|&at| own[at..].starts_with(&[Sign("."), Name("get"), Sign("(")]));
    let [end] = Vec::from_iter(gets)[..] else { return false };
    let start =
        own[..end].iter().rposition(|word| !matches!(word, Name(_) | Sign("."))).map_or(0, |at| at + 1);
    if start == end {
        return false;
    }
    let [put, put_nowait] =
        ["put", "put_nowait"].map(|name| [&own[start..end], &[Sign("."), Name(name)]].concat());
    let mut branch = None;
    for (text, at) in below {
        let words = tokens(&text);
        if at < indent && !matches!(words[..], [Keyword("except" | "else" | "finally"), ..]) {
            break;
        }
        (indent, branch) = (indent.min(at), branch.filter(|&head| at > head));
        if matches!(
            words[..],
            [Keyword("if" | "elif" | "else" | "except" | "for" | "while") | Name("case"), ..]
        ) {
            branch = branch.or(Some(at));
        }
        if branch.is_none() && words.windows(put.len()).any(|part| part == put || part == put_nowait) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the line with `@`, in a function that is itself defined in a loop.
    fn flow(body: &str) -> Flow {
        let body: String = body.lines().map(|line| format!("  {line}\n")).collect();
        let text = format!("while True:\n def f():\n{body} q.put(x)\n");
        let number = text.lines().position(|line| line.contains('@')).unwrap() as u32 + 1;
        of(&Source::new(text.replace('@', "q.get()").as_bytes()), "f", number).unwrap()
    }

    #[test]
    fn each_flow_is_told() {
        let cases = [
            (Flow::Once, "@"),
            (Flow::Once, "for a in b: pass\nx = @"),
            (Flow::Once, "while a:\n b()\nelse:\n @"),
            (Flow::Once, "while a:\n b()\nf(\n @\n)"),
            (Flow::Once, "with c:\n while not ready:\n  c.wait() # @\n go()"),
            (Flow::Once, "while True:\n try:\n  x = @\n  break\n except Empty: pass"),
            (Flow::Once, "while True:\n try:\n  return @\n except Empty: pass"),
            (Flow::ForEach, "for a in b:\n\n# note\n if a:\n  @"),
            (Flow::ForEach, "return [@ for a in b]"),
            (Flow::While, "while x := @: pass"),
            (Flow::While, "while (\n a\n):\n @"),
            (Flow::While, "for job in iter(q.get, None): # @\n job()"),
            (Flow::While, "while True:\n while not jobs: c.wait() # @\n go()"),
            (Flow::While, "while True:\n x = @\n if x is None: break"),
            (Flow::While, "while True:\n x = @\n out.put(x)"),
            (Flow::While, "while True:\n x = @\n try: x()\n except E:\n  q.put(x)"),
            (Flow::Borrows, "while True:\n x = @\n if a: b()\n q.put(x)"),
            (Flow::While, "while True:\n links = f(@)\n for link in links:\n  q.put(link)"),
            (Flow::Borrows, "@\nwork()\nq.put(None)"),
            (Flow::Borrows, "x = @\ntry:\n yield x\nfinally:\n q.put_nowait(x)"),
        ];
        for (expected, body) in cases {
            assert_eq!(flow(body), expected, "{body}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_can_be_read(text in r#"(while |for |x = q\.get\(|[ \n\t\u{a0}é#:()"]){0,30}"#, number in 0..6u32) {
            of(&Source::new(text.as_bytes()), "f", number);
        }
    }
}
