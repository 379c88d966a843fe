//! Where a report goes, and in what form.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tare_core::report::{Format, Style};
use tare_core::secrets::mask;
use tare_store::{self as store, Destination};

pub fn formats(names: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Format>())
}

/// Prints a remark to stderr, if that is open.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "tare: {}", mask(message));
}

/// The width and colour that suit a stream. `COLUMNS`, `NO_COLOR` and `CLICOLOR_FORCE` have their say.
pub fn style_of(stream: &(impl RawStream + AsFd)) -> Style {
    let columns = rustix::termios::tcgetwinsize(stream).map_or(0, |size| size.ws_col.into());
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let width = asked.into_iter().chain([columns]).find(|&width| width > 0);
    Style {
        width: width.map_or(Style::default().width, |width| width.clamp(40, 160)),
        colour: AutoStream::choice(stream) != ColorChoice::Never,
        ..Style::default()
    }
}

pub struct Output {
    pub format: Format,
    /// Without one, stdout.
    file: Option<Destination>,
}

impl Output {
    pub fn new(path: Option<PathBuf>, format: Option<Format>, inputs: &[PathBuf]) -> Result<Self> {
        let path = path.filter(|path| path != Path::new("-"));
        let implied = path.as_ref().and_then(|path| Format::implied_by(&path.to_string_lossy()));
        let format = format.or(implied).unwrap_or(Format::Text);
        let Some(path) = path else {
            if format.is_binary() && io::stdout().is_terminal() {
                bail!("the {format} format is binary; name a file with -o");
            }
            return Ok(Self { format, file: None });
        };
        let file = Destination::file(&path)?;
        if !file.is_stream() {
            let same = |input: &PathBuf| {
                input.canonicalize().is_ok_and(|input| path.canonicalize().ok() == Some(input))
            };
            if inputs.iter().any(same) || (format != Format::Tare && store::kind(&path).is_ok()) {
                bail!(
                    "{} holds a recording, which this report would replace; give -o another name",
                    store::shown(&path)
                );
            }
        }
        Ok(Self { format, file: Some(file) })
    }

    pub fn style(&self) -> Style {
        if self.file.is_some() { Style::default() } else { style_of(&io::stdout()) }
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        if let Some(file) = &self.file {
            return Ok(file.write(bytes)?);
        }
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            // The reader has seen enough, as `head` does.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write to stdout"),
        }
    }
}
