//! gzip in memory, with a limit on how far a file may grow.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// What unpacks to more than this may be at most [`MAX_RATIO`] times the size of its file.
pub const FREE_BYTES: u64 = 16 << 20;
pub const MAX_RATIO: u64 = 100;

pub enum Fault {
    Cut,
    Damaged(String),
    TooLarge,
    /// It grows by more than [`MAX_RATIO`].
    Bomb,
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof {
            Self::Cut
        } else {
            Self::Damaged(error.to_string())
        }
    }
}

pub fn pack(bytes: &[u8], level: Compression) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

/// The most that a file may unpack to.
pub fn limit(file: &[u8], max_bytes: u64) -> u64 {
    (file.len() as u64 * MAX_RATIO).clamp(FREE_BYTES, max_bytes)
}

/// All that a decoder makes of a file.
pub fn unpack<'a, D: Read>(
    file: &'a [u8],
    decoder: fn(&'a [u8]) -> D,
    max_bytes: u64,
) -> Result<Vec<u8>, Fault> {
    let (limit, mut bytes) = (limit(file, max_bytes), Vec::new());
    match decoder(file).take(limit + 1).read_to_end(&mut bytes)? as u64 {
        length if length <= limit => Ok(bytes),
        _ if limit == max_bytes => Err(Fault::TooLarge),
        _ => Err(Fault::Bomb),
    }
}
