//! Gives the counting run the input that the timed run had.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::process::Stdio;
use std::sync::Arc;
use std::thread;

const CHUNK: usize = 64 << 10;

pub enum Replay {
    /// A file is read again from where the timed run began.
    File { start: u64 },
    /// A pipe or socket is copied to disk on its way to the timed run.
    Stream(Arc<Spool>),
    /// What is typed cannot be recorded without hiding the terminal from the program.
    Terminal,
    /// Such as `/dev/null`.
    Device,
}

pub struct Spool {
    file: File,
    has_failed: std::sync::atomic::AtomicBool,
}

fn own_stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

impl Replay {
    /// Also returns the timed run's input, if that is not tare's own.
    pub fn prepare() -> io::Result<(Self, Option<Stdio>)> {
        let mut input = own_stdin()?;
        let kind = input.metadata()?.file_type();
        if kind.is_file() {
            return Ok((Self::File { start: input.stream_position()? }, None));
        }
        if !kind.is_fifo() && !kind.is_socket() {
            return Ok((if input.is_terminal() { Self::Terminal } else { Self::Device }, None));
        }
        let spool = Arc::new(Spool { file: tempfile::tempfile()?, has_failed: false.into() });
        let (reader, mut writer) = io::pipe()?;
        let copy = Arc::clone(&spool);
        thread::Builder::new().name("tare-stdin".into()).spawn(move || {
            let mut chunk = vec![0; CHUNK];
            while let Ok(length @ 1..) = read_waiting(&mut input, &mut chunk) {
                if (&copy.file).write_all(&chunk[..length]).is_err() {
                    copy.has_failed.store(true, std::sync::atomic::Ordering::Relaxed);
                }
                if writer.write_all(&chunk[..length]).is_err() {
                    break;
                }
            }
        })?;
        Ok((Self::Stream(spool), Some(reader.into())))
    }

    pub fn again(&self) -> io::Result<Stdio> {
        match self {
            Self::Terminal => Ok(Stdio::null()),
            Self::Device => Ok(Stdio::inherit()),
            Self::File { start } => {
                // Opened anew, so that whoever reads on after tare finds the place where the timed run stopped.
                let mut file = File::open("/proc/self/fd/0").or_else(|_| own_stdin())?;
                file.seek(SeekFrom::Start(*start))?;
                Ok(file.into())
            }
            Self::Stream(spool) if spool.has_failed.load(std::sync::atomic::Ordering::Relaxed) => {
                Err(io::Error::other("the input did not fit in TMPDIR"))
            }
            Self::Stream(spool) => {
                let ((reader, mut writer), spool) = (io::pipe()?, Arc::clone(spool));
                thread::Builder::new().name("tare-stdin".into()).spawn(move || {
                    let (mut chunk, mut offset) = (vec![0; CHUNK], 0);
                    while let Ok(length @ 1..) = spool.file.read_at(&mut chunk, offset)
                        && writer.write_all(&chunk[..length]).is_ok()
                    {
                        offset += length as u64;
                    }
                })?;
                Ok(reader.into())
            }
        }
    }
}

/// Waits even if whoever shares the input has made it non-blocking.
fn read_waiting(input: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
    use rustix::event::{PollFd, PollFlags, poll};
    loop {
        match input.read(buffer) {
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                _ = poll(&mut [PollFd::new(input, PollFlags::IN)], None);
            }
            done => return done,
        }
    }
}
