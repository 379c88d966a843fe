//! Gives the counting run the input that the timed run had.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::thread;

use rustix::fs::{OFlags, fcntl_getfl};

const CHUNK: usize = 64 << 10;

pub struct Replay {
    stdin: Stdin,
    /// The pipes that the command names by their descriptors, as a shell's `<(…)` and `>(…)` do. One that is written to has no copy.
    pipes: Vec<(RawFd, Option<Arc<Spool>>)>,
    named_pipe: Option<PathBuf>,
}

enum Stdin {
    /// A file is read again from where the timed run began.
    File { start: u64 },
    /// A pipe or socket is copied to disk on its way to the timed run.
    Stream(Arc<Spool>),
    /// What is typed cannot be recorded without hiding the terminal from the program.
    Terminal,
    /// Such as `/dev/null`.
    Device,
}

struct Spool {
    file: File,
    has_failed: std::sync::atomic::AtomicBool,
}

fn own_stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

impl Replay {
    /// Also returns the timed run's input, if that is not tare's own.
    pub fn prepare(command: &[OsString]) -> io::Result<(Self, Option<Stdio>)> {
        let (stdin, first) = Stdin::prepare()?;
        let mut replay = Self { stdin, pipes: Vec::new(), named_pipe: None };
        for path in command.iter().skip(1).filter_map(|word| word.to_str()?.rsplit('=').next()) {
            if !std::fs::metadata(path).is_ok_and(|metadata| metadata.file_type().is_fifo()) {
                continue;
            }
            let number = ["/dev/fd/", "/proc/self/fd/"]
                .iter()
                .find_map(|folder| path.strip_prefix(folder)?.parse().ok());
            match number {
                Some(number @ 3..) if replay.pipes.iter().all(|pipe| pipe.0 != number) => {
                    replay.pipes.push((number, intercept(number)?));
                }
                None if !path.starts_with("/dev/std") => replay.named_pipe = Some(path.into()),
                _ => {}
            }
        }
        Ok((replay, first))
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.stdin, Stdin::Terminal)
    }

    /// One in the file system, which cannot be filled again.
    pub fn named_pipe(&self) -> Option<&Path> {
        self.named_pipe.as_deref()
    }

    /// Makes all input ready for the next run, and returns its standard input.
    pub fn again(&self) -> io::Result<Stdio> {
        for (number, spool) in &self.pipes {
            match spool {
                Some(spool) => replace(*number, spool.again()?)?,
                None => replace(*number, File::options().write(true).open("/dev/null")?)?,
            }
        }
        match &self.stdin {
            Stdin::Terminal => Ok(Stdio::null()),
            Stdin::Device => Ok(Stdio::inherit()),
            Stdin::File { start } => {
                // Opened anew, so that whoever reads on after tare finds the place where the timed run stopped.
                let mut file = File::open("/proc/self/fd/0").or_else(|_| own_stdin())?;
                file.seek(SeekFrom::Start(*start))?;
                Ok(file.into())
            }
            Stdin::Stream(spool) => Ok(spool.again()?.into()),
        }
    }
}

impl Stdin {
    fn prepare() -> io::Result<(Self, Option<Stdio>)> {
        let mut input = own_stdin()?;
        let kind = input.metadata()?.file_type();
        if kind.is_file() {
            return Ok((Self::File { start: input.stream_position()? }, None));
        }
        if !kind.is_fifo() && !kind.is_socket() {
            return Ok((if input.is_terminal() { Self::Terminal } else { Self::Device }, None));
        }
        let (spool, reader) = Spool::copy(input)?;
        Ok((Self::Stream(spool), Some(reader.into())))
    }
}

/// Copies a pipe that tare inherited, if that is for reading, and passes it on under the same number.
fn intercept(number: RawFd) -> io::Result<Option<Arc<Spool>>> {
    // SAFETY: the descriptor was just found to be open, and nothing in tare closes what it inherited.
    let pipe = unsafe { BorrowedFd::borrow_raw(number) };
    let is_inherited = rustix::io::fcntl_getfd(pipe)?.is_empty();
    if !is_inherited {
        return Err(io::Error::other(format!("descriptor {number} was not passed to tare")));
    }
    if fcntl_getfl(pipe)? & OFlags::RWMODE != OFlags::RDONLY {
        return Ok(None);
    }
    let (spool, reader) = Spool::copy(pipe.try_clone_to_owned()?.into())?;
    replace(number, reader).map(|()| Some(spool))
}

fn replace(number: RawFd, with: impl AsRawFd) -> io::Result<()> {
    // SAFETY: tare only holds this number for the program to inherit.
    if unsafe { libc::dup2(with.as_raw_fd(), number) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl Spool {
    fn copy(mut input: File) -> io::Result<(Arc<Self>, PipeReader)> {
        let spool = Arc::new(Self { file: tempfile::tempfile()?, has_failed: false.into() });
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
        Ok((spool, reader))
    }

    fn again(self: &Arc<Self>) -> io::Result<PipeReader> {
        if self.has_failed.load(std::sync::atomic::Ordering::Relaxed) {
            return Err(io::Error::other("the input did not fit in TMPDIR"));
        }
        let ((reader, mut writer), spool) = (io::pipe()?, Arc::clone(self));
        thread::Builder::new().name("tare-stdin".into()).spawn(move || {
            let (mut chunk, mut offset) = (vec![0; CHUNK], 0);
            while let Ok(length @ 1..) = spool.file.read_at(&mut chunk, offset)
                && writer.write_all(&chunk[..length]).is_ok()
            {
                offset += length as u64;
            }
        })?;
        Ok(reader)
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
