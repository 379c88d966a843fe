//! The commit that a search found, and the way there.

use super::explanation;
use crate::model::suite::{Bisection, Commit};
use crate::report::comparison::{machine, sentence};
use crate::report::outline::Block;
use crate::report::{Align, Table};
use crate::wording::units::{or_missing, times};

fn named(commit: &Commit) -> String {
    format!("{:.10} {}", commit.id, commit.subject)
}

pub fn title(bisection: &Bisection) -> String {
    match &bisection.commit {
        Some(commit) => format!("First slow commit: {}", named(commit)),
        None if bisection.partial => "Search interrupted: the first slow commit is not known yet".to_owned(),
        None => "No slow commit was found".to_owned(),
    }
}

pub fn outline(bisection: &Bisection, is_brief: bool) -> Vec<Vec<Block>> {
    let mut head = vec![Block::Title(title(bisection))];
    head.extend(bisection.reason.clone().map(Block::Text));
    if !bisection.unmeasured.is_empty() {
        let names: Vec<_> = bisection.unmeasured.iter().map(named).collect();
        head.push(Block::Text(format!(
            "The cause may also lie just before it, in what could not be measured: {}",
            names.join("; ")
        )));
    }
    let mut evidence = Vec::new();
    if let Some(comparison) = &bisection.comparison {
        let sides = comparison
            .variants
            .iter()
            .zip(["A", "B"])
            .map(|(variant, label)| format!("{label}: {}", variant.name));
        evidence.extend(sides.chain(sentence(comparison)).map(Block::Text));
        evidence.extend(
            comparison
                .judgement
                .as_ref()
                .and_then(|judgement| judgement.output.detail.clone())
                .map(Block::Text),
        );
        evidence.extend(explanation(comparison));
        evidence.extend(comparison.warnings.iter().cloned().map(Block::Warning));
    }
    let mut steps =
        Table::new([("over good", Align::Right), ("taken as", Align::Right), ("commit", Align::Left)]);
    for step in bisection.steps.iter().filter(|_| !is_brief) {
        let taken_as = step.is_slow.map_or("skipped", |is_slow| if is_slow { "slow" } else { "fast" });
        steps.row([or_missing(step.ratio, times), taken_as.to_owned(), named(&step.commit)]);
    }
    let steps = Vec::from_iter((!steps.is_empty()).then_some(Block::Table(steps)));
    vec![head, evidence, steps, Vec::from_iter(machine(&bisection.machine).map(Block::Text))]
}
