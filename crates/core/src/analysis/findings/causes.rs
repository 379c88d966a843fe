//! Findings that the sampled stacks show by themselves: imports, the collector, deep copies and regular expressions.

use super::{Finding, gain, pauses};
use crate::analysis::Summary;
use crate::analysis::imports::is_importer;
use crate::analysis::libraries::Kind;
use crate::analysis::lines::Line;
use crate::analysis::place::name;
use crate::analysis::tree::{self, seconds as to_seconds};
use crate::model::{
    Cost, Function, GARBAGE_COLLECTION, Home, Language, Metric, Profile, SiteId, Stack, StackId,
};
use crate::wording::units::{count, percent, seconds};

/// A match that takes this long is more than a look at a line of text.
const SLOW_MATCH_S: f64 = 0.01;
/// So many of a library's lines are named, if each has this part.
const MOST_PLACES: usize = 3;
const NAMED_PART: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    None,
    Import,
    Collection,
    DeepCopy,
    Regex,
}

/// For each stack, what it does on behalf of its line of the user's.
pub fn of_stacks(profile: &Profile) -> Vec<Cause> {
    let own = |function: &Function| match function.name.as_str() {
        _ if is_importer(function) => Cause::Import,
        GARBAGE_COLLECTION => Cause::Collection,
        "deepcopy" if function.home == Home::Standard => Cause::DeepCopy,
        _ if Kind::Regex.has(function) => Cause::Regex,
        _ => Cause::None,
    };
    let own: Vec<Cause> = profile.functions.iter().map(own).collect();
    tree::inherit(profile, |caller, _, site| {
        let (function, own) = (profile.function_of(site), own[profile.function_id(site) as usize]);
        match (caller.filter(|_| !function.is_yours()), own) {
            // The objects that these make are what the collector is busy with.
            (Some(outer @ (Cause::Import | Cause::DeepCopy)), _) => outer,
            (_, Cause::Import | Cause::Collection) | (None | Some(Cause::None), _) => own,
            // `sub` calls back.
            (Some(Cause::Regex), _)
                if function.language == Language::Python && function.home != Home::Standard =>
            {
                own
            }
            (Some(outer), _) => outer,
        }
    })
}

/// The CPU time of one cause.
struct Evidence<'a> {
    summary: &'a Summary<'a>,
    is_its: &'a dyn Fn(StackId) -> bool,
    time_ns: u64,
    /// The line that has most of it, and how much.
    line: &'a Line,
    line_ns: u64,
}

type Rule = fn(&Evidence) -> Option<Finding>;

pub fn findings(summary: &Summary) -> Vec<Finding> {
    // Each with the least share of the CPU time, and the least seconds, that are worth a word.
    let rules: [(_, _, _, Rule); 4] = [
        (Cause::Import, 0.5, 0.3, slow_import),
        (Cause::Collection, 0.2, 0.15, gc_time),
        (Cause::DeepCopy, 0.2, 0.1, deep_copies),
        (Cause::Regex, 0.3, 0.1, regex_time),
    ];
    let causes = of_stacks(summary.profile);
    let finding = |(cause, least_share, least_s, rule): (_, f64, f64, Rule)| {
        let is_its = &|stack: StackId| causes[stack as usize] == cause;
        let stacks = (0..).zip(&summary.tree.own).filter(|&(stack, _)| is_its(stack));
        let lines = summary.by_line(stacks.map(|(stack, cost)| (Some(stack), cost[Metric::Cpu])));
        let time_ns = lines.iter().map(|line| line.1).sum();
        let (line, line_ns) = lines.into_iter().rev().max_by_key(|line| line.1)?;
        let evidence = Evidence { summary, is_its, time_ns, line, line_ns };
        (to_seconds(time_ns) >= least_s && evidence.share(time_ns) >= least_share).then(|| rule(&evidence))?
    };
    rules.into_iter().filter_map(finding).collect()
}

