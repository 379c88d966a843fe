//! Compares two outputs on disk, a piece at a time, and says where they first differ.

mod arrays;
mod records;
#[cfg(test)]
mod tests;
mod text;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Two numbers are close if `|a − b| ≤ absolute + relative × |a|`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    fn is_exact(self) -> bool {
        self == Self::default()
    }

    fn admits(self, a: f64, b: f64) -> bool {
        let is_near = a.is_finite() && (a - b).abs() <= self.absolute + self.relative * a.abs();
        !self.is_exact() && (is_near || a == b)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Agreement {
    Identical,
    Close,
    /// Where, and what each side has there.
    Differs(String),
}

impl Agreement {
    pub fn difference(self) -> Option<String> {
        if let Self::Differs(difference) = self { Some(difference) } else { None }
    }
}

/// What is being compared, and how.
#[derive(Clone, Copy)]
struct Subject<'a> {
    name: &'a str,
    sides: [&'a str; 2],
    tolerance: Tolerance,
}

impl Subject<'_> {
    /// `place` follows the name, as in `[3]` or `, line 2`.
    fn differs(&self, place: &str, [a, b]: [String; 2]) -> Agreement {
        let [first, second] = self.sides;
        Agreement::Differs(format!(
            "at {}{place}, {first} has {a} and {second} has {b}",
            shortened(self.name)
        ))
    }
}

fn shortened(text: &str) -> String {
    tare_core::report::style::shorten_middle(text, 120)
}

/// A stretch of a file that is read without moving the file's position.
#[derive(Clone, Copy)]
struct Span<'a> {
    file: &'a File,
    start: u64,
    end: u64,
}

impl<'a> Span<'a> {
    fn whole(file: &'a File) -> io::Result<Self> {
        Ok(Self { file, start: 0, end: file.metadata()?.len() })
    }

    fn len(self) -> u64 {
        self.end - self.start
    }

    fn after(self, offset: u64) -> Self {
        Self { start: (self.start + offset).min(self.end), ..self }
    }

    /// Up to `limit` bytes from the start.
    fn head(self, limit: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len().min(limit as u64) as usize];
        self.file.read_exact_at(&mut bytes, self.start).map(|()| bytes)
    }
}

impl Read for Span<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.len().min(buffer.len() as u64) as usize;
        let length = self.file.read_at(&mut buffer[..room], self.start)?;
        self.start += length as u64;
        Ok(length)
    }
}

/// How many bytes are compared at a time.
const PIECE: usize = 1 << 16;

/// The offset of the first byte that differs or that only one side has.
fn first_mismatch([a, b]: [Span; 2]) -> io::Result<Option<u64>> {
    for offset in (0..a.len().max(b.len())).step_by(PIECE) {
        let (left, right) = (a.after(offset).head(PIECE)?, b.after(offset).head(PIECE)?);
        if left != right {
            return Ok(Some(offset + left.iter().zip(&right).take_while(|(x, y)| x == y).count() as u64));
        }
    }
    Ok(None)
}

/// Text, any bytes, or NumPy's `.npy` files.
pub(super) fn compare_files(
    paths: [&Path; 2],
    name: &str,
    sides: [&str; 2],
    tolerance: Tolerance,
) -> io::Result<Agreement> {
    let files = [File::open(paths[0])?, File::open(paths[1])?];
    let (spans, subject) =
        ([Span::whole(&files[0])?, Span::whole(&files[1])?], Subject { name, sides, tolerance });
    match arrays::in_npy_files(spans)? {
        Some((layout, data)) => arrays::compare(data, &layout, subject),
        None => text::compare(spans, subject),
    }
}

/// What `python/tare/_compare_output.py` wrote.
pub(super) fn compare_values(
    paths: [&Path; 2],
    sides: [&str; 2],
    tolerance: Tolerance,
) -> io::Result<Agreement> {
    let files = [File::open(paths[0])?, File::open(paths[1])?];
    match first_mismatch([Span::whole(&files[0])?, Span::whole(&files[1])?])? {
        None => Ok(Agreement::Identical),
        Some(_) => records::compare(&files, Subject { name: "result", sides, tolerance }),
    }
}
