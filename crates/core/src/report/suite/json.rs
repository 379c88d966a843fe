//! The JSON documents of a check and of a search.

use serde_json::{Value, json};

use crate::model::comparison::Comparison;
use crate::model::suite::{Benchmark, Suite};
use crate::report::comparison::comparison_json;
use crate::report::json::SCHEMA;

pub fn json(suite: &Suite) -> String {
    let document = match suite {
        Suite::Check(check) => json!({
            "schema": SCHEMA,
            "kind": "check",
            "started_unix_s": check.started_unix_s,
            "machine": check.machine,
            "summary": super::title(suite),
            "base": check.base,
            "gate": check.gate,
            "untraced": check.untraced,
            "partial": check.partial,
            "benchmarks": check.benchmarks.iter().map(benchmark).collect::<Vec<_>>(),
            "skipped": check.skipped,
            "warnings": check.warnings,
        }),
        Suite::Bisect(bisection) => {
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
                "comparison": bisection.comparison.as_ref().map(comparison_json),
            });
            with_fields_of(own, bisection.comparison.as_ref())
        }
    };
    format!("{document:#}\n")
}

fn benchmark(row: &Benchmark) -> Value {
    let own = json!({
        "name": row.name,
        "status": row.status,
        "detail": row.detail,
        "fails_gate": row.fails_gate,
        "measurements": row.measurements,
    });
    let mut all = with_fields_of(own, row.comparison.as_ref());
    let variants = all.get_mut("variants").and_then(Value::as_array_mut).filter(|_| row.lacks_cpu);
    variants.into_iter().flatten().for_each(|variant| variant["cpu_s"] = Value::Null);
    all
}

fn with_fields_of(mut own: Value, comparison: Option<&Comparison>) -> Value {
    if let (Value::Object(fields), Some(Value::Object(more))) = (&mut own, comparison.map(comparison_json)) {
        fields.extend(more);
    }
    own
}
