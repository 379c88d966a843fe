//! A profile's call tree as the columns that `script/tree.js` reads.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::pack::Pack;
use crate::analysis::Origin;
use crate::analysis::lines::{self, USER_LINE};
use crate::analysis::{Place, owners, tree::Preorder};
use crate::model::{Function, Home, Language, Profile, Site, StackId};
use crate::report::safe;
use crate::wording::function_name;

/// Node 0 is the root. The last node, site and function stand for what has no stack.
pub struct CallTree<'a> {
    profile: &'a Profile,
    pub pack: Pack,
    node_of: Vec<u32>,
}

impl<'a> CallTree<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let order = Preorder::of(profile.stacks.iter().map(|stack| stack.0)).rows;
        let mut node_of = vec![0; order.len()];
        let (mut path, mut climbs) = (Vec::new(), vec![0]);
        for (node, &id) in (1..).zip(&order) {
            node_of[id] = node;
            let caller = profile.stacks[id].0;
            let climb = path.iter().rev().take_while(|&&above| Some(above) != caller).count();
            path.truncate(path.len() - climb);
            path.push(id as StackId);
            climbs.push(climb as u64);
        }
        climbs.push(path.len() as u64);
        let sites = order.iter().map(|&id| profile.stacks[id].1.into());
        let mut pack = Pack::default();
        pack.column("node.climb", climbs);
        pack.column("node.site", [0].into_iter().chain(sites).chain([profile.sites.len() as u64]));
        // Whether a node's own site pays for it. If not, that which pays for its caller does.
        let owners = owners::of_stacks(profile, USER_LINE);
        let pays = order.iter().map(|&id| owners[id].callee.is_none().into());
        pack.column("node.pays", [1].into_iter().chain(pays).chain([1]));
        Self { profile, pack, node_of }
    }

    /// Adds a table whose rows each have a stack and an owner, such as a thread. Returns the rows' new order.
    pub fn table<T>(
        &mut self,
        name: &str,
        rows: &[T],
        key: impl Fn(&T) -> (Option<StackId>, u32),
    ) -> Vec<usize> {
        let node = |stack: Option<StackId>| {
            stack.map_or(self.node_of.len() as u32 + 1, |id| self.node_of[id as usize])
        };
        let mut rows: Vec<_> =
            rows.iter().zip(0..).map(|(row, id)| (node(key(row).0), key(row).1, id)).collect();
        rows.sort_by_key(|&(node, owner, ..)| (node, owner));
        let previous = [0].into_iter().chain(rows.iter().map(|row| row.0));
        self.pack.column(
            format!("{name}.steps"),
            rows.iter().zip(previous).map(|(row, last)| (row.0 - last).into()),
        );
        self.pack.column(format!("{name}.owners"), rows.iter().map(|row| row.1.into()));
        rows.iter().map(|row| row.2).collect()
    }

    /// Adds the functions and sites to `header`, and packs it all.
    pub fn finish(self, mut header: Value) -> String {
        let Self { profile, mut pack, .. } = self;
        let unknown = Function { name: Place::UNKNOWN.to_owned(), home: Home::Marker, ..Function::default() };
        let nowhere = Site { function: profile.functions.len() as u32, ..Site::default() };
        let functions = || profile.functions.iter().chain([&unknown]);
        let sites = || profile.sites.iter().chain([&nowhere]);
        let function_of = |site: &Site| profile.functions.get(site.function as usize).unwrap_or(&unknown);
        // In these columns zero means missing, so counts and indices are one higher.
        let plus_one = |value: Option<u64>| value.map_or(0, |value| value.saturating_add(1));

        let (mut files, mut indices) = (Vec::new(), FxHashMap::default());
        let file_index = |function: &Function| {
            let (file, cell) = (function.file.as_deref()?, function.cell);
            Some(*indices.entry((file.to_owned(), cell)).or_insert_with(|| {
                let location =
                    Place { file: Some(file), cell, ..Place::default() }.location().unwrap_or_default();
                files.push(json!([
                    safe::terminal(file),
                    safe::terminal(&location),
                    source_runs(profile, file)
                ]));
                files.len() as u64 - 1
            }))
        };
        pack.column("function.file", functions().map(file_index).map(plus_one));
        pack.column("function.line", functions().map(|f| f.line.unwrap_or(0).into()));
        pack.column("function.calls", functions().map(|f| plus_one(f.calls)));
        pack.column("function.kind", functions().map(kind));
        pack.column("function.yours", functions().map(|f| f.is_yours().into()));
        pack.column("site.function", sites().map(|site| site.function.into()));
        pack.column("site.line", sites().map(|site| site.line.unwrap_or(0).into()));
        pack.column("site.calls", sites().map(|site| plus_one(site.calls)));
        let mut firsts = FxHashMap::default();
        let back = |site| u64::from(site - *firsts.entry(lines::key(profile, site)).or_insert(site));
        // How far back the first site of the same source line is.
        pack.column("site.first", (0..profile.sites.len() as u32).map(back).chain([0]));
        header["files"] = json!(files);
        header["names"] = functions().map(|function| brief_name(&function.name)).collect();
        let full = |function: &Function| {
            let name = safe::terminal(&function.name).into_owned();
            (name != brief_name(&function.name)).then_some(name)
        };
        header["fullNames"] = functions().map(full).collect();
        header["code"] =
            json!(sites().map(|site| code(profile, function_of(site), site)).collect::<Vec<_>>());
        pack.finish(header)
    }
}

