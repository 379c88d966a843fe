//! The functions that compiled Rust calls by itself. libc's would tie the agent to one libc, and a sanitizer's would
//! use thread-locals inside the signal handler.

use core::arch::global_asm;

macro_rules! hidden {
    ($($name:literal),+: $($code:tt)*) => {
        global_asm!(
            ".pushsection .text",
            $(concat!(".globl ", $name), concat!(".hidden ", $name), concat!($name, ":"),)+
            $($code)*
        );
    };
}

hidden!("memset": "mov r8, rdi", "mov eax, esi", "mov rcx, rdx", "rep stosb", "mov rax, r8", "ret", ".popsection");
hidden!("memcmp", "bcmp":
    "xor eax, eax", "xor ecx, ecx",
    "2: cmp rcx, rdx", "je 3f",
    "movzx eax, byte ptr [rdi + rcx]", "movzx r8d, byte ptr [rsi + rcx]", "inc rcx", "sub eax, r8d", "jz 2b",
    "3: ret", ".popsection"
);
hidden!("strlen": "mov rax, -1", "2: inc rax", "cmp byte ptr [rdi + rax], 0", "jne 2b", "ret", ".popsection");
// The agent that counts copies exports hooks with these names, which know its own calls by their return address.
#[cfg(not(feature = "copies"))]
hidden!("memcpy", "memmove": "jmp {}", ".popsection", sym super::move_bytes);
// The precompiled `core` names it, and nothing calls it when panics abort.
hidden!("rust_eh_personality": "ud2", ".popsection");
