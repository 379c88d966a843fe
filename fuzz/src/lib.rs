//! What the file readers' targets share. tare tells formats apart by content, so these differ in their seeds.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tare_core::model::saved::{self, Saved};
use tare_core::report::{Format, Style};
use tempfile::NamedTempFile;

pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// No mutation of a packed file would get past its checksum, so the fuzzer mutates what is inside.
pub fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

/// Does what `tare report` does. The length picks one use of the result, since all would take too long.
pub fn read_and_report(bytes: &[u8]) {
    let formats: Vec<Format> = Format::names().map(|name| name.parse().unwrap()).collect();
    let (format, turn) = (formats[bytes.len() % formats.len()], bytes.len() / formats.len() % 4);
    let style = Style { width: 40 + bytes.len() % 121, ..Style::default() };

    let files: Vec<_> = (0..if turn == 0 { 2 } else { 1 }).map(|_| file_of(bytes)).collect();
    let paths: Vec<_> = files.iter().map(|file| file.path().to_owned()).collect();
    let result = match tare_store::open(&paths) {
        Ok(opened) => opened.saved,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    if let (1, Saved::Profile(profile)) = (turn, &result) {
        _ = format.diff(profile, profile, style);
    }
    if let (1, Saved::Heap(heap)) = (turn, &result) {
        _ = format.heap_diff(heap, heap, style);
    }
    match (format, format.render(&result, style)) {
        (Format::Tare, Ok(file)) => drop(saved::decode(&file).expect("tare reads what it saves")),
        (Format::Json | Format::Speedscope, Ok(text)) => {
            serde_json::from_slice::<serde_json::Value>(&text).expect("the report is JSON");
        }
        _ => {}
    }
}
