//! What is measured after the timed rounds, in runs of its own: memory, I/O and the explanation.

use tare_core::model::comparison::Comparison;

use super::context::Context;
use super::error::Result;
use super::measure::{Entrant, Settings};
use super::side::Survey;

pub(super) fn add(
    context: &Context,
    settings: &Settings,
    entrants: &mut [Entrant],
    _surveys: &[Survey],
    comparison: &mut Comparison,
) -> Result<()> {
    if !(settings.memory || settings.io) {
        return Ok(());
    }
    for (entrant, variant) in entrants.iter_mut().zip(&mut comparison.variants) {
        context.observer.progress(&format!("counting {}", entrant.label), None);
        let (kernel, resources) = (entrant.act(|side| side.count())?, &mut variant.resources);
        if settings.memory {
            (resources.max_rss_bytes, resources.used_bytes) = (kernel.max_rss_bytes, kernel.used_bytes);
        }
        if settings.io {
            (resources.reads, resources.read_bytes) = (kernel.reads, kernel.read_bytes);
            (resources.writes, resources.written_bytes) = (kernel.writes, kernel.written_bytes);
        }
    }
    Ok(())
}
