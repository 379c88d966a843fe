//! Finds the statement that a request repeats, and what sets the slowest requests of an endpoint apart.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::Finding;
use crate::analysis::libraries::Kind;
use crate::analysis::place::name;
use crate::analysis::requests::slow::{self, Cause, Causes, Slow};
use crate::analysis::requests::{Query, Request};
use crate::analysis::tree::seconds as to_seconds;
use crate::analysis::{Place, Summary};
use crate::model::{Metric, OTHER_VALUES, SiteId};
use crate::wording::brief_statement;
use crate::wording::units::{count, percent, seconds};

/// Runs in each request, on average.
const REPEATED: u64 = 5;
/// These come with a transaction or a connection, and no join replaces them.
const CONTROL: [&str; 9] =
    ["begin", "start", "commit", "end", "rollback", "savepoint", "release", "set", "pragma"];
/// Of the endpoint's time, and in all. Less is an interruption, and rests on too few samples.
const NOTABLE_SHARE: f64 = 0.05;
const NOTABLE_NS: u64 = 50_000_000;
/// Of the extra time: a cause with less is not named, and those that are must have that much together.
const SOME: f64 = 0.2;
const ENOUGH: f64 = 0.4;
const MOST_FINDINGS: usize = 3;
const STATEMENT_WIDTH: usize = 76;

fn verb(statement: &str) -> String {
    statement
        .split(|c: char| !c.is_alphabetic())
        .find(|word| !word.is_empty())
        .unwrap_or_default()
        .to_lowercase()
}

pub fn repeated_query(summary: &Summary) -> Vec<Finding> {
    let requests = &summary.requests;
    let repeated = requests.queries.iter().filter_map(|query| {
        let runs = query.count.filter(|&runs| runs >= REPEATED)?;
        let request = requests.get(query.request?)?;
        let served = request.count.filter(|&served| served > 0 && runs / served >= REPEATED)?;
        let is_query = query.statement != OTHER_VALUES && !CONTROL.contains(&&*verb(query.statement));
        is_query.then_some((query, request, runs as f64 / served as f64))
    });
    let mut findings: Vec<_> =
        repeated.map(|(query, request, each)| repeated_finding(summary, query, request, each)).collect();
    findings.sort_by(|left, right| right.saving.total_cmp(&left.saving));
    // A line that several endpoints share has one cure.
    let mut told = FxHashSet::default();
    findings.into_iter().filter(|it| told.insert((it.file.clone(), it.line))).take(MOST_FINDINGS).collect()
}

fn repeated_finding(summary: &Summary, query: &Query, request: &Request, each: f64) -> Finding {
    let place = query.site.map(|site| summary.place(Some(site)));
    // An ORM may spend more on making a statement and its objects than the database does on running it.
    let line = |site| summary.requests.blame.line_of_site(site);
    let of_line =
        request.lines.iter().find(|it| Some(line(it.0)) == query.site.map(line)).map_or(0, |it| it.1);
    let figure = |time_ns: u64| request.split.share(time_ns).filter(|&share| share > 0.0).map(percent);
    let share = match (figure(query.time_ns), figure(of_line)) {
        (Some(own), Some(all)) if of_line / 3 * 2 > query.time_ns => {
            format!(", {own} of its time and {all} with the rest of that line")
        }
        (Some(own), _) => format!(", {own} of its time"),
        (None, Some(all)) => format!(", and that line has {all} of its time"),
        (None, None) => String::new(),
    };
    let message = format!(
        "Repeated query: {} runs `{}` {}{} times in each {}{share}. {}.",
        place.map_or("a line".to_owned(), |place| place.to_string()),
        brief_statement(query.statement, STATEMENT_WIDTH),
        if each.fract() == 0.0 { "" } else { "about " },
        count(each.round() as u64),
        name(request.name),
        cure(summary, query),
    );
    let saving = of_line.max(query.time_ns) as f64 / summary.requests.sampled_ns().max(1) as f64;
    Finding::new("repeated_query", message, place).saving(saving)
}

fn cure(summary: &Summary, query: &Query) -> &'static str {
    let mut functions = summary.profile.frames(query.stack).map(|site| summary.profile.function_of(site));
    let orm = functions.find_map(|function| Kind::Orm.library_of(function)).map(|orm| orm.name);
    match (&*verb(query.statement), orm) {
        ("insert", Some("Django")) => "Write them together, as with bulk_create",
        ("update" | "delete", Some("Django")) => {
            "Change them together, as with a queryset's update or delete"
        }
        ("insert" | "update" | "delete", Some(_)) => {
            "Write them together: flush once, or give execute a list"
        }
        ("insert" | "update" | "delete", None) => "Write them together, as with executemany",
        (_, Some("Django")) => "Fetch them together, as with select_related or prefetch_related",
        (_, Some(_)) => "Fetch them together, as with selectinload or joinedload",
        (_, None) => "Fetch them together, with a join or with IN",
    }
}

