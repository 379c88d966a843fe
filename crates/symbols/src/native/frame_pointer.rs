//! Finds a waiting thread's frame pointer, which the kernel does not tell.
//!
//! It points to a saved frame pointer further up the stack, which a return address follows. But the unused parts of a
//! frame hold such pairs from earlier calls, so the place that the function's own prologue gives is tried first.

use super::arch::{self, CALL_BYTES, STUB_BYTES};
use super::binary::Binary;
use super::space::AddressSpace;

const SEARCH_WORDS: usize = 8192;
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
    let (locals, has_body) = (body.as_deref().map(arch::locals), body.is_some());
    let exact =
        locals.into_iter().flat_map(move |locals| [0, 8].map(|more| first.saturating_add(locals + more)));
    let exact = exact.filter(move |&slot| call(slot).is_some());
    let is_fixed = body.as_deref().is_some_and(arch::has_fixed_frame);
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
    let code = binary.code_at(end.checked_sub(CALL_BYTES as u64)?, CALL_BYTES)?;
    let Some(target) = arch::call(&code)?.map(|distance| end.wrapping_add_signed(distance)) else {
        return Some(Call::Unknown);
    };
    Some(match callee {
        Some((other, at))
            if other.id == binary.id && other.unwind_table().function_start(at) == Some(target) =>
        {
            Call::Here
        }
        _ if binary.code_at(target, STUB_BYTES).as_deref().is_some_and(arch::is_stub) => Call::Unknown,
        _ => Call::Elsewhere,
    })
}
