//! Profiles one command at several values of a parameter, for as long as `Schedule` asks.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use tare_core::analysis::globs::Globs;
use tare_core::analysis::scale::{Schedule, Tally};
use tare_core::model::comparison::Batch;
use tare_core::model::scale::{Run, Scale};
use tare_core::model::{Note, Profile};
use tare_record::{Options, Recorder};

use crate::error::{Error, Result};
use crate::job::Values;
use crate::launch::{Launcher, Target, target};
use crate::process::{Context, Observer};
use crate::side::Program;

pub struct ScaleJob {
    pub command: String,
    pub parameter: String,
    /// Rising, each with the text that stands for it in commands.
    pub values: Vec<(f64, String)>,
    pub forecast: Option<f64>,
    pub budget_s: f64,
    pub memory: bool,
    pub own: Vec<String>,
    pub shell: Option<String>,
    pub setup: Option<String>,
    pub prepare: Option<String>,
}

impl ScaleJob {
    /// Returns the runs that were finished, also where a later one failed.
    ///
    /// The process must have no children of its own: it takes in all orphans, and ends them.
    pub fn run(&self, observer: &dyn Observer) -> (Option<Scale>, Result<()>) {
        let (values, texts) = self.values.iter().cloned().unzip();
        let scale = Scale {
            started_unix_s: SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs_f64()),
            command: self.command.clone(),
            parameter: self.parameter.clone(),
            values,
            forecast: self.forecast,
            ..Scale::default()
        };
        let mut tally = Tally::new(scale, texts);
        let outcome = Context::with_all_children(observer, None, |context| self.measure(context, &mut tally));
        let mut scale = tally.scale;
        scale.partial = outcome.is_err();
        scale.warnings.extend(outcome.as_ref().err().map(unfinished));
        ((!scale.runs.is_empty()).then_some(scale), outcome)
    }

    fn measure(&self, context: &Context, tally: &mut Tally) -> Result<()> {
        let shell = self.shell.as_deref().map(target::split).transpose()?;
        let launcher = Launcher { shell: shell.clone().unwrap_or_default(), ..Launcher::default() };
        let values = 0..self.values.len();
        let program = |value| self.program(context, &launcher, shell.as_deref(), value);
        let mut programs = values.clone().map(program).collect::<Result<Vec<_>>>()?;
        for (script, value) in self.setup.iter().flat_map(|script| values.clone().map(move |it| (script, it)))
        {
            context.observer.progress("--setup", None);
            launcher.run_hook(context, "--setup", &self.fill(script, value))?;
        }
        // A first run fills caches and compiles Python's modules, which would make its value look dear.
        context.observer.progress("warming up", None);
        self.record(&mut programs[0], 0, false)?;

        let (start, mut schedule, mut round) = (Instant::now(), Schedule::new(self.budget_s), 0);
        let mut unused = self.own.clone();
        while let Some(plan) = schedule.next_round(&tally.scale, start.elapsed().as_secs_f64()) {
            for value in plan {
                let share = (start.elapsed().as_secs_f64() / self.budget_s).min(1.0);
                context.observer.progress(&self.title(value), Some(share));
                let (Batch { wall_s, cpu_s, .. }, profile) =
                    self.record(&mut programs[value], value, false)?;
                tally.add_times(Run { value, round, wall_s, cpu_s, ..Run::default() }, &profile);
                unused.retain(|glob| !claims_any(glob, &profile));
                // What a short run lacks, such as the sample of its last moments, says nothing about the program.
                if round == 0 && value + 1 == self.values.len() {
                    tally.scale.warnings.extend(profile.warnings);
                }
            }
            round += 1;
        }
        for glob in unused {
            context.observer.say(&format!(
                "--own {glob:?} matches nothing; give a package by the name that imports it, or a path"
            ));
        }
        if self.memory { self.count_memory(context, &mut programs, tally) } else { Ok(()) }
    }

    fn count_memory(&self, context: &Context, programs: &mut [Program], tally: &mut Tally) -> Result<()> {
        for (value, program) in programs.iter_mut().enumerate() {
            context.observer.progress(&format!("counting memory at {}", self.title(value)), None);
            let (_, profile) = self.record(program, value, true)?;
            if !tally.add_peaks(value, &profile) {
                let cause = profile.warnings.first().filter(|note| !tally.scale.warnings.contains(note));
                let cause = cause.map_or("", |note| &note.message);
                let message = format!("Memory could not be counted from {} on. {cause}", self.title(value));
                tally.scale.warnings.push(Note::new("not_counted", message.trim_end()));
                break;
            }
        }
        Ok(())
    }

    fn program<'a>(
        &self,
        context: &'a Context<'a>,
        launcher: &Launcher,
        shell: Option<&[String]>,
        value: usize,
    ) -> Result<Program<'a>> {
        let text = self.fill(&self.command, value);
        let Target::Command(mut words) = Target::parse(&text, shell)? else {
            let remedy =
                format!("give a script that calls it, as in 'python3 script.py {{{}}}'", self.parameter);
            return Err(Error::Usage(format!("`{text}` is a callable, and scale runs commands: {remedy}")));
        };
        if words[0].ends_with(".py") && std::path::Path::new(&words[0]).is_file() {
            words.insert(0, "python3".to_owned());
        }
        let prepare = self.prepare.as_ref().map(|script| self.fill(script, value));
        Program::new(context, Launcher { prepare, ..launcher.clone() }, &text, words, None)
    }

    fn record(&self, program: &mut Program, value: usize, counts_memory: bool) -> Result<(Batch, Profile)> {
        let who = format!("`{}`", self.fill(&self.command, value));
        let recorder =
            Recorder::start(Options { leaks: counts_memory, is_dense: !counts_memory, ..Options::default() })
                .map_err(|error| Error::failed(format!("could not be profiled: {error}"), "").of(&who))?;
        let timed = program.time_with(&recorder.environment());
        let profile = Profile { own: self.own.clone(), ..recorder.finish() };
        Ok((timed.map_err(|error| error.of(&who))?.batch, profile))
    }

    fn fill(&self, text: &str, value: usize) -> String {
        Values(vec![(&self.parameter, &self.values[value].1)]).fill(text)
    }

    fn title(&self, value: usize) -> String {
        format!("{} = {}", self.parameter, self.values[value].1)
    }
}

fn claims_any(glob: &String, profile: &Profile) -> bool {
    let globs = Globs::new(std::slice::from_ref(glob));
    profile.functions.iter().any(|function| globs.claims(function))
}

fn unfinished(error: &Error) -> Note {
    let cause = error.to_string();
    match (error, cause.lines().next().unwrap_or_default().trim_end_matches([':', '.'])) {
        (Error::Interrupted, _) => Note::new("interrupted", "It was interrupted, so runs are missing."),
        (_, cause) => Note::new(
            "run_failed",
            format!("The runs ended early: {cause}. Correct that, or leave the value out."),
        ),
    }
}
