//! One variant's times for each call.

use serde::Serialize;

use crate::model::comparison::{Batch, Variant};

/// Seconds for one call. Calls that were batched count as their batch's mean.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub median: f64,
    pub mean: f64,
    pub p95: f64,
    pub min: f64,
    pub max: f64,
    /// Missing for a single batch.
    pub stddev: Option<f64>,
}

pub fn calls(variant: &Variant) -> u64 {
    variant.batches.iter().map(|batch| batch.calls).sum()
}

/// The wall time of one call, for each batch in time order.
pub fn per_call_wall_s(variant: &Variant) -> Vec<f64> {
    variant.batches.iter().map(|batch| batch.wall_s / batch.calls as f64).collect()
}

/// The mean wall time of one call, for each round.
pub fn round_wall_s(variant: &Variant) -> Vec<f64> {
    round_totals(variant).map(|(calls, wall_s)| wall_s / calls).collect()
}

/// The calls and the wall time of each round.
pub(super) fn round_totals(variant: &Variant) -> impl Iterator<Item = (f64, f64)> {
    let add = |(calls, wall_s), batch: &Batch| (calls + batch.calls as f64, wall_s + batch.wall_s);
    variant.batches.chunk_by(|a, b| a.round == b.round).map(move |round| round.iter().fold((0.0, 0.0), add))
}

pub fn wall_summary(variant: &Variant) -> Option<Summary> {
    summarise(variant, |batch| batch.wall_s)
}

pub fn cpu_summary(variant: &Variant) -> Option<Summary> {
    summarise(variant, |batch| batch.cpu_s)
}

fn summarise(variant: &Variant, time: fn(&Batch) -> f64) -> Option<Summary> {
    let values = sorted(variant.batches.iter().map(|batch| time(batch) / batch.calls as f64));
    let (&min, &max) = values.first().zip(values.last())?;
    let mean = variant.batches.iter().map(time).sum::<f64>() / calls(variant) as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let stddev = (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt());
    Some(Summary { median: quantile(&values, 0.5), mean, p95: quantile(&values, 0.95), min, max, stddev })
}

pub(super) fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Interpolates as NumPy does by default. There must be at least one value.
pub(super) fn quantile(sorted: &[f64], share: f64) -> f64 {
    let position = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}
