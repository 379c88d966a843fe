//! Packs a page's data so that it is small, quick to read, and never markup. `script/unpack.js` reads it.
//!
//! The base64 text inflates to a JSON header, a zero byte and columns of numbers. A column is stored as all
//! its lowest bytes, then all its second bytes and so on, which compresses far better than whole numbers.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::ZlibEncoder};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Pack {
    /// Each column's name, length and bytes for one number.
    shapes: Vec<(String, usize, u32)>,
    planes: Vec<Vec<u8>>,
}

impl Pack {
    pub fn column(&mut self, name: impl Into<String>, values: impl IntoIterator<Item = u64>) {
        let values: Vec<u64> = values.into_iter().collect();
        let width = (u64::BITS - values.iter().max().unwrap_or(&0).leading_zeros()).div_ceil(8);
        self.shapes.push((name.into(), values.len(), width));
        self.planes.extend(
            (0..width).map(|plane| values.iter().map(|value| (value >> (8 * plane)) as u8).collect()),
        );
    }

    pub fn finish(self, header: Value) -> String {
        let mut head = json!({ "header": header, "shapes": self.shapes }).to_string().into_bytes();
        head.push(0);
        let deflate = || {
            let mut zlib = ZlibEncoder::new(Vec::new(), Compression::new(5));
            for part in [head].iter().chain(&self.planes) {
                zlib.write_all(part)?;
                // Each plane gets a code table of its own.
                zlib.flush()?;
            }
            zlib.finish()
        };
        STANDARD.encode(deflate().expect("memory takes any bytes"))
    }
}
