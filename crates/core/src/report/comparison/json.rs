//! The JSON document of a comparison or benchmark.

use serde_json::{Value, json};

use super::sentences::sentence;
use crate::analysis::comparison::{
    calls, cpu_summary, drift, gap_closed, ranking, round_wall_s, wall_summary,
};
use crate::model::Unit;
use crate::model::comparison::{Comparison, Comparisons, Variant};
use crate::model::resource::{About, RESOURCES};
use crate::report::json::{SCHEMA, joined};

pub fn json(results: &Comparisons) -> String {
    let document = json!({
        "schema": SCHEMA,
        "kind": results.kind,
        "started_unix_s": results.started_unix_s,
        "machine": results.machine,
        "comparisons": results.comparisons.iter().map(comparison).collect::<Vec<_>>(),
    });
    format!("{document:#}\n")
}

pub fn comparison(comparison: &Comparison) -> Value {
    let mut variants: Vec<_> = comparison.variants.iter().map(variant).collect();
    let ranked = if comparison.judgement.is_none() { ranking(comparison) } else { Vec::new() };
    for place in ranked {
        let (low, high) = place.ratio.interval.unzip();
        let standing =
            json!({"rank": place.rank, "ratio": place.ratio.typical, "ratio_low": low, "ratio_high": high});
        variants[place.variant] = joined(variants[place.variant].take(), standing);
    }
    let measured = json!({
        "parameters": comparison.parameters,
        "rounds": comparison.round_ends_s.len(),
        "elapsed_s": comparison.round_ends_s.last(),
        "drift": drift(comparison),
        "variants": variants,
        "warnings": comparison.warnings,
    });
    let Some(judgement) = &comparison.judgement else { return measured };
    let interval = judgement.ratio.and_then(|ratio| ratio.interval);
    let reference_output = judgement.reference_output.as_ref();
    let judged = json!({
        "verdict": judgement.verdict,
        "summary": sentence(comparison),
        "reason": judgement.reason,
        "margin": judgement.margin,
        "ratio": judgement.ratio.map(|ratio| ratio.typical),
        "ratio_low": interval.map(|(low, _)| low),
        "ratio_high": interval.map(|(_, high)| high),
        "total_ratio": judgement.ratio.map(|ratio| ratio.total),
        "output": judgement.output.status,
        "output_detail": judgement.output.detail,
        "gap_closed": gap_closed(judgement),
        "reference_ratio": judgement.reference_ratio.map(|ratio| ratio.typical),
        "reference_output": reference_output.map(|check| check.status),
        "reference_output_detail": reference_output.and_then(|check| check.detail.as_ref()),
        "explanation": comparison.explanation,
        "lines": comparison.lines,
    });
    joined(measured, judged)
}

fn variant(variant: &Variant) -> Value {
    let mut fields = json!({
        "name": variant.name,
        "command": variant.command,
        "revision": variant.revision,
        "calls": calls(variant),
        "wall_s": wall_summary(variant),
        "cpu_s": cpu_summary(variant),
        "round_wall_s": round_wall_s(variant),
    });
    for (resource, About { name, unit, .. }) in RESOURCES {
        let amount = variant.resources[resource];
        match unit {
            Unit::Count | Unit::Bytes => fields[name] = json!(amount),
            Unit::Nanoseconds => fields[name.replace("_ns", "_s")] = json!(amount.map(|ns| ns as f64 / 1e9)),
        }
    }
    fields
}
