//! Says what the recording lost or could not see.

use tare_core::model::{Metric, Note, Profile, TRUNCATED};
use tare_core::wording::units::{and_more, count, counted, percent, seconds};
use tare_wire::regions::{MAX_LANES, MAX_REGIONS};
use tare_wire::session::{COUNT_CALLS, COUNT_IO, COUNT_MEMORY};
use tare_wire::shared::{MAX_ROWS, MAX_THREADS, Shortfall};

use super::Sink;
use crate::event::Outside;
use crate::resolve::MOST_FUNCTIONS;

/// Loading a program and tearing it down always happen outside the agent's reach.
const UNSAMPLED_SHARE: f64 = 0.1;
const UNSAMPLED_S: f64 = 0.05;
/// So many may catch a thread as it enters or leaves Python.
const FEW_SAMPLES: u64 = 3;

/// The CPU time that no sample stands for.
pub(super) struct Unsampled {
    pub all_s: f64,
    /// The part that threads are known to have run between the ticks.
    pub between_ticks_s: f64,
}

impl Sink {
    pub(super) fn warnings(&self, profile: &Profile, unsampled: Unsampled) -> Vec<Note> {
        if self.is_cut_short {
            return vec![crate::failure()];
        }
        let tally = &self.progress.tally;
        let samples: u64 = profile.activities.iter().map(|sample| sample.cost[Metric::Samples]).sum();
        let Unsampled { all_s: unsampled_s, between_ticks_s } = unsampled;
        let unsampled_share = unsampled_s / profile.cpu_s.unwrap_or(0.0);
        let mut notes = Vec::new();
        let mut warn = |code: &str, message: &str| notes.push(Note::new(code, message));

        if tally.images == 0 {
            warn(
                "not_sampled",
                "Only the totals were measured: the program did not load tare's agent, so there are no stacks, counts or regions. \
                 That happens to static and setuid programs, under musl, valgrind or a launcher's seccomp filter, and under a small \
                 `ulimit -f` or `-v`. Link the program dynamically against glibc, and run it without those.",
            );
        } else if unsampled_s > UNSAMPLED_S && unsampled_share > UNSAMPLED_SHARE {
            let (time, share) = (seconds(unsampled_s), percent(unsampled_share));
            let cause = match tally.outside {
                Some(_) => {
                    "It went to threads and processes that ran too briefly for a sample to catch them, or to a 32-bit program. Attach for \
                     longer, or use `tare run`, which sees each from its start."
                }
                None if between_ticks_s > unsampled_s / 2.0 => {
                    "It went to threads that ran between the kernel's ticks and ended before a sample caught them, as on a crowded \
                     machine. Leave the program a free core, or run it for longer."
                }
                None => {
                    "It went to starting and ending processes, or to a child that is static or setuid, runs under musl, valgrind, a \
                     seccomp filter or another tare, or lost LD_PRELOAD and TARE_SESSION from its environment. Pass both variables on, or profile that \
                     child by itself."
                }
            };
            // A process's first thread does not report what it ran after its last sample.
            let queued_ns: u64 = profile.activities.iter().map(|row| row.cost[Metric::Queued]).sum();
            let is_crowded = tally.outside.is_none() && crate::seconds(queued_ns) > unsampled_s / 2.0;
            let more = match is_crowded && between_ticks_s <= unsampled_s / 2.0 {
                true => {
                    " The machine was also crowded, so processes may have run between the kernel's ticks. Leave them a free core."
                }
                false => "",
            };
            warn("not_sampled", &format!("{time} of CPU time ({share}) is in no sample. {cause}{more}"));
        }
        if tally.lost_samples > 0 && tally.lost_samples.saturating_mul(200) > samples {
            let lost = counted(tally.lost_samples, "sample");
            warn(
                "lost_samples",
                &format!(
                    "tare fell behind the program and lost {lost}, so shares may be off. Leave it a free core."
                ),
            );
        }
        self.python_warning(samples).into_iter().for_each(|note| warn(&note.code, &note.message));
        let changed = self.common.tables.binaries.changed();
        if let Some(first) = changed.first() {
            let others = and_more(changed.len() - 1);
            warn(
                "binary_changed",
                &format!(
                    "Names or lines are missing in {}{others}, since the file was changed, deleted or closed to tare before it had \
                     been read. Leave binaries in place until the program ends.",
                    first.display()
                ),
            );
        }
        if profile.functions.len() >= MOST_FUNCTIONS {
            let most = count(MOST_FUNCTIONS as u64);
            warn(
                "stacks_truncated",
                &format!(
                    "The run has over {most} distinct functions, as when a program makes up names. Later ones are left out, and \
                     their time goes to their callers. To see them, record a shorter run."
                ),
            );
        }
        if tally.waits_unreadable {
            warn(
                "wait_stacks_missing",
                "tare may not read the program's memory, so some waiting is shown by thread and not by line. That happens \
                 to a process that changes its user or stops being dumpable, under Yama to one that has lost its parent, and to all \
                 where kernel.yama.ptrace_scope is above 1. Run tare as root to see their lines.",
            );
        }
        if tally.aliased_ns > tally.running_ns / 10 {
            warn(
                "tick_aliasing",
                &format!(
                    "The program runs in step with the kernel's {} tick, on which samples are taken, so the shares of its functions \
                     may be far off. tare can sample between ticks where perf_event_open is allowed, as with kernel.perf_event_paranoid \
                     at 2 on Linux 5.13 or later. Or use `tare attach`, mark the stages as regions, or run it unpaced.",
                    seconds(crate::seconds(self.common.tails.tick_ns))
                ),
            );
        }
        let is_counting = self.session.has(COUNT_CALLS | COUNT_MEMORY | COUNT_IO);
        for &shortfall in &tally.shortfalls {
            let note = describe(shortfall);
            // Of a counting run's warnings, only those about counts are kept.
            let also = match shortfall {
                Shortfall::Withdrawn | Shortfall::Child => {
                    "The counts lack what that process did from then on."
                }
                Shortfall::Unreadable | Shortfall::Fault => "The counts are left out.",
                _ => "",
            };
            notes.push(match is_counting && !also.is_empty() {
                true => Note::new("counts_missing", format!("{} {also}", note.message)),
                false => note,
            });
        }
        notes.extend(tally.outside.into_iter().flat_map(|outside| of_attaching(outside, samples)));
        notes
    }

