//! Finds out what keeps a running Python's memory alive, from outside.
//!
//! `objects/` follows references through a [`Source`] and makes a graph. `dominators` says which object alone keeps each
//! other alive, and `places` names them by their paths. Nothing holds still meanwhile, so no word is trusted unchecked.

mod dominators;
mod familiar;
mod graph;
#[cfg(any(test, feature = "made"))]
pub mod made;
mod objects;
mod places;
mod process;
mod slots;
mod source;
mod tables;
mod waiting;
mod watch;

pub use familiar::Familiar;
pub use process::{Error, Limit, Process, family};
pub use source::Source;
use tare_core::model::heap::Reading;
use tare_wire::python::Symbols;
pub use watch::Watch;

/// Why a reading was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    UnknownLayout,
    TooLarge,
    Cancelled,
}

/// Gets the number of objects so far, now and then. It returns whether to go on.
pub type Progress<'a> = &'a mut dyn FnMut(u64) -> bool;

/// Leaves out what only the kernel knows: the moment and the resident memory.
pub fn read(
    source: &mut dyn Source,
    symbols: Symbols,
    most_objects: usize,
    familiar: &mut Familiar,
    progress: Progress,
) -> Result<Reading, Stop> {
    let (graph, untouched_bytes) = objects::read(source, symbols, most_objects, progress)?;
    let dominators = dominators::immediate(&graph.references);
    Ok(Reading { untouched_bytes, ..places::sum_up(&graph, &dominators, familiar) })
}
