//! Redirects a function in the libraries that are already loaded, where it is too late for preloading.

use core::ffi::{CStr, c_char, c_int};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

use crate::arch::{JUMP_SLOT_RELOCATIONS, PAGE, syscall};
use crate::loader::{self, Binary, DT_STRTAB, DT_SYMTAB};

const DT_PLTRELSZ: u64 = 2;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;

loader::real_functions! {
    OPEN = c"dlopen": fn(*const u8, c_int) -> *const u64;
    CLOSE = c"dlclose": fn(*const u64) -> c_int;
    ERROR = c"dlerror": fn() -> *const c_char;
}

#[repr(C)]
struct Relocation {
    offset: u64,
    info: u64,
    addend: i64,
}

/// The redirections stay for good, so a replacement must pass calls on when it has nothing to do.
///
/// The loader lists a library while another thread is still relocating it, and changing its pages' protection then
/// would crash that thread. Opening the library waits for that, and keeps it loaded.
pub fn redirect(replacements: &[(&CStr, usize)]) -> Option<()> {
    prepare();
    let (open, close, error) = (OPEN.known()?, CLOSE.known()?, ERROR.known()?);
    let mut path = [0u8; libc::PATH_MAX as usize];
    // By address and not by place in the list, which shifts when a library is unloaded.
    let mut done_below = 0;
    loop {
        let mut next = None;
        // SAFETY: the loader's lock keeps each binary and its name, and its tables are mapped before it is listed.
        loader::iterate(|info| unsafe {
            let (bias, name) = (info.dlpi_addr, CStr::from_ptr(info.dlpi_name).to_bytes_with_nul());
            if bias >= done_below && next.is_none_or(|next| bias < next) && name.len() <= path.len() {
                path[..name.len()].copy_from_slice(name);
                next = Some(bias);
            }
            None::<()>
        });
        let bias = next?;
        done_below = bias.checked_add(1)?;
        // SAFETY: the path ends in NUL, a handle starts with its binary's bias, and the handle keeps that loaded.
        unsafe {
            let handle = open(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if handle.is_null() {
                error();
                continue;
            }
            loader::iterate(|info| {
                (info.dlpi_addr == bias && *handle == bias).then(|| patch(info, replacements))
            });
            close(handle);
        }
    }
}

/// # Safety
/// The binary must be relocated, and stay loaded.
unsafe fn patch(info: &dl_phdr_info, replacements: &[(&CStr, usize)]) -> Option<()> {
    // SAFETY: the loader has mapped and checked the headers, the dynamic section and the tables that it names.
    unsafe {
        let binary = Binary::of(info).filter(|binary| !binary.is_agent())?;
        let (symbols, names) = (binary.table::<Elf64_Sym>(DT_SYMTAB)?, binary.table::<c_char>(DT_STRTAB)?);
        for (table, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let Some((table, size @ 1..)) = binary.table::<Relocation>(table).zip(binary.value(size)) else {
                continue;
            };
            let relocations = core::slice::from_raw_parts(table, size as usize / size_of::<Relocation>());
            for relocation in
                relocations.iter().filter(|entry| JUMP_SLOT_RELOCATIONS.contains(&(entry.info as u32)))
            {
                let name =
                    names.add((*symbols.add((relocation.info >> 32) as usize)).st_name as usize).cast::<u8>();
                // Byte by byte, which stops at once for nearly all names.
                let is_named = |wanted: &CStr| {
                    (0..).zip(wanted.to_bytes_with_nul()).all(|(at, &byte)| *name.add(at) == byte)
                };
                if let Some(&(_, replacement)) = replacements.iter().find(|(wanted, _)| is_named(wanted)) {
                    store(loader::segments(info), binary.bias, binary.bias + relocation.offset, replacement);
                }
            }
        }
    }
    Some(())
}

/// # Safety
/// `slot` must be an entry of the object's global offset table.
unsafe fn store(segments: &[Elf64_Phdr], bias: u64, slot: u64, value: usize) {
    let page = slot / PAGE * PAGE;
    let is_locked = segments.iter().filter(|segment| segment.p_type == libc::PT_GNU_RELRO).any(|segment| {
        let start = bias + segment.p_vaddr;
        (start / PAGE..(start + segment.p_memsz) / PAGE).contains(&(page / PAGE))
    });
    // SAFETY: the page is data of a loaded object, and gets its protection back. An aligned store is atomic.
    unsafe {
        let protect = |access: c_int| {
            !is_locked || syscall(libc::SYS_mprotect, [page as usize, PAGE as usize, access as usize]) == 0
        };
        if *(slot as *const usize) != value && protect(libc::PROT_READ | libc::PROT_WRITE) {
            (slot as *mut usize).write_volatile(value);
            protect(libc::PROT_READ);
        }
    }
}
