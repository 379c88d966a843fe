//! Compares two outputs on disk, a piece at a time, and says where and how far they differ.

mod agreement;
mod arrays;
mod noise;
mod records;
mod span;
#[cfg(test)]
mod tests;
mod text;

use std::fs::File;
use std::io;
use std::path::Path;

pub use agreement::Tolerance;
pub(crate) use agreement::{Agreement, Judge};
pub(crate) use noise::Noise;
use noise::Part;
use span::{Span, first_mismatch};

/// Text, any bytes, or NumPy's `.npy` files.
pub(super) fn compare_files(paths: [&Path; 2], name: &str, judge: &mut Judge) -> io::Result<()> {
    let files = [File::open(paths[0])?, File::open(paths[1])?];
    let spans = [Span::whole(&files[0])?, Span::whole(&files[1])?];
    match [arrays::in_npy_file(spans[0])?, arrays::in_npy_file(spans[1])?] {
        [Some(a), Some(b)] if a.is_like(&b) => arrays::compare(&[a, b], name, Part::default(), judge),
        _ => text::compare(spans, name, Part::default(), judge),
    }
}

/// What `python/tare/_worker/output.py` wrote.
pub(super) fn compare_values(paths: [&Path; 2], judge: &mut Judge) -> io::Result<()> {
    let files = [File::open(paths[0])?, File::open(paths[1])?];
    match first_mismatch([Span::whole(&files[0])?, Span::whole(&files[1])?])? {
        None => Ok(()),
        Some(_) => records::compare(&files, judge),
    }
}
