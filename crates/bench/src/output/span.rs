//! Reads outputs a piece at a time, since they may not fit in memory.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use tare_core::secrets::{self, Syntax};

/// A stretch of a file that is read without moving the file's position.
#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    pub file: &'a File,
    pub start: u64,
    pub end: u64,
}

impl<'a> Span<'a> {
    pub fn whole(file: &'a File) -> io::Result<Self> {
        Ok(Self { file, start: 0, end: file.metadata()?.len() })
    }

    pub fn len(self) -> u64 {
        self.end - self.start
    }

    pub fn after(self, offset: u64) -> Self {
        Self { start: (self.start + offset).min(self.end), ..self }
    }

    /// Up to `limit` bytes from the start.
    pub fn head(self, limit: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len().min(limit as u64) as usize];
        self.file.read_exact_at(&mut bytes, self.start).map(|()| bytes)
    }

    /// Up to `limit` bytes for a message, with the secrets blanked that the text around them tells of.
    pub fn blanked(self, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
        const AROUND: usize = 4096;
        let lead = offset.min(AROUND as u64) as usize;
        let mut bytes = self.after(offset - lead as u64).head(lead + limit + AROUND)?;
        secrets::blank(&mut bytes, Syntax::Text);
        Ok(bytes.into_iter().skip(lead).take(limit).collect())
    }
}

impl Read for Span<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.len().min(buffer.len() as u64) as usize;
        let length = self.file.read_at(&mut buffer[..room], self.start)?;
        self.start += length as u64;
        Ok(length)
    }
}

/// How many bytes are compared at a time.
pub(super) const PIECE: usize = 1 << 16;

/// The offset of the first byte that differs or that only one side has.
pub(super) fn first_mismatch([a, b]: [Span; 2]) -> io::Result<Option<u64>> {
    for offset in (0..a.len().max(b.len())).step_by(PIECE) {
        let (left, right) = (a.after(offset).head(PIECE)?, b.after(offset).head(PIECE)?);
        if left != right {
            return Ok(Some(offset + left.iter().zip(&right).take_while(|(x, y)| x == y).count() as u64));
        }
    }
    Ok(None)
}
