//! Everything in the agent that is particular to x86-64.

#[cfg(panic = "abort")]
mod builtins;
#[cfg(feature = "counting")]
pub mod frames;
mod seccomp;
mod stubs;

use core::arch::{asm, naked_asm};

pub use seccomp::installs_filter;
pub(crate) use stubs::*;
use tare_wire::record::Registers;

pub const PAGE: u64 = 4096;
/// Where linkers put a program that is not position-independent.
pub const PROGRAM_BASE: u64 = 0x40_0000;
pub const JUMP_SLOT_RELOCATIONS: [u32; 2] = [6, 7];
/// What the kernel puts on a stack to deliver a signal, with AVX-512, and the handler before it has changed stacks.
pub const SIGNAL_FRAME_BYTES: usize = 4096;

#[inline(always)]
pub fn stack_pointer() -> u64 {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer
}

/// A system call that touches neither `errno` nor any hook. Errors are negative.
///
/// # Safety
/// The arguments must be valid for the call.
#[inline]
pub unsafe fn syscall<const N: usize>(number: i64, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller vouches for the arguments; the kernel clobbers only the listed registers.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// Where a signal handler returns to. Unwinders recognise exactly these two instructions.
#[unsafe(naked)]
pub extern "C" fn signal_return() {
    naked_asm!("mov rax, 15", "syscall")
}

pub fn registers(context: &libc::ucontext_t) -> Registers {
    let register = |index: i32| context.uc_mcontext.gregs[index as usize] as u64;
    Registers { ip: register(libc::REG_RIP), sp: register(libc::REG_RSP), bp: register(libc::REG_RBP) }
}

/// The registers that may hold a pointer to data.
#[cfg(feature = "counting")]
pub fn pointer_registers(context: &libc::ucontext_t) -> &[i64] {
    &context.uc_mcontext.gregs[..libc::REG_RSP as usize]
}

/// The address of the loader's `r_debug`, under glibc's name or musl's, or zero. These are the agent's only imports.
pub fn loader_state() -> u64 {
    let (direct, indirect): (u64, *const u64);
    // SAFETY: a weak symbol's entry holds its address or zero, and musl's symbol is a pointer.
    unsafe {
        asm!(
            ".weak _r_debug, _dl_debug_addr",
            "mov {}, [rip + _r_debug@GOTPCREL]",
            "mov {}, [rip + _dl_debug_addr@GOTPCREL]",
            out(reg) direct, out(reg) indirect,
            options(nostack, pure, readonly, preserves_flags),
        );
        indirect.as_ref().copied().unwrap_or(direct)
    }
}

/// From the agent's ELF header to its dynamic section, between which its code lies.
#[inline(always)]
pub fn own_image() -> core::ops::Range<u64> {
    let (start, end);
    // SAFETY: only works out two addresses, which the linker defines.
    unsafe {
        asm!(
            ".hidden __ehdr_start, _DYNAMIC",
            "lea {}, [rip + __ehdr_start]",
            "lea {}, [rip + _DYNAMIC]",
            out(reg) start, out(reg) end,
            options(nostack, pure, nomem, preserves_flags),
        );
    }
    start..end
}

/// Valgrind's request `RUNNING_ON_VALGRIND`, which on a real processor does nothing.
pub fn is_under_valgrind() -> bool {
    let request = [0x1001u64, 0, 0, 0, 0, 0];
    let answer: u64;
    // SAFETY: the rotations add up to two whole turns, and valgrind only reads the request.
    unsafe {
        asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request.as_ptr(), inout("rdx") 0u64 => answer,
            options(nostack, readonly),
        );
    }
    answer != 0
}

/// The agent's own `memmove`.
///
/// # Safety
/// Both ranges must be valid.
#[unsafe(naked)]
pub unsafe extern "C" fn move_bytes(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    naked_asm!(
        "mov rax, rdi",
        "mov rcx, rdx",
        "mov r8, rdi",
        "sub r8, rsi",
        "cmp r8, rdx",
        "jb 2f",
        "rep movsb",
        "ret",
        "2: mov dl, [rsi + rcx - 1]",
        "mov [rdi + rcx - 1], dl",
        "dec rcx",
        "jnz 2b",
        "ret",
    )
}

/// Calls `work` on the stack that ends at `top`.
///
/// # Safety
/// That stack must be aligned to 16 bytes, large enough and unused.
#[inline(always)]
pub unsafe fn on_stack(top: *mut u8, mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: *mut u8) {
        // SAFETY: this is the reference that is passed below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    #[unsafe(naked)]
    unsafe extern "C" fn switch(work: *mut u8, top: *mut u8) {
        naked_asm!(
            "push rbp", "push rbx", "push r12", "push r13", "push r14", "push r15",
            "mov [rsi - 8], rsp", "lea rsp, [rsi - 16]", "call {call}",
            "lea rdi, [rsp + 16]", "jmp {leave}",
            call = sym call, leave = sym leave_stack,
        )
    }
    // SAFETY: the caller vouches for the stack.
    unsafe { switch((&raw mut work).cast(), top) }
}

/// Returns from the [`on_stack`] that was given this `top`.
///
/// # Safety
/// The caller must be running on that stack.
#[unsafe(naked)]
pub unsafe extern "C" fn leave_stack(top: *mut u8) -> ! {
    naked_asm!("mov rsp, [rdi - 8]", "pop r15", "pop r14", "pop r13", "pop r12", "pop rbx", "pop rbp", "ret")
}

#[cfg(test)]
mod tests {
    #[test]
    fn bytes_move_rightly_however_the_ranges_overlap() {
        for (to, from, length) in (0..12 * 12 * 12).map(|case| (case % 12, case / 12 % 12, case / 144)) {
            let mut moved: [u8; 24] = core::array::from_fn(|at| at as u8);
            let (mut expected, start) = (moved, moved.as_mut_ptr());
            expected.copy_within(from..from + length, to);
            // SAFETY: both ranges end within the array.
            unsafe { assert_eq!(super::move_bytes(start.add(to), start.add(from), length), start.add(to)) };
            assert_eq!(moved, expected, "{length} bytes from {from} to {to}");
        }
    }
}
