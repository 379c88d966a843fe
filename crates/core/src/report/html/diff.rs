//! The page of a diff.

use rustc_hash::FxHashMap;
use serde_json::json;

use super::call_tree::{CallTree, brief_name};
use super::page::{self, Block, Explorer};
use crate::analysis::diff::{Diff, Side, Unit, matching_functions};
use crate::analysis::tree::{Cost, inherit};
use crate::analysis::{Place, bill};
use crate::model::{Function, Profile, ProfileBuilder, Site, StackId};
use crate::report::outline::{Room, brief_command, diff_sections};
use crate::report::{Layout, safe};
use crate::wording::units::{count, seconds};

/// A stack of the joined tree, with its old and its new amount.
type Row = (Option<StackId>, [u64; 2]);

/// A differential flame graph of the two profiles, and the table of the changes between them.
pub fn diff(diff: &Diff, old: &Profile, new: &Profile, layout: Layout) -> String {
    // The script takes whole numbers: nanoseconds, samples, or billionths of the whole.
    let (unit, scale) = match diff.unit {
        Unit::Seconds => ("nanoseconds", 1e9),
        Unit::Samples => ("sample", 1.0),
        Unit::Share => ("billionths", 1e9),
    };
    let (joined, rows) = join([&bill(old), &bill(new)], diff.unit);
    let mut tree = CallTree::new(&joined);
    let (order, labels) = (tree.table("samples", &rows, |row| (row.0, 0)), ["old", "new"]);
    for (side, label) in labels.into_iter().enumerate() {
        tree.pack.column(label, order.iter().map(|&row| rows[row].1[side]));
    }
    let changes = diff.changes.iter().map(|change| {
        let location = Place { line: None, ..change.place() }.location();
        let [file, location, expression, was] =
            [&change.file, &location, &change.expression, &change.old_expression]
                .map(|text| text.as_deref().map(safe::terminal));
        let [old, new] = [change.old, change.new].map(|amount| (amount * scale).round() as u64);
        json!([
            brief_name(&change.function),
            file,
            location,
            change.line,
            expression,
            was,
            old,
            new,
            change.significant
        ])
    });
    let data = tree.finish(json!({
        "metrics": labels.map(|label| json!({ "label": label, "table": "samples", "unit": unit })),
        "measure": match diff.unit {
            Unit::Seconds if !diff.old.is_imported && !diff.new.is_imported => "CPU time",
            _ => "",
        },
        "changes": changes.collect::<Vec<_>>(),
    }));

    let mut blocks = Vec::new();
    for section in diff_sections(diff, Room::PAGE.with(layout)) {
        if blocks.is_empty() {
            blocks.extend([Block::Verdict(section.title), Block::Facts(facts(diff))]);
            blocks.extend(diff.warnings.iter().cloned().map(Block::Warning));
        } else {
            blocks.push(Block::Heading(section.title));
        }
        blocks.extend(section.blocks.into_iter().map(Block::from));
    }
    blocks.push(Block::Explorer(Explorer::Diff));
    let name = |side: &Side, otherwise: &str| {
        brief_command(&side.command, Room::PAGE.width).unwrap_or_else(|| otherwise.to_owned())
    };
    page::page(&format!("{} → {}", name(&diff.old, "old"), name(&diff.new, "new")), &blocks, Some(data))
}

fn facts(diff: &Diff) -> Vec<(&'static str, String)> {
    let facts = [
        ("old", diff.old.clock.clone()),
        ("new", diff.new.clock.clone()),
        ("old wall", diff.old.wall_s.map(seconds)),
        ("new wall", diff.new.wall_s.map(seconds)),
        ("old samples", diff.old.samples.map(count)),
        ("new samples", diff.new.samples.map(count)),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// One tree of functions for both profiles. Functions are named and placed as in the new one.
fn join(profiles: [&Profile; 2], unit: Unit) -> (Profile, Vec<Row>) {
    let ids = matching_functions(profiles[0], profiles[1]);
    let (mut builder, mut sites, mut rows) = (ProfileBuilder::default(), FxHashMap::default(), Vec::new());
    for side in [1, 0] {
        let profile = profiles[side];
        let stacks = inherit(profile, |caller, _, site| {
            let id = ids[side][profile.function_id(site) as usize];
            let site = *sites.entry(id).or_insert_with(|| {
                let function =
                    builder.function(Function { calls: None, ..profile.function_of(site).clone() });
                builder.site(Site { function, ..Site::default() })
            });
            builder.push(caller, site)
        });
        let size = |cost: &Cost| cost.size(profile) as f64;
        let whole: f64 = profile.activities.iter().map(|activity| size(&activity.cost)).sum();
        let scale = if unit == Unit::Share { 1e9 / whole } else { 1.0 };
        for activity in &profile.activities {
            let mut amounts = [0; 2];
            amounts[side] = (size(&activity.cost) * scale).round() as u64;
            rows.push((activity.stack.map(|stack| stacks[stack as usize]), amounts));
        }
    }
    (builder.finish(), rows)
}