impl Evidence<'_> {
    fn share(&self, time_ns: u64) -> f64 {
        time_ns as f64 / self.summary.tree.all[Metric::Cpu] as f64
    }

    /// `1.2 s, 40% of the CPU time`.
    fn amount(&self, time_ns: u64) -> String {
        format!("{}, {} of the CPU time", seconds(to_seconds(time_ns)), percent(self.share(time_ns)))
    }

    fn is_on_line(&self, stack: StackId) -> bool {
        (self.is_its)(stack) && self.line.stacks.binary_search(&stack).is_ok()
    }

    /// The part of the line's time that is under such a function.
    fn part_under(&self, is_chosen: impl Fn(&Function) -> bool) -> f64 {
        let is_under = tree::under(self.summary.profile, is_chosen);
        let stacks = self.line.stacks.iter().filter(|&&id| (self.is_its)(id) && is_under[id as usize]);
        stacks.map(|&id| self.summary.tree.own[id as usize][Metric::Cpu]).sum::<u64>() as f64
            / self.line_ns as f64
    }

    /// The lines of libraries at which much of the user's line's time is, each with its part of that.
    fn inside(&self) -> Vec<(SiteId, f64)> {
        let amount = |stack, cost: &Cost| if (self.is_its)(stack) { cost[Metric::Cpu] } else { 0 };
        let lines = self.summary.below(self.line, amount).into_iter().flat_map(|below| below.lines());
        let parts = lines.map(|(site, time_ns)| (site, time_ns as f64 / self.line_ns as f64));
        let is_named = |&(site, part): &(SiteId, f64)| {
            part >= NAMED_PART && !Kind::Regex.has(self.summary.profile.function_of(site))
        };
        parts.filter(is_named).take(MOST_PLACES).collect()
    }

    /// `x.py:3 f(a) spends 1.2 s, 40% of the CPU time, matching.`, with the libraries' lines that do it.
    fn sentence(&self, work: &str) -> String {
        let (yours, amount) = (self.summary.place_by(self.line, Metric::Cpu), self.amount(self.line_ns));
        let place = |site| self.summary.place(Some(site));
        let inside = match &self.inside()[..] {
            [] => String::new(),
            &[(site, 0.95..)] => format!(" That is at {}.", place(site)),
            several => {
                let parts =
                    several.iter().map(|&(site, part)| format!("{} at {}", percent(part), place(site)));
                format!(" Of that, there is {}.", parts.collect::<Vec<_>>().join("; "))
            }
        };
        format!("{yours} spends {amount}, {work}.{inside}")
    }

    /// How many calls took that time, where they were counted.
    fn calls(&self) -> Option<u64> {
        let site = match self.inside().first() {
            Some(&(site, part)) => (part > 0.75).then_some(site)?,
            None => self.line.heaviest(Metric::Cpu)?.0,
        };
        // A line of the user's may leave the matching to a library, and an iterator matches long after its call.
        let calls = |id: &StackId| {
            let Stack(caller, callee) = self.summary.profile.stacks[*id as usize];
            let is_its = caller.is_some_and(|caller| self.summary.profile.stacks[caller as usize].1 == site);
            is_its
                && (self.is_its)(*id)
                && !self.summary.profile.function_of(callee).name.ends_with("finditer")
        };
        self.summary.profile.sites[site as usize]
            .calls
            .filter(|&count| count > 0 && self.line.stacks.iter().any(calls))
    }

    fn finding(
        &self,
        code: &str,
        facts: String,
        remedy: &str,
        is_removed: impl Fn(StackId) -> bool,
    ) -> Finding {
        // A bound must also hold where the samples happened to find too little.
        let share = self.share(self.time_ns);
        let at_most = 1.0 + self.summary.margin(share).unwrap_or(0.0).min((1.0 - share) / 2.0) / share;
        let saving = (gain::saving(self.summary, is_removed) * at_most).min(1.0);
        let message = format!("{facts} {}", gain::sentence(self.summary, remedy, saving));
        Finding::new(code, message, self.summary.users_place(self.line.site)).saving(saving)
    }
}

fn slow_import(evidence: &Evidence) -> Option<Finding> {
    let Evidence { summary, line, .. } = evidence;
    let below =
        summary.below(line, |stack, cost| if (evidence.is_its)(stack) { cost[Metric::Cpu] } else { 0 })?;
    let module = below.inside(None).and_then(|inside| {
        let time = seconds(to_seconds(inside.amount));
        Some(format!(", with {time} in {}", name(&inside.module(summary.profile)?)))
    });
    let facts = format!(
        "Slow imports: they take {}. The slowest is {}, at {}{}.",
        evidence.amount(evidence.time_ns),
        summary.place_by(line, Metric::Cpu),
        seconds(to_seconds(evidence.line_ns)),
        module.unwrap_or_default()
    );
    let finding =
        evidence.finding("slow_import", facts, "Making it quicker", |stack| evidence.is_on_line(stack));
    // A service that started during the recording has hardly begun its work.
    (gain::saving(summary, evidence.is_its) >= 0.4).then_some(finding)
}

fn gc_time(evidence: &Evidence) -> Option<Finding> {
    let Evidence { summary, line, .. } = evidence;
    let is_asked_for =
        evidence.line_ns > evidence.time_ns / 2 && evidence.part_under(|it| it.name == "gc.collect") > 0.5;
    let facts = format!(
        "Garbage collection: it takes {}{}. The most, {}, is at {}.",
        evidence.amount(evidence.time_ns),
        pauses::longest(summary.profile, evidence.is_its)
            .map(|text| format!(", in {text}"))
            .unwrap_or_default(),
        seconds(to_seconds(evidence.line_ns)),
        summary.place_by(line, Metric::Cpu),
    );
    let remedy = match is_asked_for {
        true => "Calling gc.collect less often",
        false => "Collecting less often, with a higher gc.set_threshold,",
    };
    Some(evidence.finding("gc_time", facts, remedy, evidence.is_its))
}

fn deep_copies(evidence: &Evidence) -> Option<Finding> {
    let facts = format!("Deep copies: {}", evidence.sentence("in copy.deepcopy"));
    Some(evidence.finding("deep_copies", facts, "Not copying there", |stack| evidence.is_on_line(stack)))
}

fn regex_time(evidence: &Evidence) -> Option<Finding> {
    (evidence.line_ns >= evidence.time_ns / 3).then_some(())?;
    let compiles = |function: &Function| {
        function.is_in("/re/_compiler.py")
            || function.name.ends_with("compile")
                && function.home != Home::Standard
                && Kind::Regex.has(function)
    };
    let each_s = evidence.calls().map(|calls| (calls, to_seconds(evidence.line_ns) / calls as f64));
    let (work, more, remedy) = match each_s {
        _ if evidence.part_under(compiles) > 0.5 => ("compiling patterns", String::new(), "Compiling fewer"),
        Some((calls, each_s)) if each_s >= SLOW_MATCH_S => {
            let each = if calls == 1 {
                "It is one call".to_owned()
            } else {
                format!("A call takes {}", seconds(each_s))
            };
            (
                "matching",
                format!(" {each}: unless the text is long, the pattern backtracks."),
                "A quicker pattern",
            )
        }
        Some((calls, each_s)) => {
            ("matching", format!(" It is {} calls of {}.", count(calls), seconds(each_s)), "Matching less")
        }
        None => ("matching", String::new(), "A quicker pattern, or matching less,"),
    };
    let facts = format!("Regular expressions: {}{more}", evidence.sentence(work));
    Some(evidence.finding("regex_time", facts, remedy, |stack| evidence.is_on_line(stack)))
}
