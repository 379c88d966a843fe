//! What a row says of the code below its line.

use super::Inside;
use crate::analysis::billing::is_unnamed;
use crate::analysis::imports::{is_importer, module_name};
use crate::analysis::{Origin, Place, Summary, inside};
use crate::model::{FunctionId, Home, Language};
use crate::wording::function_name;
use crate::wording::units::percent;

/// With a smaller share, how a place is reached is not worth a line.
const LEADING: f64 = 0.15;
const NAME_COLUMNS: usize = 48;

/// `→ pandas DataFrame.apply`. A library's line needs no word of which library it calls, and an import none at all.
fn callee(summary: &Summary, id: FunctionId, is_inside: bool) -> Option<String> {
    let function = Some(&summary.profile.functions[id as usize]).filter(|function| !is_importer(function))?;
    let name = function_name(&function.name, NAME_COLUMNS);
    let package = function.file.as_deref().and_then(Home::package_of).unwrap_or(function.home.clone());
    Some(match &package {
        Home::Package(package) if is_unnamed(function) => format!("→ {}", package.trim_start_matches('_')),
        Home::Package(package) if !is_inside && function.origin() == Origin::User && !name.contains("::") => {
            format!("→ {package} {name}")
        }
        _ => format!("→ {name}"),
    })
}

/// The callee, and the leaf below it where that says more. Before a leaf, a call that the line shows is left out.
pub fn arrows(
    summary: &Summary,
    place: Place,
    [called, leaf]: [Option<FunctionId>; 2],
    is_inside: bool,
) -> Option<String> {
    let function = |id: FunctionId| &summary.profile.functions[id as usize];
    // Under Python, a package's function says more than a built-in that it ends in.
    let leads_on = |id| {
        place.language == Language::Native
            || function(id).home == Home::Standard && !is_importer(function(id))
    };
    let leaf = leaf.filter(|&leaf| called.is_none_or(|id| id != leaf && leads_on(id)));
    let is_shown = |&id: &FunctionId| {
        let bare = function_name(&function(id).name, NAME_COLUMNS);
        let bare =
            bare.split(['(', '<']).next().and_then(|name| name.rsplit([':', '.']).next()).unwrap_or_default();
        let mut words = place
            .expression
            .unwrap_or_default()
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        leaf.is_some() && !bare.is_empty() && words.any(|word| word == bare)
    };
    let names = called
        .filter(|id| !is_shown(id))
        .into_iter()
        .chain(leaf)
        .filter_map(|id| callee(summary, id, is_inside));
    names.reduce(|first, next| format!("{first} {next}"))
}

pub fn inside<'a>(summary: &Summary<'a>, inside: &inside::Inside, share: f64) -> Inside<'a> {
    let (profile, place) = (summary.profile, inside.place(summary.profile));
    let callers = inside.callers.iter().map(|&id| &profile.functions[id as usize]);
    let callers = callers.map(|function| module_name(function).unwrap_or_else(|| function.name.clone()));
    Inside {
        share: percent(share),
        place,
        module: inside.module(profile),
        callee: arrows(summary, place, [inside.callee, inside.leaf], true),
        is_leading: share >= LEADING,
        callers: callers.collect(),
        figures: Vec::new(),
    }
}
