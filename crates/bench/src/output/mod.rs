//! Compares two outputs on disk, a piece at a time, and says where they first differ.

mod agreement;
mod arrays;
mod records;
mod span;
#[cfg(test)]
mod tests;
mod text;

use std::fs::File;
use std::io;
use std::path::Path;

pub(crate) use agreement::Agreement;
use agreement::Subject;
pub use agreement::Tolerance;
use span::{Span, first_mismatch};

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

/// What `python/tare/_worker/output.py` wrote.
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
