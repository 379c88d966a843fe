//! The program's command line, where the kernel put it. Asking `/proc` for it takes a tenth of the agent's start.

use core::ffi::{CStr, c_char, c_int, c_ulong};

use crate::loader;

/// So much of a command line is sent.
pub const MOST_BYTES: usize = 4096;

loader::real_functions! {
    AUXILIARY = c"getauxval": fn(c_ulong) -> c_ulong;
}

/// What glibc gives to a constructor. Under musl it is garbage.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub count: c_int,
    pub words: *const *const c_char,
}

impl Arguments {
    /// The words, each with its NUL, unless they may differ from those that the kernel has.
    ///
    /// # Safety
    /// They must come from glibc.
    pub unsafe fn text(self) -> Option<&'static [u8]> {
        // SAFETY: the caller vouches for the list, and the function only reads.
        unsafe {
            // A loader that was run by hand has dropped its own words.
            (AUXILIARY.known()?(libc::AT_BASE) != 0).then_some(())?;
            joined(core::slice::from_raw_parts(self.words, self.count.try_into().ok()?))
        }
    }
}

/// # Safety
/// A first word that lies above the list must be a string, and so must each that follows one.
unsafe fn joined<'a>(words: &[*const c_char]) -> Option<&'a [u8]> {
    let (&start, mut length) = (words.first().filter(|first| first.addr() > words.as_ptr().addr())?, 0);
    for &word in words {
        if length >= MOST_BYTES {
            break;
        }
        (word == start.wrapping_add(length)).then_some(())?;
        // SAFETY: the caller vouches for it.
        length += unsafe { CStr::from_ptr(word) }.count_bytes() + 1;
    }
    // SAFETY: the strings cover that much.
    Some(unsafe { core::slice::from_raw_parts(start.cast(), length.min(MOST_BYTES)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a list of these places in a text, which lies above it as on a new stack.
    fn joined_at<const N: usize>(text: &[u8], places: [usize; N]) -> Option<Vec<u8>> {
        #[repr(C)]
        struct Stack<const N: usize>([*const c_char; N], [u8; 2 * MOST_BYTES]);
        let mut stack = Stack([core::ptr::null(); N], [0; _]);
        stack.1[..text.len()].copy_from_slice(text);
        stack.0 = places.map(|place| stack.1.as_ptr().wrapping_add(place).cast());
        // SAFETY: the text ends in zeros.
        unsafe { joined(&stack.0) }.map(<[u8]>::to_vec)
    }

    #[test]
    fn words_are_taken_only_as_the_kernel_laid_them_out() {
        let text = b"sort\0\0a b\0HOME=/\0";
        assert_eq!(joined_at(text, [0, 5, 6]).unwrap(), b"sort\0\0a b\0");
        assert_eq!(
            [joined_at(text, [0, 6, 5]), joined_at(text, [0, 6]), joined_at(text, [])],
            [None, None, None]
        );
    }

    #[test]
    fn a_long_command_is_cut() {
        assert_eq!(joined_at(&[b'x'; MOST_BYTES + 9], [0, MOST_BYTES + 10]).unwrap(), [b'x'; MOST_BYTES]);
    }
}
