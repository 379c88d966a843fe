//! `tare run`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tare_core::analysis::{Part, bill};
use tare_core::model::saved::Kind;
use tare_core::model::{Note, Profile};
use tare_core::report::{Format, Style, safe, shown, text};
use tare_record::launch::{self, Launcher, Replay, Streams, die_by};
use tare_record::{Checkpoint, Counting, Options, Work, join_counts};
use tare_store::{self as store, Destination};

use crate::continuous::{Rotation, Writer};
use crate::report::output::{say, style_of};
use crate::report::shape::Shape;

/// As with `env` and `timeout`, so that they are unlikely to be taken for the program's own.
pub const FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
/// A shorter run is cheap to repeat, and saving it several times would be a good part of its cost.
const FIRST_SAVE: Duration = Duration::from_secs(2);

pub const EXAMPLES: &str = "\
Examples:
  tare run train.py --epochs 3     profile a script with the python3 on the path
  tare run --all train.py          add calls, memory, copies and I/O from a second run
  tare run --leaks serve.py        find the line whose memory keeps growing
  tare run --requests serve.py     count and time each request, and find repeated queries
  tare run -o blur.tare ./blur     profile a native program, and name the saved file
  tare run --every 1m --keep 2GB -o profiles/ serve.py
                                   stay on, with a file for each minute

