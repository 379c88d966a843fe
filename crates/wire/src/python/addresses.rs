//! Where a code object lies, so that tare can read more of it than is worth sending for each.

use super::{Interpreter, LONGEST_WALK, Text};
use crate::memory::Memory;

/// Zero for what is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CodeAddresses {
    pub code: u64,
    /// Sought only for code that a template may have been turned into.
    pub globals: u64,
}

impl Text<&[u8]> {
    /// Whether code with this file name may have been made from a template.
    pub fn may_name_template(&self) -> bool {
        let letters = || self.data.iter().step_by(self.width.max(1).into());
        let is_python = letters().rev().take(3).eq(b"yp.") || letters().take(1).eq(b"<");
        !is_python || self.data == b"<template>"
    }
}

impl Interpreter {
    /// Those of the thread's innermost frame that runs this code.
    pub fn globals(&self, memory: &mut impl Memory, state: u64, code: u64) -> Option<u64> {
        let mut frame = self.running_frame(memory, state)?;
        for _ in 0..LONGEST_WALK {
            if self.code_of(memory, frame)? == code {
                return memory.field(frame, self.layout.frame_globals);
            }
            frame = memory.field(frame, self.layout.frame_previous)?;
        }
        None
    }
}
