//! Decides which functions are the user's.

use rustc_hash::{FxHashMap, FxHashSet};

use super::commands::Commands;
use super::{signs, unnamed};
use crate::analysis::globs::Globs;
use crate::analysis::tree;
use crate::model::{Function, Home, INTERPRETER, Language, Metric, Profile};

/// Moves the user's functions to [`Home::Program`], and all others out of it.
pub fn decide(profile: &mut Profile, commands: &Commands) {
    for function in profile.functions.iter_mut().filter(|function| function.name == INTERPRETER) {
        function.home = Home::Marker;
    }
    let mut yours = written_or_claimed(profile);
    if !commands.are_several && !is_on_a_stack(profile, &yours) {
        yours = of_an_installed_tool(profile);
    }
    let warnings = unnamed::warnings(profile, &yours);
    profile.warnings.extend(warnings);
    for (function, is_yours) in profile.functions.iter_mut().zip(yours) {
        if is_yours {
            (function.home, function.is_bare_extension) = (Home::Program, false);
        } else if function.is_yours() {
            function.home = Home::System;
        }
    }
}

fn written_or_claimed(profile: &Profile) -> Vec<bool> {
    let own = Globs::new(&profile.own);
    let has_symbols: FxHashSet<_> = (profile.functions.iter())
        .filter(|function| function.home == Home::Program && !signs::is_unnamed(function))
        .map(|function| &function.file)
        .collect();
    // With debug information, only the few functions without it have the binary as their file.
    let is_stripped =
        |function: &Function| signs::is_unnamed(function) && !has_symbols.contains(&function.file);
    let is_yours = |function: &Function| {
        let is_code =
            function.home != Home::Marker && function.file.as_deref().is_none_or(|file| !is_tares(file));
        is_code && (own.claims(function) || function.is_yours() && !is_stripped(function))
    };
    profile.functions.iter().map(is_yours).collect()
}

/// The worker that calls a comparison's callables is unpacked into a temporary folder.
pub fn is_tares(file: &str) -> bool {
    file == "<tare>" || file.contains("/_tare_worker/")
}

fn is_on_a_stack(profile: &Profile, functions: &[bool]) -> bool {
    profile.stacks.iter().any(|stack| functions[profile.function_id(stack.1) as usize])
}

/// What stands in for the user's code where there is none.
fn of_an_installed_tool(profile: &Profile) -> Vec<bool> {
    let each = |test: &dyn Fn(&Function) -> bool| profile.functions.iter().map(test).collect::<Vec<_>>();
    let is_code = |function: &Function| {
        function
            .file
            .as_deref()
            .map_or(function.home != Home::Marker && !function.name.starts_with('['), |file| !is_tares(file))
    };
    let (package, mostly_named) = (starting_package(profile), mostly_named_binaries(profile));
    let choices = [
        each(&|function| function.language == Language::Python && Some(&function.home) == package),
        each(&|function| function.language == Language::Python && is_code(function)),
        each(&|function| {
            let says_little = signs::is_unnamed(function) && mostly_named.contains(&function.file.as_deref());
            is_code(function) && !signs::is_runtime_library(function) && !says_little
        }),
    ];
    choices.into_iter().find(|yours| is_on_a_stack(profile, yours)).unwrap_or_else(|| each(&is_code))
}

/// The outermost package of the most time.
fn starting_package(profile: &Profile) -> Option<&Home> {
    let outermost = tree::inherit(profile, |caller: Option<Option<&Home>>, _, site| {
        let function = profile.function_of(site);
        let is_package = matches!(&function.home, Home::Package(name) if name != "tare");
        caller.flatten().or((is_package && function.language == Language::Python).then_some(&function.home))
    });
    let mut times = FxHashMap::<Option<&Home>, u64>::default();
    for activity in &profile.activities {
        let package = activity.stack.and_then(|stack| outermost[stack as usize]);
        *times.entry(package).or_default() +=
            activity.cost.size(profile).max(activity.cost[Metric::Wait].min(1));
    }
    let all: u64 = times.values().sum();
    // What a `.pth` file imports is not where a module of the standard library starts.
    times
        .into_iter()
        .filter(|&(_, time)| time > all / 10)
        .filter_map(|(home, time)| Some((home?, time)))
        .max_by_key(|row| row.1)
        .map(|row| row.0)
}

/// In these binaries a function without a name is better shown as part of its caller.
fn mostly_named_binaries(profile: &Profile) -> FxHashSet<Option<&str>> {
    let mut times = FxHashMap::<Option<&str>, [u64; 2]>::default();
    for activity in &profile.activities {
        if let Some(function) = profile.frames(activity.stack).next().map(|site| profile.function_of(site)) {
            times.entry(function.file.as_deref()).or_default()[usize::from(signs::is_unnamed(function))] +=
                activity.cost.size(profile);
        }
    }
    times.into_iter().filter(|(_, [named, unnamed])| *named > unnamed / 2).map(|(file, _)| file).collect()
}
