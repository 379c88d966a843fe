//! Writes a profile in other tools' formats. Apply `prepare` before calling these.

mod firefox;
mod folded;
pub(crate) mod pprof;
mod pstats;
mod sequence;
mod speedscope;

pub use firefox::{firefox, firefox_notes};
pub use folded::folded;
pub use pprof::pprof;
pub(crate) use pstats::{PSTATS_ROOT, PSTATS_ROOT_SAMPLED};
pub use pstats::{pstats, pstats_notes};
pub use speedscope::speedscope;

use crate::analysis::Place;
use crate::model::{Function, Process, Profile, StackId};

/// Stands for the frames of time whose stack could not be read.
pub(crate) const NO_STACK: &str = Place::UNKNOWN;

/// The sites of a stack, outermost first.
fn from_root(profile: &Profile, stack: Option<StackId>) -> impl Iterator<Item = usize> {
    profile.frames(stack).collect::<Vec<_>>().into_iter().rev().map(|site| site as usize)
}

/// `name (file:line)`, for formats that tell frames apart by their labels alone.
fn label(name: &str, function: &Function, line: Option<u32>) -> String {
    match (&function.file, line.or(function.line)) {
        (Some(file), Some(line)) => format!("{name} ({file}:{line})"),
        (Some(file), None) => format!("{name} ({file})"),
        (None, _) => name.to_owned(),
    }
}

fn title(profile: &Profile) -> String {
    if profile.command.is_empty() { "profile".to_owned() } else { profile.command.join(" ") }
}

/// What tells a process from those of other ranks and hosts, as `rank 3 on node7`.
fn placement(process: &Process) -> Option<String> {
    let rank = process.rank?;
    Some(
        process.host.as_ref().map_or_else(|| format!("rank {rank}"), |host| format!("rank {rank} on {host}")),
    )
}
