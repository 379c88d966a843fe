//! Reads the fields that precede a saved file's data.

use std::fmt;
use std::io::Read;

use flate2::read::GzDecoder;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::{Map, Value};

use super::{Error, Kind, Segment, VERSION, damaged};
use crate::gzip;

const HEADER_BYTES: u64 = 512;

pub struct Header {
    pub version: u64,
    pub kind: Kind,
    pub segment: Option<Segment>,
}

pub fn read(mut file: impl Read) -> Result<Header, Error> {
    let mut magic = Vec::new();
    file.by_ref().take(2).read_to_end(&mut magic).map_err(gzip::Fault::from)?;
    if magic.is_empty() {
        return Err(Error::Empty);
    }
    if !gzip::MAGIC.starts_with(&magic) {
        return Err(Error::Foreign);
    }
    let mut start = Vec::new();
    GzDecoder::new(magic.chain(file))
        .take(HEADER_BYTES)
        .read_to_end(&mut start)
        .map_err(gzip::Fault::from)?;

    let mut fields = Map::new();
    // Failing is expected, since the input stops in mid-document.
    let _ = serde_json::Deserializer::from_slice(&start).deserialize_map(Leading(&mut fields));
    if fields.get("format").and_then(Value::as_str) != Some("tare") {
        return Err(Error::Foreign);
    }
    let segment = fields.remove("segment").and_then(|segment| serde_json::from_value(segment).ok());
    match fields.get("version").and_then(Value::as_u64) {
        None | Some(0) => Err(damaged("it has no format version")),
        Some(version) if version > VERSION => Err(Error::Newer(version)),
        Some(version) => serde_json::from_value(fields.remove("kind").unwrap_or_default())
            .map(|kind| Header { version, kind, segment })
            .map_err(|_| damaged("it holds an unknown kind of result")),
    }
}

/// Collects an object's fields for as long as the input lasts.
struct Leading<'a>(&'a mut Map<String, Value>);

impl<'de> Visitor<'de> for Leading<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            self.0.insert(key, value);
        }
        Ok(())
    }
}
