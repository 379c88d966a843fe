//! A side that is a Python callable. It runs in workers.

use std::path::Path;
use std::time::{Duration, Instant};

use tare_core::model::comparison::Batch;
use tare_core::model::resource::Resources;

use super::capture::{Capture, Source, with_files};
use super::{BATCH_S, Calibration, Caveats, DryRun, Recorded, Side, Timed, kernel};
use crate::error::Result;
use crate::launch::{Environment, Launcher};
use crate::process::Context;
use crate::worker::protocol::{self, Evaluation, Request, Times};
use crate::worker::{Executor, ask};

/// What is allowed beyond the timeout for the work around an untimed call, such as imports and writing the output.
const ALLOWANCE: Duration = Duration::from_secs(10);
/// A call that takes this long gains little from being repeated to calibrate it.
const SLOW_S: f64 = 0.1;

pub struct Callable<'a, H> {
    context: &'a Context<'a>,
    executor: H,
    launcher: Launcher,
    evaluation: Evaluation,
    /// What a call costs with its arguments.
    cost_s: f64,
    caveats: Caveats,
}

impl<'a, H: Executor> Callable<'a, H> {
    pub fn new(context: &'a Context<'a>, executor: H, launcher: Launcher) -> Self {
        Self {
            context,
            executor,
            launcher,
            evaluation: Evaluation::default(),
            cost_s: 0.0,
            caveats: Caveats::default(),
        }
    }

    /// A request for calls that are watched, and so slower than the timeout allows for.
    fn ask_untimed<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        ask(&mut self.executor, request, self.context.timeout.map(|limit| limit * 3 + ALLOWANCE))
    }

    /// The first call is where a hang shows, so it gets little patience beyond what watching it costs.
    fn ask_dry_run(&mut self) -> Result<protocol::Findings> {
        self.ask_untimed(protocol::BeforeDryRun {})?;
        let limit = self.context.timeout.map(|limit| limit * 3 + Duration::from_secs(1));
        self.evaluation = ask(&mut self.executor, protocol::DryRun {}, limit)?;
        self.ask_untimed(protocol::AfterDryRun {})
    }

    fn ask_times(&mut self, calls: u64) -> Result<Times> {
        let expected = Duration::from_secs_f64(self.cost_s * calls as f64);
        let limit = self.context.timeout.map(|limit| limit + expected * 4 + Duration::from_secs(1));
        let times = ask(&mut self.executor, protocol::Time { calls, evaluation: self.evaluation }, limit)?;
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
        self.executor.start(&extra.iter().cloned().chain(seed).collect(), checks)?;
        let outcome = self.ready().and_then(|()| work(self));
        self.executor.stop();
        outcome
    }

    /// Raises the number of calls until a batch is long enough to time.
    fn calibrate(&mut self, start_s: f64) -> Result<Calibration> {
        let can_batch = !self.launcher.acts_before_calls();
        let (mut calls, mut long_batches, mut call_s) = (1, 0, f64::INFINITY);
        loop {
            let start = Instant::now();
            self.launcher.before_call(self.context)?;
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
                return Ok(Calibration {
                    start_s,
                    call_s,
                    overhead_s: (before_s + times.arguments_s) / calls as f64,
                    can_batch,
                });
            }
        }
    }

    fn output(&mut self, path: &Path, again: bool) -> Result<Capture> {
        let request = protocol::Output {
            path: path.to_string_lossy().into(),
            ignore_order: self.launcher.ignore_order,
        };
        let opaque = self.ask_untimed(request)?.opaque;
        Ok(Capture { source: Source::Returned { again }, copy: Some(path.to_owned()), opaque })
    }

    /// Imports and caches that a first call fills are no part of a call's cost.
    fn warm_up(&mut self) -> Result<()> {
        (0..if self.cost_s > SLOW_S { 1 } else { 2 }).try_for_each(|_| {
            self.launcher.before_call(self.context)?;
            self.ask_untimed(protocol::Time { calls: 1, evaluation: self.evaluation }).map(drop)
        })
    }
}

impl<H: Executor> Side for Callable<'_, H> {
    fn dry_run(&mut self, watching: &Environment) -> Result<DryRun> {
        let start = Instant::now();
        let mut start_s = 0.0;
        let mut dry_run = self.in_worker(watching, true, |side| {
            start_s = start.elapsed().as_secs_f64();
            side.launcher.before_call(side.context)?;
            let found = side.ask_dry_run()?;
            side.cost_s = start.elapsed().as_secs_f64() - start_s;
            (side.caveats.changed_shared, side.caveats.changed_fresh) =
                (found.changed_shared, found.changed_fresh);
            let code = found.code.map(|code| format!("{code} {:?}", side.launcher.prepare));
            Ok(DryRun {
                code,
                calibration: watching.is_empty().then(|| side.calibrate(start_s)).transpose()?,
            })
        })?;
        if dry_run.calibration.is_none() {
            dry_run.calibration = Some(self.in_worker(&Vec::new(), false, |side| {
                side.warm_up().and_then(|()| side.calibrate(start_s))
            })?);
        }
        Ok(dry_run)
    }

    /// The second call is checked too, since a cache can be right once and wrong from then on.
    fn capture(&mut self, folder: &Path) -> Result<Vec<Capture>> {
        let launcher = self.launcher.clone();
        self.in_worker(&Vec::new(), true, |side| {
            launcher.before_call(side.context)?;
            let mut captures = with_files(&launcher, folder, || side.output(&folder.join("first"), false))?;
            launcher.before_call(side.context)?;
            captures.push(side.output(&folder.join("second"), true)?);
            Ok(captures)
        })
    }

    fn open(&mut self) -> Result<()> {
        self.executor.start(&Vec::new(), false)
    }

    fn ready(&mut self) -> Result<()> {
        self.executor.ready(self.context.timeout.map(|limit| limit + ALLOWANCE))
    }

    fn time(&mut self, calls: u64) -> Result<Timed> {
        self.launcher.before_call(self.context)?;
        let Times { wall_s, cpu_s, system_s, disk_bytes, .. } = self.ask_times(calls)?;
        let cpu_s = cpu_s.max(0.0);
        let batch =
            Batch { round: 0, calls, wall_s: wall_s.max(1e-9), cpu_s, system_s: system_s.clamp(0.0, cpu_s) };
        Ok(Timed { batch, disk_bytes, exit_code: 0 })
    }

    fn close(&mut self) {
        self.executor.stop();
    }

    fn count(&mut self) -> Result<Resources> {
        self.in_worker(&Vec::new(), false, |side| {
            side.warm_up()?;
            side.launcher.before_call(side.context)?;
            side.ask_untimed(protocol::Count { evaluation: side.evaluation }).map(kernel::of_worker)
        })
    }

    fn record(&mut self, recorder: &Environment, calls: u64) -> Result<Recorded> {
        // Batches keep the memory for fresh arguments small.
        let most = if self.launcher.acts_before_calls() { 1 } else { (0.02 / self.cost_s).max(1.0) as u64 };
        self.in_worker(recorder, false, |side| {
            side.warm_up()?;
            for done in (0..calls).step_by(most as usize) {
                side.launcher.before_call(side.context)?;
                side.ask_untimed(protocol::Record {
                    calls: most.min(calls - done),
                    evaluation: side.evaluation,
                })?;
            }
            Ok(None)
        })
    }

    fn caveats(&self) -> Caveats {
        Caveats { warm_cache: self.launcher.warm_cache(), ..self.caveats.clone() }
    }
}
