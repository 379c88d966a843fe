//! Recognises machine code that installs a seccomp filter with a `syscall` instruction of its own.
//!
//! Such code loads the number of `seccomp`, or that of `prctl` and `PR_SET_SECCOMP`, and then comes to the instruction
//! at once or through a few small wrappers.

use core::arch::x86_64::{
    _MM_HINT_T0, _mm_and_si128, _mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_or_si128,
    _mm_prefetch, _mm_set1_epi8,
};

const SECCOMP: [u8; 4] = (libc::SYS_seccomp as u32).to_le_bytes();
const PRCTL: [u8; 4] = (libc::SYS_prctl as u32).to_le_bytes();
const SET_SECCOMP: [u8; 4] = libc::PR_SET_SECCOMP.to_le_bytes();

/// How far the use of a number may be from the place that loads it, or from the start of a wrapper.
const REACH_BYTES: usize = 160;
/// Go has the most: `unix.Prctl`, `unix.Syscall6`, its adapter, `syscall.Syscall6`, `RawSyscall6` and the runtime's.
const MOST_WRAPPERS: u32 = 6;

/// `has_read` is called after each MiB.
pub fn installs_filter(code: &[u8], has_read: impl Fn()) -> bool {
    let is_install = |at: usize| {
        let lacks_prctl = match code.get(at..at + 4).filter(|_| is_loaded(code, at)) {
            Some(number) if number == SECCOMP => false,
            Some(number) if number == SET_SECCOMP => !loads_prctl(code, at.saturating_sub(REACH_BYTES / 2)),
            _ => return false,
        };
        // As any other argument it is a size, or the line of an assertion.
        let may_go_to_wrapper = code[at..at + 4] == SET_SECCOMP || is_first_argument(code, at);
        let depth = if may_go_to_wrapper { 0 } else { MOST_WRAPPERS };
        comes_to_kernel(code, at + 4, lacks_prctl, depth)
    };
    let blocks = code.len().saturating_sub(2) / 16;
    (0..blocks).any(|block| {
        (block % (1 << 16) == 0xffff).then(&has_read);
        // The code is not in any cache yet, and the processor does not read ahead across pages.
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch(code.as_ptr().wrapping_add(16 * block + 2048).cast(), _MM_HINT_T0) };
        let mut places = candidates(code[16 * block..].first_chunk().unwrap_or(&[0; _]));
        while places != 0 && !is_install(16 * block + places.trailing_zeros() as usize) {
            places &= places - 1;
        }
        places != 0
    }) || (16 * blocks..code.len()).any(is_install)
}

/// A bit for each of 16 places at which one of the two numbers may start.
#[inline(always)]
fn candidates(bytes: &[u8; 18]) -> i32 {
    // SAFETY: every x86-64 has SSE2, and each load ends within the bytes.
    unsafe {
        let has = |at: usize, byte: u8| {
            _mm_cmpeq_epi8(_mm_loadu_si128(bytes.as_ptr().add(at).cast()), _mm_set1_epi8(byte as i8))
        };
        let starts = |number: [u8; 4]| _mm_and_si128(has(0, number[0]), has(1, number[1]));
        _mm_movemask_epi8(_mm_and_si128(_mm_or_si128(starts(SECCOMP), starts(SET_SECCOMP)), has(2, 0)))
    }
}

/// Whether the number at this place is moved to a register or to the stack.
fn is_loaded(code: &[u8], at: usize) -> bool {
    matches!(
        code[..at],
        [.., 0xb8..=0xbf]
            | [.., 0xc7, 0xc0..=0xc7]
            | [.., 0xc7, 0x04, 0x24]
            | [.., 0xc7, 0x45, _]
            | [.., 0xc7, 0x44, 0x24, _]
    )
}

/// In C's convention, or in either of Go's.
fn is_first_argument(code: &[u8], at: usize) -> bool {
    match code[..at] {
        [.., 0x41, _] => false,
        [.., 0xb8 | 0xbf] | [.., 0x48, 0xc7, 0xc0 | 0xc7] | [.., 0xc7, 0x04, 0x24] => true,
        _ => false,
    }
}

fn loads_prctl(code: &[u8], from: usize) -> bool {
    (from..from + REACH_BYTES).any(|at| code.get(at..at + 4) == Some(&PRCTL) && is_loaded(code, at))
}

