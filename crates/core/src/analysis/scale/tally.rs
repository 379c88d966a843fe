//! Adds each run's profile to the lines of a [`Scale`].

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::diff::NOT_SAMPLED;
use crate::analysis::imports::is_importer;
use crate::analysis::tree::{self, Tree};
use crate::analysis::{Origin, Place, billing, owners};
use crate::model::scale::{Extent, Layer, Line, MemoryRun, Portion, Run, Scale, Spot};
use crate::model::{Function, Home, INTERPRETER, Language, Metric, Profile, SiteId, StackId};

/// What is the same code in every run: a file and a line, or without a line a function and its file.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    file: Option<String>,
    line: Option<u32>,
    name: Option<String>,
}

impl Key {
    fn of(spot: &Spot, extent: Extent) -> Self {
        let name = match extent {
            Extent::Expression => spot.expression.clone(),
            Extent::Line if spot.line.is_some() => None,
            Extent::Line | Extent::Function => Some(spot.function.clone()),
        };
        Self { file: spot.file.clone(), line: spot.line, name }
    }
}

pub struct Tally {
    pub scale: Scale,
    /// Each value as the command gets it.
    texts: Vec<String>,
    lines: FxHashMap<Key, usize>,
    portions: FxHashMap<(usize, Extent, Key), usize>,
    /// The CPU time over which each portion's depth is the mean.
    weights: FxHashMap<(usize, usize), f64>,
}

impl Tally {
    /// `scale` has no runs yet.
    pub fn new(scale: Scale, texts: Vec<String>) -> Self {
        let (lines, portions, weights) = Default::default();
        Self { scale, texts, lines, portions, weights }
    }

    /// Of `run`, the profile fills in what only it knows.
    pub fn add_times(&mut self, run: Run, profile: &Profile) {
        // Which calls are rare depends on the value, so leaving them out would bend their growth.
        let billed = billing::with_rare_calls(profile);
        let (tree, owners) = (Tree::of(&billed), owners::of_stacks(&billed, owners::USER_LINE));
        let number = self.scale.runs.len();
        let mut known = FxHashMap::default();
        for (stack, cost) in (0..).zip(&tree.own).filter(|(_, cost)| cost[Metric::Cpu] > 0) {
            let (site, cpu_ns) = (owners[stack as usize].site, cost[Metric::Cpu]);
            let line = self.line(whole_line(&billed, site), run.value);
            *self.scale.lines[line].cpu_ns.entry(number).or_default() += cpu_ns;

            let callers = billed.callers(Some(stack)).take_while(|&id| owners[id as usize].callee.is_some());
            let below: Vec<SiteId> = callers.map(|id: StackId| billed.stacks[id as usize].1).collect();
            let is_import = below.iter().any(|&site| is_importer(billed.function_of(site)));
            if is_import || billed.function_of(site).name == INTERPRETER {
                self.scale.lines[line].start_up_ns += cpu_ns;
                continue;
            }
            let frames = below.iter().zip((1..=below.len()).rev());
            let frames = frames
                .flat_map(|(&site, depth)| [Extent::Function, Extent::Line].map(|it| (site, it, depth)));
            // Recursion counts once, at its deepest.
            let mut counted = FxHashSet::default();
            for (site, extent, depth) in frames.chain([(site, Extent::Expression, 0)]) {
                let portion = *known
                    .entry((line, site, extent))
                    .or_insert_with(|| self.portion(&billed, line, site, extent));
                if let Some(portion) = portion.filter(|&portion| counted.insert(portion)) {
                    self.bill((line, portion), number, cpu_ns, depth);
                }
            }
        }
        let (sampled_s, cpu_s) = (tree.all.cpu_s(), run.cpu_s.max(tree.all.cpu_s()));
        let rest_ns = ((cpu_s - sampled_s) * 1e9) as u64;
        for (heading, cpu_ns) in [(Place::UNKNOWN, tree.stackless[Metric::Cpu]), (NOT_SAMPLED, rest_ns)] {
            if cpu_ns > 0 {
                let line = self.line(Spot { function: heading.to_owned(), ..Spot::default() }, run.value);
                self.scale.lines[line].cpu_ns.insert(number, cpu_ns);
            }
        }
        let queued_s = billed.measured.has(Metric::Queued).then(|| tree::seconds(tree.all[Metric::Queued]));
        self.scale.runs.push(Run { cpu_s, queued_s, samples: tree.all[Metric::Samples], sampled_s, ..run });
    }

