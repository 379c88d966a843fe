//! The saved file: gzip around `{"format": "tare", "version": 3, "kind": …, "data": …}`.

mod columns;
mod header;
mod segment;
#[cfg(test)]
mod tests;
mod validate;
mod version_1;
mod version_2;

use std::io::Read;

use flate2::Compression;
use flate2::bufread::GzDecoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::columns::Columns;
pub use self::segment::Segment;
use super::Profile;
use super::comparison::Comparisons;
use super::heap::Heap;
use super::scale::Scale;
use super::suite::Suite;
use crate::gzip::{self, MAX_RATIO};
use crate::secrets::Mask;

pub const VERSION: u64 = 3;
/// The limit on a file, and on the JSON inside it.
pub const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Profile,
    /// A comparison or a benchmark.
    Comparisons,
    /// The result of `tare check` or `tare bisect`.
    Suite,
    Scale,
    Heap,
}

#[derive(Clone, Debug)]
pub enum Saved {
    Profile(Box<Profile>),
    Comparisons(Box<Comparisons>),
    Suite(Box<Suite>),
    Scale(Box<Scale>),
    Heap(Box<Heap>),
}

/// What a file can hold.
pub trait Document: Clone + Mask + Serialize + DeserializeOwned {
    const KIND: Kind;

    /// Checks all that analyses and reports rely on, and names the first fault.
    fn check(&self) -> Result<(), String>;

    fn into_saved(self) -> Saved;
}

impl Document for Profile {
    const KIND: Kind = Kind::Profile;

    fn check(&self) -> Result<(), String> {
        validate::profile(self)
    }

    fn into_saved(self) -> Saved {
        Saved::Profile(Box::new(self))
    }
}

impl Document for Comparisons {
    const KIND: Kind = Kind::Comparisons;

    fn check(&self) -> Result<(), String> {
        self.validate()
    }

    fn into_saved(self) -> Saved {
        Saved::Comparisons(Box::new(self))
    }
}

impl Document for Suite {
    const KIND: Kind = Kind::Suite;

    fn check(&self) -> Result<(), String> {
        self.validate()
    }

    fn into_saved(self) -> Saved {
        Saved::Suite(Box::new(self))
    }
}

impl Document for Scale {
    const KIND: Kind = Kind::Scale;

    fn check(&self) -> Result<(), String> {
        self.validate()
    }

    fn into_saved(self) -> Saved {
        Saved::Scale(Box::new(self))
    }
}

impl Document for Heap {
    const KIND: Kind = Kind::Heap;

    fn check(&self) -> Result<(), String> {
        self.validate()
    }

