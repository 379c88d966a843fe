//! `tare top`.

mod screen;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use tare_core::model::Profile;
use tare_core::model::saved::Kind;
use tare_record::Checkpoint;
use tare_record::attach::Process;
use tare_store::{self as store, Destination};

use crate::attach::{Stops, told_to_end};
use crate::report::output::say;
use screen::Screen;

/// How soon a signal or the process's end is noticed.
const POLL: Duration = Duration::from_millis(50);

pub const EXAMPLES: &str = "\
Examples:
  tare top 4242                  watch a process's hottest lines
  tare top 4242 -o spike.tare    and name the file that is saved on leaving

Keys: 1 to 5 or Tab change the view, + and - the seconds shown, arrows scroll, space pauses, s saves, q saves and leaves.";

#[derive(clap::Args)]
pub struct Args {
    /// The process. Its threads and descendants are shown with it
    pid: u32,
    /// Where to save. A folder gets a file with a unique name, and a name such as page.html gets that report
    /// [default: .tare/]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Also count as yours the packages with this name, or the files with this path (repeatable)
    #[arg(long, value_name = "GLOB")]
    own: Vec<String>,
    #[command(flatten)]
    stops: Stops,
}

pub fn main(Args { pid, output, own, stops }: Args) -> Result<ExitCode> {
    let process = Process::open(pid, stops.stop)?;
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        bail!("`tare top` needs a terminal. Without one, use `tare attach {pid} --duration 10`");
    }
    let destination = Destination::resolve(output.as_deref(), Kind::Profile)?;
    let (is_told_to_end, news) = (told_to_end()?, Arc::new(Mutex::new(None)));
    let attachment = process.record(Some(Checkpoint::for_showing({
        let (news, own) = (Arc::clone(&news), own.clone());
        move |profile| _ = news.lock().map(|mut news| *news = Some(Profile { own: own.clone(), ..profile }))
    })))?;
    let is_over = || is_told_to_end.load(Relaxed) || attachment.has_ended();
    let mut terminal = ratatui::try_init().context("cannot use this terminal; use `tare attach` instead")?;
    // The recording is saved even if the terminal has gone.
    let shown = show(&mut terminal, Screen::new(pid), &news, &destination, is_over);
    _ = terminal.show_cursor();
    // Dropping it would print to a terminal that may be gone, and panic.
    std::mem::forget(terminal);
    _ = ratatui::try_restore();

    if attachment.has_ended() {
        say("the process has ended");
    }
    destination.save(&Profile { own, ..attachment.finish() })?;
    say(&format!("saved to {}; `tare report` shows it", store::shown(destination.path())));
    shown.context("the terminal failed").map(|()| ExitCode::SUCCESS)
}

/// `news` has the profile so far, until it is taken.
fn show(
    terminal: &mut DefaultTerminal,
    mut screen: Screen,
    news: &Mutex<Option<Profile>>,
    destination: &Destination,
    is_over: impl Fn() -> bool,
) -> io::Result<()> {
    let (mut latest, mut is_stale) = (None, true);
    // Reading a terminal that has hung up never returns, so this thread must not do it.
    let (sender, events) = mpsc::sync_channel(0);
    std::thread::Builder::new().spawn(move || while sender.send(event::read()).is_ok() {})?;
    while !is_over() {
        if let Some(profile) = news.lock().ok().and_then(|mut news| news.take()).map(Arc::new) {
            is_stale |= screen.update(Arc::clone(&profile));
            latest = Some(profile);
        }
        if std::mem::take(&mut is_stale) {
            terminal.draw(|frame| screen.draw(frame))?;
        }
        let event = match events.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => continue,
            event => event.map_err(io::Error::other)??,
        };
        is_stale = true;
        let Event::Key(key) = event else { continue };
        match key.code {
            KeyCode::Char('c' | 'd') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
            KeyCode::Char('q') | KeyCode::Esc => break,
            KeyCode::Char('s') => screen.notice = latest.as_deref().map(|profile| save(destination, profile)),
            code => screen.press(code),
        }
    }
    Ok(())
}

fn save(destination: &Destination, profile: &Profile) -> String {
    if destination.is_stream() {
        return "A stream is written only on leaving".to_owned();
    }
    let saved = destination.save(profile);
    saved
        .map_or_else(|error| error.to_string(), |()| format!("Saved to {}", store::shown(destination.path())))
}
