//! Findings about time off the CPU.

use rustc_hash::FxHashSet;

use super::gain::{LEAST_GAIN, at_most};
use super::{Finding, blame};
use crate::analysis::lines::Line;
use crate::analysis::tree::seconds as to_seconds;
use crate::analysis::{Summary, threads};
use crate::model::{Cost, Metric, Note, REQUEST, WaitRole};
use crate::wording::units::{percent, seconds, times};

/// Shorter waits are start-up and noise.
const LONG_WAIT_S: f64 = 0.1;
/// A program without a sample may still have run for a tick or so.
const LEAST_RUN_S: f64 = 0.004;
/// Waiting for the GIL, as a part of the CPU time.
const CONTENDED: f64 = 0.25;

pub fn mostly_waiting(summary: &Summary) -> Option<Finding> {
    // A server's clients set its pace, and the table of requests has its waits.
    let profile =
        Some(summary.profile).filter(|_| workers_left_out(summary).is_none() && !summary.is_serving())?;
    // A label covers only a part of the run, and only of a region is it known how much.
    let wall_s = match profile.selected.labels.is_empty() {
        true => profile.wall_s,
        false => Some(summary.regions.iter().filter(|row| row.depth == 0).map(|row| row.total_s).sum()),
    };
    let wall_s = wall_s.filter(|&wall_s| wall_s > 0.0 && profile.measured.has(Metric::Wait))?;
    let ranks: FxHashSet<_> = profile.processes.iter().filter_map(|process| process.rank).collect();
    // A thread that is queued for a core has work to do.
    let busy = (summary.cpu_s()? + to_seconds(summary.tree.all[Metric::Queued]))
        / ranks.len().max(1) as f64
        / wall_s;
    let threads = threads::by_thread(profile);
    // Where queueing was not measured: on a crowded machine a busy thread also gets little CPU time, but it does not block.
    let busiest = threads.iter().max_by_key(|weight| weight[Metric::Cpu])?;
    let is_blocked =
        busiest[Metric::Wait].saturating_sub(busiest[Metric::GilWait]) > busiest[Metric::Cpu] || busy < 0.1;

    let blocked_s = |line: &Line| line.cost.wait_s() - to_seconds(line.cost[Metric::GilWait]);
    let waited_s: f64 = summary.lines.iter().map(blocked_s).sum();
    let has_run = summary.samples() != Some(0) || summary.cpu_s()? > LEAST_RUN_S;
    if !(has_run && busy < 0.5 && waited_s >= LONG_WAIT_S.max(wall_s / 3.0)) {
        return None;
    }
    let blame::Blamed { line, saved_ns, sets_the_pace } = blame::worst(summary, ranks.len().max(1) as u64)?;
    // The busiest thread may be a worker that idles between the jobs which that line hands out.
    if !(is_blocked || sets_the_pace && profile.measured.has(Metric::Queued)) {
        return None;
    }
    // `loop_blocked` has said it.
    if to_seconds(line.cost[Metric::LoopBlocked]) > blocked_s(line) / 2.0 {
        return None;
    }
    let longest = line.site.map(|_| {
        let below = summary.below(line, |_, cost| cost.exclusive(Metric::Wait));
        let inside = below
            .and_then(|below| below.line(false))
            .filter(|it| to_seconds(it.amount) > blocked_s(line) / 2.0);
        let inside =
            inside.map(|inside| format!(", mostly at {}", inside.place(profile))).unwrap_or_default();
        format!(", and {} waits {}{inside}", summary.place_by(line, Metric::Wait), seconds(blocked_s(line)))
    });
    // A daemon works for as long as the run lasts.
    let daemons = (0..).zip(&threads).filter(|&(id, _)| sets_the_pace && profile.is_daemon(id));
    let needed = busy - daemons.map(|(_, cost)| cost.cpu_s()).sum::<f64>() / wall_s;
    let share = (to_seconds(saved_ns) / wall_s).min(1.0 - needed.max(0.0));
    let speedup = 1.0 / (1.0 - share);
    let about = if share < 0.99 { format!("gains about {}", times(speedup)) } else { at_most(share) };
    let remedy = match () {
        _ if speedup < LEAST_GAIN => {
            "Other lines wait too, so removing this wait alone may gain little".to_owned()
        }
        _ if share < (1.0 - busy) / 2.0 => {
            format!("Other lines wait too, and removing this wait alone {about}")
        }
        _ => format!("Overlapping or removing this wait {about}"),
    };
    let message = format!(
        "Mostly waiting: the CPU works for {} of the time{}. {remedy}.",
        percent(busy),
        longest.unwrap_or_default(),
    );
    Some(Finding::new("mostly_waiting", message, summary.users_place(line.site)).saving(share))
}

/// What such a wait could gain depends on the work that the selection does not have.
pub fn workers_left_out(summary: &Summary) -> Option<Note> {
    let (profile, all) = (
        Some(summary.profile).filter(|it| it.selected.lacks_tracks() && !summary.is_serving())?,
        &summary.tree.all,
    );
    let rows = profile.activities.iter().zip(profile.waits_of_activities());
    let for_others = rows.filter(|(_, wait)| wait.is_some_and(|wait| wait.role == Some(WaitRole::ForOthers)));
    let waited_s = to_seconds(for_others.map(|(row, _)| row.cost.exclusive(Metric::Wait)).sum());
    let message = format!(
        "This selection mostly waits for other threads or processes ({}), and has little of their work. Select its time \
         with --from and --to instead, or have the workers adopt the region.",
        seconds(waited_s)
    );
    let rest_s = all.cpu_s() + all.wait_s() - waited_s;
    (waited_s >= LONG_WAIT_S.max(2.0 * rest_s)).then(|| Note::new("workers_left_out", message))
}