pub fn slow_requests(summary: &Summary) -> Vec<Finding> {
    let mut all = slow::all(summary.profile);
    all.retain(|it| it.total_ns >= NOTABLE_NS && it.total_ns as f64 >= NOTABLE_SHARE * it.all_ns as f64);
    if all.is_empty() || summary.requests.rows.is_empty() {
        return Vec::new();
    }
    all.sort_by_key(|slow| Reverse(slow.total_ns));
    let (causes, mut told) = (Causes::of(summary.profile, &summary.requests.blame), Vec::new());
    let explained = all.iter().take(8 * MOST_FINDINGS).filter_map(|slow| {
        let mut named = causes.explain(slow);
        named.retain(|cause| cause.1 >= SOME);
        named.truncate(2);
        // What holds up one endpoint from outside holds up the others too.
        let first = named.first().map(|cause| cause.0).filter(|first| !told.contains(first))?;
        (named.iter().map(|cause| cause.1).sum::<f64>() >= ENOUGH).then(|| told.push(first))?;
        slow_finding(summary, slow, &named)
    });
    explained.take(MOST_FINDINGS).collect()
}

fn slow_finding(summary: &Summary, slow: &Slow, causes: &[(Cause, f64)]) -> Option<Finding> {
    let request = summary.requests.get(slow.request)?;
    let told: Vec<_> =
        causes.iter().map(|&(cause, share)| (tell(summary, request, cause), percent(share))).collect();
    let ((first, place), share) = told.first()?;
    let second =
        told.get(1).map(|((second, _), share)| format!(", and {share} {second}")).unwrap_or_default();
    let (take, they_spend) = if slow.count == 1 { ("takes", "It spends") } else { ("average", "They spend") };
    let message = format!(
        "Slow requests: {} of {} {} {take} {}, against a median of {}. {they_spend} {share} of the extra time {first}{second}.",
        count(slow.count),
        count(slow.all_count),
        name(request.name),
        seconds(to_seconds(slow.total_ns / slow.count)),
        seconds(to_seconds(slow.median_ns)),
    );
    let extra_ns = slow.total_ns.saturating_sub(slow.count.saturating_mul(slow.median_ns));
    let finding = Finding { region: Some(slow.request), ..Finding::new("slow_requests", message, *place) };
    Some(finding.saving(extra_ns as f64 / summary.requests.total_ns().max(1) as f64))
}

/// The end of a sentence, and the place that it names.
fn tell<'a>(summary: &Summary<'a>, request: &Request, cause: Cause) -> (String, Option<Place<'a>>) {
    let line = |site| summary.requests.blame.line_of_site(site);
    let of_line = |first: SiteId| *request.lines.iter().find(|it| line(it.0) == first).unwrap_or(&(first, 0));
    let held = |what: &str, metric: Metric| {
        let is_most = |held_ns: u64| held_ns > summary.tree.all[metric] / 2;
        let holder = summary.lines.iter().find(|line| line.site.is_some() && is_most(line.cost[metric]));
        let place = holder.map(|line| summary.place_by(line, metric));
        (
            format!(
                "waiting for {what}{}",
                place.map(|it| format!(", which {it} holds most")).unwrap_or_default()
            ),
            place,
        )
    };
    match cause {
        Cause::Line(first) => {
            let (site, time_ns) = of_line(first);
            let is_its = |query: &&Query| {
                query.request == Some(request.id)
                    && query.site.map(line) == Some(first)
                    && query.time_ns > time_ns / 2
            };
            let statement = summary.requests.queries.iter().find(is_its).map(|query| query.statement);
            let runs = statement.map(|it| format!(", which runs `{}`", brief_statement(it, STATEMENT_WIDTH)));
            let place = summary.place(Some(site));
            (format!("at {place}{}", runs.unwrap_or_default()), Some(place))
        }
        Cause::Pool(first) => {
            let place = summary.place(Some(of_line(first).0));
            (format!("waiting for a pool at {place}"), Some(place))
        }
        Cause::Collector => ("in the garbage collector".to_owned(), None),
        Cause::Gil => held("the GIL", Metric::GilHeld),
        Cause::Loop => held("the event loop", Metric::LoopHeld),
    }
}
