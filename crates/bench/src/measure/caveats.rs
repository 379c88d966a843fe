//! Warnings about what the sides have seen to be amiss.

use tare_core::model::Note;
use tare_core::model::comparison::{Comparison, Output};
use tare_core::wording::units;

use crate::side::NamedSide;

pub(crate) fn caveat_warnings(sides: &[NamedSide], comparison: &Comparison) -> Vec<Note> {
    let warm_cache = sides.iter().find_map(|side| side.inner.caveats().warm_cache);
    let warm_cache = warm_cache
        .map(|cause| Note::new("cache_not_cold", format!("The cache may not have been cold. {cause}")));
    let agree = comparison
        .judgement
        .as_ref()
        .is_some_and(|j| matches!(j.output.status, Output::Identical | Output::Close));
    let device = (agree && sides.iter().any(|side| side.inner.caveats().writes_to_device)).then(|| {
        let message = "The output was checked through a pipe, but the timed runs wrote to a device. Some programs do other \
                       work then: grep stops at its first match. Leave out --stdout to time what was checked.";
        Note::new("stdout_differs", message)
    });
    let failures = sides.iter().zip(&comparison.variants).filter_map(|(side, variant)| {
        let mut codes = variant.exit_codes.iter().filter(|&&code| code != 0);
        let (first, count) = (codes.next()?, codes.count() + 1);
        let (label, runs) = (&side.label, units::counted(variant.batches.len() as u64, "run"));
        let message = format!(
            "{label} failed in {count} of {runs}, first with code {first}. They are timed like the others."
        );
        Some(Note::new("failure_ignored", message))
    });
    sides.iter().flat_map(mutation_warnings).chain(warm_cache).chain(device).chain(failures).collect()
}

fn mutation_warnings(side: &NamedSide) -> Vec<Note> {
    let caveats = side.inner.caveats();
    let kinds = [
        (
            caveats.changed_files,
            "so later runs read other data. Restore it with --prepare or, if it is an output, name it with --check-file.",
        ),
        (
            caveats.changed_shared,
            "so later calls see other data than the first. Make fresh data for every call with --args.",
        ),
        (
            caveats.changed_fresh,
            "which its callers will notice. The times hold, since --args made it afresh for every call; copy it first if the change is not intended.",
        ),
    ];
    let warning = |(names, effect): (Vec<String>, &str)| {
        let message = format!("{} changed its input ({}), {effect}", side.label, names.join(", "));
        (!names.is_empty()).then(|| Note::new("input_mutated", message))
    };
    kinds.into_iter().filter_map(warning).collect()
}
