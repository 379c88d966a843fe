//! Names the stacks of a dump.

use tare_core::model::{
    Dump, DumpedProcess, DumpedTask, DumpedThread, LabelId, Note, Profile, REQUEST, STATEMENT, ThreadState,
};
use tare_core::secrets::Mask;

use super::warnings::of_attaching;
use super::{Sink, dump_details as details};
use crate::event::{Event, ImageEvent, Outside, Sample, Seen, SeenTask, Stack, Track};

fn names(profile: &Profile, labels: &[LabelId]) -> [Option<String>; 2] {
    let labels = || labels.iter().map(|&id| &profile.labels[id as usize]);
    [REQUEST, STATEMENT].map(|key| labels().find(|label| label.key == key).map(|label| label.name.clone()))
}

impl Sink {
    pub fn dump(
        mut self,
        events: impl Iterator<Item = Event>,
        (images, deadlocks): (Vec<Seen>, Vec<Vec<u32>>),
        outside: Outside,
    ) -> Dump {
        for event in events {
            match event {
                // Here it only matters where a thread is.
                Event::Image(id, ImageEvent::Sample(sample)) => {
                    if let Sample { track: Track::Thread(tid), stack: Stack::Captured(capture), .. } = sample
                        && let Some(image) = self.images.get_mut(&id)
                    {
                        image.resolver.take_turn(&mut self.common.tables);
                        let stack = image.resolver.capture(&mut self.common.tables, &capture).stack;
                        image.threads.entry(tid).or_default().parked_at = stack;
                    }
                }
                event => self.apply(event),
            }
        }
        let mut processes = Vec::new();
        for Seen { image, is_stopped, threads, gil_holder, tasks, mut waits, mut locals } in images {
            let Some(image) = self.images.get_mut(&image).filter(|_| !threads.is_empty()) else { continue };
            image.resolver.take_turn(&mut self.common.tables);
            let mut of_tasks = locals.tasks.into_iter();
            let task = |(at, SeenTask { name, frames, labels, .. })| {
                let stack = image.resolver.frames(&mut self.common.tables, &frames, &[]);
                let [request, statement] = names(&self.common.tables.builder.profile, &labels);
                let (resolver, common) = (&mut image.resolver, &mut self.common);
                let waits_for = waits.tasks.remove(&at).map(|it| details::waits_for(resolver, common, it));
                let locals = details::locals(resolver, common, stack, of_tasks.next().unwrap_or_default());
                DumpedTask { name, stack, request, statement, waits_for, locals }
            };
            let tasks = tasks.into_iter().enumerate().map(task).collect();
            let thread = |(tid, state, labels): (_, _, Vec<_>)| {
                let [request, statement] = names(&self.common.tables.builder.profile, &labels);
                let thread = image.threads.get(&tid);
                let (resolver, common) = (&mut image.resolver, &mut self.common);
                let (stack, seen) = (thread.and_then(|thread| thread.parked_at), locals.threads.remove(&tid));
                DumpedThread {
                    tid,
                    name: thread.map(|thread| thread.name.clone()).unwrap_or_default(),
                    state,
                    holds_gil: gil_holder == Some(tid),
                    stack,
                    request,
                    statement,
                    waits_for: waits.threads.remove(&tid).map(|it| details::waits_for(resolver, common, it)),
                    locals: details::locals(resolver, common, stack, seen.unwrap_or_default()),
                }
            };
            let threads = threads.into_iter().map(thread).collect();
            processes.push(DumpedProcess {
                id: image.process,
                is_stopped,
                threads,
                tasks,
                task_deadlocks: waits.task_deadlocks,
            });
        }
        let mut code = self.common.tables.builder.profile.clone();
        self.common.tables.sources.fill(&mut code);
        code.warnings.extend(self.python_warning(0));
        code.warnings.extend(of_attaching(outside, 0));
        let is_unexplained = |thread: &DumpedThread| {
            thread.stack.is_none() && (thread.state != ThreadState::Running || outside.forbidden_samples == 0)
        };
        if processes.iter().flat_map(|process| &process.threads).any(is_unexplained) {
            let message = "Some threads have no stack here. They ended meanwhile, belong to a process that tare may not read, or \
                           were busy in the kernel, where only root may sample. Try again, or with sudo.";
            code.warnings.push(Note::new("wait_stacks_missing", message));
        }
        let mut dump = Dump { code, processes, deadlocks };
        dump.mask();
        dump
    }
}
