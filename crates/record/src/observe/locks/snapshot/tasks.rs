//! For a dump, the locks and tasks that asyncio's tasks await, and their cycles.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tare_core::model::WaitKind;

use super::{Holder, Snapshot};
use crate::event::SeenWait;
use crate::observe::frames;
use crate::observe::locks::cycles::cycles;

/// From a task to the outermost that waits for it.
const MOST_ANCESTORS: usize = 32;

/// The waits and the deadlocks, both by the tasks' places in the list.
pub(super) fn see(snapshot: &mut Snapshot) -> (FxHashMap<usize, SeenWait>, Vec<Vec<usize>>) {
    let places: FxHashMap<u64, usize> = snapshot.tasks.iter().map(|task| task.address).zip(0..).collect();
    let (mut waits, mut edges) = (FxHashMap::default(), BTreeMap::new());
    for (at, task) in snapshot.tasks.iter().enumerate().filter(|(_, task)| !task.is_ready) {
        let Some(mut reader) = snapshot.look.reader() else { break };
        let (wait, holder) = match reader.awaited_by_task(&frames::of_task(task)) {
            Some(awaited) => snapshot.explain(&awaited),
            None => {
                let Some(&other) = places.get(&task.future) else { continue };
                let holder = Some(Holder::Task(other));
                (snapshot.seen(WaitKind::Task, "the end of a task", holder, None), holder)
            }
        };
        waits.insert(at, wait);
        if let Some(Holder::Task(other)) = holder {
            edges.insert(at, other);
        }
    }
    let mut deadlocks = cycles(edges);
    deadlocks.retain(|cycle| !cycle.iter().any(|&at| has_timeout(snapshot, &places, at)));
    (waits, deadlocks)
}

/// A timeout cancels the tasks below it too.
fn has_timeout(snapshot: &mut Snapshot, places: &FxHashMap<u64, usize>, mut at: usize) -> bool {
    let Some(mut reader) = snapshot.look.reader() else { return false };
    for _ in 0..MOST_ANCESTORS {
        let task = &snapshot.tasks[at];
        if reader.has_timeout(&frames::of_task(task)) {
            return true;
        }
        let parent = reader.objects.waiting_task(reader.memory, task.address);
        let Some(&parent) = parent.and_then(|parent| places.get(&parent)) else { break };
        at = parent;
    }
    false
}
