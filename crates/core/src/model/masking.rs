//! Masks every text in a result.
//!
//! Each type names all its fields here, so one that is added to the model does not compile until it is masked too.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::comparison::*;
use super::heap::{Amount, Heap, HolderGain, Place, ProcessHeap, Reading, TypeAmount};
use super::history::{Track as BenchmarkHistory, *};
use super::resource::Resources;
use super::saved::Saved;
use super::scale::{Line as ScaledLine, MemoryRun, Portion, Run, Scale, Spot};
use super::suite::*;
use super::{Track, *};
use crate::secrets::{MASK, Mask, Syntax, blank_lines, holds_as_secret, is_secret_name, masked, with_masks};

/// What is `Copy` owns no text.
macro_rules! without_text {
    ($($type:ty),*) => {$(
        impl Mask for $type {
            fn mask(&mut self) {
                let _: Self = *self;
            }

            fn mask_all(_: &mut [Self]) {}
        }
    )*};
}

/// The fields after a semicolon are left to the function that follows, which runs first.
macro_rules! fields {
    ($($type:ident { $($field:ident)* $(; $($special:ident)*)? } $(by $function:ident)?),* $(,)?) => {$(
        impl Mask for $type {
            fn mask(&mut self) {
                $($function(self);)?
                let Self { $($field,)* $($($special: _,)*)? } = self;
                $($field.mask();)*
            }
        }
    )*};
}

without_text!(bool, i32, u32, u64, f64, (u32, u64));
without_text!(WaitKind);
without_text!(
    EntryGroup,
    Io,
    Language,
    Measured,
    Memory,
    Moment,
    Piece,
    Span,
    Flow,
    Stack,
    ThreadState,
    TrackKind,
    Wait,
    Window
);
without_text!(MemoryRun, Run, super::scale::Extent, super::scale::Layer);
without_text!(Amount, Doubt, Estimate, Point, usize);
without_text!(Batch, Kind, Order, Output, Ratio, Resources, Status, TimeUnit, Verdict);

fields! {
    Profile {
        command imported_from started_unix_s exit_code partial agent_loaded was_attached is_continuous zone at has_rare_calls selected wall_s gaps
        cpu_s page_faults lost_samples overhead recorder_cpu_s measured processes tracks functions sites stacks activities waits usage
        files unattributed_io memory holdings holder_gains labels label_sets entries slowest slices timeline no_profiling own warnings; sources
    } by sources,
    Selected { window labels threads },
    Process { host pid parent_pid rank command role cpu_s cores count },
    Track { process kind tid name was_left_running },
    Function { name file line cell language home is_bare_extension no_profiling calls },
    Site { function line span flow calls; expression } by site,
    Activity { track stack labels cost },
    Usage { process stack cost },
    FileUsage { path io },
    Holdings { step_ns sample_bytes rows },
    Holding { process stack held survivors },
    Label {
        key name parent calls self_s total_s active_s samples probe_s allocations peak_heap_bytes stack_bytes
    } by label,
    Entry { region thread start_ns duration_ns queued_ns spent gil_ns ready_ns },
    Slices { width_ns pieces },
    Note { code message },

    Dump { code processes deadlocks },
    DumpedProcess { id is_stopped threads tasks task_deadlocks },
    DumpedThread { tid name state holds_gil stack request statement waits_for locals },
    DumpedTask { name stack request statement waits_for locals },
    WaitsFor { kind detail holder_pid holder_tid holder_task taken_at is_endless },
    Locals { depth variables },
    Variable { name value },

    Comparisons { kind started_unix_s machine comparisons },
    Machine {
        host cpu cores memory_bytes kernel governor python workers load_before load_after fixed_work_before_s
        fixed_work_after_s
    },
    Comparison { variants round_ends_s judgement warnings explanation lines time_unit order; parameters } by parameters,
    Variant { name command revision batches exit_codes resources },
    Judgement { verdict reason margin ratio output reference_ratio reference_output },
    OutputCheck { status detail },
    Change { function file line old_cpu_s new_cpu_s significant inside; expression } by change,
    HotLine { function file line share; expression } by hot_line,

    Check {
        started_unix_s machine base base_commit head_commit uncommitted_changes gate untraced partial benchmarks skipped
        warnings
    },
    Benchmark { name status detail fails_gate measurements lacks_cpu comparison },
    Bisection { started_unix_s machine partial commit reason unmeasured steps comparison },
    Commit { id subject },
    Step { commit ratio is_slow failure },
    History { started_unix_s machine least_step partial commits timed pairs reused_pairs benchmarks warnings },
    BenchmarkHistory { name points steps gaps doubts },
    Shift { commit base ratio old_s new_s edits_benchmark lines },
    Gap { first last failure },

    Scale { started_unix_s command parameter values forecast partial runs memory_runs lines warnings },
    ScaledLine { spot cpu_ns start_up_ns peak_bytes portions },
    Portion { spot extent layer depth cpu_ns },
    Spot { function file line language; expression } by spot,

    Heap { command processes warnings },
    ProcessHeap { pid earlier reading },
    Reading { started_unix_s took_s resident_bytes untouched_bytes total torn_objects places garbage types },
    Place { parent dominator step type_name count held torn_objects also },
    TypeAmount { name amount },
    HolderGain { path from_s to_s bytes },
}

