//! A side that is a command: each call is a new process.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};
use tare_core::model::comparison::Batch;
use tare_core::model::resource::{Resource, Resources};

use super::capture::{Capture, Source, with_files};
use super::kernel::{self, IoCounters};
use super::{Caveats, DryRun, Recorded, Side, Timed};
use crate::error::{Error, Result, cannot};
use crate::launch::{Drain, Environment, ExitCodes, Launcher, target};
use crate::process::{Context, Exit, Log, Process, Ready, ending};

/// Of an input file, this much is read to see whether it changed.
const WATCHED_BYTES: u64 = 64 << 20;

pub(crate) struct Program<'a> {
    context: &'a Context<'a>,
    launcher: Launcher,
    words: Vec<String>,
    input: Option<PathBuf>,
    log: Log,
    hint: &'static str,
    /// The files that the command names, until a run has shown whether it changes them.
    inputs: Vec<PathBuf>,
    changed_inputs: Vec<String>,
}

impl<'a> Program<'a> {
    /// `text` is the command as the user wrote it.
    pub fn new(
        context: &'a Context<'a>,
        launcher: Launcher,
        text: &str,
        words: Vec<String>,
        input: Option<PathBuf>,
    ) -> Result<Self> {
        let is_literal = target::has_pattern(text) && words.last().is_none_or(|last| last != text);
        let hint = if is_literal { " (patterns such as * and ~ are expanded only with --shell)" } else { "" };
        let named = target::Target::Command(words.clone()).paths().into_iter().skip(1).map(PathBuf::from);
        let is_input =
            |path: &PathBuf| launcher.locate(path).is_file() && !launcher.check_files.contains(path);
        let inputs = named
            .chain(input.clone())
            .filter(is_input)
            .filter(|_| launcher.prepare.is_none() && launcher.conclude.is_none())
            .collect();
        Ok(Self {
            context,
            launcher,
            words,
            input,
            log: Log::new()?,
            hint,
            inputs,
            changed_inputs: Vec::new(),
        })
    }

    /// All that can be done before the clock starts, the search of the path included.
    fn command(&self, extra: &Environment) -> Result<Command> {
        let name = &self.words[0];
        // The `which` crate would expand a `~` in PATH, and so might find another program than `exec` does.
        let search = std::env::var_os("PATH").filter(|_| !name.contains('/')).unwrap_or_default();
        let mut places = std::env::split_paths(&search).map(|folder| folder.join(name));
        let is_program = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
        let found =
            places.find(|path| is_program(&self.launcher.locate(path))).filter(|path| path.is_absolute());
        let mut command = self.launcher.command(found.unwrap_or_else(|| name.into()), extra);
        let input = self.input.as_deref().unwrap_or(Path::new("/dev/null"));
        let stdin = File::open(input).map_err(cannot(format!("read --input {}", input.display())))?;
        command.arg0(name).args(&self.words[1..]).stdin(stdin).stderr(self.log.stdio()?);
        Ok(command)
    }

    /// One run, with its wall time. `adjust` has the last word on the command.
    fn run(&mut self, extra: &Environment, adjust: impl FnOnce(&mut Command)) -> Result<(Duration, Exit)> {
        self.prepared(|side| {
            let (mut command, (stdout, drain)) = (side.command(extra)?, side.launcher.stdout.open()?);
            if side.launcher.shows_stderr {
                command.stderr(Stdio::inherit());
            }
            adjust(command.stdout(stdout));
            // Watching and counting slow a program down.
            let patience = if extra.is_empty() { 1 } else { 10 };
            side.launch(command, side.context.timeout.map(|limit| limit * patience), drain)
        })
    }

    pub fn time_with(&mut self, extra: &Environment) -> Result<Timed> {
        let (wall, exit) = self.run(extra, |_| ())?;
        let usage = exit.usage;
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        let system_s = seconds(usage.ru_stime);
        let (wall_s, cpu_s) = (wall.as_secs_f64(), seconds(usage.ru_utime) + system_s);
        let batch = Batch { round: 0, calls: 1, wall_s, cpu_s, system_s };
        Ok(Timed { batch, disk_bytes: usage.ru_inblock as u64 * 512, exit_code: exit.code() })
    }

    /// Does what surrounds every run.
    fn prepared<T>(&mut self, run: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let inputs = std::mem::take(&mut self.inputs);
        let before: Vec<_> = inputs.iter().map(|path| digest(&self.launcher.locate(path))).collect();
        self.launcher.before_call(self.context)?;
        let outcome = run(self)?;
        let changed =
            inputs.iter().zip(before).filter(|(path, was)| digest(&self.launcher.locate(path)) != *was);
        self.changed_inputs.extend(changed.map(|(path, _)| path.display().to_string()));
        Ok(outcome)
    }

