//! Text and plain bytes.

use std::io::{self, BufRead, BufReader};

use tare_core::secrets::with_masks;

use super::agreement::{Judge, Places};
use super::noise::Part;
use super::span::{PIECE, Span, first_mismatch};

/// Bytes shown before and after the difference.
const BEFORE: u64 = 24;
const AFTER: usize = 40;
/// A longer word is compared in parts, and so exactly.
const LONGEST_WORD: usize = 400;
/// Later words of a line are one part.
const MOST_COLUMNS: usize = 64;

pub(super) fn compare(spans: [Span; 2], name: &str, part: Part, judge: &mut Judge) -> io::Result<()> {
    let Some(offset) = first_mismatch(spans)? else { return Ok(()) };
    if is_binary(spans[0], offset)? || is_binary(spans[1], offset)? {
        return compare_exactly(spans, name, part, judge);
    }
    let places = compare_words(spans, part, judge)?;
    judge.tell(name, places, |offsets| spell(spans, offsets))
}

pub(super) fn compare_exactly(spans: [Span; 2], name: &str, part: Part, judge: &mut Judge) -> io::Result<()> {
    let mut places = Places::default();
    first_mismatch(spans)?.into_iter().for_each(|offset| judge.unlike(part, offset, &mut places));
    judge.tell(name, places, |offset| {
        if !is_binary(spans[0], offset)? && !is_binary(spans[1], offset)? {
            return spell(spans, [offset; 2]);
        }
        let byte = |span: Span| {
            Ok::<_, io::Error>(
                span.after(offset).head(1)?.first().map_or("the end".into(), |b| format!("{b:#04x}")),
            )
        };
        Ok((format!(", byte {offset}"), [byte(spans[0])?, byte(spans[1])?]))
    })
}

fn spell(spans: [Span; 2], offsets: [u64; 2]) -> io::Result<(String, [String; 2])> {
    let show = |side: usize| excerpt(spans[side], offsets[side], spans[1 - side].len() == offsets[1 - side]);
    Ok((format!(", line {}", line_number(spans[0], offsets[0])?), [show(0)?, show(1)?]))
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

/// A place is the offset on each side at which two words part. A word's part follows from A's line up to that word.
fn compare_words(spans: [Span; 2], whole: Part, judge: &mut Judge) -> io::Result<Places<[u64; 2]>> {
    let [mut a, mut b] = spans.map(|span| Words {
        bytes: BufReader::with_capacity(span.len().clamp(1, PIECE as u64) as usize, span),
        word: Vec::new(),
        offset: 0,
    });
    let (mut places, mut part, mut column, mut parted_at) = (Places::default(), whole, 0, None);
    while !judge.is_done() {
        if column == 0 {
            skip_equal_lines(&mut a, &mut b)?;
            (part, parted_at) = (whole, None);
        }
        let starts = [a.offset, b.offset];
        let (left, right) = (a.next()?, b.next()?);
        let equal = left.iter().zip(right).take_while(|(x, y)| x == y).count() as u64;
        let place = starts.map(|start| start + equal);
        if left.is_empty() || right.is_empty() {
            // Lines may be missing anywhere, so none can be told from another.
            if left != right {
                judge.unlike(whole, place, &mut places);
            }
            break;
        }
        let [x, y] = [left, right].map(|word| str::from_utf8(word).ok()?.parse::<f64>().ok());
        let start = part;
        if column < MOST_COLUMNS {
            part = part.after(if x.is_some() { b"0" } else { left });
        }
        column = if left == b"\n" { 0 } else { column + 1 };
        match x.zip(y) {
            _ if judge.may_be_anything(part) => {}
            _ if left == right => continue,
            Some((x, y)) => {
                parted_at.get_or_insert(part);
                judge.numbers(part, [x, y], place, &mut places);
                continue;
            }
            None if judge.is_own => {
                // The numbers before it may be the digits of a random name.
                let part = parted_at.unwrap_or(part);
                judge.noise.add_word(start, part);
                judge.unlike(part, place, &mut places);
            }
            None if judge.noise.any_word_may_follow(start) => {}
            None => judge.unlike(part, place, &mut places),
        }
        [&mut a, &mut b].into_iter().try_for_each(Words::skip_line)?;
        column = 0;
    }
    Ok(places)
}

fn skip_equal_lines<'a>(a: &mut Words<'a>, b: &mut Words<'a>) -> io::Result<()> {
    let (left, right) = (a.bytes.fill_buf()?, b.bytes.fill_buf()?);
    let equal = left.iter().zip(right).take_while(|(x, y)| x == y).count();
    let length = left[..equal].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    for words in [a, b] {
        words.bytes.consume(length);
        words.offset += length as u64;
    }
    Ok(())
}

/// Splits text into numbers, names and single other bytes. Digits inside a name, as in a hash, are no number.
struct Words<'a> {
    bytes: BufReader<Span<'a>>,
    word: Vec<u8>,
    offset: u64,
}

impl Words<'_> {
    /// Empty at the end.
    fn next(&mut self) -> io::Result<&[u8]> {
        self.word.clear();
        while let Some(&byte) = self.bytes.fill_buf()?.first().filter(|&&byte| continues(&self.word, byte)) {
            self.word.push(byte);
            self.bytes.consume(1);
        }
        self.offset += self.word.len() as u64;
        Ok(&self.word)
    }

    fn skip_line(&mut self) -> io::Result<()> {
        if self.word != b"\n" {
            self.offset += self.bytes.skip_until(b'\n')? as u64;
        }
        Ok(())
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
