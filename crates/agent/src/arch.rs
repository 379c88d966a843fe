//! Everything in the agent that is particular to x86-64.

use core::arch::{asm, global_asm, naked_asm};

use tare_wire::record::Registers;

use crate::local::Local;

pub const PAGE: u64 = 4096;
pub const JUMP_SLOT_RELOCATIONS: [u32; 2] = [6, 7];

// Stable Rust has no thread-locals without `std`. The initial-exec model never allocates, so it is safe in
// signal handlers and inside `malloc`.
global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".balign 16",
    ".globl tare_local",
    ".hidden tare_local",
    "tare_local: .zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
);

// The precompiled `core` names a personality routine, which nothing calls when panics abort.
#[cfg(panic = "abort")]
global_asm!(".globl rust_eh_personality", ".hidden rust_eh_personality", "rust_eh_personality: ud2");

#[inline(always)]
pub fn local_address() -> *const Local {
    let address;
    // SAFETY: this is the ABI's sequence for an initial-exec thread-local, and it only reads.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + tare_local@GOTTPOFF]",
            out(reg) address,
            options(nostack, pure, readonly),
        );
    }
    address
}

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

/// `memmove` for the moments before the real one has been found.
///
/// # Safety
/// Both ranges must be valid.
#[cfg(feature = "counting")]
pub unsafe fn move_bytes(to: *mut u8, from: *const u8, length: usize) {
    // SAFETY: the caller vouches for the ranges. The direction flag is clear again afterwards.
    unsafe {
        if to.addr().wrapping_sub(from.addr()) >= length {
            asm!("rep movsb", inout("rdi") to => _, inout("rsi") from => _, inout("rcx") length => _, options(nostack));
        } else {
            let (to, from) = (to.add(length - 1), from.add(length - 1));
            asm!("std", "rep movsb", "cld", inout("rdi") to => _, inout("rsi") from => _, inout("rcx") length => _, options(nostack));
        }
    }
}

/// Exports a function that passes its arguments on to `$target`, with its return address as one more.
/// `$register` is where that next argument goes.
#[cfg(feature = "counting")]
macro_rules! with_caller {
    ($name:ident($($argument:ident: $kind:ty),*) -> $result:ty => $target:path, $register:literal) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            core::arch::naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym $target)
        }
    };
}
#[cfg(feature = "counting")]
pub(crate) use with_caller;
