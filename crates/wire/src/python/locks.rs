//! Reads CPython's locks, and the `with` blocks that a frame is in.
//!
//! A value stack keeps whatever it once held, and a running frame does not say how deep it is. The exception table does:
//! it gives the depth at the start of each `with` block around an instruction.

use super::Interpreter;
use super::layout::*;
use crate::memory::Memory;

const CODE_HANDLERS: u16 = 40;
const MOST_HANDLER_BYTES: u64 = 1 << 16;
/// The compiler allows 40 nested blocks, and each may have a handler that tidies up.
const MOST_HANDLERS: usize = 96;
/// Their offsets must fit a `u16`.
const MOST_SLOTS: u32 = 4096;
const LOCK_STATE: u16 = 16;
const LOCK_OWNER: u16 = 24;
/// In the parking lot's `wait_entry`, from its semaphore to its place in the queue.
const ENTRY_NODE: u64 = 32;
/// In a `ThreadHandle`, from its `ident` to the event that `join` waits for.
const HANDLE_EVENT: u64 = 25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WithBlock {
    /// The last slot of the frame that it fills, counted from the first variable.
    slot: u16,
    /// Of the instruction that entered it, in bytes.
    pub offset: u32,
}

/// A row of an exception table, in instructions.
struct Handler {
    start: u32,
    length: u32,
    target: u32,
    depth: u32,
}

/// Numbers have six bits to a byte, the highest first. The seventh bit says that more follow.
fn handlers(mut bytes: impl Iterator<Item = u8>) -> impl Iterator<Item = Handler> {
    let mut number = move || {
        let mut value = 0u32;
        loop {
            let byte = bytes.next()?;
            value = value << 6 | u32::from(byte & 63);
            if byte & 64 == 0 {
                return Some(value);
            }
        }
    };
    core::iter::from_fn(move || {
        Some(Handler { start: number()?, length: number()?, target: number()?, depth: number()? >> 1 })
    })
}

fn byte(memory: &mut impl Memory, address: u64) -> Option<u8> {
    Some(memory.narrow_field(address & !7, address as u16 & 7)? as u8)
}

