//! The JSON documents of a check, a search and a history.

use serde_json::{Value, json};

use crate::model::history::{Estimate, History, Track};
use crate::model::suite::{Benchmark, Suite};
use crate::report::comparison::comparison_json;
use crate::report::json::{SCHEMA, joined};

pub fn json(suite: &Suite) -> String {
    let document = match suite {
        Suite::Check(check) => json!({
            "schema": SCHEMA,
            "kind": "check",
            "started_unix_s": check.started_unix_s,
            "machine": check.machine,
            "summary": super::title(suite),
            "base": check.base,
            "base_commit": check.base_commit,
            "head_commit": check.head_commit,
            "uncommitted_changes": check.uncommitted_changes,
            "gate": check.gate,
            "untraced": check.untraced,
            "partial": check.partial,
            "benchmarks": check.benchmarks.iter().map(benchmark).collect::<Vec<_>>(),
            "skipped": check.skipped,
            "warnings": check.warnings,
        }),
        Suite::Bisect(bisection) => {
            let comparison = bisection.comparison.as_ref().map(comparison_json);
            let own = json!({
                "schema": SCHEMA,
                "kind": "bisect",
                "started_unix_s": bisection.started_unix_s,
                "machine": bisection.machine,
                "commit": bisection.commit.as_ref().map(|commit| &commit.id),
                "subject": bisection.commit.as_ref().map(|commit| &commit.subject),
                "not_found": bisection.reason,
                "unmeasured": bisection.unmeasured,
                "steps": bisection.steps,
                "comparison": comparison,
            });
            joined(own, comparison.into())
        }
        Suite::History(history) => json!({
            "schema": SCHEMA,
            "kind": "history",
            "started_unix_s": history.started_unix_s,
            "machine": history.machine,
            "summary": super::title(suite),
            "min_step": history.least_step,
            "partial": history.partial,
            "commits": history.commits,
            "timed_commits": history.timed,
            "pairs": history.pairs,
            "reused_pairs": history.reused_pairs,
            "benchmarks": history.benchmarks.iter().map(|row| track(history, row)).collect::<Vec<_>>(),
            "warnings": history.warnings,
        }),
    };
    format!("{document:#}\n")
}

fn track(history: &History, track: &Track) -> Value {
    let id = |at: usize| &history.commits[at].id;
    let with = |mut own: Value, ratio: Estimate| {
        own["ratio"] = ratio.typical.into();
        (own["ratio_low"], own["ratio_high"]) = (ratio.low.into(), ratio.high.into());
        own
    };
    let points = track.points.iter().map(|point| with(json!({"commit": id(point.commit)}), point.ratio));
    let steps = track.steps.iter().map(|step| {
        let own = json!({
            "commit": id(step.commit),
            "subject": history.commits[step.commit].subject,
            "base": id(step.base),
            "old_s": step.old_s,
            "new_s": step.new_s,
            "edits_benchmark": step.edits_benchmark,
            "lines": step.lines,
        });
        with(own, step.ratio)
    });
    let gaps = track
        .gaps
        .iter()
        .map(|gap| json!({"first": id(gap.first), "last": id(gap.last), "failure": gap.failure}));
    let doubts = track
        .doubts
        .iter()
        .map(|doubt| with(json!({"base": id(doubt.base), "commit": id(doubt.commit)}), doubt.ratio));
    json!({
        "name": track.name,
        "points": points.collect::<Vec<_>>(),
        "steps": steps.collect::<Vec<_>>(),
        "gaps": gaps.collect::<Vec<_>>(),
        "unsettled": doubts.collect::<Vec<_>>(),
    })
}

fn benchmark(row: &Benchmark) -> Value {
    let own = json!({
        "name": row.name,
        "status": row.status,
        "detail": row.detail,
        "fails_gate": row.fails_gate,
        "measurements": row.measurements,
    });
    let mut all = joined(own, row.comparison.as_ref().map(comparison_json).into());
    let variants = all.get_mut("variants").and_then(Value::as_array_mut).filter(|_| row.lacks_cpu);
    variants.into_iter().flatten().for_each(|variant| variant["cpu_s"] = Value::Null);
    all
}
