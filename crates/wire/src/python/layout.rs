//! Where CPython keeps what tare reads, on 64-bit builds.
//!
//! The offsets come from `offsetof` on each version's headers. From 3.13 on the interpreter publishes those
//! of its large structures, which do move between patch releases, in `_Py_DebugOffsets`.
//!
//! Offsets into objects are those of a build with the GIL. A free-threaded one has a longer header, which moves them all alike.

use crate::memory::Memory;

pub const OBJECT_TYPE: u16 = 8;
pub const OBJECT_SIZE: u16 = 16;
pub const TYPE_NAME: u16 = 24;
pub const BYTES_DATA: u16 = 32;
pub const STRING_LENGTH: u16 = 16;
pub const STRING_HASH: u16 = 24;
pub const STRING_STATE: u16 = 32;
pub const TYPE_DICT: u16 = 264;
pub const IS_HEAP_TYPE: u64 = 1 << 9;
pub const FUNCTION_GLOBALS: u16 = 16;
pub const FUNCTION_CODE: u16 = 48;
pub const FUNCTION_CLOSURE: u16 = 72;
pub const CODE_CONSTANTS: u16 = 24;
pub const CODE_NAMES: u16 = 32;
pub const CODE_VARIABLES: u16 = 96;
pub const CODE_FLAGS: u16 = 48;
pub const CO_GENERATOR: u32 = 0x20;
pub const CO_COROUTINE: u32 = 0x80;
pub const CO_ASYNC_GENERATOR: u32 = 0x200;
pub const CODE_FILE: u16 = 112;
pub const CODE_NAME: u16 = 128;
pub const CODE_POSITIONS: u16 = 136;
pub const CODE_EXECUTORS: u16 = 152;
pub const FRAME_INSTRUCTION: u16 = 56;
pub const THREAD_NEXT: u16 = 8;
pub const THREAD_INTERPRETER: u16 = 16;
/// In what `pthread_self` points to, the kernel's id of the thread: glibc's place, and musl's.
pub const PTHREAD_IDS: [u16; 2] = [720, 48];
pub const CHUNK_PREVIOUS: u16 = 0;
pub const CHUNK_SIZE: u16 = 8;
/// From a generator's exception state to its frame.
pub const GENERATOR_FRAME: u64 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// What an object's header has more than with the GIL.
    pub header_excess: u16,
    pub bytecode_copies: Option<BytecodeCopies>,
    pub first_interpreter: u16,
    pub next_interpreter: u16,
    pub first_thread: u16,
    /// The kernel's. What `pthread_self` gave is in the word before.
    pub thread_id: u16,
    pub thread_status: Option<u16>,
    pub thread_exc_info: u16,
    /// The newest of the blocks that hold the thread's frames.
    pub thread_chunk: u16,
    /// The current frame, or the `_PyCFrame` that points to it.
    pub thread_frame: u16,
    pub c_frame_current: Option<u16>,
    pub frame_code: u16,
    pub frame_globals: u16,
    pub frame_previous: u16,
    pub entry: EntryMark,
    pub code_first_line: u16,
    /// A number that no two code objects share.
    pub code_version: Option<u16>,
    /// Unlike the others, it includes the header's excess.
    pub code_instructions: u16,
    pub ascii_data: u16,
    pub wide_data: u16,
    pub modules: u16,
    /// In a class, the keys of its instances' attributes.
    pub shared_keys: u16,
    pub gil_holder: GilHolder,
    /// In an interpreter, whether its garbage collector runs.
    pub is_collecting: u16,
    /// `RETURN_VALUE` and `RETURN_CONST`, or no opcode from 3.14 on, where a frame that has returned loses its code.
    pub returns: [u8; 2],
}

/// Without the GIL, each thread specialises a copy of the bytecode.
#[derive(Clone, Copy, Debug)]
pub struct BytecodeCopies {
    /// In a frame, the number of the copy that it runs. Zero is the original.
    pub frame_index: u16,
    /// In a code object, the list of its copies. It includes the header's excess.
    pub code_list: u16,
}

