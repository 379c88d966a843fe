//! A side that is a Python callable. It runs in workers, whose other half is `python/tare/_worker`.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use tare_core::model::comparison::{Batch, Resources};

use super::context::Context;
use super::error::Result;
use super::kernel;
use super::protocol::{self, Forcing, Request, Times};
use super::side::{BATCH_S, Capture, Caveats, Environment, Pace, Side, Source, Survey, Timed};
use super::stage::Stage;

/// What is allowed beyond the timeout for the work around an untimed call, such as imports and writing the output.
const ALLOWANCE: Duration = Duration::from_secs(10);
/// A call that takes this long gains little from being repeated to find its pace.
const SLOW_S: f64 = 0.1;

/// Gives one callable a worker at a time.
pub trait Host {
    /// Starts a worker without waiting for it. Only one that `checks` is asked for a survey or an output.
    fn start(&mut self, environment: &Environment, checks: bool) -> Result<()>;

    /// Waits until the worker has loaded the callable.
    fn ready(&mut self, _limit: Option<Duration>) -> Result<()> {
        Ok(())
    }

    /// The reply to a request, which is a line of JSON.
    fn ask(&mut self, request: &str, limit: Option<Duration>) -> Result<Value>;

    /// Ends the worker, if there is one.
    fn stop(&mut self);
}

pub struct Callable<'a, H> {
    context: &'a Context<'a>,
    host: H,
    stage: Stage,
    forcing: Forcing,
    /// What a call costs with its arguments.
    cost_s: f64,
    caveats: Caveats,
}

impl<'a, H: Host> Callable<'a, H> {
    pub fn new(context: &'a Context<'a>, host: H, stage: Stage) -> Self {
        Self { context, host, stage, forcing: Forcing::default(), cost_s: 0.0, caveats: Caveats::default() }
    }

    fn ask<R: Request>(&mut self, request: R, limit: Option<Duration>) -> Result<R::Reply> {
        R::decode(self.host.ask(&request.encode(), limit)?)
    }

    /// A request for calls that are watched, and so slower than the timeout allows for.
    fn ask_untimed<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        self.ask(request, self.context.timeout.map(|limit| limit * 3 + ALLOWANCE))
    }

    /// The first call is where a hang shows, so it gets little patience beyond what watching it costs.
    fn ask_survey(&mut self) -> Result<protocol::Findings> {
        self.ask_untimed(protocol::BeforeSurvey {})?;
        let limit = self.context.timeout.map(|limit| limit * 3 + Duration::from_secs(1));
        self.forcing = self.ask(protocol::Survey {}, limit)?;
        self.ask_untimed(protocol::AfterSurvey {})
    }

    fn ask_times(&mut self, calls: u64) -> Result<Times> {
        let expected = Duration::from_secs_f64(self.cost_s * calls as f64);
        let limit = self.context.timeout.map(|limit| limit + expected * 4 + Duration::from_secs(1));
        let times = self.ask(protocol::Time { calls, forcing: self.forcing }, limit)?;
        match self.context.timeout {
            Some(limit) if times.wall_s > limit.as_secs_f64() * calls as f64 => {
                Err(self.context.timed_out(""))
            }
            _ => Ok(times),
        }
    }

    /// Does `work` in a worker of its own.
    fn in_worker<T>(
        &mut self,
        extra: &Environment,
        checks: bool,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        // Sets of strings must come out in the same order on both sides.
        let seed = (checks && std::env::var_os("PYTHONHASHSEED").is_none())
            .then(|| ("PYTHONHASHSEED".into(), "0".into()));
        self.host.start(&extra.iter().cloned().chain(seed).collect(), checks)?;
        let outcome = self.ready().and_then(|()| work(self));
        self.host.stop();
        outcome
    }

    /// Raises the number of calls until a batch is long enough to time.
    fn find_pace(&mut self, start_s: f64) -> Result<Pace> {
        let can_batch = !self.stage.acts_before_calls();
        let (mut calls, mut long_batches, mut call_s) = (1, 0, f64::INFINITY);
        loop {
            let start = Instant::now();
            self.stage.before_call(self.context)?;
            let before_s = start.elapsed().as_secs_f64();
            let times = self.ask_times(calls)?;
            call_s = call_s.min(times.wall_s.max(1e-9) / calls as f64);
            let cost_s = times.wall_s + times.arguments_s;
            self.cost_s = cost_s / calls as f64;
            if times.wall_s < BATCH_S && cost_s < 5.0 * BATCH_S && can_batch {
                calls *= 4;
                continue;
            }
            long_batches += 1;
            if long_batches == 3 || cost_s + before_s > SLOW_S {
                return Ok(Pace {
                    start_s,
                    call_s,
                    overhead_s: (before_s + times.arguments_s) / calls as f64,
                    can_batch,
                });
            }
        }
    }

    fn output(&mut self, path: &Path, again: bool) -> Result<Capture> {
        let request =
            protocol::Output { path: path.to_string_lossy().into(), ignore_order: self.stage.ignore_order };
        let opaque = self.ask_untimed(request)?.opaque;
        Ok(Capture { source: Source::Returned { again }, copy: Some(path.to_owned()), opaque })
    }

    /// Imports and caches that a first call fills are no part of a call's cost.
    fn warm_up(&mut self) -> Result<()> {
        (0..if self.cost_s > SLOW_S { 1 } else { 2 }).try_for_each(|_| {
            self.stage.before_call(self.context)?;
            self.ask_untimed(protocol::Time { calls: 1, forcing: self.forcing }).map(drop)
        })
    }
}

