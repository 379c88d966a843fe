//! How to get from one stack frame to its caller's.

use core::arch::asm;

use gimli::{CfaRule, RegisterRule, UnwindContextStorage, UnwindTableRow, X86_64};
use tare_wire::memory::Memory;
use tare_wire::record::Registers;

/// The registers at this place in the caller.
#[inline(always)]
pub fn here() -> Registers {
    let (ip, sp, bp);
    // SAFETY: only reads registers. The address is that of the second instruction, as a return address would be.
    unsafe {
        asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") ip, out("rcx") sp, out("rdx") bp,
            options(nostack, nomem, preserves_flags),
        );
    }
    Registers { ip, sp, bp }
}

/// One row of a binary's unwind table, in a word: the frame's end in the high half, then where the caller's frame
/// pointer lies, then the kind. It is never zero.
#[derive(Clone, Copy)]
pub struct Rule(pub u64);

const FROM_STACK_POINTER: u8 = 2;
const FROM_FRAME_POINTER: u8 = 3;
/// GCC's frames that realign the stack keep their end in a slot, and the caller's frame pointer where their own points.
const FROM_SLOT: u8 = 4;

impl Rule {
    pub const LAST: Self = Self(1);

    /// `expression` gives the bytes of a DWARF expression.
    pub fn of<'a>(
        row: &UnwindTableRow<usize, impl UnwindContextStorage<usize>>,
        expression: impl FnOnce(&gimli::UnwindExpression<usize>) -> Option<&'a [u8]>,
    ) -> Option<Self> {
        const FRAME_POINTER_PLUS: u8 = gimli::DW_OP_breg6.0;
        const DEREFERENCE: u8 = gimli::DW_OP_deref.0;
        let (kind, end) = match row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (FROM_STACK_POINTER, *offset),
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => (FROM_FRAME_POINTER, *offset),
            CfaRule::RegisterAndOffset { .. } => return None,
            CfaRule::Expression(bytes) => match *expression(bytes)? {
                [FRAME_POINTER_PLUS, offset @ ..0x80, DEREFERENCE] => {
                    (FROM_SLOT, i64::from((offset << 1) as i8 >> 1))
                }
                _ => return None,
            },
        };
        let saved = match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(offset)) => i16::try_from(offset).ok()?,
            _ => 0,
        };
        let word = u64::from(i32::try_from(end).ok()? as u32) << 32
            | u64::from(saved as u16) << 16
            | u64::from(kind);
        (row.register(X86_64::RA)? == RegisterRule::Offset(-8)).then_some(Self(word))
    }

    /// The caller's registers. The outer `None` is a word that could not be read, and the inner the stack's end.
    #[inline(always)]
    pub fn step(self, now: Registers, stack: &mut impl Memory) -> Option<Option<Registers>> {
        let (offset, saved) = (self.0 as i64 >> 32, i64::from((self.0 >> 16) as i16));
        let sp = match self.0 as u8 {
            FROM_STACK_POINTER => now.sp.wrapping_add_signed(offset),
            FROM_FRAME_POINTER => now.bp.wrapping_add_signed(offset),
            FROM_SLOT => stack.word(now.bp.wrapping_add_signed(offset))?,
            _ => return Some(None),
        };
        let bp = match (self.0 as u8, saved) {
            (FROM_SLOT, _) => stack.word(now.bp)?,
            (_, 0) => now.bp,
            _ => stack.word(sp.wrapping_add_signed(saved))?,
        };
        let ip = stack.word(sp.wrapping_sub(8))?;
        Some((ip != 0 && sp > now.sp).then_some(Registers { ip, sp, bp }))
    }
}
