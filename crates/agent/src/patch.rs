//! Redirects a function in the libraries that are already loaded, where it is too late for preloading.

use core::ffi::{CStr, c_int, c_void};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

use crate::arch::{JUMP_SLOT_RELOCATIONS, PAGE};

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;

#[repr(C)]
struct Relocation {
    offset: u64,
    info: u64,
    addend: i64,
}

/// The redirection stays for good, so the replacement must pass calls on when it has nothing to do.
pub fn redirect(name: &CStr, replacement: usize) {
    unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, request: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live object and holds its lock; `request` is the pair below.
        unsafe {
            let (name, replacement) = *request.cast::<(&CStr, usize)>();
            patch_object(&*object, name, replacement);
        }
        0
    }
    let mut request = (name, replacement);
    // SAFETY: `request` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut request).cast()) };
}

/// # Safety
/// The object must stay loaded.
unsafe fn patch_object(object: &dl_phdr_info, name: &CStr, replacement: usize) -> Option<()> {
    let bias = object.dlpi_addr;
    // SAFETY: the loader has mapped and checked the headers, the dynamic section and the tables that it names.
    unsafe {
        let segments = core::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let dynamic = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let entries = core::slice::from_raw_parts(
            (bias + dynamic.p_vaddr) as *const [u64; 2],
            dynamic.p_memsz as usize / 16,
        );
        let value = |tag| {
            entries
                .iter()
                .take_while(|entry| entry[0] != 0)
                .find(|entry| entry[0] == tag)
                .map(|entry| entry[1])
        };
        // The loader adds the bias in place, unless the section is read-only.
        let address = |tag| value(tag).map(|value| if value < bias { bias + value } else { value });
        let (symbols, names) = (address(DT_SYMTAB)? as *const Elf64_Sym, address(DT_STRTAB)?);
        for (table, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let Some((table, size @ 1..)) = address(table).zip(value(size)) else { continue };
            for relocation in core::slice::from_raw_parts(
                table as *const Relocation,
                size as usize / size_of::<Relocation>(),
            ) {
                let symbol = || &*symbols.add((relocation.info >> 32) as usize);
                if JUMP_SLOT_RELOCATIONS.contains(&(relocation.info as u32))
                    && CStr::from_ptr((names + u64::from(symbol().st_name)) as *const _) == name
                {
                    store(segments, bias, bias + relocation.offset, replacement);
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
        let protect = |access| !is_locked || libc::mprotect(page as *mut c_void, PAGE as usize, access) == 0;
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            (slot as *mut usize).write_volatile(value);
            protect(libc::PROT_READ);
        }
    }
}
