//! `--every` and `--keep`, of `run` and `attach`.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use tare_core::model::Profile;
use tare_core::report::Format;
use tare_core::wording::clock;
use tare_core::wording::units::{counted, seconds};
use tare_record::Checkpoint;
use tare_store::{self as store, Archive, Keep, Packed};

use crate::quantities;
use crate::report::output::say;

/// Files that may wait for a slow disk. Further ones are dropped, since the recording must not wait.
const BACKLOG: usize = 64;

#[derive(clap::Args)]
pub struct Rotation {
    /// Start a new file at this interval, such as 1m, in the folder that -o names. No report is printed
    #[arg(long, value_name = "INTERVAL", value_parser = quantities::interval, allow_hyphen_values = true, conflicts_with_all = ["view", "rows"])]
    pub every: Option<Duration>,
    /// With --every: delete its oldest files beyond an age such as 24h, or a size such as 2GB [default: keep all]
    #[arg(long, value_name = "AGE|SIZE", value_parser = quantities::keep, allow_hyphen_values = true)]
    keep: Option<Keep>,
}

impl Rotation {
    /// The interval and the folder, if the recording is to be continuous.
    pub fn open(&self, output: Option<&Path>) -> Result<Option<(Duration, Archive)>> {
        let Some(every) = self.every else {
            if self.keep.is_some() {
                bail!("--keep deletes the old files that --every makes; add an interval, as in --every 1m");
            }
            return Ok(None);
        };
        if let Some(Keep::Age(age)) = self.keep.filter(|keep| matches!(keep, Keep::Age(age) if *age < every))
        {
            let [age, every] = [age, every].map(|length| seconds(length.as_secs_f64()));
            bail!("--keep is {age}, less than the {every} of one file; keep more, or shorten --every");
        }
        let is_file = |path: &&Path| {
            let name = path.to_string_lossy();
            !path.is_dir() && (path.exists() || name == "-" || Format::implied_by(&name).is_some())
        };
        if let Some(path) = output.filter(is_file) {
            bail!(
                "--every writes many files, and {} is one; give -o a folder, as in profiles/",
                store::shown(path)
            );
        }
        Ok(Some((every, Archive::open(output, self.keep)?)))
    }
}

/// Writes the files on a thread of its own.
pub struct Writer {
    every: Duration,
    folder: String,
    queue: Queue,
    thread: JoinHandle<Written>,
}

#[derive(Clone)]
struct Queue {
    recording: u32,
    made: Arc<AtomicU64>,
    sender: SyncSender<Packed>,
}

impl Queue {
    fn pack(&self, profile: Profile) -> Packed {
        Packed::new(self.recording, self.made.fetch_add(1, Relaxed), profile)
    }
}

#[derive(Default)]
struct Written {
    files: u64,
    unix_s: Option<Range<f64>>,
    /// The number after that of the last file that was written.
    reached: u64,
}

impl Writer {
    pub fn start((every, archive): (Duration, Archive)) -> io::Result<Self> {
        let (sender, files) = mpsc::sync_channel(BACKLOG);
        let queue = Queue { recording: archive.recording, made: Arc::default(), sender };
        let folder = store::shown(archive.path());
        let thread =
            thread::Builder::new().name("tare-write".into()).spawn(move || write(archive, &files))?;
        Ok(Self { every, folder, queue, thread })
    }

    /// `describe` adds what the recorder does not know.
    pub fn checkpoint(&self, describe: impl Fn(Profile) -> Profile + Send + 'static) -> Checkpoint {
        let queue = self.queue.clone();
        Checkpoint::every(self.every, move |profile| _ = queue.sender.try_send(queue.pack(describe(profile))))
    }

    /// For when the recorder has finished. Says whether its last file was saved.
    pub fn finish(self, last: Profile, is_quiet: bool) -> bool {
        let Self { folder, queue, thread, .. } = self;
        // A recorder that has failed has no times, and only says so.
        if last.started_unix_s.is_none() {
            last.warnings.iter().for_each(|warning| say(&warning.message));
            queue.made.fetch_add(1, Relaxed);
        } else {
            _ = queue.sender.send(queue.pack(last));
        }
        let made = queue.made.load(Relaxed);
        drop(queue);
        let Written { files, unix_s, reached } = thread.join().unwrap_or_default();
        if !is_quiet || reached < made {
            let span = unix_s.and_then(|unix_s| clock::span(&unix_s, &TimeZone::system()));
            let span = span.map(|span| format!(", from {span}")).unwrap_or_default();
            let lost = if files < made { format!(", and lost {}", made - files) } else { String::new() };
            let hint = if files > 0 {
                format!("; `tare report {folder}` shows what is kept")
            } else {
                String::new()
            };
            say(&format!("saved {} to {folder}{span}{lost}{hint}", counted(files, "file")));
        }
        reached == made
    }
}

fn write(mut archive: Archive, files: &Receiver<Packed>) -> Written {
    let (mut written, mut is_failing) = (Written::default(), false);
    let folder = store::shown(archive.path());
    for file in files {
        if let Err(error) = archive.add(&file) {
            if !std::mem::replace(&mut is_failing, true) {
                let reason = store::reason(&error);
                say(&format!(
                    "cannot write in {folder}: {reason}; the recording goes on, but its files are lost until that is mended"
                ));
            }
            continue;
        }
        if let lost @ 1.. = file.segment.number - written.reached {
            let cause = if is_failing { "" } else { " to a disk that was too slow" };
            say(&format!("writing in {folder} again, after losing {}{cause}", counted(lost, "file")));
        }
        let unix_s = file.segment.unix_s();
        written.unix_s = Some(written.unix_s.map_or(unix_s.start, |all| all.start)..unix_s.end);
        (written.files, written.reached, is_failing) = (written.files + 1, file.segment.number + 1, false);
    }
    written
}
