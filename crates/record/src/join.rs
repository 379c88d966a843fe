//! Joins the counting run's counts to the timed run's times.

use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::analysis::Origin;
use tare_core::model::{Label, LabelId, Memory, Metric, Note, Omit, ProcessId, Profile, ProfileBuilder};

use crate::work::{self, Run, Work};

/// The timed profile with the counts, or, if the two runs went differently, with a warning in their place.
pub fn join_counts(mut timed: Profile, timed_work: Work, counted: &Profile, counted_work: Work) -> Profile {
    if let Some(signal) = crash(counted).filter(|_| crash(&timed).is_none()) {
        let message = format!(
            "The counting run crashed with signal {signal} and the timed run did not, so tare's counting is the likely cause. \
             The counts are left out and the times stand. Please report it; counting one kind at a time may get around it."
        );
        timed.warnings.push(Note::new("counts_missing", message));
        return timed;
    }
    let runs = (Run { profile: &timed, work: timed_work }, Run { profile: counted, work: counted_work });
    if let Some(difference) = difference(runs.0, runs.1) {
        let message = format!(
            "{difference}, so its counts are left out and the times stand alone. If the program does not do the same each \
             time, count during the timed run with --one-run. If it does, tare's counting may have changed it: please report that."
        );
        timed.warnings.push(Note::new("runs_differ", message));
        return timed;
    }
    let (mut builder, twins) = (ProfileBuilder::like(&timed), twin_processes(&timed, counted));
    builder.copy(&timed, Omit::NOTHING);
    builder.copy_counts(counted, |process| twins[process as usize]);

    let mut joined = builder.finish();
    for metric in Metric::MEMORY.into_iter().chain([Metric::Live]).chain(Metric::IO) {
        joined.measured.set([metric], counted.measured.has(metric));
    }
    (joined.files, joined.unattributed_io) = (counted.files.clone(), counted.unattributed_io);
    if counted.measured.has(Metric::Allocated) {
        // The sites' parts add up to the counting run's peak. Its high-water mark includes the hooks' own memory.
        joined.memory = Memory { max_rss_bytes: timed.memory.max_rss_bytes, ..counted.memory };
        join_regions(&mut joined.labels, &counted.labels);
    }
    for (file, lines) in &counted.sources {
        joined.sources.entry(file.clone()).or_default().extend(lines.clone());
    }
    let is_of_counts = |note: &&Note| ["counts_missing", "counted_stacks_truncated"].contains(&&*note.code);
    joined.warnings.extend(work::difference(runs.0, runs.1).map(|difference| {
        let message = format!(
            "{difference}. So the counts and the memory figures seem to be of another amount of work than the times. \
             Start both runs from the same state, or count during the timed run with --one-run."
        );
        Note::new("runs_differ", message)
    }));
    joined.warnings.extend(counted.warnings.iter().filter(is_of_counts).cloned());
    joined
}

/// The signal of a crash, be it the program's or, as a shell passes it on, its child's.
fn crash(profile: &Profile) -> Option<i32> {
    const CRASHES: [i32; 7] =
        [libc::SIGILL, libc::SIGTRAP, libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV, libc::SIGSYS];
    profile
        .exit_code
        .map(|code| if code < 0 { -code } else { code - 128 })
        .filter(|signal| CRASHES.contains(signal))
}

fn difference(timed_run: Run, counted_run: Run) -> Option<String> {
    let (timed, counted) = (timed_run.profile, counted_run.profile);
    let ending = |profile: &Profile| match profile.exit_code {
        Some(signal @ ..0) => format!("signal {}", -signal),
        Some(code) => format!("exit code {code}"),
        None => "no status".to_owned(),
    };
    if timed.exit_code != counted.exit_code {
        return Some(format!(
            "The counting run ended with {} and the timed run with {}",
            ending(counted),
            ending(timed)
        ));
    }
    if let Some(shortfall) = work::far_less(timed_run, counted_run) {
        return Some(shortfall);
    }
    // Hooks make some functions far slower, so one must stand out more in the counting run.
    let skipped =
        heavy_and_absent(timed, counted, 0.25).map(|name| format!("The counting run never entered {name}"));
    skipped.or_else(|| {
        heavy_and_absent(counted, timed, 0.6)
            .map(|name| format!("The counting run spent its time in {name}, which the timed run did not"))
    })
}

/// A function of the user's that takes `share` of one run, and of which the other has no trace.
fn heavy_and_absent(one: &Profile, other: &Profile, share: f64) -> Option<String> {
    /// A function that takes this long is sampled in any run that calls it.
    const SURE_NS: u64 = 60_000_000;
    // By name alone, since generated code may get a new file in each run.
    let present: FxHashSet<_> = other.functions.iter().map(|function| &function.name).collect();
    let (mut totals, mut all_ns) = (FxHashMap::<u32, u64>::default(), 0);
    for sample in &one.activities {
        let functions: FxHashSet<u32> =
            one.frames(sample.stack).map(|site| one.sites[site as usize].function).collect();
        functions
            .into_iter()
            .for_each(|function| *totals.entry(function).or_default() += sample.cost[Metric::Cpu]);
        all_ns += sample.cost[Metric::Cpu];
    }
    // Without a share of the other run's samples to go by, a slow hook could make a quick function look heavy.
    let is_told_apart = one.overhead.is_some()
        || other.activities.iter().map(|sample| sample.cost[Metric::Samples]).sum::<u64>() >= 25;
    let heavy = totals
        .into_iter()
        .filter(|&(_, cpu_ns)| is_told_apart && cpu_ns >= SURE_NS && cpu_ns as f64 >= share * all_ns as f64);
    let absent = heavy
        .map(|(id, cpu_ns)| (cpu_ns, &one.functions[id as usize]))
        .filter(|(_, function)| function.origin() == Origin::User && !present.contains(&function.name));
    absent
        .max_by_key(|&(cpu_ns, function)| (cpu_ns, &function.name))
        .map(|(_, function)| function.name.clone())
}

/// For each process of the counting run, the timed one that was started in the same place in the order.
fn twin_processes(timed: &Profile, counted: &Profile) -> Vec<Option<ProcessId>> {
    let mut waiting = FxHashMap::<_, Vec<ProcessId>>::default();
    for (id, process) in timed.processes.iter().enumerate().rev() {
        waiting.entry((process.rank, process.command.first())).or_default().push(id as ProcessId);
    }
    counted
        .processes
        .iter()
        .map(|process| waiting.get_mut(&(process.rank, process.command.first()))?.pop())
        .collect()
}

fn join_regions(timed: &mut [Label], counted: &[Label]) {
    let by_place: FxHashMap<_, LabelId> =
        counted.iter().map(|label| (&label.key, label.parent, &label.name)).zip(0..).collect();
    let mut twins: Vec<Option<LabelId>> = Vec::new();
    for region in timed {
        let parent = region.parent.map_or(Some(None), |parent| twins[parent as usize].map(Some));
        let twin = parent.and_then(|parent| by_place.get(&(&region.key, parent, &region.name)).copied());
        if let Some(twin) = twin.map(|twin| &counted[twin as usize]) {
            (region.allocations, region.peak_heap_bytes, region.stack_bytes) =
                (twin.allocations, twin.peak_heap_bytes, twin.stack_bytes);
        }
        twins.push(twin);
    }
}
