//! A dump, as text and as JSON.

mod frames;
mod holders;

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::Serialize;

use self::frames::Keep;
use self::holders::{Holders, WaitsForJson};
use super::outline::{Block, brief_command};
use super::style::wrap;
use super::{Style, json, safe, text};
use crate::analysis::{Place, dump::idle_threads};
use crate::model::{
    Dump, DumpedProcess, DumpedThread, Language, Locals, Note, Profile, StackId, ThreadState, Variable,
};
use crate::wording::units::{and_more, counted};
use crate::wording::{brief_statement, shorten};

/// Of a group of threads or tasks.
const MOST_NAMES: usize = 8;
const IDLE: &str = "idle";

pub fn text(dump: &Dump, all_frames: bool, style: Style) -> String {
    let holders = Holders::new(dump, style);
    let (mut sections, idle) = (holders.deadlocks(), idle_threads(dump));
    for process in &dump.processes {
        let keep = if all_frames { Keep::All } else { program_of(&dump.code, process) };
        let section = |head: String, stack, serving: String, waits_for, locals: &[Locals]| {
            let head = style.bold(&wrap(&safe::terminal(&head), style.width, "  "));
            let rows = frames::rows(&dump.code, (stack, locals), keep, style).join("\n");
            format!("{head}\n{serving}{}{rows}\n", holders.row(waits_for))
        };
        let state = |thread: &DumpedThread| state(thread, idle.contains(&(process.id, thread.tid)));
        sections.push(style.bold(&title(&dump.code, process, style.width)) + "\n");
        let mut threads = groups(&process.threads, |thread| {
            (
                state(thread),
                thread.stack,
                &thread.request,
                &thread.statement,
                &thread.waits_for,
                &thread.locals,
            )
        });
        // What a hang turns on comes last, where it stays in view.
        threads.sort_by_key(|group| {
            (group[0].holds_gil, state(group[0]) != IDLE, std::cmp::Reverse(group.len()))
        });
        let mut tasks =
            groups(&process.tasks, |it| (it.stack, &it.request, &it.statement, &it.waits_for, &it.locals));
        tasks.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in tasks {
            let head = heading("task", group.iter().map(|task| task.name.clone()), "awaiting");
            let serving = serving(&group[0].request, &group[0].statement, style);
            sections.push(section(head, group[0].stack, serving, &group[0].waits_for, &group[0].locals));
        }
        for group in threads {
            let names = group.iter().map(|thread| format!("{} ({})", shorten(&thread.name, 60), thread.tid));
            let head = heading("thread", names, state(group[0]));
            let serving = serving(&group[0].request, &group[0].statement, style);
            sections.push(section(head, group[0].stack, serving, &group[0].waits_for, &group[0].locals));
        }
    }
    let warnings: Vec<_> = dump.code.warnings.iter().cloned().map(Block::Warning).collect();
    sections.extend((!warnings.is_empty()).then(|| text::render(&[warnings], style)));
    sections.join("\n")
}

/// A line for each that is there.
fn serving(request: &Option<String>, statement: &Option<String>, style: Style) -> String {
    let line = |(key, name): (&str, &Option<String>)| {
        let text = format!("{key}: {}", brief_statement(&safe::terminal(name.as_ref()?), 3 * style.width));
        Some(format!("  {}\n", wrap(&text, style.width.saturating_sub(2), "    ")))
    };
    [("Request", request), ("Statement", statement)].into_iter().filter_map(line).collect()
}

/// Those with equal keys, in the order in which each first came.
fn groups<'a, T, K: Eq + Hash>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<Vec<&'a T>> {
    let (mut places, mut groups) = (FxHashMap::default(), Vec::<Vec<&T>>::new());
    for item in items {
        let at = *places.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(item);
    }
    groups
}

fn title(code: &Profile, dumped: &DumpedProcess, width: usize) -> String {
    let process = &code.processes[dumped.id as usize];
    let facts = [
        process.role.clone().filter(|role| process.command.first() != Some(role)),
        Some(counted(dumped.threads.len() as u64, "thread")),
        (!dumped.tasks.is_empty()).then(|| counted(dumped.tasks.len() as u64, "task")),
        dumped.is_stopped.then(|| "stopped by a signal".to_owned()),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let command = brief_command(&process.command, width / 2).unwrap_or_default();
    wrap(&safe::terminal(&format!("Process {}: {command} ({facts})", process.pid.unwrap_or(0))), width, "  ")
}

fn state(thread: &DumpedThread, is_idle: bool) -> &'static str {
    match (thread.state, thread.holds_gil) {
        (ThreadState::Running, true) => "running, and holds the GIL",
        (ThreadState::Running, false) => "running",
        (_, true) => "waiting, and holds the GIL",
        (ThreadState::Waiting, false) if is_idle => IDLE,
        (ThreadState::Waiting, false) => "waiting",
        (ThreadState::Gil, false) => "waiting for the GIL",
    }
}