    fn into_saved(self) -> Saved {
        Saved::Heap(Box::new(self))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the file is empty")]
    Empty,
    #[error("it is not a file that tare saved")]
    Foreign,
    #[error("the file is cut short; copy or record it again")]
    Cut,
    #[error("it has format version {0}, newer than the version {VERSION} that this tare reads; upgrade tare")]
    Newer(u64),
    #[error("it is too large: tare reads at most {} GiB", MAX_BYTES >> 30)]
    TooLarge,
    #[error("it is too large: it unpacks to over {MAX_RATIO} times its size, which no file of tare's does")]
    Bomb,
    #[error("the file is damaged ({0}); copy or record it again")]
    Damaged(String),
}

impl From<gzip::Fault> for Error {
    fn from(fault: gzip::Fault) -> Self {
        match fault {
            gzip::Fault::Cut => Self::Cut,
            gzip::Fault::Damaged(cause) => damaged(&cause),
            gzip::Fault::TooLarge => Self::TooLarge,
            gzip::Fault::Bomb => Self::Bomb,
        }
    }
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    format: &'static str,
    version: u64,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    segment: Option<Segment>,
    data: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    columns: Option<Columns>,
}

/// Without its secrets, whoever made it.
pub fn encode<T: Document>(data: &T) -> Vec<u8> {
    let mut data = data.clone();
    data.mask();
    pack(&data, None, Compression::new(3))
}

/// As one file of a continuous recording. Those pile up, so they are packed harder.
pub fn encode_segment(mut profile: Profile, segment: Segment) -> Vec<u8> {
    profile.mask();
    let columns = Columns::take(&mut profile);
    pack(&profile, Some((segment, columns)), Compression::new(6))
}

fn pack<T: Document>(data: &T, segment: Option<(Segment, Columns)>, level: Compression) -> Vec<u8> {
    let (segment, columns) = segment.unzip();
    let envelope = Envelope { format: "tare", version: VERSION, kind: T::KIND, segment, data, columns };
    let json = serde_json::to_vec(&envelope).expect("the model has no map that JSON cannot hold");
    let packed = gzip::pack(&json, level);
    // A file that packs as well as a bomb would be refused as one.
    if json.len() as u64 > gzip::limit(&packed, MAX_BYTES) {
        gzip::pack(&json, Compression::none())
    } else {
        packed
    }
}

/// What a file holds, from its first few hundred bytes alone.
pub fn kind(file: impl Read) -> Result<Kind, Error> {
    header::read(file).map(|header| header.kind)
}

/// Whether it is a file of a continuous recording, from the same bytes.
pub fn segment(file: impl Read) -> Option<Segment> {
    header::read(file).ok()?.segment
}

/// Reads and checks a file of a continuous recording. Its text is that of its neighbours, so masking is left until they
/// are joined, and so is the sorting of its pieces.
pub fn decode_segment(bytes: &[u8]) -> Result<Profile, Error> {
    header::read(bytes)?;
    parse_segment(&gzip::unpack(bytes, GzDecoder::new, MAX_BYTES)?)
}

/// Reads, checks and masks a whole file. Other programs' files give [`Error::Foreign`].
pub fn decode(bytes: &[u8]) -> Result<Saved, Error> {
    let header::Header { version, kind, segment } = header::read(bytes)?;
    let json = gzip::unpack(bytes, GzDecoder::new, MAX_BYTES)?;
    match kind {
        Kind::Profile if segment.is_some() => {
            let mut profile = Box::new(parse_segment(&json)?);
            profile.mask();
            profile.slices.iter_mut().for_each(super::Slices::sort);
            Ok(Saved::Profile(profile))
        }
        Kind::Profile if version == 1 => parse::<version_1::Profile, _>(&json).map(Saved::Profile),
        Kind::Profile if version == 2 => parse::<version_2::Profile, _>(&json).map(Saved::Profile),
        Kind::Profile => parse::<Profile, _>(&json).map(Saved::Profile),
        Kind::Comparisons => parse::<Comparisons, _>(&json).map(Saved::Comparisons),
        Kind::Suite => parse::<Suite, _>(&json).map(Saved::Suite),
        Kind::Scale => parse::<Scale, _>(&json).map(Saved::Scale),
        Kind::Heap => parse::<Heap, _>(&json).map(Saved::Heap),
    }
}

/// Reads the data in the form `Then` that its version has.
fn parse<Then: DeserializeOwned + Into<T>, T: Document>(json: &[u8]) -> Result<Box<T>, Error> {
    #[derive(Deserialize)]
    struct Body<T> {
        data: T,
    }
    let Body::<Then> { data } = from_json(json)?;
    let mut data: Box<T> = Box::new(data.into());
    data.check().map_err(|fault| damaged(&fault))?;
    data.mask();
    Ok(data)
}

fn parse_segment(json: &[u8]) -> Result<Profile, Error> {
    #[derive(Deserialize)]
    struct Body {
        data: Profile,
        columns: Columns,
    }
    let Body { mut data, columns } = from_json(json)?;
    columns.put_into(&mut data).ok_or_else(|| damaged("its columns do not fit together"))?;
    data.check().map_err(|fault| damaged(&fault))?;
    Ok(data)
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    // Once for the whole is much quicker than once for each key.
    let json = std::str::from_utf8(json).map_err(|error| damaged(&error.to_string()))?;
    serde_json::from_str(json).map_err(|error| damaged(&error.to_string()))
}

/// The cause may quote the file, at any length.
fn damaged(cause: &str) -> Error {
    let cause = crate::secrets::mask(cause);
    Error::Damaged(cause.chars().take(200).flat_map(char::escape_debug).filter(|&c| c != '\\').collect())
}
