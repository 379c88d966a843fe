//! The native stack of a hook's caller.
//!
//! A wrong rule or a half-restored stack leads to any address. So only the part of the thread's own stack that is in
//! use is read directly, and all else through the kernel.

use core::ops::Range;

use tare_wire::memory::Memory;
use tare_wire::mix;
use tare_wire::python::Frames;
use tare_wire::record::{Record, Registers};

use super::{rows, unwind_rules};
use crate::arch::frames::Rule;
use crate::modules;
use crate::peek::Peek;
use crate::workspace::Workspace;

const MOST_FRAMES: usize = 128;
/// Where rows are scarce.
const FEWER_FRAMES: usize = 12;
/// Python stacks start from another.
const SEED: u64 = 1;

struct Stack<'a> {
    in_use: Range<u64>,
    peek: Option<&'a mut Peek>,
}

impl Memory for Stack<'_> {
    #[inline(always)]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        if self.in_use.contains(&address) {
            // SAFETY: the word lies between this thread's stack pointer and the top of its stack.
            return Some(unsafe { (address as *const u64).read_volatile() });
        }
        self.peek.as_mut()?.aligned_word(address)
    }
}

#[inline(always)]
fn most_frames() -> usize {
    if rows::are_crowded() { FEWER_FRAMES } else { MOST_FRAMES }
}

/// `None` if that needs a workspace.
#[inline(never)]
pub fn quick_key(mut registers: Registers, in_use: Range<u64>) -> Option<u64> {
    let (mut key, mut stack) = (SEED, Stack { in_use, peek: None });
    for _ in 0..most_frames() {
        key = mix(key, registers.ip);
        let Some(caller) = unwind_rules::known(registers.ip)?.step(registers, &mut stack)? else { break };
        registers = caller;
    }
    Some(key)
}

pub fn row(workspace: &mut Workspace, start: Registers, in_use: Range<u64>) -> Option<u32> {
    let Workspace { peek, buffer, .. } = workspace;
    let step = |&registers: &Registers| {
        let rule: Rule = unwind_rules::learn(peek, buffer, registers.ip);
        rule.step(registers, &mut Stack { in_use: in_use.clone(), peek: Some(peek) })?
    };
    let mut addresses = [0; MOST_FRAMES];
    let frames = addresses.iter_mut().take(most_frames()).zip(core::iter::successors(Some(start), step));
    let count = frames.map(|(address, registers)| *address = registers.ip).count();
    let addresses = &addresses[..count];
    rows::find_or_add(addresses.iter().fold(SEED, |key, &address| mix(key, address)), |row| {
        modules::announce_new(workspace);
        Record::StackRow { row, frames: Frames(&[]), addresses }
    })
}