    fn launch(
        &self,
        mut command: Command,
        limit: Option<Duration>,
        mut drain: Option<Drain>,
    ) -> Result<(Duration, Exit)> {
        let start = Instant::now();
        let mut process = Process::spawn(self.context, &mut command).map_err(|error| {
            let remedy = "check the program's path; a shell's own commands need --shell";
            Error::failed(format!("could not be started: {error}; {remedy}"), "")
        })?;
        let deadline = limit.map(|limit| start + limit);
        let exit = loop {
            match process.wait_for(drain.as_ref().map(Drain::pipe), deadline)? {
                // Its end counts first, since a child that it left behind may write for ever.
                Some(Ready { has_ended: true, .. }) => break process.reap(),
                Some(_) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {
                    drain.iter_mut().try_for_each(Drain::take)?;
                    self.context.go_on()?;
                }
                _ => return Err(self.context.timed_out(self.log.tail())),
            }
        };
        if !self.launcher.exit_codes.admit(exit.code()) {
            let is_ignorable = self.launcher.exit_codes != ExitCodes::Zero && exit.status.code().is_some();
            let remedy = if is_ignorable { "; if that is expected, add -i (--ignore-failure)" } else { "" };
            return Err(Error::failed(ending(exit.status) + self.hint + remedy, self.log.tail()));
        }
        if let Some(stray) = self.context.lasting_stray() {
            let remedy = "wait for it in the variant, or start it in --setup";
            let cause =
                format!("left `{stray}` running in the background, where it cannot be timed: {remedy}");
            return Err(Error::failed(cause, self.log.tail()));
        }
        drain.iter_mut().try_for_each(Drain::take)?;
        Ok((exit.at - start, exit))
    }
}

impl Side for Program<'_> {
    fn dry_run(&mut self, watching: &Environment) -> Result<DryRun> {
        if !watching.is_empty() {
            self.run(watching, |_| ())?;
        }
        Ok(DryRun { code: Some(format!("{:?}", (&self.words, &self.launcher.prepare))), calibration: None })
    }

    fn capture(&mut self, folder: &Path) -> Result<Vec<Capture>> {
        let copy = folder.join("stdout");
        let run = |side: &Self| {
            let (stdout, drain) = Drain::new(Some(File::create(&copy).map_err(cannot("keep stdout"))?))?;
            let mut command = side.command(&Vec::new())?;
            command.stdout(stdout);
            side.launch(command, side.context.timeout, Some(drain))?;
            Ok(Capture { source: Source::Stdout, copy: Some(copy.clone()), opaque: None })
        };
        self.prepared(|side| with_files(&side.launcher, folder, || run(side)))
    }

    fn time(&mut self, _calls: u64) -> Result<Timed> {
        self.time_with(&Vec::new())
    }

    fn count(&mut self) -> Result<Resources> {
        let mut before = None;
        let (_, exit) = self.run(&Vec::new(), |command| {
            // A child's peak starts at its launcher's after a vfork, but only at the launcher's present heap after
            // a fork, which a hook forces.
            // SAFETY: trimming has no preconditions, and the hook does nothing.
            unsafe {
                libc::malloc_trim(0);
                command.pre_exec(|| Ok(()));
            }
            before = IoCounters::of_children();
        })?;
        let mut resources = kernel::io_between(before, IoCounters::of_children());
        resources[Resource::MaxRss] = Some(exit.usage.ru_maxrss as u64 * 1024);
        resources[Resource::Used] = resources[Resource::MaxRss];
        Ok(resources)
    }

    fn record(&mut self, recorder: &Environment, calls: u64) -> Result<Recorded> {
        (0..calls).try_for_each(|_| self.run(recorder, |_| ()).map(drop)).map(|()| None)
    }

    fn caveats(&self) -> Caveats {
        Caveats {
            changed_files: self.changed_inputs.clone(),
            writes_to_device: self.launcher.stdout.is_device(),
            warm_cache: self.launcher.warm_cache(),
            ..Caveats::default()
        }
    }
}

fn digest(path: &Path) -> Option<blake3::Hash> {
    let length = fs::metadata(path).ok()?.len().to_le_bytes();
    let start = File::open(path).ok()?.take(WATCHED_BYTES);
    Some(blake3::Hasher::new().update(&length).update_reader(start).ok()?.finalize())
}
