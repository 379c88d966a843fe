//! `tare attach`.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tare_core::model::Profile;
use tare_core::model::saved::Kind;
use tare_core::wording::units::seconds;
use tare_record::Checkpoint;
use tare_record::attach::Process;
use tare_store::Destination;

use crate::continuous::Writer;
use crate::report::output::say;
use crate::run::{FAILED, Saving, conclude};

pub const EXAMPLES: &str = "\
Examples:
  tare attach 4242                  record until Ctrl-C, or until the process ends
  tare attach 4242 --duration 30    record for half a minute
  tare attach 4242 --every 1m --keep 24h -o profiles/
                                    stay on, with a file for each minute of the last day

tare loads nothing into the process, and does not stop it. 125: there is no such process, or tare may not inspect it.";

/// A signal and the process's end wake tare at once. This is for a reader that has failed.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The process. Its threads and descendants are recorded with it
    pid: u32,
    /// Stop after this many seconds, or a time such as 5m [default: at Ctrl-C, or when the process ends]
    #[arg(short, long, value_name = "SECONDS", value_parser = crate::quantities::duration, allow_negative_numbers = true)]
    duration: Option<Duration>,
    #[command(flatten)]
    saving: Saving,
    #[command(flatten)]
    stops: Stops,
}

#[derive(clap::Args)]
pub struct Stops {
    /// Where perf_event_open is forbidden, stop running threads for a moment to get their native stacks. This can harm the program
    ///
    /// A stop can end a large write to a pipe, socket or terminal halfway, and many programs then lose the rest. It can make a
    /// setuid program start without its privilege, and LeakSanitizer fail. If tare is killed during one, a call may fail with EINTR.
    #[arg(long)]
    pub stop: bool,
}

/// Becomes true at a signal that asks tare to end, which also unparks the calling thread.
pub fn told_to_end() -> Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM].into_iter().chain((!tare_bench::is_under_nohup()).then_some(SIGHUP)) {
        let (flag, caller) = (Arc::clone(&flag), std::thread::current());
        let tell = move || {
            flag.store(true, Relaxed);
            caller.unpark();
        };
        // SAFETY: on Linux, unparking is an atomic swap and a futex call, which a signal handler may make.
        unsafe { signal_hook::low_level::register(signal, tell) }?;
    }
    Ok(flag)
}

pub fn main(args: Args) -> Result<ExitCode> {
    let process = Process::open(args.pid, args.stops.stop)?;
    let Saving { output, rotation, quiet, .. } = &args.saving;
    let is_saved = if let Some(archive) = rotation.open(output.as_deref())? {
        let (writer, describe) = (Writer::start(archive)?, args.saving.with_globs());
        let last = record(process, Some(writer.checkpoint(describe.clone())), &args)?;
        writer.finish(describe(last), *quiet)
    } else {
        let destination = Destination::resolve(output.as_deref(), Kind::Profile)?;
        let checkpoint = (!destination.is_stream()).then(|| destination.clone());
        // A failure that lasts shows at the final save.
        let checkpoint = checkpoint
            .map(|file| Checkpoint::for_saving(Duration::ZERO, move |profile| _ = file.save(&profile)));
        conclude(&mut record(process, checkpoint, &args)?, &destination, &args.saving)
    };
    Ok(ExitCode::from(if is_saved { 0 } else { FAILED }))
}

fn record(process: Process, checkpoint: Option<Checkpoint>, args: &Args) -> Result<Profile> {
    let is_told_to_end = told_to_end()?;
    let (start, attachment) = (Instant::now(), process.record(checkpoint)?);
    if !args.saving.quiet {
        let length = args.duration.map(|duration| format!(" for {}", seconds(duration.as_secs_f64())));
        say(&format!(
            "recording process {}{}; Ctrl-C stops{}",
            args.pid,
            length.unwrap_or_default(),
            if args.saving.rotation.every.is_some() { "" } else { " and reports" }
        ));
    }
    while let Some(left) = args.duration.unwrap_or(Duration::MAX).checked_sub(start.elapsed())
        && !is_told_to_end.load(Relaxed)
        && !attachment.has_ended()
    {
        std::thread::park_timeout(left.min(LONGEST_SLEEP));
    }
    if attachment.has_ended() && !args.saving.quiet {
        say("the process has ended");
    }
    Ok(attachment.finish())
}
