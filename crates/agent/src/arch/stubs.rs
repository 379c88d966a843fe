//! Macros for the few instructions between the program and the agent's Rust.

/// Defines `$address`, which finds the calling thread's zeroed `$kind`.
///
/// Stable Rust has no thread-locals without `std`. The initial-exec model never allocates, so it is safe inside
/// `malloc`. It goes through FS, so it is only for code that the program calls, and never for the signal handler.
macro_rules! thread_local_block {
    ($address:ident: $kind:ty) => {
        core::arch::global_asm!(
            ".pushsection .tbss,\"awT\",@nobits",
            ".balign 16",
            ".globl tare_local",
            ".hidden tare_local",
            "tare_local: .zero {size}",
            ".popsection",
            size = const size_of::<$kind>(),
        );

        #[inline(always)]
        fn $address() -> *const $kind {
            let address;
            // SAFETY: this is the ABI's sequence for an initial-exec thread-local, and it only reads.
            unsafe {
                core::arch::asm!(
                    "mov {0}, qword ptr fs:[0]",
                    "add {0}, qword ptr [rip + tare_local@GOTTPOFF]",
                    out(reg) address,
                    options(nostack, pure, readonly),
                );
            }
            address
        }
    };
}

/// Defines a function that shows its six arguments to `$before`, which may change them, and then jumps to the
/// address that `$before` returns. It leaves no frame behind, so the target sees the program's own stack and caller.
macro_rules! detour {
    ($(#[$attribute:meta])* $visibility:vis $name:ident => $before:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            const _: unsafe extern "C" fn(&mut [usize; 6]) -> usize = $before;
            core::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 56", ".cfi_adjust_cfa_offset 56",
                "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
                "mov rdi, rsp", "call {}",
                "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
                "mov rcx, [rsp + 24]", "mov r8, [rsp + 32]", "mov r9, [rsp + 40]",
                "add rsp, 56", ".cfi_adjust_cfa_offset -56",
                "jmp rax",
                ".cfi_endproc",
                sym $before,
            )
        }
    };
}

/// Defines a signal handler that aligns the stack, which qemu-user does not, and passes its arguments to `$target`.
macro_rules! aligned_handler {
    ($visibility:vis $name:ident => $target:path) => {
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!("push rbp", "mov rbp, rsp", "and rsp, -16", "call {}", "leave", "ret", sym $target)
        }
    };
}

/// Exports a function of no, two, three, four or six arguments that passes them on to `$target`, with its return address as one more.
macro_rules! with_caller {
    ($name:ident(0) => $target:path) => { $crate::arch::with_caller!($name, $target, "mov rdi, [rsp]", "jmp {}"); };
    ($name:ident(2) => $target:path) => { $crate::arch::with_caller!($name, $target, "mov rdx, [rsp]", "jmp {}"); };
    ($name:ident(3) => $target:path) => { $crate::arch::with_caller!($name, $target, "mov rcx, [rsp]", "jmp {}"); };
    ($name:ident(4) => $target:path) => { $crate::arch::with_caller!($name, $target, "mov r8, [rsp]", "jmp {}"); };
    ($name:ident(6) => $target:path) => {
        $crate::arch::with_caller!(
            $name, $target,
            "push qword ptr [rsp]", ".cfi_adjust_cfa_offset 8", "call {}", "add rsp, 8", ".cfi_adjust_cfa_offset -8", "ret"
        );
    };
    ($name:ident, $target:path, $($code:literal),+) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(".cfi_startproc", $($code,)+ ".cfi_endproc", sym $target)
        }
    };
}

pub(crate) use {aligned_handler, detour, thread_local_block, with_caller};
