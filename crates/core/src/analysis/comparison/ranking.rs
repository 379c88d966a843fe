//! The order of a benchmark's variants.

use super::estimate::ratio;
use crate::model::comparison::{Comparison, Ratio};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranked {
    /// The index of the variant.
    pub variant: usize,
    /// From 1, the fastest.
    pub rank: usize,
    /// Its time over that of the fastest, from paired rounds.
    pub ratio: Ratio,
}

/// Fastest first. Empty where nothing was timed.
pub fn ranking(comparison: &Comparison) -> Vec<Ranked> {
    let variants = &comparison.variants;
    let against = |base: usize| {
        let ratios =
            variants.iter().enumerate().filter_map(|(at, other)| Some((at, ratio(&variants[base], other)?)));
        let mut ratios: Vec<(usize, Ratio)> = ratios.collect();
        ratios.sort_by(|a, b| a.1.typical.total_cmp(&b.1.typical));
        ratios
    };
    let Some(&(fastest, _)) = against(0).first() else { return Vec::new() };
    let mut ratios = against(fastest);
    // Paired ratios are not quite transitive, and the others are measured against this one.
    ratios.sort_by_key(|&(variant, _)| variant != fastest);
    (1..).zip(ratios).map(|(rank, (variant, ratio))| Ranked { variant, rank, ratio }).collect()
}
