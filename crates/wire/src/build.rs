//! Tells one build of a binary from another, alike in a process's memory and in the file.

use crate::mix;

/// So much of a binary's start is looked at. Linkers put the build id there, so that core dumps have it.
pub const HEAD_BYTES: usize = 4096;

const HEADER_BYTES: usize = 64;
const SEGMENT_BYTES: usize = 56;
const DYNAMIC: u64 = 2;
const NOTE: u64 = 4;

fn number(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    Some(bytes.get(at..at + length)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn segments(head: &[u8]) -> Option<&[[u8; SEGMENT_BYTES]]> {
    let (start, count) = (number(head, 32, 8)? as usize, number(head, 56, 2)? as usize);
    head.strip_prefix(b"\x7fELF").and(head.get(start..))?.as_chunks().0.get(..count)
}

fn of_kind(segments: &[[u8; SEGMENT_BYTES]], kind: u64) -> impl Iterator<Item = &[u8; SEGMENT_BYTES]> {
    segments.iter().filter(move |segment| number(*segment, 0, 4) == Some(kind))
}

/// A hash of the build id, and of the headers, which give the sizes of a binary that has none. Never zero.
pub fn fingerprint(head: &[u8]) -> Option<u64> {
    let segments = segments(head)?;
    let notes = of_kind(segments, NOTE)
        .filter_map(|note| head.get(number(note, 8, 8)? as usize..)?.get(..number(note, 32, 8)? as usize));
    let parts = [&head[..HEADER_BYTES.min(head.len())], segments.as_flattened()].into_iter().chain(notes);
    let words = parts.flat_map(|part| part.as_chunks().0);
    Some(words.fold(1, |hash, &word| mix(hash, u32::from_le_bytes(word).into())) | 1)
}

/// The address of the dynamic section, in the file's terms.
pub fn dynamic_section(head: &[u8]) -> Option<u64> {
    number(of_kind(segments(head)?, DYNAMIC).next()?, 16, 8)
}