/// Where the GIL notes its last holder. The next word says whether it is locked.
#[derive(Clone, Copy, Debug)]
pub enum GilHolder {
    InRuntime(u16),
    InInterpreter(u16),
}

/// How to tell where C called into Python.
#[derive(Clone, Copy, Debug)]
pub enum EntryMark {
    /// The first frame has a flag, and the call has a `_PyCFrame` on the C stack.
    Flag { is_entry: u16, c_frame_previous: u16 },
    /// A frame without code lies on the C stack, and says so in its `owner`.
    Shim { owner: u16 },
}

const V3_11: Layout = Layout {
    header_excess: 0,
    bytecode_copies: None,
    first_interpreter: 40,
    next_interpreter: 0,
    first_thread: 16,
    thread_id: 160,
    thread_status: None,
    thread_exc_info: 120,
    thread_chunk: 296,
    thread_frame: 56,
    c_frame_current: Some(8),
    frame_code: 32,
    frame_globals: 8,
    frame_previous: 48,
    entry: EntryMark::Flag { is_entry: 68, c_frame_previous: 16 },
    code_first_line: 72,
    code_version: None,
    code_instructions: 184,
    ascii_data: 48,
    wide_data: 72,
    modules: 888,
    shared_keys: 872,
    gil_holder: GilHolder::InRuntime(368),
    is_collecting: 848,
    returns: [83; 2],
};

const V3_12: Layout = Layout {
    first_thread: 72,
    thread_id: 144,
    thread_status: Some(24),
    thread_exc_info: 104,
    thread_chunk: 232,
    c_frame_current: Some(0),
    frame_code: 0,
    frame_globals: 24,
    frame_previous: 8,
    entry: EntryMark::Shim { owner: 70 },
    code_first_line: 68,
    code_version: Some(92),
    code_instructions: 192,
    ascii_data: 40,
    wide_data: 56,
    modules: 944,
    shared_keys: 880,
    gil_holder: GilHolder::InInterpreter(1048),
    is_collecting: 312,
    returns: [83, 121],
    ..V3_11
};

impl Layout {
    pub fn of(minor: u8, runtime: u64, memory: &mut impl Memory) -> Option<Self> {
        // The places in `_Py_DebugOffsets` of the current frame, the thread id, the instructions, the chunk,
        // the modules, the GIL's holder, a frame's owner, the collector and its flag.
        let (places, thread_exc_info) = match minor {
            11 => return Some(V3_11),
            12 => return Some(V3_12),
            13 => ([184, 200, 344, 208, 88, 144, 0, 80, 576], 120),
            14 => ([208, 224, 384, 232, 96, 152, 288, 88, 656], 120),
            15 => ([208, 248, 448, 256, 96, 152, 352, 88, 760], 144),
            _ => return None,
        };
        let is_free_threaded = memory.field(runtime, 16)? != 0;
        if memory.word(runtime)? != u64::from_ne_bytes(*b"xdebugpy") || is_free_threaded && minor < 14 {
            return None;
        }
        let mut published = |place| u16::try_from(memory.field(runtime, place)?).ok();
        let bytecode_copies = match is_free_threaded {
            true => Some(BytecodeCopies {
                frame_index: published(places[6] + 16)?,
                code_list: published(places[2] + 8)?,
            }),
            false => None,
        };
        Some(Self {
            header_excess: if is_free_threaded { 16 } else { 0 },
            bytecode_copies,
            first_interpreter: published(40)?,
            next_interpreter: published(64)?,
            first_thread: published(72)?,
            thread_frame: published(places[0])?,
            thread_id: published(places[1])?,
            code_instructions: published(places[2])?,
            thread_chunk: published(places[3])?,
            modules: published(places[4])?,
            gil_holder: GilHolder::InInterpreter(published(places[5])?),
            is_collecting: published(places[7])?.checked_add(published(places[8])?)?,
            shared_keys: if minor >= 15 { 888 } else { 880 },
            thread_status: Some(32),
            returns: if minor == 13 { [36, 103] } else { [u8::MAX; 2] },
            thread_exc_info,
            c_frame_current: None,
            entry: EntryMark::Shim { owner: if minor == 13 { 70 } else { published(places[6])? } },
            ..V3_12
        })
    }
}
