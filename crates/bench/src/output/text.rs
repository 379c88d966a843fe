//! Text and plain bytes.

use std::io::{self, BufReader, Bytes, Read};
use std::iter::Peekable;

use tare_core::secrets::with_masks;

use super::agreement::{Agreement, Subject};
use super::span::{PIECE, Span, first_mismatch};

/// Bytes shown before and after the difference.
const BEFORE: u64 = 24;
const AFTER: usize = 40;
/// A longer word is compared in parts, and so exactly.
const LONGEST_WORD: usize = 400;

pub(super) fn compare(spans: [Span; 2], subject: Subject) -> io::Result<Agreement> {
    let Some(offset) = first_mismatch(spans)? else { return Ok(Agreement::Identical) };
    if is_binary(spans[0], offset)? || is_binary(spans[1], offset)? {
        let byte = |span: Span| {
            Ok::<_, io::Error>(
                span.after(offset).head(1)?.first().map_or("the end".into(), |b| format!("{b:#04x}")),
            )
        };
        return Ok(subject.differs(&format!(", byte {offset}"), [byte(spans[0])?, byte(spans[1])?]));
    }
    let offsets =
        if subject.tolerance.is_exact() { Some([offset; 2]) } else { first_unlike_word(spans, subject)? };
    let Some(offsets) = offsets else { return Ok(Agreement::Close) };
    let show = |side: usize| excerpt(spans[side], offsets[side], spans[1 - side].len() == offsets[1 - side]);
    let place = format!(", line {}", line_number(spans[0], offsets[0])?);
    Ok(subject.differs(&place, [show(0)?, show(1)?]))
}

fn is_binary(span: Span, offset: u64) -> io::Result<bool> {
    let around = span.after(offset.saturating_sub(512)).head(1024)?;
    Ok(span.head(1024)?.iter().chain(&around).any(|&byte| byte < 7))
}

fn line_number(span: Span, offset: u64) -> io::Result<usize> {
    let before = Span { end: span.start + offset, ..span };
    (0..offset).step_by(PIECE).try_fold(1, |lines, start| {
        Ok(lines + before.after(start).head(PIECE)?.iter().filter(|&&byte| byte == b'\n').count())
    })
}

/// The line around an offset, in quotes. Its line end is shown only where the other text just stops.
fn excerpt(span: Span, offset: u64, other_has_ended: bool) -> io::Result<String> {
    let start = offset.saturating_sub(BEFORE);
    let before = span.blanked(start, (offset - start) as usize)?;
    let line_start = before.iter().rposition(|&byte| byte == b'\n').map(|at| at + 1);
    let after = span.blanked(offset, AFTER)?;
    let line_end =
        after.iter().position(|&byte| byte == b'\n').map(|at| at.max(usize::from(other_has_ended)));
    let shown = [&before[line_start.unwrap_or(0)..], &after[..line_end.unwrap_or(after.len())]].concat();
    if shown.is_empty() && after.is_empty() {
        return Ok("nothing".to_owned());
    }
    let cut = |is_cut: bool| if is_cut { "…" } else { "" };
    let is_longer = line_end.is_none() && offset + (after.len() as u64) < span.len();
    Ok(format!(
        "{}{:?}{}",
        cut(line_start.is_none() && start > 0),
        with_masks(&String::from_utf8_lossy(&shown)),
        cut(is_longer)
    ))
}

/// Where each side has the first word that is neither equal nor a close number.
fn first_unlike_word(spans: [Span; 2], subject: Subject) -> io::Result<Option<[u64; 2]>> {
    let [mut a, mut b] = spans.map(|span| Words {
        bytes: BufReader::with_capacity(span.len().min(PIECE as u64) as usize, span).bytes().peekable(),
        word: Vec::new(),
    });
    let mut offsets = [0; 2];
    loop {
        let (left, right) = (a.next()?, b.next()?);
        let number = |word: &[u8]| str::from_utf8(word).ok()?.parse::<f64>().ok();
        if left != right
            && !number(left).zip(number(right)).is_some_and(|(a, b)| subject.tolerance.admits(a, b))
        {
            return Ok(Some(offsets));
        }
        if left.is_empty() {
            return Ok(None);
        }
        offsets = [offsets[0] + left.len() as u64, offsets[1] + right.len() as u64];
    }
}

/// Splits text into numbers, names and single other bytes. Digits inside a name, as in a hash, are no number.
struct Words<'a> {
    bytes: Peekable<Bytes<BufReader<Span<'a>>>>,
    word: Vec<u8>,
}

impl Words<'_> {
    /// Empty at the end.
    fn next(&mut self) -> io::Result<&[u8]> {
        self.word.clear();
        while let Some(byte) =
            self.bytes.next_if(|byte| byte.as_ref().map_or(true, |&byte| continues(&self.word, byte)))
        {
            self.word.push(byte?);
        }
        Ok(&self.word)
    }
}

fn continues(word: &[u8], byte: u8) -> bool {
    let (Some(first), Some(last)) = (word.first(), word.last()) else { return true };
    word.len() < LONGEST_WORD
        && match first {
            b'0'..=b'9' | b'-' | b'+' | b'.' => match byte {
                b'0'..=b'9' => true,
                b'.' => !word.iter().any(|byte| b".eE".contains(byte)),
                b'e' | b'E' => {
                    (last.is_ascii_digit() || *last == b'.') && !word.iter().any(u8::is_ascii_alphabetic)
                }
                b'-' | b'+' => last.eq_ignore_ascii_case(&b'e'),
                _ => false,
            },
            _ => first.is_ascii_alphabetic() && (byte.is_ascii_alphanumeric() || byte == b'_'),
        }
}