    /// Says whether the profile has the lines' parts of the peak.
    pub fn add_peaks(&mut self, value: usize, profile: &Profile) -> bool {
        if !profile.measured.has(Metric::PeakResident) {
            return false;
        }
        let billed = billing::with_rare_calls(profile);
        let (owners, number) = (owners::of_stacks(&billed, owners::USER_LINE), self.scale.memory_runs.len());
        for (owner, cost) in owners.iter().zip(Tree::of(&billed).own) {
            if let bytes @ 1.. = cost[Metric::PeakResident] {
                let line = self.line(whole_line(&billed, owner.site), value);
                *self.scale.lines[line].peak_bytes.entry(number).or_default() += bytes;
            }
        }
        let sample_bytes = profile.holdings.as_ref().map_or(0, |holdings| holdings.sample_bytes);
        self.scale.memory_runs.push(MemoryRun { value, sample_bytes });
        true
    }

    /// A command's heading or a generated file may have the value in its name, as `sort 2000.txt` has. It is then the
    /// same line as one that had another value there, and is shown with the parameter.
    fn line(&mut self, spot: Spot, value: usize) -> usize {
        let key = Key::of(&spot, Extent::Line);
        if let Some(&line) = self.lines.get(&key) {
            return line;
        }
        let general = |text: &String| with_parameter(text, &self.texts[value], &self.scale.parameter);
        let general =
            Spot { function: general(&spot.function), file: spot.file.as_ref().map(general), ..spot.clone() };
        let lines = &mut self.scale.lines;
        let line = *self.lines.entry(Key::of(&general, Extent::Line)).or_insert(lines.len());
        match lines.get_mut(line) {
            Some(known) => known.spot = general,
            None => lines.push(Line { spot, ..Line::default() }),
        }
        self.lines.insert(key, line);
        line
    }

    /// Nothing for code that would say no more than its caller.
    fn portion(&mut self, profile: &Profile, line: usize, site: SiteId, extent: Extent) -> Option<usize> {
        let function = profile.function_of(site);
        let (layer, whole) = (layer(function)?, whole_line(profile, site));
        let spot = match extent {
            Extent::Expression => {
                Spot { expression: Some(profile.sites[site as usize].expression.clone()?), ..whole }
            }
            Extent::Function => Spot { line: function.line, expression: None, ..whole },
            Extent::Line => Some(whole).filter(|spot| spot.line.is_some())?,
        };
        let portions = &mut self.scale.lines[line].portions;
        Some(*self.portions.entry((line, extent, Key::of(&spot, extent))).or_insert_with(|| {
            portions.push(Portion { spot, extent, layer, depth: 0.0, cpu_ns: Default::default() });
            portions.len() - 1
        }))
    }

    fn bill(&mut self, at: (usize, usize), run: usize, cpu_ns: u64, depth: usize) {
        let (portion, weight) =
            (&mut self.scale.lines[at.0].portions[at.1], self.weights.entry(at).or_default());
        *portion.cpu_ns.entry(run).or_default() += cpu_ns;
        *weight += cpu_ns as f64;
        portion.depth += (depth as f64 - portion.depth) * cpu_ns as f64 / *weight;
    }
}

fn layer(function: &Function) -> Option<Layer> {
    match (function.origin(), function.language) {
        _ if billing::is_unnamed(function) => None,
        (Origin::User, _) => Some(Layer::Package),
        (Origin::Runtime, Language::Python) => Some(Layer::Runtime),
        (Origin::Runtime, _) if function.is_bare_extension || matches!(function.home, Home::Package(_)) => {
            Some(Layer::Extension)
        }
        _ => None,
    }
}

fn whole_line(profile: &Profile, site: SiteId) -> Spot {
    let place = Place::of(profile, Some(site));
    Spot {
        function: place.function.to_owned(),
        file: place.file.map(str::to_owned),
        line: place.line,
        expression: place.whole_line(profile).or(place.expression).map(str::to_owned),
        language: place.language,
    }
}

/// Puts `{parameter}` where the value stands as a number of its own.
pub(super) fn with_parameter(text: &str, value: &str, parameter: &str) -> String {
    let (mut general, mut end) = (String::new(), 0);
    let is_digit = |c: char| c.is_ascii_digit();
    for (at, _) in text.match_indices(value) {
        if !text[..at].ends_with(is_digit) && !text[at + value.len()..].starts_with(is_digit) {
            general.extend([&text[end..at], "{", parameter, "}"]);
            end = at + value.len();
        }
    }
    general + &text[end..]
}
