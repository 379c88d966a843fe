//! Where a command's stdout goes.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::{OFlags, fcntl_setfl};

use crate::error::{Error, Result, cannot};

/// What is kept is written to disk, which an endless stdout would fill.
const MAX_KEPT: u64 = 8 << 30;
/// A pipe holds no more than this, unless its writer is root.
const LARGEST_PIPE: usize = 1 << 20;
const PIECE: usize = 64 << 10;

/// For the runs that are not checked. Those always write to a pipe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stdout {
    #[default]
    Pipe,
    Null,
    Inherit,
    File(PathBuf),
}

impl Stdout {
    /// The end for one run, and for a pipe the other end.
    pub(crate) fn open(&self) -> Result<(Stdio, Option<Drain>)> {
        let create = |path: &Path| {
            tare_store::create(path)
                .map_err(|error| Error::Io(format!("write --stdout {}", path.display()), error))
        };
        Ok(match self {
            Self::Pipe => Drain::new(None).map(|(stdio, drain)| (stdio, Some(drain)))?,
            Self::Null => (Stdio::null(), None),
            Self::Inherit => (Stdio::inherit(), None),
            Self::File(path) => (create(path)?.into(), None),
        })
    }

    /// Programs do other work for a terminal or for `/dev/null`, where grep stops at its first match.
    pub(crate) fn is_device(&self) -> bool {
        let path = match self {
            Self::Pipe => return false,
            Self::Null => return true,
            Self::Inherit => Path::new("/proc/self/fd/1"),
            Self::File(path) => path,
        };
        path.metadata().is_ok_and(|metadata| metadata.file_type().is_char_device())
    }
}

/// Empties a pipe. The command that holds its other end must outlive the run, so that it never reads as ended.
pub(crate) struct Drain {
    pipe: PipeReader,
    copy: Option<File>,
    kept: u64,
    buffer: Vec<u8>,
}

impl Drain {
    pub fn new(copy: Option<File>) -> Result<(Stdio, Self)> {
        let (pipe, writer) = io::pipe().map_err(cannot("make a pipe"))?;
        fcntl_setfl(&pipe, OFlags::NONBLOCK).map_err(cannot("make a pipe"))?;
        Ok((writer.into(), Self { pipe, copy, kept: 0, buffer: vec![0; PIECE] }))
    }

    pub fn pipe(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }

    /// Takes all that is in the pipe now.
    pub fn take(&mut self) -> Result<()> {
        for _ in 0..LARGEST_PIPE / PIECE {
            let length = self.pipe.read(&mut self.buffer).unwrap_or(0);
            if let Some(copy) = &mut self.copy {
                copy.write_all(&self.buffer[..length]).map_err(cannot("keep stdout for the output check"))?;
                self.kept += length as u64;
            }
            if length < PIECE {
                break;
            }
        }
        if self.kept > MAX_KEPT {
            let cause =
                format!("wrote over {} GiB to stdout, more than tare checks: use --no-check", MAX_KEPT >> 30);
            return Err(Error::failed(cause, ""));
        }
        Ok(())
    }
}