    pub(super) fn python_warning(&self, samples: u64) -> Option<Note> {
        let message = match self.common.unsupported_python {
            Some(python) => {
                let which = match python.version {
                    0 => "This Python is older than 3.11".to_owned(),
                    _ => format!(
                        "This build of Python 3.{} has a layout that tare does not know",
                        python.minor_version()
                    ),
                };
                format!(
                    "{which}, so only its native frames are shown. Use CPython 3.11 to 3.15, or a free-threaded one from 3.14 on."
                )
            }
            None if self.common.unreadable_python_samples > (samples / 20).max(FEW_SAMPLES)
                && samples > 0 =>
            {
                format!(
                    "The Python frames could not be found or made no sense in {}, which show native frames only. Use a standard build \
                 of CPython, and fork with libc's `fork`.",
                    counted(self.common.unreadable_python_samples, "sample")
                )
            }
            None => return None,
        };
        Some(Note::new("python_unsupported", message))
    }
}

pub(super) fn of_attaching(outside: Outside, samples: u64) -> impl Iterator<Item = Note> {
    let forbidden = "Running threads have no native frames, since this system does not let tare use perf_event_open. Python \
                     frames and waiting threads are all there. In a container add `--cap-add PERFMON`, and elsewhere use sudo. Or \
                     pass `--stop`, which can harm the program: read its help first."
        .to_owned();
    let kernel = format!(
        "{} of the samples fell in system calls and page faults of native threads, whose stacks only root may sample. They are \
         shown as [kernel]. Run tare with sudo to see their callers, or use `tare run`.",
        percent(outside.kernel_samples as f64 / samples.max(1) as f64)
    );
    let refused = format!(
        "{} not allowed: a process changed its user, or another tracer had it. Detach that, or run tare as root.",
        match outside.refusals {
            1 => "A stop was".to_owned(),
            many => format!("{} stops were", count(many)),
        }
    );
    let unfollowed = format!(
        "{} in the program's process group had lost its parent when tare first saw it, and may or may not be the program's, so it \
         was not followed. Start the program in a group of its own, as `setsid` does, or use `tare run`.",
        match outside.unfollowed {
            1 => "A process".to_owned(),
            many => format!("Each of {} processes", count(many)),
        }
    );
    let notes = [
        (outside.unfollowed > 0, "not_sampled", unfollowed),
        (outside.forbidden_samples * 50 > samples, "native_stacks_missing", forbidden),
        (outside.kernel_samples * 20 > samples, "native_stacks_missing", kernel),
        (outside.refusals * 50 > samples, "lost_samples", refused),
    ];
    notes.into_iter().filter(|note| note.0).map(|(_, code, message)| Note::new(code, message))
}

