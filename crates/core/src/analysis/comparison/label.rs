//! What reports and messages call a variant.

use crate::model::comparison::Kind;

/// `A`, `B` and `R` in a comparison; a number from 1 in a benchmark.
pub fn label(kind: Kind, variant: usize) -> String {
    match (kind, ["A", "B", "R"].get(variant)) {
        (Kind::Comparison, Some(&letter)) => letter.to_owned(),
        _ => (variant + 1).to_string(),
    }
}
