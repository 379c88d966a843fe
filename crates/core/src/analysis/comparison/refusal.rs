//! Whether two sides are fit to be compared, from what their untimed calls showed.

use crate::model::Note;
use crate::model::comparison::{Judgement, Output, OutputCheck, Verdict};

/// What differs between the revisions of the two sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revised {
    /// The sides run in the same files, or in equal ones.
    Nothing,
    /// Python lines alone, and the sides did not run them.
    UnreachedPython,
    /// Compiled code, of which both sides run one build.
    SharedBuild,
    Something,
}

/// What is known before anything is timed. Sides that are not refused are inconclusive so far.
pub fn admit(
    margin: f64,
    output: OutputCheck,
    reference_output: Option<OutputCheck>,
    revised: Revised,
) -> Judgement {
    let refusal = match (output.status, revised) {
        (Output::Different, _) => Some(
            "Correct B, or allow a harmless difference with --rtol or --atol; --no-check times it as it is.",
        ),
        (_, Revised::UnreachedPython) => {
            Some("Nothing but Python lines changed, so any difference would be noise.")
        }
        (_, Revised::SharedBuild) => Some("Both sides run one build, so any difference would be noise."),
        _ => None,
    };
    let verdict = if refusal.is_some() { Verdict::Refused } else { Verdict::Inconclusive };
    let reason = refusal.map(str::to_owned);
    Judgement { verdict, reason, margin, output, reference_output, ..Judgement::default() }
}

/// The warning for sides whose code and arguments have equal digests, unless something shows that they differ.
pub fn same_code(judgement: &Judgement, revised: Revised, are_callables: bool) -> Option<Note> {
    // A callable's arguments are only summarised and native code is not seen, so a plain difference overrules.
    let interval = judgement.ratio.and_then(|ratio| ratio.interval);
    let is_apart = interval.is_some_and(|(low, high)| low > 1.1 || high < 0.9);
    let differs = are_callables && (is_apart || judgement.output.status == Output::Different);
    let message = "A and B ran the same code with the same arguments, so any difference is noise. Unless that is \
                   intended, check that B is the new code and that nothing replaces it with the old.";
    (matches!(revised, Revised::Nothing | Revised::UnreachedPython) && !differs)
        .then(|| Note::new("same_code", message))
}
