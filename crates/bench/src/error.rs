use std::io::{self, Write};
use std::time::Duration;

use tare_core::report::safe;
use tare_core::secrets::mask;
use tare_core::wording::units;

pub type Result<T> = std::result::Result<T, Error>;

const TIMED_OUT: &str = "timed out";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be met. The text names the remedy.
    #[error("{}", shown(.0))]
    Usage(String),
    /// A variant, or a command run on its behalf, went wrong. `output` is its stderr or traceback.
    #[error("{} {}{}", shown(.who), shown(.cause), quoted(.output))]
    Failed { who: String, cause: String, output: String },
    #[error("interrupted")]
    Interrupted,
    #[error("cannot {}: {}", shown(.0), .1)]
    Io(String, io::Error),
}

impl Error {
    /// A failure whose owner [`Error::of`] will name.
    pub fn failed(cause: impl Into<String>, output: impl Into<String>) -> Self {
        Self::Failed { who: String::new(), cause: cause.into(), output: output.into() }
    }

    pub(crate) fn timed_out(limit: Option<Duration>, output: impl Into<String>) -> Self {
        let limit = units::seconds(limit.unwrap_or_default().as_secs_f64());
        Self::failed(format!("{TIMED_OUT}: it did not finish within the timeout of {limit}"), output)
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Failed { cause, .. } if cause.starts_with(TIMED_OUT))
    }

    /// Gives a failure the stderr of its process.
    pub(crate) fn showing(mut self, stderr: String) -> Self {
        if let Self::Failed { output, .. } = &mut self {
            *output = stderr;
        }
        self
    }

    /// A program that fails while the temporary folder is full has most likely failed to write there.
    pub(crate) fn or_no_room(self) -> Self {
        if !matches!(self, Self::Failed { .. }) {
            return self;
        }
        match tempfile::tempfile().and_then(|mut file| file.write_all(&[0; 16 << 10])) {
            Err(error) if is_full(&error) => {
                let message = format!("{}. Meanwhile {self}", with_remedy(error));
                Self::Io("write temporary files".into(), io::Error::new(io::ErrorKind::StorageFull, message))
            }
            _ => self,
        }
    }

    pub(crate) fn of(mut self, owner: &str) -> Self {
        if let Self::Failed { who, .. } = &mut self
            && who.is_empty()
        {
            owner.clone_into(who);
        }
        self
    }
}

/// Sets apart the failure of a user's program, which a suite or a search outlives. Any other error ends the job.
pub(crate) fn caught<T>(outcome: Result<T>) -> Result<Result<T>> {
    match outcome {
        Ok(_) | Err(Error::Failed { .. }) => Ok(outcome),
        Err(error) => Err(error),
    }
}

/// Completes "cannot …" for an I/O error.
pub(crate) fn cannot<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
    |error| Error::Io(action.into(), with_remedy(error.into()))
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// All that a comparison writes for itself goes to the temporary folder.
fn with_remedy(error: io::Error) -> io::Error {
    if !is_full(&error) {
        return error;
    }
    let folder = std::env::temp_dir().display().to_string();
    let message = format!("{error} in {}; set TMPDIR to a folder with more room", safe::terminal(&folder));
    io::Error::new(error.kind(), message)
}

fn shown(text: &str) -> String {
    safe::terminal(&mask(text)).into_owned()
}

fn quoted(output: &str) -> String {
    let output = mask(output);
    let lines = output.trim_end().lines();
    lines.map(|line| format!("\n  {}", safe::terminal(&line.replace('\t', "    ")))).collect()
}
