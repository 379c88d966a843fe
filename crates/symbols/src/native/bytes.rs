//! Bytes of a binary: in one piece, or in blocks that are read when they are first needed.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use gimli::{LittleEndian, ReaderOffsetId};

use super::file::BinaryFile;

const BLOCK_BYTES: usize = 16 << 10;

/// Cheaply cloned.
#[derive(Clone, Default)]
pub struct Bytes(Arc<Vec<u8>>);

impl Bytes {
    pub fn new(data: impl Into<Vec<u8>>) -> Self {
        Self(Arc::new(data.into()))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// `None` if the file was gone when it was first needed.
type Block = OnceLock<Option<Box<[u8]>>>;

enum Store {
    Whole(Bytes),
    Blocks { file: Arc<BinaryFile>, place: Range<u64>, blocks: Box<[Block]> },
}

/// A stretch of bytes that may be too long to read whole, as debug information of gigabytes is.
#[derive(Clone)]
pub struct Part(Arc<Store>, Range<usize>);

impl From<Bytes> for Part {
    fn from(bytes: Bytes) -> Self {
        let length = bytes.len();
        Self(Arc::new(Store::Whole(bytes)), 0..length)
    }
}

impl Default for Part {
    fn default() -> Self {
        Bytes::default().into()
    }
}

impl Part {
    pub fn of_file(file: &Arc<BinaryFile>, place: Range<u64>) -> Option<Self> {
        let length =
            place.end.checked_sub(place.start).filter(|_| place.end <= file.version.length)? as usize;
        let blocks = (0..length.div_ceil(BLOCK_BYTES)).map(|_| OnceLock::new()).collect();
        Some(Self(Arc::new(Store::Blocks { file: Arc::clone(file), place, blocks }), 0..length))
    }

    /// What lies in one piece from this offset on. `None` at the end, and where the file is gone.
    #[inline]
    fn piece(&self, offset: usize) -> Option<&[u8]> {
        let start = self.1.start.checked_add(offset).filter(|&start| start < self.1.end)?;
        let rest = match &*self.0 {
            Store::Whole(bytes) => &bytes[start..],
            Store::Blocks { file, place, blocks } => {
                let from = place.start + (start - start % BLOCK_BYTES) as u64;
                let read = || file.read(from..place.end.min(from + BLOCK_BYTES as u64)).map(Vec::into);
                &blocks[start / BLOCK_BYTES].get_or_init(read).as_ref()?[start % BLOCK_BYTES..]
            }
        };
        Some(&rest[..rest.len().min(self.1.end - start)])
    }

    fn pieces(&self, mut offset: usize) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || self.piece(offset).inspect(|piece| offset += piece.len()))
    }

    /// Up to this many bytes.
    pub fn get(&self, offset: usize, length: usize) -> Option<Cow<'_, [u8]>> {
        let length = length.min(self.1.len().checked_sub(offset)?);
        if let Some(bytes) = self.piece(offset).unwrap_or_default().get(..length) {
            return Some(Cow::Borrowed(bytes));
        }
        let bytes: Vec<u8> = self.pieces(offset).flatten().copied().take(length).collect();
        (bytes.len() == length).then_some(Cow::Owned(bytes))
    }

    /// The bytes that come before a NUL.
    pub fn text(&self, offset: usize) -> Option<Cow<'_, [u8]>> {
        self.get(offset, self.distance_to(0, offset)?)
    }

    fn distance_to(&self, byte: u8, offset: usize) -> Option<usize> {
        self.pieces(offset).flatten().position(|&other| other == byte)
    }

    fn too_short(&self) -> gimli::Error {
        gimli::Error::UnexpectedEof(gimli::Reader::offset_id(self))
    }
}

impl std::fmt::Debug for Part {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "bytes {:?}", self.1)
    }
}

impl gimli::Reader for Part {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.1.len()
    }

    fn empty(&mut self) {
        self.1.end = self.1.start;
    }

    fn truncate(&mut self, length: usize) -> gimli::Result<()> {
        self.split(length).map(|first| *self = first)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.1.start - base.1.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.1.start as u64)
    }

    /// Only gimli's error messages ask.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        self.distance_to(byte, 0).ok_or_else(|| self.too_short())
    }

    #[inline]
    fn skip(&mut self, length: usize) -> gimli::Result<()> {
        if length > self.1.len() {
            return Err(self.too_short());
        }
        self.1.start += length;
        Ok(())
    }

    fn split(&mut self, length: usize) -> gimli::Result<Self> {
        let start = self.1.start;
        self.skip(length)?;
        Ok(Self(Arc::clone(&self.0), start..start + length))
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        self.get(0, usize::MAX).ok_or_else(|| self.too_short())
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into_owned()).map(Cow::Owned).map_err(|_| gimli::Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_slice(&mut self, to: &mut [u8]) -> gimli::Result<()> {
        match self.piece(0).and_then(|piece| piece.get(..to.len())) {
            Some(bytes) => to.copy_from_slice(bytes),
            None => {
                let bytes = self.get(0, to.len()).filter(|bytes| bytes.len() == to.len());
                to.copy_from_slice(&bytes.ok_or_else(|| self.too_short())?);
            }
        }
        self.skip(to.len())
    }
}
