//! Words what a dump's threads and tasks wait for, and their deadlocks.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::analysis::Place;
use crate::model::{Dump, DumpedThread, Language, Profile, SiteId, StackId, WaitKind, WaitsFor};
use crate::report::style::wrap;
use crate::report::{Style, safe};
use crate::wording::shorten;
use crate::wording::units::counted;

pub struct Holders<'a> {
    dump: &'a Dump,
    threads: FxHashMap<u32, &'a DumpedThread>,
    style: Style,
}

impl<'a> Holders<'a> {
    pub fn new(dump: &'a Dump, style: Style) -> Self {
        let threads = dump.processes.iter().flat_map(|it| &it.threads).map(|it| (it.tid, it)).collect();
        Self { dump, threads, style }
    }

    /// A section for each cycle.
    pub fn deadlocks(&self) -> Vec<String> {
        let of_threads = self.dump.deadlocks.iter().map(|cycle| {
            let threads = cycle.iter().filter_map(|tid| self.threads.get(tid));
            self.cycle("thread", threads.map(|it| (self.thread(it.tid), it.stack, &it.waits_for)).collect())
        });
        let cycles =
            self.dump.processes.iter().flat_map(|it| it.task_deadlocks.iter().map(move |cycle| (it, cycle)));
        let of_tasks = cycles.map(|(process, cycle)| {
            let tasks = cycle.iter().filter_map(|&at| process.tasks.get(at));
            self.cycle("task", tasks.map(|it| (shorten(&it.name, 60), it.stack, &it.waits_for)).collect())
        });
        of_threads.chain(of_tasks).collect()
    }

    fn cycle(&self, noun: &str, members: Vec<(String, Option<StackId>, &Option<WaitsFor>)>) -> String {
        let head = match members.len() {
            1 => format!("Deadlock: a {noun} waits for itself."),
            count => format!("Deadlock: {} wait for each other.", counted(count as u64, noun)),
        };
        let row = |(name, stack, waits_for): (String, _, &Option<WaitsFor>)| {
            let at = own_line(&self.dump.code, stack).and_then(|site| self.location(site));
            let at = at.map(|at| format!(" at {at}")).unwrap_or_default();
            Some(self.indented(&format!("{name}{at} {}", self.sentence(waits_for.as_ref()?))))
        };
        format!("{}\n{}", self.style.bold(&head), members.into_iter().filter_map(row).collect::<String>())
    }

    /// For below a heading. Of a timer, the frames say as much.
    pub fn row(&self, waits_for: &Option<WaitsFor>) -> String {
        let shown = waits_for.iter().filter(|it| it.kind != WaitKind::Timer);
        shown.map(|it| self.indented(&self.sentence(it))).collect()
    }

    fn indented(&self, text: &str) -> String {
        format!("  {}\n", wrap(&safe::terminal(text), self.style.width.saturating_sub(2), "    "))
    }

    fn thread(&self, tid: u32) -> String {
        self.threads
            .get(&tid)
            .map_or(format!("thread {tid}"), |it| format!("{} ({tid})", shorten(&it.name, 60)))
    }

    fn location(&self, site: SiteId) -> Option<String> {
        Place::of(&self.dump.code, Some(site)).location()
    }

    fn sentence(&self, waits_for: &WaitsFor) -> String {
        let WaitsFor { kind, detail, holder_pid, holder_tid, holder_task, taken_at, .. } = waits_for;
        let process = holder_pid.map(|pid| format!("process {pid}"));
        let inside =
            holder_task.as_ref().map(|name| shorten(name, 60)).or(holder_tid.map(|tid| self.thread(tid)));
        let taken_at = taken_at.and_then(|site| self.location(site));
        match (kind, inside, process) {
            (WaitKind::Thread | WaitKind::Task, Some(holder), _) => format!("waits for the end of {holder}"),
            (WaitKind::Pipe, _, Some(holder)) => format!("waits for {detail}, whose other end {holder} has"),
            (WaitKind::FileLock, _, Some(holder)) | (WaitKind::Lock, Some(holder), _) => match taken_at {
                Some(at) => format!("waits for {detail}, which {holder} took at {at}"),
                None => format!("waits for {detail}, which {holder} holds"),
            },
            _ => format!("waits for {detail}"),
        }
    }
}

/// The innermost of the user's, or else of Python's.
fn own_line(code: &Profile, stack: Option<StackId>) -> Option<SiteId> {
    let yours = code.frames(stack).find(|&site| code.function_of(site).is_yours());
    yours.or_else(|| code.frames(stack).find(|&site| code.function_of(site).language == Language::Python))
}

#[derive(Serialize)]
pub struct WaitsForJson<'a> {
    kind: WaitKind,
    detail: &'a str,
    holder_tid: Option<u32>,
    holder_pid: Option<u32>,
    holder_task: Option<&'a str>,
    taken_at: Option<TakenAtJson<'a>>,
}

#[derive(Serialize)]
struct TakenAtJson<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
}

pub fn json<'a>(code: &'a Profile, waits_for: &'a Option<WaitsFor>) -> Option<WaitsForJson<'a>> {
    let &WaitsFor { kind, ref detail, holder_pid, holder_tid, ref holder_task, taken_at, .. } =
        waits_for.as_ref()?;
    let taken_at = taken_at.map(|site| {
        let Place { function, file, line, .. } = Place::of(code, Some(site));
        TakenAtJson { function, file, line }
    });
    Some(WaitsForJson { kind, detail, holder_tid, holder_pid, holder_task: holder_task.as_deref(), taken_at })
}

/// The names of each cycle's tasks.
pub fn task_deadlocks(dump: &Dump) -> Vec<Vec<&str>> {
    let cycles = dump.processes.iter().flat_map(|it| it.task_deadlocks.iter().map(move |cycle| (it, cycle)));
    cycles
        .map(|(it, cycle)| cycle.iter().filter_map(|&at| Some(it.tasks.get(at)?.name.as_str())).collect())
        .collect()
}