fn heading(kind: &str, names: impl ExactSizeIterator<Item = String>, state: &str) -> String {
    let (all, shown) =
        (names.len(), names.take(MOST_NAMES).map(|name| shorten(&name, 80)).collect::<Vec<_>>().join(", "));
    match all {
        1 => format!("{}{} {shown}: {state}", kind[..1].to_uppercase(), &kind[1..]),
        _ => format!(
            "{} {state}: {shown}{}",
            counted(all as u64, kind),
            and_more(all.saturating_sub(MOST_NAMES))
        ),
    }
}

fn program_of(code: &Profile, process: &DumpedProcess) -> Keep {
    let stacks = process.threads.iter().map(|it| it.stack).chain(process.tasks.iter().map(|it| it.stack));
    let has_yours = stacks.flat_map(|stack| code.frames(stack)).any(|site| code.function_of(site).is_yours());
    if has_yours { Keep::Yours } else { Keep::Packages }
}

#[derive(Serialize)]
struct DumpJson<'a> {
    threads: Vec<ThreadJson<'a>>,
    tasks: Vec<TaskJson<'a>>,
    deadlocks: &'a [Vec<u32>],
    task_deadlocks: Vec<Vec<&'a str>>,
    warnings: &'a [Note],
}

#[derive(Serialize)]
struct ThreadJson<'a> {
    pid: Option<u32>,
    tid: u32,
    name: &'a str,
    state: ThreadState,
    is_idle: bool,
    holds_gil: bool,
    request: Option<&'a str>,
    statement: Option<&'a str>,
    waits_for: Option<WaitsForJson<'a>>,
    frames: Vec<FrameJson<'a>>,
}

#[derive(Serialize)]
struct TaskJson<'a> {
    pid: Option<u32>,
    name: &'a str,
    request: Option<&'a str>,
    statement: Option<&'a str>,
    waits_for: Option<WaitsForJson<'a>>,
    frames: Vec<FrameJson<'a>>,
}

#[derive(Serialize)]
struct FrameJson<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    language: Language,
    #[serde(skip_serializing_if = "Option::is_none")]
    locals: Option<LocalsJson<'a>>,
}

/// In the order of the code, which has the arguments first.
struct LocalsJson<'a>(&'a [Variable]);

impl Serialize for LocalsJson<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|it| (&it.name, &it.value)))
    }
}

fn frames_json<'a>(code: &'a Profile, stack: Option<StackId>, locals: &'a [Locals]) -> Vec<FrameJson<'a>> {
    let frame = |(depth, site)| {
        let Place { function, file, line, language, .. } = Place::of(code, Some(site));
        FrameJson { function, file, line, language, locals: frames::variables(locals, depth).map(LocalsJson) }
    };
    code.frames(stack).enumerate().map(frame).collect()
}

pub fn json(dump: &Dump) -> String {
    let (Dump { code, processes, deadlocks }, idle) = (dump, idle_threads(dump));
    let task_deadlocks = holders::task_deadlocks(dump);
    let mut content = DumpJson {
        threads: Vec::new(),
        tasks: Vec::new(),
        deadlocks,
        task_deadlocks,
        warnings: &code.warnings,
    };
    for process in processes {
        let pid = code.processes[process.id as usize].pid;
        content.threads.extend(process.threads.iter().map(
            |thread @ &DumpedThread {
                 tid,
                 ref name,
                 state,
                 holds_gil,
                 stack,
                 ref request,
                 ref statement,
                 ..
             }| {
                ThreadJson {
                    pid,
                    tid,
                    name,
                    state,
                    is_idle: idle.contains(&(process.id, tid)),
                    holds_gil,
                    request: request.as_deref(),
                    statement: statement.as_deref(),
                    waits_for: holders::json(code, &thread.waits_for),
                    frames: frames_json(code, stack, &thread.locals),
                }
            },
        ));
        content.tasks.extend(process.tasks.iter().map(|task| TaskJson {
            pid,
            name: &task.name,
            request: task.request.as_deref(),
            statement: task.statement.as_deref(),
            waits_for: holders::json(code, &task.waits_for),
            frames: frames_json(code, task.stack, &task.locals),
        }));
    }
    json::document("dump", content)
}
