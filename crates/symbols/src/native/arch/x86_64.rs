//! What unwinding must know of the processor: its registers, and the instructions of calls and prologues.

pub use framehop::x86_64::{
    CacheX86_64 as Cache, UnwindRegsX86_64 as UnwindRegisters, UnwinderX86_64 as Rules,
};

pub const RELATIVE_RELOCATION: u32 = object::elf::R_X86_64_RELATIVE;
pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
/// The longest call, and as much of a stub as tells what it is.
pub const CALL_BYTES: usize = 7;
pub const STUB_BYTES: usize = 6;
/// Compilers schedule other instructions among those of the prologue.
const PROLOGUE_BYTES: usize = 96;

/// Where the far jumps in some code would lead, and if asked its calls. It is not decoded, so some are parts of other
/// instructions.
pub fn targets(code: &[u8], address: u64, with_calls: bool) -> impl Iterator<Item = u64> {
    (address + 5..).zip(code.windows(5)).filter_map(move |(next, bytes)| {
        let (&opcode, offset) = bytes.split_first()?;
        (opcode == 0xe9 || opcode == 0xe8 && with_calls).then_some(())?;
        next.checked_add_signed(i32::from_le_bytes(offset.try_into().ok()?).into())
    })
}

/// Goes to the caller, and gives the return address.
pub fn follow_frame_pointer(
    registers: &mut UnwindRegisters,
    word: impl Fn(u64) -> Option<u64>,
) -> Option<u64> {
    let link = registers.bp();
    *registers = UnwindRegisters::new(word(link.checked_add(8)?)?, link.checked_add(16)?, word(link)?);
    Some(registers.ip())
}

/// The call that these bytes end in, with the distance to its target unless it is indirect.
pub fn call(code: &[u8]) -> Option<Option<i64>> {
    match *code {
        [_, _, 0xe8, a, b, c, d] => Some(Some(i32::from_le_bytes([a, b, c, d]).into())),
        // Its opcode, and an operand of up to six bytes.
        [_, _, _, _, _, _, _] => {
            [5, 4, 3, 1, 0].iter().any(|&at| code[at] == 0xff && code[at + 1] >> 3 & 7 == 2).then_some(None)
        }
        _ => None,
    }
}

/// Whether nothing looks like `alloca`, a realignment of the stack, or a frame that grows page by page.
pub fn has_fixed_frame(body: &[u8]) -> bool {
    !body.windows(5).any(|code| match *code {
        [0x48 | 0x4c, 0x29 | 0x89, operands, ..] => operands & 0xc7 == 0xc4,
        [0x48, 0x81 | 0x83, 0xe4, ..] | [0x48, 0x81, 0xec, 0x00, 0x10] => true,
        _ => false,
    })
}

/// What a prologue first subtracts from the stack pointer.
pub fn locals(code: &[u8]) -> u64 {
    let subtraction = |at: usize| match code[at..] {
        [0x48, 0x83, 0xec, bytes, ..] => Some(bytes.into()),
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        [0x48, 0x81, 0xec, a, b, c, d, ..] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        _ => None,
    };
    // An addition, or a return, shows that the prologue is over.
    let is_prologue =
        |&at: &usize| !matches!(code[at..], [0x48, 0x83, 0xc4, ..0x80, ..] | [0x5d | 0xc9, 0xc3, ..]);
    (0..code.len().min(PROLOGUE_BYTES)).take_while(is_prologue).find_map(subtraction).unwrap_or(0)
}

/// A jump through the table of addresses, perhaps behind `endbr64` and `bnd`.
pub fn is_stub(code: &[u8]) -> bool {
    matches!(code, [0xff, 0x25, ..] | [0xf3, 0x0f, 0x1e, 0xfa, 0xf2 | 0xff, ..])
}
