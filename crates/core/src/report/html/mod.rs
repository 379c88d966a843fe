//! Pages that are one file and work offline, and script-free fragments for notebook cells.
//!
//! Text, tables and plots are rendered here. The timeline, the flame graph and the tables that follow
//! them are drawn by `script/` from a packed call tree.

mod call_tree;
mod comparison;
mod diff;
mod heap;
mod history;
mod memory;
mod pack;
mod page;
mod plot;
mod profile;
mod requests;
mod scale;
mod suite;
mod switches;
mod timeline;
mod treemap;

pub use comparison::{comparison, comparison_cell};
pub use diff::diff;
pub(super) use heap::heap;
pub use profile::{profile, profile_cell};
pub(super) use scale::scale;
pub use suite::suite;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::comparison::{Batch, Comparison, Comparisons, Kind, Variant};

    #[test]
    fn cells_bring_no_script_no_style_sheet_and_no_markup_from_names() {
        const NAME: &str = "<script>$x$";
        let batches = vec![Batch { round: 0, calls: 1, wall_s: 0.25, cpu_s: 0.25, system_s: 0.0 }];
        let variants = vec![Variant { name: NAME.into(), batches, ..Variant::default() }];
        let comparisons = vec![Comparison { variants, round_ends_s: vec![1.0], ..Comparison::default() }];
        let bench = Comparisons { kind: Kind::Bench, comparisons, ..Comparisons::default() };
        let stacks = crate::import::read(format!("main;{NAME} 3").as_bytes()).unwrap().unwrap();
        for cell in [profile_cell(&crate::analysis::bill(&stacks)), comparison_cell(&bench)] {
            assert!(cell.contains("&#60;script&#62;$x$"), "{cell}");
            assert!(
                ["<script", "<style", "<link", " id=", "NaN"].iter().all(|text| !cell.contains(text)),
                "{cell}"
            );
        }
    }
}