pub fn awaits_unseen(summary: &Summary) -> Option<Note> {
    let profile = summary.profile;
    let rows = profile.activities.iter().zip(profile.waits_of_activities());
    let rests = rows.filter_map(|(row, wait)| match wait?.role? {
        WaitRole::UnseenAwaits(runtime) => Some((to_seconds(row.cost[Metric::Idle]), runtime)),
        _ => None,
    });
    let (idle_s, runtime) = rests.max_by(|left, right| left.0.total_cmp(&right.0))?;
    let message = format!(
        "The tasks of {runtime} are not followed, so their awaits are missing. A thread had no task to run for {}, \
         which counts as idle. To find a slow await, time it in the program.",
        seconds(idle_s)
    );
    (idle_s >= LONG_WAIT_S.max(profile.wall_s? / 10.0)).then(|| Note::new("awaits_unseen", message))
}

pub fn gil_contention(summary: &Summary) -> Option<Finding> {
    let (profile, all) = (summary.profile, &summary.tree.all);
    if !profile.measured.has(Metric::Wait)
        || workers_left_out(summary).is_some()
        || to_seconds(all[Metric::GilWait]) < LONG_WAIT_S
    {
        return None;
    }
    let threads = threads::by_thread(profile);
    let busiest_ns = threads.iter().map(|thread| thread[Metric::Cpu]).max().filter(|&cpu_ns| cpu_ns > 0)?;
    // A thread that only polls also waits for the GIL, but has no work to do with it.
    let of_busy =
        profile.activities.iter().filter(|row| threads[row.track as usize][Metric::Cpu] >= busiest_ns / 20);
    let waited = summary.by_line(of_busy.map(|row| (row.stack, row.cost[Metric::GilWait])));
    let gil_s = to_seconds(waited.iter().map(|(_, waited_ns)| waited_ns).sum());
    if gil_s < LONG_WAIT_S.max(CONTENDED * all.cpu_s()) {
        return None;
    }
    let cores = profile.processes.iter().filter_map(|process| process.cores).max();
    if cores == Some(1) {
        return None;
    }
    let speedup = speedup_without_gil(summary, &threads, gil_s, cores);
    let turn_ns: u64 = profile.by_label(REQUEST).map(|(_, row)| row.cost[Metric::GilWait]).sum();
    let remedy = match speedup {
        _ if summary.is_serving() => {
            let share = turn_ns as f64 / summary.requests.sampled_ns().max(1) as f64;
            format!("could save at most {} of the requests' time", percent(share))
        }
        speedup if speedup < LEAST_GAIN => "ends those waits, but hardly shortens the run".to_owned(),
        speedup => format!("gains at most {}", times(speedup)),
    };
    let (line, _) = waited.into_iter().max_by_key(|&(_, waited_ns)| waited_ns)?;
    let holder = gil_holder(summary);
    let held = |holder: &Line| {
        let share = holder.cost[Metric::GilHeld] as f64 / all[Metric::GilHeld] as f64;
        format!(
            " {} holds it for {} of that time.",
            summary.place_by(holder, Metric::GilHeld),
            percent(share)
        )
    };
    let message = format!(
        "GIL contention: threads wait {} for the GIL{}.{} Using processes, or code that releases the GIL, \
         {remedy}.",
        seconds(gil_s),
        line.site
            .map(|_| format!(", most at {}", summary.place_by(line, Metric::GilWait)))
            .unwrap_or_default(),
        holder.map(held).unwrap_or_default(),
    );
    let place = holder.and_then(|holder| summary.users_place(holder.site)).or(summary.users_place(line.site));
    Some(Finding::new("gil_contention", message, place).saving(1.0 - 1.0 / speedup))
}

/// The threads run side by side for as long as they contended, as far as the cores and the busiest of them allow.
fn speedup_without_gil(summary: &Summary, threads: &[Cost], gil_s: f64, cores: Option<u32>) -> f64 {
    let (cpu_s, cores) = (summary.tree.all.cpu_s(), cores.map_or(f64::INFINITY, f64::from));
    let Some(busiest) = threads.iter().max_by_key(|thread| thread[Metric::Cpu]) else { return 1.0 };
    let its_gil_s = to_seconds(busiest[Metric::GilWait]);
    let at_once = (1.0 + (gil_s / cpu_s).min(its_gil_s / busiest.cpu_s())).min(cores);
    let contended_s = (busiest.cpu_s() + its_gil_s).max(cpu_s);
    let wall_s = summary.profile.wall_s.unwrap_or(contended_s);
    let hosts: FxHashSet<_> = summary.profile.processes.iter().map(|process| &process.host).collect();
    let left_s = wall_s - contended_s.min(wall_s) * (1.0 - 1.0 / at_once);
    wall_s / left_s.max(cpu_s / cores / hosts.len() as f64).max(f64::MIN_POSITIVE)
}

fn gil_holder<'a>(summary: &'a Summary) -> Option<&'a Line> {
    let holders = summary.lines.iter().filter(|line| line.site.is_some() && line.cost[Metric::GilHeld] > 0);
    holders.max_by_key(|line| line.cost[Metric::GilHeld])
}
