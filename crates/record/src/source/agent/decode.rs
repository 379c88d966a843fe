//! Turns the agent's records into events. The program can scribble on them, so no figure is trusted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use tare_core::model::LabelId;
use tare_wire::record::{Record, WHOLE_FUNCTION};

use crate::clock::Clock;
use crate::command::words;
use crate::event::{
    Capture, Code, CodeEvent, CountEvent, Description, ImageEvent, Native, Place, RowSubject, Sample,
};
use crate::text;

/// No tick's worth of CPU time is this long.
const LONGEST_SAMPLE_NS: u64 = 3600 * 1_000_000_000;

/// `region` gives the profile's number for one of the process's.
pub fn event(
    record: Record,
    clock: Clock,
    region: impl FnOnce(u32) -> Option<LabelId>,
) -> Option<ImageEvent> {
    Some(match record {
        Record::Start { cpu_ns, is_attached, rank, python, command, folder } => {
            ImageEvent::Described(Box::new(Description {
                command: words(command),
                folder: OsStr::from_bytes(folder).into(),
                rank,
                python,
                earlier_cpu_ns: is_attached.then_some(cpu_ns),
                ..Description::default()
            }))
        }
        Record::Module { bias, end, build, path } => ImageEvent::Code(CodeEvent::Module {
            bias,
            end,
            build: (build != 0).then_some(build),
            path: OsStr::from_bytes(path).into(),
        }),
        Record::Code { key, first_line, name, file, positions, addresses } => {
            ImageEvent::Code(CodeEvent::Object {
                key,
                code: Code::new(first_line, name, file, positions).at(addresses),
            })
        }
        Record::NoProfiling { first_line, name, file } => {
            ImageEvent::NoProfiling { name: text(name), file: text(file), first_line }
        }
        Record::Sample { head, .. } if head.cpu_ns > LONGEST_SAMPLE_NS => return None,
        Record::Sample { head, frames, stack, notes } => {
            let capture = Capture {
                native: Native::Own,
                place: Place {
                    registers: head.registers,
                    stack: stack.to_vec(),
                    stack_bytes: head.stack_bytes,
                    frames: frames.iter().collect(),
                    notes: notes.to_vec(),
                },
                fill_row: head.fill_row,
                is_first: head.is_first,
                python_unreadable: head.python_unreadable,
                lacks_gil: head.lacks_gil,
                is_collecting: head.is_collecting,
                ticked_ns: head.ticked_ns,
            };
            let sample = Sample::running(head.tid, clock.recent(head.time_ns), head.cpu_ns, capture);
            ImageEvent::Sample(Sample { labels: Vec::from_iter(region(head.region)), ..sample })
        }
        Record::Tail { cpu_ns, .. } if cpu_ns > LONGEST_SAMPLE_NS => return None,
        Record::Tail { tid, function, cpu_ns } => ImageEvent::Tail { tid, function, cpu_ns },
        record => ImageEvent::Count(count_event(record)?),
    })
}

fn count_event(record: Record) -> Option<CountEvent> {
    let (row, subject) = match record {
        Record::StackRow { row, frames, addresses } => {
            (row, RowSubject::Stack { frames: frames.iter().collect(), addresses: addresses.to_vec() })
        }
        Record::FileRow { row, path } => (row, RowSubject::File(text(path))),
        Record::CallRow { row, code, offset } => {
            (row, RowSubject::Calls { code, offset: (offset != WHOLE_FUNCTION).then_some(offset as u32) })
        }
        Record::Filled { slot, serial, row, bytes } => {
            return Some(CountEvent::Filled { slot, serial, row, bytes });
        }
        Record::Faulted { tid } => return Some(CountEvent::Faulted { tid }),
        _ => return None,
    };
    Some(CountEvent::Row { row, subject })
}
