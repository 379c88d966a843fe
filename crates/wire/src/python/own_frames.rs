//! Walks the calling thread's frames from inside a call that it made, mostly without the kernel's help.
//!
//! Between two calls the interpreter keeps the thread's state, its list of chunks and its chain of running
//! generators true. The links between frames pass through the C stack, which greenlet overwrites as it switches, so
//! they prove nothing: a frame is read directly only if it lies in one of those places, and no code object is read.

use core::ops::Range;

use super::layout::{CHUNK_PREVIOUS, CHUNK_SIZE, FRAME_INSTRUCTION, GENERATOR_FRAME};
use super::{Interpreter, LONGEST_WALK};
use crate::memory::Memory;
use crate::regions::PREVIOUS_ITEM;

/// All that is read of a frame lies within this.
const FRAME_BYTES: u64 = 64;
/// The first `_PyCFrame`, and from 3.15 on the first frame, lie inside the state. It is larger only from then on.
const STATE_BYTES: [u64; 2] = [360, 2048];

#[derive(Clone, Copy)]
pub struct OwnFrame {
    address: u64,
    /// Unchecked.
    pub code: u64,
    /// Tells the code's instructions apart. [`Interpreter::own_offset`] says which one it is.
    pub place: u32,
}

impl Interpreter {
    /// Only a thread's own copy of the bytecode needs any reading.
    pub fn own_offset(&self, memory: &mut impl Memory, frame: OwnFrame) -> Option<u32> {
        let offset = match self.is_free_threaded() {
            true => self.instruction_offset(memory, frame.address, frame.code)? as i32,
            false => frame.place as i32,
        };
        Some(offset.max(0) as u32)
    }

    /// Whether the thread's frames fill a quarter of a MiB, which takes one or two thousand. It reads none of them.
    #[inline]
    pub fn is_deep(&self, sure: &mut impl Memory, state: u64) -> bool {
        const CHUNKS: usize = 16;
        let newest = sure.field(state, self.layout.thread_chunk);
        let older = |&chunk: &u64| sure.field(chunk, CHUNK_PREVIOUS).filter(|&older| older != 0);
        core::iter::successors(newest.filter(|&chunk| chunk != 0), older).nth(CHUNKS).is_some()
    }

    /// Visits each frame, innermost first, until `visit` gives `None`. Says whether the walk reached the outermost frame.
    ///
    /// `sure` is asked only for addresses that are known to be mapped, and `unsure` for all others. `stack` is the
    /// part of the C stack that is in use.
    #[inline]
    pub fn walk_own<M: Memory>(
        &self,
        (sure, unsure): (&mut impl Memory, &mut M),
        state: u64,
        stack: Range<u64>,
        mut visit: impl FnMut(&mut M, OwnFrame) -> Option<()>,
    ) -> Option<bool> {
        let layout = &self.layout;
        let holds = |range: &Range<u64>, frame: u64| {
            frame >= range.start && frame.saturating_add(FRAME_BYTES) <= range.end
        };
        let state_bytes = STATE_BYTES[usize::from(self.symbols.minor_version() >= 15)];
        let is_in_state = |address: u64| address.wrapping_sub(state) < state_bytes;
        let mut frame = sure.field(state, layout.thread_frame)?;
        if let Some(current) = layout.c_frame_current {
            frame = match frame {
                _ if is_in_state(frame) => 0,
                _ if holds(&stack, frame) => sure.field(frame, current)?,
                _ => unsure.field(frame, current)?,
            };
        }
        let (mut chunk, mut older_chunk) = (0..0, sure.field(state, layout.thread_chunk)?);
        let mut generator = sure.field(state, layout.thread_exc_info)?;
        for _ in 0..LONGEST_WALK {
            if frame == 0 || is_in_state(frame) {
                return Some(true);
            }
            if holds(&stack, frame) {
                frame = sure.field(frame, layout.frame_previous)?;
                continue;
            }
            let mut is_sure = holds(&chunk, frame);
            if !is_sure && frame == generator.wrapping_add(GENERATOR_FRAME) {
                // The last item is the thread's own, and has no link and no frame.
                generator = sure.field(generator, PREVIOUS_ITEM)?;
                is_sure = generator != 0;
            } else if !is_sure && older_chunk != 0 {
                let older = older_chunk..older_chunk.saturating_add(sure.field(older_chunk, CHUNK_SIZE)?);
                is_sure = holds(&older, frame);
                if is_sure {
                    (chunk, older_chunk) = (older, sure.field(older_chunk, CHUNK_PREVIOUS)?);
                }
            }
            let (code, instruction, previous) =
                if is_sure { self.links(sure, frame)? } else { self.links(unsure, frame)? };
            if is_sure || !self.is_shim(unsure, frame)? {
                let offset = instruction.wrapping_sub(code).wrapping_sub(layout.code_instructions.into());
                visit(unsure, OwnFrame { address: frame, code, place: offset as u32 })?;
            }
            frame = previous;
        }
        Some(false)
    }

    #[inline(always)]
    fn links(&self, memory: &mut impl Memory, frame: u64) -> Option<(u64, u64, u64)> {
        let (code, instruction) = (self.code_of(memory, frame)?, memory.field(frame, FRAME_INSTRUCTION)?);
        Some((code, instruction, memory.field(frame, self.layout.frame_previous)?))
    }
}
