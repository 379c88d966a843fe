//! Unpacks a pprof file and cuts it into fields, in bounded time and space.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use prost::Message;

use crate::gzip;
use crate::import::{Fault, MAX_BYTES, MAX_NAMES, MAX_STACKS, damaged, within};
use crate::report::export::pprof::wire;

/// Of one sample, location or string. Decoded, it can be many times larger.
const MAX_FIELD_BYTES: usize = 1 << 20;
const SAMPLE_TAG: usize = 2;

struct Field<'a> {
    tag: usize,
    /// With its key.
    whole: &'a [u8],
    content: &'a [u8],
}

enum Flaw {
    Cut,
    Foreign,
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<Field<'a>, Flaw> {
    let start = *bytes;
    let mut number = || prost::decode_length_delimiter(&mut *bytes).map_err(|_| Flaw::Cut);
    let key = number()?;
    let length = match (key >> 3, key & 7) {
        (1..=6 | 11 | 13, 2) => number()?,
        (7..=10 | 12..=15, 0) => number().map(|_| 0)?,
        // Fields that later versions add.
        (16..=31, 0) => number().map(|_| 0)?,
        (16..=31, 2) => number()?,
        _ => return Err(Flaw::Foreign),
    };
    let content = bytes.split_off(..length).ok_or(Flaw::Cut)?;
    Ok(Field { tag: key >> 3, whole: &start[..start.len() - bytes.len()], content })
}

/// The format has no signature, but few other files start with several of its fields.
pub fn recognises(bytes: &[u8]) -> bool {
    let mut unpacked = Vec::new();
    // What comes before a fault is enough to tell the format by.
    let _ = MultiGzDecoder::new(bytes).take(1 << 16).read_to_end(&mut unpacked);
    let mut head = if bytes.starts_with(&gzip::MAGIC) { &unpacked[..] } else { bytes };
    let mut message = wire::Profile::default();
    (0..4).all(|_| {
        take_field(&mut head).is_ok_and(|field| field.tag < 16 && message.merge(field.whole).is_ok())
    })
}

pub fn unpack(file: &[u8]) -> Result<Cow<'_, [u8]>, Fault> {
    if !file.starts_with(&gzip::MAGIC) {
        return Ok(Cow::Borrowed(file));
    }
    gzip::unpack(file, MultiGzDecoder::new, MAX_BYTES as u64).map(Cow::Owned).map_err(|fault| match fault {
        gzip::Fault::Cut => Fault::Damaged("it ends early".to_owned()),
        gzip::Fault::Damaged(cause) => Fault::Damaged(cause),
        gzip::Fault::TooLarge => Fault::TooLarge(MAX_BYTES >> 20, "MiB unpacked"),
        gzip::Fault::Bomb => {
            Fault::Unusable("unpacks to over 100 times its size. If you trust it, gunzip it first")
        }
    })
}

/// The message without its samples, and those still encoded.
pub fn decode(mut bytes: &[u8]) -> Result<(wire::Profile, Vec<&[u8]>), Fault> {
    let (mut message, mut samples, mut lines) = (wire::Profile::default(), Vec::new(), 0);
    while !bytes.is_empty() {
        let field = match take_field(&mut bytes) {
            Ok(field) => field,
            Err(Flaw::Cut) => return damaged("it ends early"),
            Err(Flaw::Foreign) => return damaged("it has a field that the format does not"),
        };
        within(field.content.len(), MAX_FIELD_BYTES, "bytes in one field")?;
        if field.tag == SAMPLE_TAG {
            samples.push(field.content);
            within(samples.len(), MAX_STACKS, "samples")?;
            continue;
        }
        let known = message.location.len();
        message.merge(field.whole).map_err(undecodable)?;
        lines += message.location[known..].iter().map(|location| location.line.len().max(1)).sum::<usize>();
        within(lines.max(message.function.len()).max(message.mapping.len()), MAX_NAMES, "distinct frames")?;
        within(message.string_table.len().max(message.comment.len()), MAX_STACKS, "strings")?;
        within(message.sample_type.len(), 1000, "kinds of value")?;
    }
    Ok((message, samples))
}

pub fn undecodable(error: prost::DecodeError) -> Fault {
    Fault::Damaged(error.to_string())
}
