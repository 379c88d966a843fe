//! The records that travel through the ring.

use crate::python::{CodeAddresses, Frames, Symbols, Text};
use crate::ring::Ring;

const START: u64 = 1;
const MODULE: u64 = 2;
const CODE: u64 = 3;
const SAMPLE: u64 = 4;
const STACK_ROW: u64 = 5;
const FILE_ROW: u64 = 6;
const CALL_ROW: u64 = 7;
const NO_PROFILING: u64 = 8;
const FILLED: u64 = 9;
const RESERVED: u64 = 10;
const UNMAPPED: u64 = 11;
const FAULTED: u64 = 12;
const TAIL: u64 = 13;
const STATEMENT: u64 = 14;
const EXECUTED: u64 = 15;
const REQUEST: u64 = 16;

/// The `offset` of a [`Record::CallRow`] that counts the function's own calls.
pub const WHOLE_FUNCTION: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    /// The first record after a fork, an exec or an attach. Arguments in `command` end in NUL.
    Start {
        cpu_ns: u64,
        is_attached: bool,
        rank: Option<u32>,
        python: Symbols,
        command: &'a [u8],
        folder: &'a [u8],
    },
    /// A loaded binary, whose addresses are `bias` above those in its file.
    Module {
        bias: u64,
        /// The address of its dynamic section, which follows its code.
        end: u64,
        /// See [`crate::build::fingerprint`]. Zero if it could not be read.
        build: u64,
        path: &'a [u8],
    },
    /// A Python code object, sent on first sight, since it may be gone by the time tare looks.
    Code {
        key: u64,
        first_line: u32,
        name: Text<&'a [u8]>,
        file: Text<&'a [u8]>,
        positions: &'a [u8],
        addresses: CodeAddresses,
    },
    Sample {
        head: SampleHead,
        frames: Frames<'a>,
        stack: &'a [u64],
        notes: &'a [u8],
    },
    /// Python frames or native return addresses, innermost first.
    StackRow {
        row: u32,
        frames: Frames<'a>,
        addresses: &'a [u64],
    },
    FileRow {
        row: u32,
        path: &'a [u8],
    },
    CallRow {
        row: u32,
        code: u64,
        offset: u64,
    },
    /// A Python function that is marked `no_profiling`.
    NoProfiling {
        first_line: u32,
        name: &'a [u8],
        file: &'a [u8],
    },
    /// This much of a block in the ledger is resident, and the sample with this `fill_row` was filling it.
    Filled {
        slot: u32,
        serial: u32,
        row: u32,
        bytes: u64,
    },
    /// An arena, for the allocator whose code is at `caller`.
    Reserved {
        start: u64,
        size: u64,
        caller: u64,
        shared: Option<Segment>,
    },
    /// A range that may have been part of an arena.
    Unmapped {
        start: u64,
        size: u64,
    },
    /// The thread's next sample stands for some page faults. Sent only by a process with arenas.
    Faulted {
        tid: u32,
    },
    /// What a thread that ends has run since its last sample. It began in `function`, which is zero if unknown.
    Tail {
        tid: u32,
        function: u64,
        cpu_ns: u64,
    },
    /// A statement at one place, before its first [`Record::Executed`].
    Statement {
        key: u64,
        frames: Frames<'a>,
        notes: &'a [u8],
    },
    /// `serial` is that of the request, or zero.
    Executed {
        key: u64,
        tid: u32,
        serial: u64,
    },
    /// What an application's frame knew of a request as it returned. `end_ns` is zero unless that was its end.
    Request {
        serial: u64,
        tid: u32,
        start_ns: u64,
        end_ns: u64,
        notes: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SampleHead {
    pub tid: u32,
    pub region: u32,
    /// On the monotonic clock.
    pub time_ns: u64,
    /// The CPU time that this sample stands for.
    pub cpu_ns: u64,
    pub registers: Registers,
    /// The bytes of stack in use, or zero if unknown. More than were copied means a cut stack.
    pub stack_bytes: u64,
    /// The row for memory that this thread was seen filling.
    pub fill_row: Option<u32>,
    /// The thread's first sample, which covers only part of a tick.
    pub is_first: bool,
    pub python_unreadable: bool,
    /// The thread is inside a call from Python that let go of the GIL.
    pub lacks_gil: bool,
    pub is_collecting: bool,
    /// The thread's CPU time as the kernel's ticks have counted it: all of it, and that in user mode.
    pub ticked_ns: [u64; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
}

/// Shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Segment {
    /// The same in all processes that map it by a name or a descriptor. Zero if it is anonymous.
    pub file: u64,
    /// Of the stack that mapped it.
    pub row: Option<u32>,
}

impl<'a> Record<'a> {
    /// Says whether there was room.
    pub fn write(&self, ring: &Ring) -> bool {
        match *self {
            Self::Start { cpu_ns, is_attached, rank, python, command, folder } => {
                let Symbols { version, runtime, runtime_size, code_type, is_supported } = python;
                let flags = u64::from(is_attached) | u64::from(is_supported) << 1;
                let fields =
                    [START, cpu_ns, flags, optional(rank), version, runtime, runtime_size, code_type];
                write(ring, &fields, &[], &[command, folder])
            }
            Self::Module { bias, end, build, path } => write(ring, &[MODULE, bias, end, build], &[], &[path]),
            Self::Code {
                key,
                first_line,
                name,
                file,
                positions,
                addresses: CodeAddresses { code, globals },
            } => {
                let fields =
                    [CODE, key, first_line.into(), name.width.into(), file.width.into(), code, globals];
                write(ring, &fields, &[], &[name.data, file.data, positions])
            }
            Self::Sample { head, frames, stack, notes } => {
                let Registers { ip, sp, bp } = head.registers;
                let flags = u64::from(head.is_first)
                    | u64::from(head.python_unreadable) << 1
                    | u64::from(head.lacks_gil) << 2
                    | u64::from(head.is_collecting) << 3;
                let lists = [
                    &[head.tid.into(), head.region.into(), head.time_ns, head.cpu_ns, ip, sp, bp][..],
                    &head.ticked_ns,
                    &[head.stack_bytes, optional(head.fill_row), flags, frames.0.len() as u64],
                    frames.0.as_flattened(),
                    &[stack.len() as u64],
                    stack,
                ];
                write(ring, &[SAMPLE], &lists, &[notes])
            }
            Self::StackRow { row, frames, addresses } => write(
                ring,
                &[STACK_ROW, row.into(), frames.0.len() as u64],
                &[frames.0.as_flattened(), addresses],
                &[],
            ),
            Self::FileRow { row, path } => write(ring, &[FILE_ROW, row.into()], &[], &[path]),
            Self::CallRow { row, code, offset } => {
                write(ring, &[CALL_ROW, row.into(), code, offset], &[], &[])
            }
            Self::NoProfiling { first_line, name, file } => {
                write(ring, &[NO_PROFILING, first_line.into()], &[], &[name, file])
            }
            Self::Filled { slot, serial, row, bytes } => {
                write(ring, &[FILLED, slot.into(), serial.into(), row.into(), bytes], &[], &[])
            }
            Self::Reserved { start, size, caller, shared } => {
                let Segment { file, row } = shared.unwrap_or_default();
                let fields = [RESERVED, start, size, caller, shared.is_some().into(), file, optional(row)];
                write(ring, &fields, &[], &[])
            }
            Self::Unmapped { start, size } => write(ring, &[UNMAPPED, start, size], &[], &[]),
            Self::Faulted { tid } => write(ring, &[FAULTED, tid.into()], &[], &[]),
            Self::Tail { tid, function, cpu_ns } => {
                write(ring, &[TAIL, tid.into(), function, cpu_ns], &[], &[])
            }
            Self::Statement { key, frames, notes } => {
                write(ring, &[STATEMENT, key, frames.0.len() as u64], &[frames.0.as_flattened()], &[notes])
            }
            Self::Executed { key, tid, serial } => {
                write(ring, &[EXECUTED, key, tid.into(), serial], &[], &[])
            }
            Self::Request { serial, tid, start_ns, end_ns, notes } => {
                write(ring, &[REQUEST, serial, tid.into(), start_ns, end_ns], &[], &[notes])
            }
        }
    }

    pub fn decode(body: &'a [u64]) -> Option<Self> {
        let mut body = Body(body);
        let [kind] = body.words()?;
        Some(match kind {
            START => {
                let [cpu_ns, flags, rank, version, runtime, runtime_size, code_type] = body.words()?;
                let python =
                    Symbols { version, runtime, runtime_size, code_type, is_supported: flags & 2 != 0 };
                Self::Start {
                    cpu_ns,
                    is_attached: flags & 1 != 0,
                    rank: from_optional(rank),
                    python,
                    command: body.bytes()?,
                    folder: body.bytes()?,
                }
            }
            MODULE => Self::Module {
                bias: body.word()?,
                end: body.word()?,
                build: body.word()?,
                path: body.bytes()?,
            },
            CODE => {
                let [key, first_line, name_width, file_width, code, globals] = body.words()?;
                let name = Text { width: name_width as u8, data: body.bytes()? };
                let file = Text { width: file_width as u8, data: body.bytes()? };
                let (positions, addresses) = (body.bytes()?, CodeAddresses { code, globals });
                Self::Code { key, first_line: first_line as u32, name, file, positions, addresses }
            }
            SAMPLE => {
                let [tid, region, time_ns, cpu_ns, ip, sp, bp, all_ns, user_ns, stack_bytes, fill, flags] =
                    body.words()?;
                let head = SampleHead {
                    tid: tid as u32,
                    region: region as u32,
                    time_ns,
                    cpu_ns,
                    registers: Registers { ip, sp, bp },
                    stack_bytes,
                    fill_row: from_optional(fill),
                    is_first: flags & 1 != 0,
                    python_unreadable: flags & 2 != 0,
                    lacks_gil: flags & 4 != 0,
                    is_collecting: flags & 8 != 0,
                    ticked_ns: [all_ns, user_ns],
                };
                let (frames, words) = (body.frames()?, body.word()? as usize);
                Self::Sample { head, frames, stack: body.take(words)?, notes: body.bytes()? }
            }
            STACK_ROW => {
                Self::StackRow { row: body.word()? as u32, frames: body.frames()?, addresses: body.0 }
            }
            FILE_ROW => Self::FileRow { row: body.word()? as u32, path: body.bytes()? },
            CALL_ROW => Self::CallRow { row: body.word()? as u32, code: body.word()?, offset: body.word()? },
            NO_PROFILING => Self::NoProfiling {
                first_line: body.word()? as u32,
                name: body.bytes()?,
                file: body.bytes()?,
            },
            FILLED => {
                let [slot, serial, row, bytes] = body.words()?;
                Self::Filled { slot: slot as u32, serial: serial as u32, row: row as u32, bytes }
            }
            RESERVED => {
                let [start, size, caller, is_shared, file, row] = body.words()?;
                let shared = (is_shared != 0).then_some(Segment { file, row: from_optional(row) });
                Self::Reserved { start, size, caller, shared }
            }
            UNMAPPED => Self::Unmapped { start: body.word()?, size: body.word()? },
            FAULTED => Self::Faulted { tid: body.word()? as u32 },
            TAIL => Self::Tail { tid: body.word()? as u32, function: body.word()?, cpu_ns: body.word()? },
            STATEMENT => Self::Statement { key: body.word()?, frames: body.frames()?, notes: body.bytes()? },
            EXECUTED => Self::Executed { key: body.word()?, tid: body.word()? as u32, serial: body.word()? },
            REQUEST => {
                let [serial, tid, start_ns, end_ns] = body.words()?;
                Self::Request { serial, tid: tid as u32, start_ns, end_ns, notes: body.bytes()? }
            }
            _ => return None,
        })
    }
}

fn optional(value: Option<u32>) -> u64 {
    value.map_or(u64::MAX, u64::from)
}

fn from_optional(word: u64) -> Option<u32> {
    word.try_into().ok()
}

fn write(ring: &Ring, fields: &[u64], lists: &[&[u64]], strings: &[&[u8]]) -> bool {
    let list_words: usize = lists.iter().map(|list| list.len()).sum();
    let string_words: usize = strings.iter().map(|bytes| 1 + bytes.len().div_ceil(8)).sum();
    let Some(mut entry) = ring.reserve(fields.len() + list_words + string_words) else { return false };
    entry.extend(fields);
    lists.iter().for_each(|list| entry.extend(list));
    for bytes in strings {
        entry.push(bytes.len() as u64);
        for chunk in bytes.chunks(8) {
            entry.push(chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)).to_le());
        }
    }
    true
}

struct Body<'a>(&'a [u64]);

impl<'a> Body<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u64]> {
        self.0.split_off(..count)
    }

    fn words<const N: usize>(&mut self) -> Option<[u64; N]> {
        self.take(N)?.try_into().ok()
    }

    fn word(&mut self) -> Option<u64> {
        self.words().map(|[word]| word)
    }

    fn frames(&mut self) -> Option<Frames<'a>> {
        let count = self.word()? as usize;
        Some(Frames(self.take(count.checked_mul(2)?)?.as_chunks().0))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.word()? as usize;
        let words = self.take(length.div_ceil(8))?;
        // SAFETY: `words` holds at least `length` initialised bytes, and bytes need no alignment.
        Some(unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), length) })
    }
}
