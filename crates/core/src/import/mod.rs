//! Reads other profilers' files: pstats, pprof, folded stacks, Austin's text and speedscope.

mod austin;
mod folded;
mod frames;
mod pprof;
mod pstats;
mod speedscope;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use crate::model::{Note, Profile};
use crate::secrets::{Mask, mask};

/// For telling a user what can be read.
pub const FORMATS: &str = "pstats, pprof, speedscope and folded stacks";
/// The largest file that is read.
pub const MAX_BYTES: usize = 256 << 20;
/// The most nodes that an imported call tree may have.
const MAX_STACKS: usize = 4_000_000;
/// The most functions, and the most threads, that a file may name.
const MAX_NAMES: usize = 1_000_000;

/// Why a file in a known format cannot be read. The caller adds the file's name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImportError {
    #[error("damaged {format} file: {cause}. Write it again with the tool that made it")]
    Damaged { format: &'static str, cause: String },
    #[error("{format} file with more than {limit} {things}, which is tare's limit. Record a shorter run")]
    TooLarge { format: &'static str, limit: usize, things: &'static str },
    #[error("{format} file that {reason}")]
    Unusable { format: &'static str, reason: &'static str },
}

/// What a reader found wrong, before the name of its format is added.
#[derive(Debug)]
enum Fault {
    Damaged(String),
    TooLarge(usize, &'static str),
    Unusable(&'static str),
}

fn damaged<T>(cause: impl Into<String>) -> Result<T, Fault> {
    Err(Fault::Damaged(cause.into()))
}

fn within(count: usize, limit: usize, things: &'static str) -> Result<(), Fault> {
    if count > limit { Err(Fault::TooLarge(limit, things)) } else { Ok(()) }
}

/// Converts a file of another profiler. `None` means that the content is in none of the formats.
pub fn read(bytes: &[u8]) -> Result<Option<Profile>, ImportError> {
    type Reader = fn(&[u8]) -> Result<Profile, Fault>;
    let head = text(&bytes[..bytes.len().min(4 << 20)]);
    let (format, reader): (_, Reader) = if pstats::recognises(bytes) {
        ("pstats", pstats::read)
    } else if speedscope::recognises(&head) {
        ("speedscope", |bytes| speedscope::read(&text(bytes)))
    } else if austin::recognises(&head) {
        ("Austin", |bytes| austin::read(&text(bytes)))
    } else if folded::recognises(&head) {
        ("folded", |bytes| folded::read(&text(bytes)))
    } else if pprof::recognises(bytes) {
        ("pprof", pprof::read)
    } else {
        return Ok(None);
    };
    match within(bytes.len().div_ceil(1 << 20), MAX_BYTES >> 20, "MiB").and_then(|()| reader(bytes)) {
        Ok(mut profile) => {
            profile.mask();
            Ok(Some(Profile { imported_from: Some(format.to_owned()), ..profile }))
        }
        Err(Fault::Damaged(cause)) => Err(ImportError::Damaged { format, cause: mask(&cause).into() }),
        Err(Fault::TooLarge(limit, things)) => Err(ImportError::TooLarge { format, limit, things }),
        Err(Fault::Unusable(reason)) => Err(ImportError::Unusable { format, reason }),
    }
}

/// Decodes UTF-8, or UTF-16 as PowerShell's `>` writes it, and drops the byte order mark.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = rest.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
        char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest),
    }
}

fn wall_clock_note(writer: &str) -> Note {
    let message = format!(
        "{writer} reads the wall clock by default, so these times include waiting and its own \
         overhead. Record with `tare run` to tell them apart."
    );
    Note::new("wall_clock_times", message)
}