tare exits as the program did. 125: tare itself failed. 126: the command cannot be executed. 127: not found.";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("counts").multiple(true))]
pub struct Args {
    /// Find the lines whose memory keeps growing, in one run and at little cost
    #[arg(long, group = "counts")]
    leaks: bool,
    /// Count and time each request, and count its SQL statements, in the timed run
    #[arg(long, conflicts_with_all = ["leaks", "one_run"])]
    requests: bool,
    /// Count Python calls exactly, in a second run
    #[arg(long, group = "counts")]
    calls: bool,
    /// Count allocations, copies and the resident peak, in a second run
    #[arg(long, group = "counts")]
    memory: bool,
    /// Count reads, writes and seeks, in a second run
    #[arg(long, group = "counts")]
    io: bool,
    /// Count all three, in one second run
    #[arg(long, group = "counts")]
    all: bool,
    /// Count during the timed run, for a program that cannot run twice. This distorts the times
    #[arg(long, requires = "counts")]
    one_run: bool,
    #[command(flatten)]
    saving: Saving,
    /// The program and its arguments. A .py file is run with python3
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// What becomes of a recording.
#[derive(clap::Args)]
pub struct Saving {
    /// Where to save. A folder gets a file with a unique name, and a name such as page.html gets that report
    /// [default: .tare/]
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub rotation: Rotation,
    #[command(flatten)]
    shape: Shape,
    /// Save without printing the report
    #[arg(short, long)]
    pub quiet: bool,
}

impl Saving {
    /// Adds the globs, which a saved file keeps for its reports.
    pub fn with_globs(&self) -> impl Fn(Profile) -> Profile + Clone + Send + use<> {
        let (no_profiling, own) = (self.shape.lines.no_profiling.clone(), self.shape.lines.own.clone());
        move |profile| Profile { no_profiling: no_profiling.clone(), own: own.clone(), ..profile }
    }
}

impl Args {
    fn counting(&self) -> Counting {
        Counting { calls: self.calls || self.all, memory: self.memory || self.all, io: self.io || self.all }
    }
}

pub fn main(mut args: Args) -> ExitCode {
    args.one_run |= args.leaks;
    let first = Path::new(&args.command[0]);
    if first.extension().is_some_and(|extension| extension == "py") && first.is_file() {
        args.command.insert(0, "python3".into());
    }
    match record(&args) {
        Ok(Some(signal @ ..0)) => die_by(-signal),
        Ok(code) => ExitCode::from(code.map_or(FAILED, |code| code as u8)),
        Err(error) => {
            let program = safe::terminal(&args.command[0].to_string_lossy()).into_owned();
            let (message, code) = match error.downcast_ref() {
                Some(launch::Error::Spawn(cause)) if cause.kind() == io::ErrorKind::NotFound => (
                    format!(
                        "{program}: command not found; check its name, or give its path, as in ./program"
                    ),
                    NOT_FOUND,
                ),
                Some(launch::Error::Spawn(cause)) => (
                    format!(
                        "{program}: cannot execute: {cause}; make it executable, or name its interpreter first"
                    ),
                    CANNOT_EXECUTE,
                ),
                _ => (error.to_string(), FAILED),
            };
            say(&message);
            ExitCode::from(code)
        }
    }
}

/// Returns the status to end with: the program's, unless the counting run was interrupted, or the program succeeded and
/// its profile could not be saved.
fn record(args: &Args) -> Result<Option<i32>> {
    let (counting, Saving { output, rotation, quiet, .. }) = (args.counting(), &args.saving);
    if rotation.every.is_some() && (counting.any() || args.leaks) {
        bail!(
            "--leaks, --calls, --memory, --io and --all count over a whole run, which --every would cut up. Drop one or the \
             other; growth of memory shows in a report of the folder without them"
        );
    }
    let mut launcher = Launcher::new().map_err(|error| anyhow::anyhow!("cannot start a process: {error}"))?;
    if let Some(archive) = rotation.open(output.as_deref())? {
        let (writer, describe) = (Writer::start(archive)?, describer(args));
        let checkpoint = Some(writer.checkpoint(describe.clone()));
        let options = Options { requests: args.requests, checkpoint, ..Options::default() };
        let (last, _) = launcher.run(&args.command, Streams::Inherited(None), options)?;
        let exit_code = last.exit_code;
        let is_saved = writer.finish(describe(last), *quiet);
        return Ok(exit_code.filter(|&code| code != 0 || is_saved));
    }
    crate::allocator::use_huge_pages();
    let destination = Destination::resolve(output.as_deref(), Kind::Profile)?;
    let second_run = (counting.any() && !args.one_run).then(|| Replay::prepare(&args.command)).transpose();
    let (replay, input) = second_run
        .context("cannot keep the input for the counting run; set TMPDIR, or use --one-run")?
        .unzip();

    let describe = describer(args);
    let checkpoint = (!destination.is_stream()).then(|| {
        let (destination, describe) = (destination.clone(), describe.clone());
        // A failure that lasts shows at the final save.
        Checkpoint::for_saving(FIRST_SAVE, move |profile| _ = destination.save(&describe(profile)))
    });
    let options = Options {
        counting: if args.one_run { counting } else { Counting::default() },
        leaks: args.leaks,
        requests: args.requests,
        checkpoint,
        ..Options::default()
    };
    // Its reads would count as the program's.
    let watch = (args.leaks && !counting.io).then(tare_heap::Watch::start).and_then(Result::ok);
    let (profile, work) = launcher.run(&args.command, Streams::Inherited(input.flatten()), options)?;
    let mut profile = describe(profile);
    if let Some((watch, started_unix_s)) = watch.zip(profile.started_unix_s) {
        profile.holder_gains = watch.finish(started_unix_s);
    }
    let mut interruption = None;
    if let Some(replay) = replay {
        // What came during the timed run was the program's to answer. The counting run's answer is not seen.
        let was_answered = launcher.was_interrupted();
        if !destination.is_stream() {
            _ = destination.save(&profile);
        }
        profile = add_counts(profile, work, &mut launcher, &args.command, &replay, counting);
        interruption = launcher.told_to_end_by().filter(|_| !was_answered);
    }
    (profile.no_profiling, profile.own) = Default::default();
    let is_saved = conclude(&mut profile, &destination, &args.saving);
    Ok(interruption.map(|signal| -signal).or(profile.exit_code.filter(|&code| code != 0 || is_saved)))
}

/// Saves a recording and reports on it. Says whether it was saved.
pub fn conclude(
    profile: &mut Profile,
    destination: &Destination,
    Saving { shape, quiet, output, .. }: &Saving,
) -> bool {
    shape.add_to(&mut [profile]);
    tare_core::secrets::Mask::mask(profile);
    let saved = destination.save_in_style(profile, shape.applied_to(Style::default()));
    destination.format().notes(Part::all_of(profile)).iter().for_each(|note| say(&note.message));
    if !quiet || saved.is_err() {
        let place = saved
            .as_ref()
            .map(|()| format!("Saved to {}\n", store::shown(destination.path())))
            .unwrap_or_default();
        let style = shape.applied_to(style_of(&io::stderr()));
        // The run cannot be had again, so a place or a measure that it lacks gets the usual report.
        let billed = shown(Part::all_of(profile), style.layout).inspect_err(|error| say(&error.to_string()));
        let mut command = vec!["tare".to_owned(), "report".to_owned()];
        command.extend(output.is_some().then(|| store::shown(destination.path())));
        let (report, deeper) = text::screen(&billed.unwrap_or_else(|_| bill(profile)), style, &command);
        let can_reopen = saved.is_ok() && destination.format() == Format::Tare && !destination.is_stream();
        _ = write!(
            io::stderr().lock(),
            "{}",
            ["\n", &report, &place, if can_reopen { &deeper } else { "" }].concat()
        );
    }
    saved.inspect_err(|error| say(&error.to_string())).is_ok()
}

/// Adds what the recorder does not know, to checkpoints as to the whole profile.
fn describer(args: &Args) -> impl Fn(Profile) -> Profile + Clone + Send + use<> {
    let command: Vec<String> = args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let (with_globs, is_distorted) = (args.saving.with_globs(), args.one_run && args.counting().any());
    let remedy = if args.leaks { "--leaks" } else { "--one-run" };
    move |mut profile| {
        for process in profile.processes.iter_mut().filter(|process| process.command.is_empty()) {
            process.command.clone_from(&command);
        }
        if is_distorted {
            let message = format!(
                "Counting slowed the timed run, most where calls or allocations are many. For true times, drop {remedy}."
            );
            profile.warnings.push(Note::new("times_distorted", message));
        }
        with_globs(Profile { command: command.clone(), ..profile })
    }
}

fn add_counts(
    mut timed: Profile,
    work: Work,
    launcher: &mut Launcher,
    command: &[OsString],
    replay: &Replay,
    counting: Counting,
) -> Profile {
    let failure = if launcher.told_to_end_by().is_some() {
        "the timed run was interrupted".to_owned()
    } else if !timed.agent_loaded {
        "the program does not load tare's agent".to_owned()
    } else if let Some(path) = replay.named_pipe() {
        let path = store::shown(path);
        let message = format!(
            "There are no counts, since {path} is a named pipe, for whose other end a second run might wait for ever. Use --one-run."
        );
        timed.warnings.push(Note::new("counts_missing", message));
        return timed;
    } else {
        let input =
            if replay.is_terminal() { "without input, as stdin is a terminal" } else { "on the same input" };
        say(&format!(
            "counting run: the program runs again, {input}.\n      Its output is dropped, but its side effects happen twice; \
             --one-run avoids that."
        ));
        let run = replay.again().map_err(launch::Error::Spawn).and_then(|input| {
            launcher.run(command, Streams::Silenced(input), Options { counting, ..Options::default() })
        });
        match run {
            Ok(_) if launcher.told_to_end_by().is_some() => "the counting run was interrupted".to_owned(),
            Ok((counted, counted_work)) => return join_counts(timed, work, &counted, counted_work),
            Err(error) => format!("the counting run could not start: {error}"),
        }
    };
    timed.warnings.push(Note::new(
        "counts_missing",
        format!("There are no counts, since {failure}. Run it again, or use --one-run."),
    ));
    timed
}
