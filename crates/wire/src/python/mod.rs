//! Walks CPython's frames without calling it: from a signal handler, or from another process.
//!
//! A thread can be caught while its frame pointer is still uninitialised, so every read may fail and
//! every frame must lead to a real code object.

mod addresses;
mod contents;
mod coroutines;
mod excerpt;
mod greenlets;
mod kinds;
pub mod layout;
mod locks;
mod objects;
mod own_frames;
pub mod requests;
mod states;

pub use addresses::CodeAddresses;
pub use coroutines::Suspended;
pub use excerpt::Excerpt;
pub use greenlets::{GreenletLayout, NestingThreads};
pub use kinds::Kind;
use layout::*;
pub use locks::WithBlock;
pub use objects::{CodeContents, Value};
pub use own_frames::OwnFrame;
pub use states::State;

use crate::memory::Memory;
use crate::mix;

/// The walk stops here.
const LONGEST_WALK: usize = 1 << 14;
/// All that a walk reads of a code object lies within these.
pub const CODE_HEAD_WORDS: usize = 24;
const MAX_TEXT_CHARACTERS: u64 = 2048;
const MAX_POSITION_BYTES: u64 = 1 << 18;
/// The most that the name, the file and the positions of a code object take together.
pub const MAX_CODE_BYTES: usize = (2 * 4 * MAX_TEXT_CHARACTERS + MAX_POSITION_BYTES) as usize;
/// `CO_NO_MONITORING_EVENTS`, which marks the interpreter's own trampolines.
const HIDDEN_CODE: u32 = 0x200_0000;
/// `FRAME_OWNED_BY_CSTACK`, or later `FRAME_OWNED_BY_INTERPRETER`.
const FIRST_SHIM_OWNER: u8 = 3;

/// What `dlsym` finds of an interpreter. All zeros if there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Symbols {
    /// `Py_Version`, which is zero before 3.11.
    pub version: u64,
    pub runtime: u64,
    pub runtime_size: u64,
    pub code_type: u64,
    /// Whether the agent knows its layout.
    pub is_supported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// `offset` is the instruction's, in bytes.
    Code { key: u64, offset: u32 },
    /// The frames so far were called from the C frame that contains this stack address.
    Entry { stack_address: u64 },
    /// Frames were left out here.
    Gap,
}

/// Python frames, innermost first, each as [`Frame::to_words`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frames<'a>(pub &'a [[u64; 2]]);

impl Frames<'_> {
    pub fn iter(&self) -> impl Iterator<Item = Frame> + '_ {
        self.0.iter().filter_map(|&words| Frame::from_words(words))
    }
}

impl Frame {
    pub fn stack_address(self) -> Option<u64> {
        if let Self::Entry { stack_address } = self { Some(stack_address) } else { None }
    }

    pub fn to_words(self) -> [u64; 2] {
        match self {
            Self::Entry { stack_address } => [1, stack_address],
            Self::Gap => [2, 0],
            Self::Code { key, offset } => [key, offset.into()],
        }
    }

    pub fn from_words([tag, value]: [u64; 2]) -> Option<Self> {
        match tag {
            0 => None,
            1 => Some(Self::Entry { stack_address: value }),
            2 => Some(Self::Gap),
            key => Some(Self::Code { key, offset: value as u32 }),
        }
    }
}

/// A Python string's characters, each `width` bytes wide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Text<D> {
    pub width: u8,
    pub data: D,
}

/// Some bytes in the profiled process.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub address: u64,
    pub length: usize,
}

pub struct CodeParts {
    pub first_line: u32,
    pub name: Text<Extent>,
    pub file: Text<Extent>,
    pub positions: Extent,
}

#[derive(Clone, Copy, Debug)]
pub struct Interpreter {
    symbols: Symbols,
    layout: Layout,
    /// What the process calls itself and its first thread.
    pid: Option<u32>,
}

impl Symbols {
    pub fn minor_version(&self) -> u8 {
        (self.version >> 16) as u8
    }
}

/// Brent's test for a cycle, which frames form if they were copied while a coroutine was resumed.
#[inline]
fn is_new(frame: u64, step: usize, mark: &mut u64) -> bool {
    let is_new = frame != *mark;
    if step.is_power_of_two() {
        *mark = frame;
    }
    is_new
}

impl Interpreter {
    /// `None` for an interpreter whose layout is unknown.
    pub fn inspect(symbols: Symbols, memory: &mut impl Memory) -> Option<Self> {
        let layout = Layout::of(symbols.minor_version(), symbols.runtime, memory)?;
        (symbols.version >> 24 == 3).then_some(Self { symbols, layout, pid: memory.process() })
    }

    pub fn in_process(self, pid: u32) -> Self {
        Self { pid: Some(pid), ..self }
    }

    pub fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    pub fn is_free_threaded(&self) -> bool {
        self.layout.bytecode_copies.is_some()
    }

    /// The address from which an object's fields have the offsets that they have with the GIL.
    #[inline(always)]
    pub fn shifted(&self, object: u64) -> u64 {
        object.wrapping_add(self.layout.header_excess.into())
    }