impl Mask for super::scale::Amounts {
    fn mask(&mut self) {}
}

impl Mask for jiff::tz::TimeZone {
    fn mask(&mut self) {}
}

impl Mask for Cost {
    fn mask(&mut self) {}
}

impl Mask for Home {
    fn mask(&mut self) {
        match self {
            Self::Package(name) => name.mask(),
            Self::Program | Self::Standard | Self::System | Self::Generated | Self::Marker => {}
        }
    }
}

impl Mask for Suite {
    fn mask(&mut self) {
        match self {
            Self::Check(check) => check.mask(),
            Self::Bisect(bisection) => bisection.mask(),
            Self::History(history) => history.mask(),
        }
    }
}

impl Mask for Saved {
    fn mask(&mut self) {
        match self {
            Self::Profile(profile) => profile.mask(),
            Self::Comparisons(results) => results.mask(),
            Self::Suite(result) => result.mask(),
            Self::Scale(result) => result.mask(),
            Self::Heap(heap) => heap.mask(),
        }
    }
}

fn code(expression: &mut Option<String>) {
    if let Some(Cow::Owned(text)) = expression.as_deref().map(|text| masked(text, Syntax::Code)) {
        *expression = Some(text);
    }
}

fn label(label: &mut Label) {
    if is_secret_name(&label.key) {
        MASK.clone_into(&mut label.name);
    }
}

fn site(site: &mut Site) {
    code(&mut site.expression);
}

fn change(change: &mut Change) {
    code(&mut change.expression);
}

fn spot(spot: &mut Spot) {
    code(&mut spot.expression);
}

fn hot_line(line: &mut HotLine) {
    code(&mut line.expression);
}

/// Spans go on telling the columns of the real source, so that sites stay apart.
fn sources(profile: &mut Profile) {
    let blanked = |lines: &BTreeMap<u32, String>| {
        let lines: Vec<(u32, &str)> = lines.iter().map(|(&number, text)| (number, text.as_str())).collect();
        let mut changed = BTreeMap::new();
        for passage in lines.chunk_by(|line, next| next.0 - line.0 == 1 && !line.1.contains('\n')) {
            let texts: Vec<&str> = passage.iter().map(|line| line.1).collect();
            let pairs = passage.iter().zip(blank_lines(&texts));
            changed
                .extend(pairs.filter(|(line, blank)| line.1 != blank).map(|(line, blank)| (line.0, blank)));
        }
        changed
    };
    let changed: BTreeMap<String, _> =
        profile.sources.iter().map(|(file, lines)| (file.clone(), blanked(lines))).collect();
    // An expression may hold a secret whose name stands elsewhere in its line.
    for site in &mut profile.sites {
        let shown = || {
            let (file, line, span) =
                (profile.functions.get(site.function as usize)?.file.as_ref()?, site.line?, site.span?);
            let (blank, text) = (changed.get(file)?.get(&line)?, &profile.sources[file][&line]);
            let end = if span.end_line == line { span.end_column as usize } else { text.len() };
            let (blank, text) = (blank.get(span.column as usize..end)?, text.get(span.column as usize..end)?);
            let rest = site.expression.as_ref()?.strip_prefix(text).unwrap_or_default();
            (blank != text).then(|| with_masks(blank) + rest)
        };
        if let Some(shown) = shown() {
            site.expression = Some(shown);
        }
    }
    for ((mut file, mut lines), changed) in
        std::mem::take(&mut profile.sources).into_iter().zip(changed.into_values())
    {
        lines.extend(changed.into_iter().map(|(number, blank)| (number, with_masks(&blank))));
        file.mask();
        profile.sources.entry(file).or_default().append(&mut lines);
    }
}

/// A parameter is a secret by its own name, or by the place that it has in a command.
fn parameters(comparison: &mut Comparison) {
    for (name, value) in &mut comparison.parameters {
        if is_secret_name(name)
            || comparison.variants.iter().any(|variant| holds_as_secret(&variant.command, value))
        {
            // A number that is short would also be found where it does not stand for the parameter.
            for variant in comparison.variants.iter_mut().filter(|_| value.len() >= 4) {
                for text in [&mut variant.name, &mut variant.command] {
                    *text = text.replace(&*value, MASK);
                }
            }
            MASK.clone_into(value);
        }
        value.mask();
    }
}
