//! Which source lines stand for a function: for the recorder to save, and for reports to show.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::tree::{self, Tree};
use super::{Measure, Origin, lines, owners, tables};
use crate::model::{Cost, Function, FunctionId, Home, Language, Profile};

/// Of a longer function, as of a module's body, only the lines around the hot ones stand for it.
const MOST_LINES: u32 = 200;
const AROUND: u32 = 4;
/// The shares that make a function or a line hot: one in so many. Less of a library is worth keeping than of the program.
const OWN_PARTS: u64 = 100;
const LIBRARY_PARTS: u64 = 10;

/// A function, and the lines that were sampled in it. Of a library's, only the hot ones.
pub struct Hot {
    pub function: FunctionId,
    pub lines: BTreeSet<u32>,
}

/// The functions whose text a profile should hold.
pub fn hot(profile: &Profile) -> Vec<Hot> {
    let tree = Tree::of(profile);
    let is_hot = |cost: &Cost, parts: u64| {
        [Measure::Cpu, Measure::Wait, Measure::Memory].into_iter().any(|measure| {
            // Most programs wait for a moment somewhere.
            let whole = if measure == Measure::Wait { Measure::Wall } else { measure };
            measure.of(profile, cost) > whole.of(profile, &tree.all) / parts
        })
    };
    let mut functions = FxHashMap::<FunctionId, BTreeSet<u32>>::default();
    let is_program = |function: &Function| function.home == Home::Program;
    let own = tables::functions(profile, &tree).into_iter().filter(|row| is_hot(&row.total, OWN_PARTS));
    let own: BTreeSet<_> =
        own.map(|row| row.id).filter(|&id| is_program(&profile.functions[id as usize])).collect();
    let totals = by_line(profile, &tree);
    for site in profile.sites.iter().filter(|site| own.contains(&site.function)) {
        let function = &profile.functions[site.function as usize];
        let total = function.file.as_deref().zip(site.line).and_then(|line| totals.get(&line));
        let is_kept =
            !function.name.ends_with("<module>") || total.is_some_and(|total| is_hot(total, OWN_PARTS));
        functions.entry(site.function).or_default().extend(site.line.filter(|_| is_kept));
    }
    let mut paid = FxHashMap::<(FunctionId, u32), Cost>::default();
    for row in owners::paid(profile, &tree, owners::ANY_LINE) {
        let site = row.site.map(|site| &profile.sites[site as usize]);
        let line = site.and_then(|site| Some((site.function, site.line?)));
        line.into_iter().for_each(|line| *paid.entry(line).or_default() += &row.cost);
    }
    for ((id, line), cost) in paid {
        let function = &profile.functions[id as usize];
        if !is_program(function) && function.origin() == Origin::User && is_hot(&cost, LIBRARY_PARTS) {
            functions.entry(id).or_default().insert(line);
        }
    }
    functions.into_iter().map(|(function, lines)| Hot { function, lines }).collect()
}

impl Hot {
    /// `text` gives the lines of the function's file.
    pub fn passages(
        &self,
        profile: &Profile,
        text: impl Fn(u32) -> Option<String>,
    ) -> Vec<RangeInclusive<u32>> {
        let function = &profile.functions[self.function as usize];
        let whole = extent(function, &self.lines, text).filter(|_| function.home == Home::Program);
        whole.map_or_else(|| self.lines.iter().map(|&line| around(line)).collect(), |whole| vec![whole])
    }
}

pub fn around(line: u32) -> RangeInclusive<u32> {
    line.saturating_sub(AROUND).max(1)..=line.saturating_add(AROUND)
}

/// A function from its head to its end, which are found by their indentation. `lines` lie in it.
pub fn extent(
    function: &Function,
    lines: &BTreeSet<u32>,
    text: impl Fn(u32) -> Option<String>,
) -> Option<RangeInclusive<u32>> {
    let (&first, &last) = lines.first().zip(lines.last())?;
    let indent = |text: &str| text.len() - text.trim_start().len();
    let start = match function.language {
        Language::Python => function.line.filter(|_| !function.name.ends_with('>'))?,
        Language::Native => {
            let (name, body) = (bare_name(&function.name), indent(&text(first)?));
            let mut above =
                (1..=first).rev().take(MOST_LINES as usize).map_while(|line| Some((line, text(line)?)));
            above.find(|(line, text)| (*line == first || indent(text) < body) && names(text, name))?.0
        }
    };
    let (head, mut end) = (indent(&text(start)?), last);
    let below = (last.saturating_add(1)..=start.saturating_add(MOST_LINES))
        .map_while(|line| Some((line, text(line)?)));
    let is_closed = |text: &str| {
        function.language == Language::Native && indent(text) <= head && text.trim_end().ends_with('}')
    };
    let is_over = text(last).is_some_and(|text| is_closed(&text));
    for (line, text) in below.filter(|(_, text)| !is_over && !text.trim().is_empty()) {
        let is_outside = indent(&text) <= head && !text.trim_start().starts_with([')', '{', '#']);
        match function.language {
            Language::Python if is_outside => break,
            Language::Python if indent(&text) <= head && text.trim_start().starts_with('#') => {}
            _ => end = line,
        }
        if is_closed(&text) {
            break;
        }
    }
    (start <= first && end - start < MOST_LINES).then_some(start..=end)
}

