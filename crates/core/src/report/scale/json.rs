//! The JSON document of `tare scale`.

use serde_json::{Value, json};

use crate::analysis::Place;
use crate::analysis::scale::{Outlook, Row, Trend};
use crate::model::scale::Run;
use crate::report::json::{document, joined};

pub fn json(outlook: &Outlook) -> String {
    let scale = outlook.scale;
    let means = |figure: fn(&Run) -> f64| -> Vec<_> {
        scale.values.iter().map(|&value| outlook.mean_at(value, figure)).collect()
    };
    let runs = |value| scale.runs.iter().filter(|run| run.value == value).count();
    let total = outlook.total();
    let content = json!({
        "started_unix_s": scale.started_unix_s,
        "command": scale.command,
        "parameter": scale.parameter,
        "values": scale.values.iter().copied().map(number).collect::<Vec<_>>(),
        "runs": (0..scale.values.len()).map(runs).collect::<Vec<_>>(),
        "cpu_s": means(|run| run.cpu_s),
        "wall_s": means(|run| run.wall_s),
        "forecast": number(outlook.target),
        "forecast_s": total.map(|it| it.typical),
        "forecast_low_s": total.map(|it| it.low),
        "forecast_high_s": total.map(|it| it.high),
        "settled": outlook.is_settled(),
        "partial": scale.partial,
        "warnings": outlook.warnings(),
        "lines": outlook.rows.iter().map(line).collect::<Vec<_>>(),
    });
    document("scale", content)
}

/// A whole value stays whole, as it was given.
fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value < u64::MAX as f64 { json!(value as u64) } else { json!(value) }
}

fn line(row: &Row) -> Value {
    let peak = row.peak.as_ref();
    let exponent = peak.and_then(|peak| peak.growth.exponent());
    let bytes = |amount: f64| number(amount.round());
    let more = json!({
        "inside": row.inside.as_ref().map(|(place, trend)| cpu(place, trend)),
        "peak_bytes": peak.map(|peak| peak.means.iter().map(|mean| mean.map(bytes)).collect::<Vec<_>>()),
        "peak_exponent": exponent.map(|it| it.typical),
        "peak_exponent_low": peak.and_then(|peak| peak.growth.at_least()).map(|least| least.0),
        "peak_exponent_high": exponent.map(|it| it.high),
        "forecast_peak_bytes": peak.and_then(|peak| peak.growth.forecast()).map(|it| bytes(it.typical)),
    });
    joined(cpu(&row.place, &row.cpu), more)
}

fn cpu(place: &Place, Trend { means, growth }: &Trend) -> Value {
    json!({
        "file": place.file,
        "line": place.line,
        "function": place.function,
        "expression": place.expression,
        "cpu_s": means,
        "fixed_s": growth.fixed_cost(),
        "exponent": growth.exponent().map(|it| it.typical),
        "exponent_low": growth.at_least().map(|least| least.0),
        "exponent_high": growth.exponent().map(|it| it.high),
        "forecast_s": growth.forecast().map(|it| it.typical),
        "forecast_low_s": growth.at_least().map(|least| least.1),
        "forecast_high_s": growth.forecast().map(|it| it.high),
    })
}