fn describe(shortfall: Shortfall) -> Note {
    let limit = |limit: usize| count(limit as u64);
    let (code, message) = match shortfall {
        Shortfall::Threads => (
            "not_sampled",
            format!(
                "Some threads were not sampled. tare samples up to {} threads of a process at once, and takes at most an eighth of \
                 `ulimit -i` and a 32nd of `ulimit -v`; it skips a thread whose alternate signal stack is under 4 KiB. Raise those limits.",
                limit(MAX_THREADS)
            ),
        ),
        Shortfall::Regions => (
            "too_many_regions",
            format!(
                "A process has more than {} regions, counting each name once under each parent. The rest are billed to the region \
                 around them. Use fewer distinct names.",
                limit(MAX_REGIONS - 1)
            ),
        ),
        Shortfall::RegionThreads => (
            "too_many_regions",
            format!("More than {} threads of a process used regions at once, and the rest are not counted. Use fewer.", limit(MAX_LANES)),
        ),
        Shortfall::Generators => (
            "too_many_regions",
            "So many generators and coroutines had regions open at once that some were not timed. Keep them under 5,000.".to_owned(),
        ),
        Shortfall::Rows => (
            "counts_missing",
            format!("A process has more than {} distinct stacks, files and calls, so counts are left out. Count a smaller run.", limit(MAX_ROWS)),
        ),
        Shortfall::Calls => (
            "counts_missing",
            "Calls could not be counted. From Python 3.12 on, leave the sys.monitoring id 3 or 4 free; on 3.11, raise `ulimit -s` for \
             very deep recursion, and install no frame evaluator, as torch.compile does. Calls in subinterpreters, or after Python is \
             started a second time, cannot be counted."
                .to_owned(),
        ),
        Shortfall::Requests => (
            "counts_missing",
            "Requests and statements could not all be counted, so they have only their sampled times. Leave tare a free core, and \
             the sys.monitoring id 3 or 4; on Python 3.11, install no frame evaluator, as torch.compile does."
                .to_owned(),
        ),
        Shortfall::Behind => (
            "counts_missing",
            "tare was stopped or fell behind while the program ran on, so counts are left out. Leave it a free core.".to_owned(),
        ),
        Shortfall::Room => (
            "counts_missing",
            "Counting needs more than the 32nd of `ulimit -v` that tare allows itself, or a process holds over 128 GiB in small \
             blocks, so counts are left out. Raise that limit, or count a smaller run.".to_owned(),
        ),
        Shortfall::Withdrawn => (
            "not_sampled",
            "A process installed a seccomp filter, has code that installs one without libc, or took signal 33, so tare left it and \
             its descendants alone. Turn its sandbox off, or use `tare attach`."
                .to_owned(),
        ),
        Shortfall::Child => (
            "not_sampled",
            "A forked child could not reach tare, and was not measured. Leave it two free file descriptors, tare's network \
             namespace and no `ulimit -f`."
                .to_owned(),
        ),
        Shortfall::Unreadable => (
            "not_sampled",
            "This system refuses process_vm_writev, by which tare reads a threaded program's memory without risk, so Python \
             frames and libraries are missing. Run it without qemu-user, or allow that call in the container."
                .to_owned(),
        ),
        Shortfall::Depth => (
            "counted_stacks_truncated",
            format!(
                "A process has stacks over a thousand frames deep, or very many distinct ones. Their counts go to the innermost \
                 frames, under {TRUNCATED}, so callers' totals are too low. Count a smaller run to see them whole."
            ),
        ),
        Shortfall::Jit => (
            "jit_lines",
            "CPython's JIT is on, so only functions are known for sure: time in code that it compiled may be shown on another line \
             of the same function. Set PYTHON_JIT=0 to see true lines."
                .to_owned(),
        ),
        Shortfall::Fault => (
            "recording_failed",
            "A fault in tare's agent cost some measurements, and the program ran on unaffected. Please report it.".to_owned(),
        ),
    };
    Note::new(code, message)
}
