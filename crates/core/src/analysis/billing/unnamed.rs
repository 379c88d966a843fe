//! Says why a profile lacks names or lines, and how to get them.

use rustc_hash::FxHashMap;

use super::signs;
use crate::analysis::libraries::Kind;
use crate::analysis::place::name;
use crate::analysis::tree;
use crate::model::{Function, Home, Language, Note, Profile, SiteId, UNKNOWN_CODE};
use crate::wording::units::percent;

/// Shares of the CPU time.
const MUCH_JIT: f64 = 0.1;
const MUCH_BARE: f64 = 0.3;
/// With less CPU time, there is nothing to find either way.
const LEAST_NS: u64 = 100_000_000;

pub fn warnings(profile: &Profile, yours: &[bool]) -> Vec<Note> {
    let all: u64 = profile.activities.iter().map(|activity| activity.cost.size(profile)).sum();
    if profile.imported_from.is_some() || all < LEAST_NS {
        return Vec::new();
    }
    [no_debug_info(profile, yours, all), jit_unnamed(profile, all)].into_iter().flatten().collect()
}

fn no_debug_info(profile: &Profile, yours: &[bool], all: u64) -> Option<Note> {
    let is_python = |site: SiteId| profile.function_of(site).language == Language::Python;
    let owners = tree::inherit(profile, |caller: Option<Option<SiteId>>, _, site| {
        let (caller, is_yours) = (caller.flatten(), yours[profile.function_id(site) as usize]);
        if is_yours && (is_python(site) || !caller.is_some_and(is_python)) { Some(site) } else { caller }
    });
    let mut binaries = FxHashMap::<_, (u64, bool)>::default();
    for activity in &profile.activities {
        let Some(site) = activity.stack.and_then(|stack| owners[stack as usize]) else { continue };
        let (function, has_line) = (profile.function_of(site), profile.sites[site as usize].line.is_some());
        // Of an installed program, the names of its functions are all that anyone expects.
        if !is_python(site)
            && !has_line
            && function.file.as_deref() != Some("[jit]")
            && (function.home == Home::Program || signs::is_unnamed(function))
        {
            let (time, is_stripped) =
                binaries.entry((&function.file, function.home == Home::Program)).or_default();
            *time += activity.cost.size(profile);
            *is_stripped |= signs::is_unnamed(function);
        }
    }
    let ((file, is_built_here), (time, is_stripped)) =
        binaries.into_iter().max_by_key(|&(key, figures)| (figures, key))?;
    let share = Some(time as f64 / all as f64).filter(|&share| share >= MUCH_BARE)?;
    let remedy = match is_built_here {
        true => "Build it with -g, or with `debug = true` in Cargo's release profile, and do not strip it.",
        false => "Install its debug symbols, such as Debian's -dbgsym package, and record again.",
    };
    let message = format!(
        "{} has no debug information, so {} of the CPU time is shown {}. {remedy}",
        name(file.as_deref()?.rsplit('/').next()?),
        percent(share),
        if is_stripped { "by address, without names or lines" } else { "by function, without lines" },
    );
    Some(Note::new("no_debug_info", message))
}

fn makes_kernels(function: &Function) -> bool {
    let is_extension = |file: &str| file.contains(".so") && Home::package_of(file).is_some();
    function.file.as_deref().is_some_and(is_extension) || Kind::Kernels.has(function)
}

fn jit_unnamed(profile: &Profile, all: u64) -> Option<Note> {
    let is_unknown = tree::inherit(profile, |caller, _, site| {
        let function = profile.function_of(site);
        function.name == UNKNOWN_CODE || caller == Some(true) && function.language == Language::Native
    });
    // Such as oneDNN's: the function that calls one names it well enough, and no flag here would.
    let is_kernel = |stack| {
        let mut functions = profile.frames(Some(stack)).map(|site| profile.function_of(site));
        functions.next().is_some_and(|leaf| leaf.name == UNKNOWN_CODE)
            && functions.next().is_some_and(makes_kernels)
    };
    let inside = (profile.activities.iter())
        .filter(|row| row.stack.is_some_and(|stack| is_unknown[stack as usize] && !is_kernel(stack)));
    let share = inside.map(|activity| activity.cost.size(profile)).sum::<u64>() as f64 / all as f64;
    let message = format!(
        "{} of the CPU time is in or under code that was compiled as the program ran, and has no names. Have its compiler \
         write a perf map: node --perf-basic-prof, java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or \
         DOTNET_PerfMapEnabled=1.",
        percent(share)
    );
    (share >= MUCH_JIT).then(|| Note::new("jit_unnamed", message))
}
