//! Finds a waiting thread's frame pointer, which the kernel does not tell.
//!
//! It points to a saved frame pointer further up the stack, which a return address follows. But the unused parts of a
//! frame hold such pairs from earlier calls, so the place that the function's own prologue gives is tried first.

use super::binary::Binary;
use super::space::AddressSpace;

const SEARCH_WORDS: usize = 8192;
/// Compilers schedule other instructions among those of the prologue.
const PROLOGUE_BYTES: usize = 96;
const LONGEST_BODY_BYTES: usize = 4096;

/// The likeliest values first, for a frame that starts at `sp`.
pub fn guesses<'a>(
    space: &'a AddressSpace,
    code: Option<(&'a Binary, u64)>,
    sp: u64,
    word: impl Fn(u64) -> Option<u64> + Copy + 'a,
) -> impl Iterator<Item = u64> + 'a {
    let rule = code.and_then(|(binary, address)| binary.unwind_table().frame_rule(address));
    let body =
        rule.zip(code).filter(|(rule, _)| rule.needs_frame_pointer).and_then(|(rule, (binary, address))| {
            binary.code_at(
                rule.function,
                (address.saturating_sub(rule.function) as usize).min(LONGEST_BODY_BYTES),
            )
        });
    let first = sp.saturating_add(rule.map_or(0, |rule| rule.saved_bytes));
    let call = move |slot: u64| call_before(space, word(slot.checked_add(8)?)?, code);
    // A prologue may also push any register, just to align the stack.
    let (locals, has_body) = (body.as_deref().map(locals), body.is_some());
    let exact =
        locals.into_iter().flat_map(move |locals| [0, 8].map(|more| first.saturating_add(locals + more)));
    let exact = exact.filter(move |&slot| call(slot).is_some());
    let is_fixed = body.as_deref().is_some_and(has_fixed_frame);
    let is_hopeless = rule.is_some_and(|rule| !rule.needs_frame_pointer);
    let search = move |wanted: Call| {
        let slots = (first..u64::MAX).step_by(8).take(if is_hopeless { 0 } else { SEARCH_WORDS });
        slots.take_while(move |&slot| word(slot).is_some()).filter(move |&slot| call(slot) == Some(wanted))
    };
    (exact.clone().take(if is_fixed { 2 } else { 0 }))
        .chain(search(Call::Here))
        .chain(exact)
        .chain(search(Call::Unknown))
        .chain(search(Call::Elsewhere).take(usize::from(has_body)))
}

/// Whether nothing looks like `alloca`, a realignment of the stack, or a frame that grows page by page.
fn has_fixed_frame(body: &[u8]) -> bool {
    !body.windows(5).any(|code| match *code {
        [0x48 | 0x4c, 0x29 | 0x89, operands, ..] => operands & 0xc7 == 0xc4,
        [0x48, 0x81 | 0x83, 0xe4, ..] | [0x48, 0x81, 0xec, 0x00, 0x10] => true,
        _ => false,
    })
}

/// What a prologue first subtracts from the stack pointer.
fn locals(code: &[u8]) -> u64 {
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

/// Where a call led.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    Here,
    /// Through a pointer, or through a stub into another binary.
    Unknown,
    /// It was an earlier call, or the function that it led to jumped on.
    Elsewhere,
}

pub fn follows_call(space: &AddressSpace, address: u64) -> bool {
    call_before(space, address, None).is_some()
}

pub fn follows_indirect_call(space: &AddressSpace, address: u64) -> bool {
    call_before(space, address, None) == Some(Call::Unknown)
}

/// For an address in the file.
pub fn ends_call(binary: &Binary, end: u64) -> bool {
    call_in(binary, end, None).is_some()
}

/// The call instruction that ends at an address, if there is one.
fn call_before(space: &AddressSpace, address: u64, callee: Option<(&Binary, u64)>) -> Option<Call> {
    let (binary, address) = space.find(address.checked_sub(1)?)?;
    call_in(binary, address + 1, callee)
}

fn call_in(binary: &Binary, end: u64, callee: Option<(&Binary, u64)>) -> Option<Call> {
    match *binary.code_at(end.checked_sub(7)?, 7)? {
        [_, _, 0xe8, a, b, c, d] => {
            let target = end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            Some(match callee {
                Some((other, at))
                    if other.id == binary.id && other.unwind_table().function_start(at) == Some(target) =>
                {
                    Call::Here
                }
                _ if binary.code_at(target, 6).as_deref().is_some_and(is_stub) => Call::Unknown,
                _ => Call::Elsewhere,
            })
        }
        // An indirect call: its opcode, and an operand of up to six bytes.
        ref code @ [_, _, _, _, _, _, _] => [5, 4, 3, 1, 0]
            .iter()
            .any(|&at| code[at] == 0xff && code[at + 1] >> 3 & 7 == 2)
            .then_some(Call::Unknown),
        _ => None,
    }
}

/// A jump through the table of addresses, perhaps behind `endbr64` and `bnd`.
fn is_stub(code: &[u8]) -> bool {
    matches!(code, [0xff, 0x25, ..] | [0xf3, 0x0f, 0x1e, 0xfa, 0xf2 | 0xff, ..])
}