impl Interpreter {
    fn handlers<'m, M: Memory>(
        &self,
        memory: &'m mut M,
        code: u64,
    ) -> Option<impl Iterator<Item = Handler> + use<'m, M>> {
        let table = self.shifted(memory.field(self.shifted(code), CODE_HANDLERS)?);
        let length = memory.field(table, OBJECT_SIZE)?.min(MOST_HANDLER_BYTES);
        let start = table.checked_add(BYTES_DATA.into())?;
        Some(handlers((start..start.checked_add(length)?).map_while(move |at| byte(memory, at))))
    }

    /// The slots of this code's frames that are variables, and those of the value stack after them.
    pub fn frame_slots(&self, memory: &mut impl Memory, code: u64) -> Option<[core::ops::Range<u16>; 2]> {
        let stack_size = if self.symbols.minor_version() == 11 { 68 } else { 64 };
        let variables = memory.narrow_field(self.shifted(code), stack_size + 8)?.min(MOST_SLOTS);
        let all = variables.saturating_add(memory.narrow_field(self.shifted(code), stack_size)?);
        Some([0..variables as u16, variables as u16..all.min(MOST_SLOTS) as u16])
    }

    /// Visits those whose body has the instruction at `offset`, innermost first.
    pub fn visit_with_blocks(
        &self,
        memory: &mut impl Memory,
        code: u64,
        offset: u32,
        mut visit: impl FnMut(WithBlock),
    ) -> Option<()> {
        // The opcode `WITH_EXCEPT_START`, which is the second of such a block's handler.
        let mark = match self.symbols.minor_version() {
            ..=12 => 49,
            13 => 44,
            14 => 43,
            _ => 41,
        };
        let ([_, stack], mut at) = (self.frame_slots(memory, code)?, offset / 2);
        for _ in 0..MOST_HANDLERS {
            let covers = |it: &Handler| at.wrapping_sub(it.start) < it.length;
            let Some(Handler { target, depth, .. }) = self.handlers(memory, code)?.find(covers) else {
                break;
            };
            let second = u64::from(self.layout.code_instructions) + 2 * (u64::from(target) + 1);
            if byte(memory, code.checked_add(second)?)? == mark {
                let body = self.handlers(memory, code)?.find(|it| it.target == target)?.start;
                let slot = stack.clone().nth(depth.checked_sub(1)? as usize)?;
                visit(WithBlock { slot, offset: body.checked_sub(1)?.checked_mul(2)? });
            }
            // What the handler raises goes to the block around it.
            at = target;
        }
        Some(())
    }

    /// What a block has kept to call at its end: a bound `__exit__`, or from 3.14 on mostly the manager itself.
    pub fn kept_by(&self, memory: &mut impl Memory, frame: u64, block: WithBlock) -> Option<u64> {
        let is_pair = self.symbols.minor_version() >= 14;
        self.local(memory, frame, block.slot)
            .or_else(|| self.local(memory, frame, block.slot.checked_sub(1).filter(|_| is_pair)?))
    }

    /// The address at which threads wait for a `Lock` or an `RLock`: that of its semaphore, or of its `PyMutex`.
    pub fn lock_address(&self, memory: &mut impl Memory, lock: u64) -> Option<u64> {
        let state = memory.field(self.shifted(lock), LOCK_STATE)?;
        if state > u8::MAX.into() { Some(state) } else { self.shifted(lock).checked_add(LOCK_STATE.into()) }
    }

    /// The object that a `PyMutex` is part of, if it is a lock's. Unchecked.
    pub fn lock_around(&self, mutex: u64) -> u64 {
        mutex.wrapping_sub(self.shifted(LOCK_STATE.into()))
    }

    /// What `threading.get_ident` gives in the thread that has an `RLock`.
    pub fn lock_owner(&self, memory: &mut impl Memory, lock: u64) -> Option<u64> {
        memory.field(self.shifted(lock), LOCK_OWNER).filter(|&owner| owner != 0)
    }

    /// From 3.13 on a thread sleeps on a semaphore on its own stack, and notes beside it the address that it waits for.
    pub fn parked_on(&self, memory: &mut impl Memory, futex: u64) -> Option<u64> {
        let node = futex.checked_add(ENTRY_NODE).filter(|_| self.symbols.minor_version() >= 13)?;
        let next = memory.word(node)?;
        (memory.field(next, 8)? == node).then(|| memory.word(futex.checked_sub(8)?))?
    }

    /// The `ident` of the thread whose end is announced at this address. Its handle has that twice.
    pub fn joined_at(&self, memory: &mut impl Memory, event: u64) -> Option<u64> {
        let place = event.checked_sub(HANDLE_EVENT)?;
        memory.word(place).filter(|&ident| ident != 0 && memory.field(place, 8) == Some(ident))
    }

    /// What may be the kernel's id of the thread with this `ident`, one for each libc.
    pub fn ids_of(&self, memory: &mut impl Memory, ident: u64) -> [Option<u32>; 2] {
        PTHREAD_IDS.map(|place| memory.narrow_field(ident, place))
    }

    pub fn frame_globals(&self, memory: &mut impl Memory, frame: u64) -> Option<u64> {
        memory.field(frame, self.layout.frame_globals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_table_is_read_up_to_where_it_is_cut() {
        let table = [0x83, 15, 31, 3, 0xc1, 2, 4, 0x42, 0, 6, 0x85, 0x7f];
        let mut rows = handlers(table.into_iter()).map(|it| [it.start, it.length, it.target, it.depth]);
        assert_eq!(
            [rows.next(), rows.next(), rows.next()],
            [Some([3, 15, 31, 1]), Some([66, 4, 128, 3]), None]
        );
    }
}
