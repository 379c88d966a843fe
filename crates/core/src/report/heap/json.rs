//! The JSON document of a heap, and of the change between two.

use serde_json::{Value, json};

use crate::analysis::heap::{Amounts, Holder, Kind, Survey};
use crate::model::heap::ProcessHeap;
use crate::report::json::document;
use crate::wording::command_line;

pub fn json(survey: &Survey) -> String {
    let change = |change: i64| survey.has_changes().then_some(change);
    let holder = |holder: &Holder| {
        let (amounts, has_objects) = (holder.amounts, holder.kind != Kind::Unexplained);
        json!({
            "path": holder.path,
            "kind": holder.kind,
            "type": holder.type_name,
            "item_type": holder.item_type,
            "also_held_by": holder.also,
            "bytes": amounts.now().bytes,
            "objects": has_objects.then_some(amounts.now().objects),
            "torn_objects": has_objects.then_some(holder.torn_objects[1]),
            "bytes_change": change(amounts.bytes_change()),
            "objects_change": change(amounts.objects_change()).filter(|_| has_objects),
        })
    };
    let kind = |&(name, amounts): &(&str, Amounts)| {
        json!({
            "name": name,
            "count": amounts.now().objects,
            "bytes": amounts.now().bytes,
            "count_change": change(amounts.objects_change()),
            "bytes_change": change(amounts.bytes_change()),
        })
    };
    let (heap, total) = (survey.heap, survey.total());
    let content = json!({
        "command": command_line(&heap.command),
        "started_unix_s": heap.processes.first().map(|process| process.reading.started_unix_s),
        "interval_s": survey.interval_s(),
        "objects": total.now().objects,
        "bytes": total.now().bytes,
        "bytes_change": change(total.bytes_change()),
        "resident_bytes": survey.resident_bytes(),
        "untouched_bytes": survey.sum(|reading| reading.untouched_bytes),
        "torn_objects": survey.sum(|reading| reading.torn_objects),
        "processes": heap.processes.iter().map(process).collect::<Vec<_>>(),
        "holders": survey.holders.iter().map(holder).collect::<Vec<_>>(),
        "types": survey.types.iter().map(kind).collect::<Vec<_>>(),
        "warnings": survey.warnings,
    });
    document("heap", content)
}

fn process(ProcessHeap { pid, earlier, reading }: &ProcessHeap) -> Value {
    json!({
        "pid": pid,
        "objects": reading.total.objects,
        "bytes": reading.total.bytes,
        "bytes_change": earlier.as_ref().map(|earlier| Amounts([earlier.total, reading.total]).bytes_change()),
        "resident_bytes": reading.resident_bytes,
        "read_s": reading.took_s,
    })
}
