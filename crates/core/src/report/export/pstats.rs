//! pstats: a marshalled dict from `(file, line, name)` to calls, times and callers.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::NO_STACK;
use crate::analysis::tree::{self, Preorder};
use crate::model::{Cost, Metric, Note, Profile, SiteId};
use crate::report::safe;

/// The entry above all threads and processes, since snakeviz shows a single root.
pub(crate) const PSTATS_ROOT: &str = "<all threads>";
/// Its name in a file that has no call counts.
pub(crate) const PSTATS_ROOT_SAMPLED: &str = "<all threads; calls are sample counts>";

type Key = (String, u32, String);

#[derive(Default)]
struct Figures {
    own: Cost,
    total: Cost,
    /// The end of the last subtree that `total` has, so that recursion counts once.
    counted_until: usize,
}

#[derive(Default)]
struct Entry {
    calls: Option<u64>,
    figures: Figures,
    callers: BTreeMap<usize, (Figures, BTreeSet<SiteId>)>,
}

/// What the reader of [`pstats`] must know, since the format has no place for it.
pub fn pstats_notes(profile: &Profile) -> Vec<Note> {
    let mut notes = Vec::new();
    let counted = profile.functions.iter().filter(|function| function.calls.is_some()).count();
    if counted < profile.functions.len() {
        let message = if counted == 0 {
            "Calls were not counted, so sample counts stand in for calls in the pstats file. Record with \
             `--calls` for exact counts."
        } else {
            "Sample counts stand in for calls in the pstats file where a function was not counted, as in \
             native code. Use `--format json` to see which counts are exact."
        };
        notes.push(Note::new("samples_as_calls", message));
    }
    if !profile.measured.has(Metric::Cpu) {
        let message =
            "The profile has no times, so each sample is written as one second. Read only the shares.";
        notes.push(Note::new("samples_as_seconds", message));
    }
    notes
}

pub fn pstats(profile: &Profile) -> Vec<u8> {
    const ROOT: usize = 0;
    let counted = profile.functions.iter().any(|function| function.calls.is_some());
    let builtin = |name: &str| ("~".to_owned(), 0, name.to_owned());
    let mut keys = vec![builtin(if counted { PSTATS_ROOT } else { PSTATS_ROOT_SAMPLED })];
    let mut entries = vec![Entry { calls: Some(1), ..Entry::default() }];
    let mut indices: FxHashMap<Key, usize> = FxHashMap::default();
    let mut entry_for = |key: Key, calls: Option<u64>| {
        let index = *indices.entry(key).or_insert_with_key(|key| {
            keys.push(key.clone());
            entries.push(Entry::default());
            keys.len() - 1
        });
        let known = entries[index].calls;
        entries[index].calls = calls.map(|calls| calls.saturating_add(known.unwrap_or(0))).or(known);
        index
    };
    let no_stack = entry_for(builtin(NO_STACK), None);
    let of_function: Vec<_> = (profile.functions.iter())
        .map(|f| {
            let file = f.file.as_deref().map_or("~".into(), safe::terminal).into_owned();
            entry_for((file, f.line.unwrap_or(0), safe::terminal(&f.name).into()), f.calls)
        })
        .collect();

    // The call tree gets two more nodes: first the root, and last one for time without a stack.
    let callers = profile.stacks.iter().map(|stack| Some(stack.0.map_or(0, |caller| caller + 1)));
    let parents: Vec<_> = [None].into_iter().chain(callers).chain([Some(0)]).collect();
    let site_of = |node: usize| Some(profile.stacks.get(node.checked_sub(1)?)?.1);
    let entry_of = |node: usize| match site_of(node) {
        Some(site) => of_function[profile.function_id(site) as usize],
        None if node == 0 => ROOT,
        None => no_stack,
    };
    let mut own = vec![Cost::default(); parents.len()];
    for activity in &profile.activities {
        own[activity.stack.map_or(parents.len() - 1, |id| id as usize + 1)] += &activity.cost;
    }
    let total = tree::with_descendants(parents.iter().copied(), own.clone());
    let order = Preorder::of(parents.iter().copied());
    for (position, &node) in order.rows.iter().enumerate().filter(|&(_, &node)| total[node].size(profile) > 0)
    {
        let add = |figures: &mut Figures| {
            figures.own += &own[node];
            if position >= figures.counted_until {
                figures.total += &total[node];
                figures.counted_until = position + order.sizes[node];
            }
        };
        let entry = &mut entries[entry_of(node)];
        add(&mut entry.figures);
        if let Some(parent) = parents[node] {
            let (edge, sites) = entry.callers.entry(entry_of(parent as usize)).or_default();
            add(edge);
            sites.extend(site_of(parent as usize));
        }
    }
    write(profile, &keys, &entries)
}

impl Figures {
    /// At least one, since viewers divide by it.
    fn stand_in(&self) -> u64 {
        self.total[Metric::Samples].max(1)
    }
}

fn write(profile: &Profile, keys: &[Key], entries: &[Entry]) -> Vec<u8> {
    let mut out = Marshal { bytes: vec![b'{'], profile };
    for (key, entry) in keys.iter().zip(entries) {
        if entry.figures.total.size(profile) == 0 && entry.calls.unwrap_or(0) == 0 {
            continue;
        }
        out.key(key);
        out.row(5, entry.calls.unwrap_or(entry.figures.stand_in()), &entry.figures);
        out.bytes.push(b'{');
        for (&caller, (edge, sites)) in &entry.callers {
            let at_sites = sites.iter().filter_map(|&site| profile.sites[site as usize].calls);
            let calls = entry.calls.map(|all| match at_sites.reduce(u64::saturating_add) {
                _ if entry.callers.len() == 1 => all,
                calls => calls.unwrap_or(edge.stand_in()).min(all),
            });
            out.key(&keys[caller]);
            out.row(4, calls.unwrap_or(edge.stand_in()), edge);
        }
        out.bytes.push(b'0');
    }
    out.bytes.push(b'0');
    out.bytes
}

struct Marshal<'a> {
    bytes: Vec<u8>,
    profile: &'a Profile,
}

impl Marshal<'_> {
    fn key(&mut self, (file, line, name): &Key) {
        self.bytes.extend([b')', 3]);
        self.text(file);
        self.integer((*line).into());
        self.text(name);
    }

    /// Opens a tuple with its first four fields. tare does not tell primitive calls from recursive ones.
    fn row(&mut self, fields: u8, calls: u64, figures: &Figures) {
        self.bytes.extend([b')', fields]);
        self.integer(calls);
        self.integer(calls);
        let per_second = if self.profile.measured.has(Metric::Cpu) { 1e9 } else { 1.0 };
        for cost in [&figures.own, &figures.total] {
            self.bytes.push(b'g');
            self.bytes.extend((cost.size(self.profile) as f64 / per_second).to_le_bytes());
        }
    }

    fn text(&mut self, text: &str) {
        self.bytes.push(b'u');
        self.bytes.extend((text.len() as u32).to_le_bytes());
        self.bytes.extend(text.bytes());
    }

    fn integer(&mut self, value: u64) {
        if let Ok(small) = i32::try_from(value) {
            self.bytes.push(b'i');
            self.bytes.extend(small.to_le_bytes());
        } else {
            let digits = (value.ilog2() + 1).div_ceil(15);
            self.bytes.push(b'l');
            self.bytes.extend(digits.to_le_bytes());
            self.bytes.extend(
                (0..digits).flat_map(|digit| ((value >> (15 * digit)) as u16 & 0x7fff).to_le_bytes()),
            );
        }
    }
}