impl<H: Host> Side for Callable<'_, H> {
    fn survey(&mut self, watching: &Environment) -> Result<Survey> {
        let start = Instant::now();
        let mut start_s = 0.0;
        let mut survey = self.in_worker(watching, true, |side| {
            start_s = start.elapsed().as_secs_f64();
            side.stage.before_call(side.context)?;
            let found = side.ask_survey()?;
            side.cost_s = start.elapsed().as_secs_f64() - start_s;
            (side.caveats.changed_shared, side.caveats.changed_fresh) =
                (found.changed_shared, found.changed_fresh);
            let code = found.code.map(|code| format!("{code} {:?}", side.stage.prepare));
            Ok(Survey { code, pace: watching.is_empty().then(|| side.find_pace(start_s)).transpose()? })
        })?;
        if survey.pace.is_none() {
            survey.pace = Some(self.in_worker(&Vec::new(), false, |side| {
                side.warm_up().and_then(|()| side.find_pace(start_s))
            })?);
        }
        Ok(survey)
    }

    /// The second call is checked too, since a cache can be right once and wrong from then on.
    fn capture(&mut self, folder: &Path) -> Result<Vec<Capture>> {
        let stage = self.stage.clone();
        self.in_worker(&Vec::new(), true, |side| {
            stage.before_call(side.context)?;
            let mut captures = stage.with_files(folder, || side.output(&folder.join("first"), false))?;
            stage.before_call(side.context)?;
            captures.push(side.output(&folder.join("second"), true)?);
            Ok(captures)
        })
    }

    fn open(&mut self) -> Result<()> {
        self.host.start(&Vec::new(), false)
    }

    fn ready(&mut self) -> Result<()> {
        self.host.ready(self.context.timeout.map(|limit| limit + ALLOWANCE))
    }

    fn time(&mut self, calls: u64) -> Result<Timed> {
        self.stage.before_call(self.context)?;
        let Times { wall_s, cpu_s, system_s, disk_bytes, .. } = self.ask_times(calls)?;
        let cpu_s = cpu_s.max(0.0);
        let batch =
            Batch { round: 0, calls, wall_s: wall_s.max(1e-9), cpu_s, system_s: system_s.clamp(0.0, cpu_s) };
        Ok(Timed { batch, disk_bytes })
    }

    fn close(&mut self) {
        self.host.stop();
    }

    fn count(&mut self) -> Result<Resources> {
        self.in_worker(&Vec::new(), false, |side| {
            side.warm_up()?;
            side.stage.before_call(side.context)?;
            side.ask_untimed(protocol::Count { forcing: side.forcing }).map(kernel::of_worker)
        })
    }

    fn record(&mut self, recorder: &Environment, calls: u64) -> Result<()> {
        // Batches keep the memory for fresh arguments small.
        let most = if self.stage.acts_before_calls() { 1 } else { (0.02 / self.cost_s).max(1.0) as u64 };
        self.in_worker(recorder, false, |side| {
            side.warm_up()?;
            (0..calls).step_by(most as usize).try_for_each(|done| {
                side.stage.before_call(side.context)?;
                side.ask_untimed(protocol::Record { calls: most.min(calls - done), forcing: side.forcing })
            })
        })
    }

    fn caveats(&self) -> Caveats {
        Caveats { warm_cache: self.stage.caveats().warm_cache, ..self.caveats.clone() }
    }
}
