//! Names what no line of the user's accounts for: by its command, or by its library.

use super::commands::{Commands, executable};
use super::context::Contexts;
use super::graft::{Grafter, restack};
use super::ownership::is_tares;
use super::signs;
use super::{SPINNING, THE_CALL};
use crate::analysis::tree;
use crate::model::{Function, FunctionId, Home, Language, Profile, StackId, UNKNOWN_CODE};
use crate::wording::{shorten_middle, without_folders};

const LONGEST_COMMAND: usize = 200;

pub fn add(profile: &mut Profile, contexts: &Contexts, commands: &Commands, grafter: &mut Grafter) {
    let mut has_yours = vec![false; profile.processes.len()];
    for (id, thread) in (0..).zip(&profile.tracks) {
        has_yours[commands.of_process[thread.process as usize] as usize] |= contexts.runs_yours(id);
    }
    let command = |&id: &u32| {
        let is_a_step = commands.are_several && !has_yours[id as usize];
        let text = is_a_step.then(|| without_folders(&profile.processes[id as usize].command)).flatten();
        text.map(|text| shorten_middle(&text, LONGEST_COMMAND))
    };
    let steps: Vec<Option<String>> = commands.of_process.iter().map(command).collect();
    let leaders = leaders(profile);

    restack(profile, |profile, process, stack| {
        let Some(context) = contexts.get(stack).filter(|context| context.call.is_none()) else {
            return stack;
        };
        let leader = &profile.functions[leaders[stack as usize] as usize];
        let root = match process.and_then(|id| Some((id as usize, steps[id as usize].as_deref()?))) {
            Some((process, step)) => {
                let program = executable(&profile.processes[process]).to_owned();
                let root = grafter.name(profile, None, step, Home::Marker);
                let is_its_own = commands.of_process[process] as usize == process;
                if is_its_own { root } else { grafter.name(profile, Some(root), &program, Home::System) }
            }
            None if leader.is_heading() => return stack,
            None => {
                let heading = if context.is_polling { SPINNING.to_owned() } else { heading(leader) };
                grafter.name(profile, None, &heading, Home::Marker)
            }
        };
        grafter.graft(profile, root, stack)
    });
}

/// For each stack, the function that says best what it is: the outermost of the most telling kind. Of Python's
/// packages it is the innermost, since a server is on the stack of all that its framework does.
fn leaders(profile: &Profile) -> Vec<FunctionId> {
    let rank = |function: &Function| match function.home {
        _ if function.is_heading() => 4,
        _ if function.file.as_deref().is_some_and(is_tares) => 4,
        Home::Package(_) => 3,
        Home::Marker => 0,
        _ if function.language == Language::Native && !signs::is_runtime_library(function) => 2,
        _ => 1,
    };
    let ranks: Vec<u8> = profile.functions.iter().map(rank).collect();
    tree::inherit(profile, |caller: Option<FunctionId>, _: StackId, site| {
        let function = profile.function_id(site);
        let callee = &profile.functions[function as usize];
        let takes_over = callee.language == Language::Python && matches!(callee.home, Home::Package(_));
        let rank = ranks[function as usize];
        caller
            .filter(|&caller| ranks[caller as usize] >= rank + u8::from(takes_over && rank == 3))
            .unwrap_or(function)
    })
}

fn heading(function: &Function) -> String {
    match (&function.home, function.file_name()) {
        _ if function.file.as_deref().is_some_and(is_tares) => THE_CALL.to_owned(),
        (Home::Package(name), _) => format!("[{name}]"),
        (Home::Standard, _) => "[standard library]".to_owned(),
        (_, Some(file)) => format!("[{file}]"),
        (_, None) => UNKNOWN_CODE.to_owned(),
    }
}