/// `put` of `shop::Store<int>::put(int)`.
fn bare_name(name: &str) -> &str {
    let bare = name.split_once('(').map_or(name, |(bare, _)| bare);
    let last = bare.rsplit([':', '.']).find(|part| !part.is_empty() && !part.starts_with('{'));
    last.and_then(|part| part.split('<').next()).unwrap_or(name)
}

/// Whether a line may be the head of a native function with this name.
fn names(text: &str, name: &str) -> bool {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    !name.is_empty()
        && text.match_indices(name).any(|(at, _)| {
            !text[..at].ends_with(is_word) && text[at + name.len()..].trim_start().starts_with(['(', '<'])
        })
}

/// The cost of each source line with all that it called. Recursion counts once.
pub fn by_line<'a>(profile: &'a Profile, tree: &Tree) -> FxHashMap<(&'a str, u32), Cost> {
    let mut firsts = FxHashMap::default();
    let firsts: Vec<u32> = (0..profile.sites.len() as u32)
        .map(|site| *firsts.entry(lines::key(profile, site)).or_insert(site))
        .collect();
    let outermost = tree::outermost(profile, profile.sites.len(), |site| firsts[site as usize]);
    let mut costs = vec![Cost::default(); profile.sites.len()];
    for (id, stack) in profile.stacks.iter().enumerate().filter(|&(id, _)| outermost[id]) {
        costs[firsts[stack.1 as usize] as usize] += &tree.total[id];
    }
    let costs = (0..).zip(costs).filter(|(_, cost)| !cost.is_zero());
    costs.filter_map(|(site, cost)| Some((lines::key(profile, site).ok()?, cost))).collect()
}

/// The lines to show of a function: all that the profile has of it, or else its sampled lines with their neighbours.
pub fn shown(profile: &Profile, id: FunctionId) -> BTreeSet<u32> {
    let function = &profile.functions[id as usize];
    let known = function.file.as_ref().and_then(|file| profile.sources.get(file));
    let text = |line| known?.get(&line).cloned();
    let lines: BTreeSet<u32> =
        profile.sites.iter().filter(|site| site.function == id).filter_map(|site| site.line).collect();
    let near = match extent(function, &lines, text) {
        Some(whole) => vec![whole],
        None => lines.iter().map(|&line| around(line)).collect(),
    };
    let is_own =
        |line: &u32| function.line.is_none_or(|first| first <= *line) || function.name.ends_with('>');
    near.into_iter().flatten().filter(|line| is_own(line) && text(*line).is_some()).chain(lines).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` marks the sampled lines.
    fn extent_of(name: &str, line: Option<u32>, source: &str) -> Option<RangeInclusive<u32>> {
        let language = if line.is_some() { Language::Python } else { Language::Native };
        let function = Function { name: name.into(), line, language, ..Function::default() };
        let sampled =
            (1..).zip(source.lines()).filter(|line| line.1.contains('@')).map(|line| line.0).collect();
        extent(&function, &sampled, |line| {
            source.lines().nth(line as usize - 1).map(|text| text.replace('@', ""))
        })
    }

    #[test]
    fn a_python_function_ends_where_its_indentation_does() {
        let source = "class A:\n def f(\n  a,\n ):\n  b()@\n\n# off\n  c()\n\n # next\n def g(): pass\n";
        assert_eq!(extent_of("A.f", Some(2), source), Some(2..=8));
        assert_eq!(extent_of("f", Some(1), "def f(): g()@\nf()\n"), Some(1..=1));
        assert_eq!(extent_of("<module>", Some(1), "a()@\n"), None);
    }

    #[test]
    fn a_native_function_runs_from_its_name_to_its_brace() {
        let c = "int blur2(int);\nint\nblur(int n)\n{\n  blur(n - 1);\n  x();@\nout:\n  y();\n}\nint z;\n";
        assert_eq!(extent_of("image::blur(std::size_t)", None, c), Some(3..=9));
        let rust = "impl A {\n  fn run<T>() {\n    x();@\n  }@\n  fn next() {\n  }\n}\n";
        assert_eq!(extent_of("app::A::run::{{closure}}", None, rust), Some(2..=4));
        assert_eq!(extent_of("f", None, "int f() { return 1; }@\nint g() {\n}\n"), Some(1..=1));
        assert_eq!(extent_of("other", None, rust), None);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_extent_has_every_sampled_line(source in "(f\\(|[ \n{}#é@)]){0,40}", line in proptest::option::of(1..4u32)) {
            let found = extent_of("f", line, &source);
            let mut sampled = (1..).zip(source.lines()).filter(|line| line.1.contains('@'));
            proptest::prop_assert!(found.is_none_or(|found| sampled.all(|line| found.contains(&line.0))));
        }
    }
}
