//! Keeps what a process writes in a temporary file.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use tare_core::secrets::{self, Syntax};

use crate::error::{Result, cannot};

/// How much of a failed program's stderr is shown.
const SHOWN_BYTES: u64 = 8 << 10;

pub(crate) struct Log(File);

impl Log {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile()
            .map_err(cannot("make a temporary file (set TMPDIR to a writable folder)"))?;
        rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)
            .map_err(cannot("set up a temporary file"))?;
        Ok(Self(file))
    }

    /// Empties the log, for a new process to write to.
    pub fn stdio(&self) -> Result<Stdio> {
        self.0
            .set_len(0)
            .and_then(|()| self.0.try_clone())
            .map(Stdio::from)
            .map_err(cannot("empty a temporary file"))
    }

    /// All that a process has written, once it has ended.
    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0
            .rewind()
            .and_then(|()| self.0.read_to_end(&mut bytes))
            .map_err(cannot("read a temporary file"))?;
        Ok(bytes)
    }

    pub fn tail(&self) -> String {
        let start = self.0.metadata().map_or(0, |metadata| metadata.len().saturating_sub(SHOWN_BYTES));
        // The name of a secret may come before the part that is shown.
        let lead = start.min(SHOWN_BYTES);
        let mut bytes = vec![0; (lead + SHOWN_BYTES) as usize];
        let length = self.0.read_at(&mut bytes, start - lead).unwrap_or(0);
        secrets::blank(&mut bytes[..length], Syntax::Text);
        let shown = String::from_utf8_lossy(bytes.get(lead as usize..length).unwrap_or_default());
        format!("{}{}", if start > 0 { "…" } else { "" }, secrets::with_masks(&shown))
    }
}
