//! Turns the agent's records into events. The program can scribble on them, so no figure is trusted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use tare_core::model::RegionId;
use tare_wire::record::Record;

use super::Clock;
use crate::event::{Code, Description, ImageEvent, Native, Place, Sample};

/// No tick's worth of CPU time is this long.
const LONGEST_SAMPLE_NS: u64 = 3600 * 1_000_000_000;

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A fork inherits a title that was written over the command, with zeros for the rest of its room.
pub fn words(command: &[u8]) -> Vec<String> {
    let mut words: Vec<_> =
        command.strip_suffix(b"\0").unwrap_or(command).split(|&byte| byte == 0).map(text).collect();
    if (words[0].contains(' ') || words.len() > 4) && words[1..].iter().all(String::is_empty) {
        words.truncate(1);
    }
    words
}

/// `region` gives the profile's number for one of the process's.
pub fn event(
    record: Record,
    clock: Clock,
    region: impl FnOnce(u32) -> Option<RegionId>,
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
        Record::Module { bias, end, build, path } => ImageEvent::Module {
            bias,
            end,
            build: (build != 0).then_some(build),
            path: OsStr::from_bytes(path).into(),
        },
        Record::Code { key, first_line, name, file, positions, addresses } => {
            ImageEvent::Code { key, code: Code::new(first_line, name, file, positions).at(addresses) }
        }
        Record::NoProfiling { first_line, name, file } => {
            ImageEvent::NoProfiling { name: text(name), file: text(file), first_line }
        }
        Record::Sample { head, .. } if head.cpu_ns > LONGEST_SAMPLE_NS => return None,
        Record::Sample { head, frames, stack } => ImageEvent::Sample(Box::new(Sample {
            native: Native::Own,
            tid: head.tid,
            region: region(head.region),
            time_ns: clock.recent(head.time_ns),
            cpu_ns: head.cpu_ns,
            place: Place {
                registers: head.registers,
                stack: stack.to_vec(),
                stack_bytes: head.stack_bytes,
                frames: frames.iter().collect(),
            },
            fill_row: head.fill_row,
            is_first: head.is_first,
            python_unreadable: head.python_unreadable,
            lacks_gil: head.lacks_gil,
        })),
        Record::Tail { cpu_ns, .. } if cpu_ns > LONGEST_SAMPLE_NS => return None,
        Record::Tail { tid, function, cpu_ns } => ImageEvent::Tail { tid, function, cpu_ns },
        record => ImageEvent::Count(super::usage::count_event(record)?),
    })
}