fn comes_to_kernel(code: &[u8], from: usize, lacks_prctl: bool, depth: u32) -> bool {
    let lacks_prctl = lacks_prctl && (depth == 0 || !loads_prctl(code, from));
    // The number goes to the first function that is called. A wrapper may first tell its runtime that it will block.
    let mut calls_left = if depth == 0 || lacks_prctl { 1 } else { 2 };
    for at in from..code.len().min(from + REACH_BYTES) {
        match code[at..] {
            // These are the low bytes of a distance.
            [0x0f, 0x05, 0x00, ..] | [0x0f, 0x05, 0xff, 0xff, ..] => {}
            [0x0f, 0x05, ..] => return !lacks_prctl,
            // What pads the end of a function.
            [0xcc, 0xcc, 0xcc, ..] | [0xc3, 0x0f, 0x1f, ..] | [0xc3, 0x66, 0x2e | 0x66 | 0x0f, ..] => {
                return false;
            }
            [0xe8 | 0xe9, a, b, c, d, ..] => {
                let target = (at + 5).checked_add_signed(i32::from_le_bytes([a, b, c, d]) as isize);
                let Some(target) = target.filter(|&target| target < code.len()) else { continue };
                if depth < MOST_WRAPPERS && comes_to_kernel(code, target, lacks_prctl, depth + 1) {
                    return true;
                }
                calls_left -= 1;
                if calls_left == 0 || depth == MOST_WRAPPERS {
                    return false;
                }
            }
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::installs_filter;

    const SYSCALL: [u8; 2] = [0x0f, 0x05];
    const RETURN_AND_PADDING: [u8; 4] = [0xc3, 0xcc, 0xcc, 0xcc];
    const NOP: u8 = 0x90;
    /// The opcodes that move a constant to each register.
    const EAX: u8 = 0xb8;
    const ESI: u8 = 0xbe;
    const EDI: u8 = 0xbf;

    fn load(register: u8, number: i64) -> Vec<u8> {
        [&[register][..], &(number as u32).to_le_bytes()].concat()
    }

    /// The scan takes 16 places at a time and the rest one by one, so the answer must hold wherever the code lies.
    fn is_found(code: &[&[u8]]) -> bool {
        let at = |before, after| {
            installs_filter(&[vec![NOP; before], code.concat(), vec![NOP; after]].concat(), || ())
        };
        let found = at(0, 0);
        for before in 0..40 {
            assert_eq!([at(before, 0), at(before, 33)], [found; 2], "after {before} bytes");
        }
        found
    }

    /// A function that calls the next, this many times over, and then one that enters the kernel.
    fn wrappers(count: usize) -> Vec<u8> {
        let call = [&[0xe8, RETURN_AND_PADDING.len() as u8, 0, 0, 0][..], &RETURN_AND_PADDING].concat();
        [call.repeat(count), SYSCALL.to_vec()].concat()
    }

    #[test]
    fn both_system_calls_are_found() {
        let (prctl, option) = (load(EAX, libc::SYS_prctl), load(EDI, libc::PR_SET_SECCOMP.into()));
        assert!(is_found(&[&load(EAX, libc::SYS_seccomp), &SYSCALL]));
        assert!(is_found(&[&prctl, &option, &SYSCALL]));
        assert!(is_found(&[&option, &prctl, &SYSCALL]));
    }

    #[test]
    fn the_number_is_followed_through_as_many_wrappers_as_go_has() {
        let number = load(EDI, libc::SYS_seccomp);
        assert_eq!([1, 6, 7].map(|count| is_found(&[&number, &wrappers(count)])), [true, true, false]);
    }

    #[test]
    fn other_uses_of_the_numbers_are_let_be() {
        let seccomp = load(EAX, libc::SYS_seccomp);
        // Not loaded, in another function, too far off, as a later argument, and for another call.
        assert!(!is_found(&[&seccomp[1..], &SYSCALL]));
        assert!(!is_found(&[&seccomp, &RETURN_AND_PADDING, &SYSCALL]));
        assert!(!is_found(&[&seccomp, &[NOP; 200], &SYSCALL]));
        assert!(!is_found(&[&load(ESI, libc::SYS_seccomp), &wrappers(1)]));
        assert!(!is_found(&[&load(EAX, libc::SYS_close), &load(EDI, libc::PR_SET_SECCOMP.into()), &SYSCALL]));
    }
}