/// A long C++ or Rust name loses its type arguments. Others stay whole, since a page has the room.
pub fn brief_name(name: &str) -> String {
    let brief = if name.contains("::") { function_name(name, 100) } else { name.to_owned() };
    safe::terminal(&brief).into_owned()
}

fn kind(function: &Function) -> u64 {
    match (function.origin(), function.language) {
        (Origin::Marker, _) => 2,
        (_, Language::Python) => 0,
        (_, Language::Native) => 1,
    }
}

/// The text that the profile has of a file, as runs of consecutive lines. Each run comes with its first number.
fn source_runs(profile: &Profile, file: &str) -> Vec<(u32, Vec<String>)> {
    let lines = Vec::from_iter(profile.sources.get(file).into_iter().flatten());
    let runs = lines.chunk_by(|line, next| *line.0 == next.0 - 1);
    runs.map(|run| (*run[0].0, run.iter().map(|line| source_text(line.1.trim_end())).collect())).collect()
}

/// Tabs lay code out, so they are not spelled out as other control characters are.
fn source_text(text: &str) -> String {
    safe::terminal(&text.replace('\t', "    ")).into_owned()
}

/// A site's source line in three parts, of which the middle one is the expression.
fn code(profile: &Profile, function: &Function, site: &Site) -> Option<[String; 3]> {
    let line = || Some(profile.sources.get(function.file.as_ref()?)?.get(&site.line?)?.as_str());
    let marked = || {
        let (line, span) = (line()?, site.span?);
        if line.contains(crate::secrets::MASK) {
            // The columns are those of the line as it was written.
            let inside = site.expression.as_deref()?;
            return line.split_once(inside).map(|(before, after)| [before, inside, after]);
        }
        let (before, rest) = line.split_at_checked(span.column as usize)?;
        if Some(span.end_line) != site.line {
            return Some([before, site.expression.as_deref().unwrap_or(rest), ""]);
        }
        let (inside, after) = rest.split_at_checked(span.end_column.checked_sub(span.column)? as usize)?;
        Some([before, inside, after])
    };
    let whole = || Some(["", site.expression.as_deref().or_else(line)?.trim(), ""]);
    let [before, inside, after] = marked().or_else(whole)?;
    Some([before.trim_start(), inside, after.trim_end()].map(source_text))
}