    /// The current frame, and the `_PyCFrame` where there is one.
    #[inline]
    fn innermost(&self, memory: &mut impl Memory, state: u64) -> Option<(u64, u64)> {
        let pointer = memory.field(state, self.layout.thread_frame)?;
        match self.layout.c_frame_current {
            Some(offset) => Some((memory.field(pointer, offset)?, pointer)),
            None => Some((pointer, 0)),
        }
    }

    #[inline]
    fn is_shim(&self, memory: &mut impl Memory, frame: u64) -> Option<bool> {
        match self.layout.entry {
            EntryMark::Shim { owner } => Some(memory.narrow_field(frame, owner)? as u8 >= FIRST_SHIM_OWNER),
            EntryMark::Flag { .. } => Some(false),
        }
    }

    /// Visits every frame, innermost first, with its own address and its code object's. `None` if they make no sense.
    pub fn walk<M: Memory>(
        &self,
        memory: &mut M,
        state: u64,
        mut visit: impl FnMut(&mut M, Frame, (u64, u64)),
    ) -> Option<()> {
        self.walk_state(memory, state, &mut visit)?;
        self.calling_state(memory, state)
            .map_or(Some(()), |caller| self.walk_state(memory, caller, &mut visit))
    }

    fn walk_state<M: Memory>(
        &self,
        memory: &mut M,
        state: u64,
        visit: &mut impl FnMut(&mut M, Frame, (u64, u64)),
    ) -> Option<()> {
        let (mut frame, mut c_frame) = self.innermost(memory, state)?;
        let (mut ends_in_c, mut mark) = (true, 0);
        for step in 0..LONGEST_WALK {
            if frame == 0 {
                return ends_in_c.then_some(());
            }
            is_new(frame, step, &mut mark).then_some(())?;
            ends_in_c = self.is_shim(memory, frame)?;
            if ends_in_c {
                visit(memory, Frame::Entry { stack_address: frame }, (0, 0));
            } else {
                let code = self.code_of(memory, frame)?;
                let key = self.code_key(memory, code)?;
                if !self.is_hidden(memory, code)? {
                    let offset = self.instruction_offset(memory, frame, code)?.max(0) as u32;
                    visit(memory, Frame::Code { key, offset }, (frame, code));
                }
            }
            if let EntryMark::Flag { is_entry, c_frame_previous } = self.layout.entry
                && memory.narrow_field(frame, is_entry)? as u8 != 0
            {
                visit(memory, Frame::Entry { stack_address: c_frame }, (0, 0));
                c_frame = memory.field(c_frame, c_frame_previous)?;
                ends_in_c = true;
            }
            frame = memory.field(frame, self.layout.frame_previous)?;
        }
        visit(memory, Frame::Gap, (0, 0));
        Some(())
    }

    /// Reads all of a walk that changes as the thread runs, and no code object. Memory that keeps what it has read can
    /// then be walked after the thread has gone on. `None` if the frames lead nowhere.
    pub fn touch_frames(
        &self,
        memory: &mut impl Memory,
        state: u64,
        mut see_code: impl FnMut(u64),
    ) -> Option<()> {
        let ((mut frame, mut c_frame), mut mark) = (self.innermost(memory, state)?, 0);
        for step in 0..LONGEST_WALK {
            if frame == 0 {
                break;
            }
            is_new(frame, step, &mut mark).then_some(())?;
            memory.word(frame)?;
            if !self.is_shim(memory, frame)? {
                see_code(self.code_of(memory, frame)?);
            }
            if let EntryMark::Flag { is_entry, c_frame_previous } = self.layout.entry
                && memory.narrow_field(frame, is_entry)? as u8 != 0
            {
                c_frame = memory.field(c_frame, c_frame_previous)?;
            }
            frame = memory.field(frame, self.layout.frame_previous)?;
        }
        Some(())
    }

    /// The innermost frame, unchecked.
    pub fn running_frame(&self, memory: &mut impl Memory, state: u64) -> Option<u64> {
        Some(self.innermost(memory, state)?.0)
    }

    /// The address of the instruction that the innermost frame with code is at.
    pub fn running_instruction(&self, memory: &mut impl Memory, state: u64) -> Option<u64> {
        let mut frame = self.running_frame(memory, state)?;
        if self.is_shim(memory, frame)? {
            frame = memory.field(frame, self.layout.frame_previous)?;
        }
        self.code_of(memory, frame).filter(|&code| code != 0)?;
        memory.field(frame, FRAME_INSTRUCTION)
    }

    /// Whether a frame at this instruction may be over already, though it still makes sense.
    pub fn is_return(&self, memory: &mut impl Memory, instruction: u64) -> bool {
        let opcode = memory.narrow_field(instruction & !7, instruction as u16 & 7);
        opcode.is_some_and(|opcode| self.layout.returns.contains(&(opcode as u8)))
    }

    /// The innermost frame's code object, unchecked: good only for telling one activity from another.
    pub fn running_code(&self, memory: &mut impl Memory, state: u64) -> Option<u64> {
        let (frame, _) = self.innermost(memory, state)?;
        self.code_of(memory, frame)
    }

    #[inline]
    pub fn code_of(&self, memory: &mut impl Memory, frame: u64) -> Option<u64> {
        // From 3.14 on, the low bits are tags.
        Some(memory.field(frame, self.layout.frame_code)? & !7)
    }

    #[inline]
    pub fn is_hidden(&self, memory: &mut impl Memory, code: u64) -> Option<bool> {
        Some(memory.narrow_field(self.shifted(code), CODE_FLAGS)? & HIDDEN_CODE != 0)
    }

    /// In bytes. Negative before the frame's first instruction.
    #[inline]
    pub fn instruction_offset(&self, memory: &mut impl Memory, frame: u64, code: u64) -> Option<i64> {
        let first = self.first_instruction(memory, frame, code)?;
        let offset = memory.field(frame, FRAME_INSTRUCTION)?.wrapping_sub(first) as i64;
        (offset >= -2 && offset / 2 <= memory.field(self.shifted(code), OBJECT_SIZE)? as i64)
            .then_some(offset)
    }

    #[inline]
    fn first_instruction(&self, memory: &mut impl Memory, frame: u64, code: u64) -> Option<u64> {
        if let Some(BytecodeCopies { frame_index, code_list }) = self.layout.bytecode_copies
            && let index @ 1.. = memory.narrow_field(frame, frame_index)?
        {
            // The list starts with its length.
            let list = memory.field(code, code_list)?;
            return memory.word(list.checked_add(8 + 8 * u64::from(index))?);
        }
        Some(code.wrapping_add(self.layout.code_instructions.into()))
    }

    /// Whether CPython's JIT has compiled some of it. Such code seldom notes which instruction it is at.
    #[inline]
    pub fn is_jitted(&self, memory: &mut impl Memory, code: u64) -> bool {
        self.symbols.minor_version() >= 13
            && memory.field(self.shifted(code), CODE_EXECUTORS).is_some_and(|executors| executors != 0)
    }

    /// Tells code objects apart even when one takes over the address of another.
    #[inline]
    pub fn code_key(&self, memory: &mut impl Memory, code: u64) -> Option<u64> {
        if memory.field(self.shifted(code), OBJECT_TYPE)? != self.symbols.code_type {
            return None;
        }
        let (name, file) =
            (memory.field(self.shifted(code), CODE_NAME)?, memory.field(self.shifted(code), CODE_FILE)?);
        let mut key = mix(mix(mix(0, code), name), file);
        key = match self.layout.code_version {
            Some(version) => mix(key, memory.narrow_field(self.shifted(code), version)?.into()),
            None => {
                let first_line = memory.narrow_field(self.shifted(code), self.layout.code_first_line)?;
                key = mix(mix(key, first_line.into()), memory.field(self.shifted(code), OBJECT_SIZE)?);
                mix(
                    mix(key, memory.field(self.shifted(name), STRING_HASH)?),
                    memory.field(self.shifted(file), STRING_HASH)?,
                )
            }
        };
        // Small values are the tags of `Frame::to_words`.
        Some(key | 4)
    }

    pub fn code_parts(&self, memory: &mut impl Memory, code: u64) -> Option<CodeParts> {
        let table = memory.field(self.shifted(code), CODE_POSITIONS)?;
        let length = memory.field(self.shifted(table), OBJECT_SIZE)?.min(MAX_POSITION_BYTES) as usize;
        Some(CodeParts {
            first_line: memory.narrow_field(self.shifted(code), self.layout.code_first_line)?,
            name: self.text(memory, code, CODE_NAME)?,
            file: self.text(memory, code, CODE_FILE)?,
            positions: Extent { address: self.shifted(table).checked_add(BYTES_DATA.into())?, length },
        })
    }

    pub fn is_named(&self, memory: &mut impl Memory, code: u64, name: &str) -> bool {
        memory.field(self.shifted(code), CODE_NAME).and_then(|string| self.is_text(memory, string, name))
            == Some(true)
    }

    fn text(&self, memory: &mut impl Memory, code: u64, field: u16) -> Option<Text<Extent>> {
        let string = memory.field(self.shifted(code), field)?;
        self.characters(memory, string, MAX_TEXT_CHARACTERS)
    }

    fn characters(&self, memory: &mut impl Memory, string: u64, most: u64) -> Option<Text<Extent>> {
        let string = self.shifted(string);
        // Without the GIL, the two bits that say whether it is interned have a byte to themselves.
        let state = memory.narrow_field(string, STRING_STATE)? >> if self.is_free_threaded() { 6 } else { 0 };
        let (width, is_compact, is_ascii) = ((state >> 2) as u8 & 7, state & 0x20 != 0, state & 0x40 != 0);
        let address = match (is_compact, is_ascii) {
            (true, true) => string.checked_add(self.layout.ascii_data.into())?,
            (true, false) => string.checked_add(self.layout.wide_data.into())?,
            (false, _) => memory.field(string, self.layout.wide_data)?,
        };
        let characters = memory.field(string, STRING_LENGTH)?.min(most) as usize;
        Some(Text { width, data: Extent { address, length: characters * usize::from(width) } })
    }
}
