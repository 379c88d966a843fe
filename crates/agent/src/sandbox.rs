//! Foresees seccomp filters that no hook would see coming.
//!
//! A filter may answer any system call by killing the process, and only a system call could tell that one is there. So
//! the agent must have left before it is installed.

use libc::dl_phdr_info;
use tare_wire::mix;
use tare_wire::session::{Session, seccomp_filters};

use crate::arch::syscall;
use crate::own_file::Note;
use crate::{arch, loader, sys};

/// Reading code in place makes it resident, and takes time that a short process would feel.
const SMALL_BYTES: u64 = 256 << 10;

/// Whether the process began under more filters than tare has, as after a static launcher.
///
/// The loader has just opened, read and closed the agent's file, so those calls are allowed.
pub fn is_inherited(session: Session, buffer: &mut [u8]) -> bool {
    seccomp_filters(sys::read_file(c"/proc/self/status", buffer))
        .zip(session.filters())
        .is_some_and(|(own, tares)| own > tares)
}

/// Whether any loaded binary can install one without libc.
pub fn is_foreseen() -> bool {
    loader::iterate(|info| can_install(info).then_some(())).is_some()
}

pub fn can_install(info: &dl_phdr_info) -> bool {
    // SAFETY: only `loader::iterate` gives out such entries, and holds the lock that keeps the binary.
    let (segments, is_program) = (unsafe { loader::segments(info) }, loader::is_program(info));
    let bytes = |segment: &libc::Elf64_Phdr| {
        let start = info.dlpi_addr.wrapping_add(segment.p_vaddr) as *const u8;
        // SAFETY: the loader has mapped the readable segments, and the notes within them.
        unsafe { core::slice::from_raw_parts(start, segment.p_filesz as usize) }
    };
    let is_readable =
        |segment: &&libc::Elf64_Phdr| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_R != 0;
    let is_mapped = |note: &&libc::Elf64_Phdr| {
        let has_it = |load: &libc::Elf64_Phdr| {
            load.p_vaddr <= note.p_vaddr && note.p_vaddr + note.p_filesz <= load.p_vaddr + load.p_filesz
        };
        segments.iter().filter(is_readable).any(has_it)
    };
    // Go never goes through libc, so it is read whatever its size.
    let is_go = || {
        let mut notes = segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).filter(is_mapped);
        notes
            .any(|note| bytes(note).as_chunks().0.windows(2).any(|words| words == [[4, 0, 0, 0], *b"Go\0\0"]))
    };
    // The agent, the loader and the vDSO are in every process, and install none.
    let is_known =
        [arch::own_image().start, arch::loader_state()].iter().any(|&at| loader::has_address(info, at))
            || loader::name(info) == b"linux-vdso.so.1";
    (is_program || !is_known)
        && (segments.iter().filter(is_readable)).filter(|segment| segment.p_flags & libc::PF_X != 0).any(
            |segment| match segment.p_filesz <= SMALL_BYTES || !is_program && is_go() {
                true => arch::installs_filter(bytes(segment), || {}),
                false => is_program && large_program_installs(segment) == Some(true),
            },
        )
}

/// Reads a second mapping of the code, which is dropped as it goes. That is done once for each build.
fn large_program_installs(segment: &libc::Elf64_Phdr) -> Option<bool> {
    const PROGRAM: &core::ffi::CStr = c"/proc/self/exe";
    // Where the loader was run by hand, the file is another.
    let found = sys::status(PROGRAM).filter(|it| segment.p_offset + segment.p_filesz <= it.st_size as u64)?;
    let identity = [found.st_dev, found.st_ino, found.st_ctime as u64, found.st_ctime_nsec as u64];
    let note = Note::of(identity.into_iter().fold(segment.p_offset, mix));
    if note.as_ref().is_some_and(Note::exists) {
        return Some(false);
    }
    let (file, length) = (sys::open(PROGRAM)?, (segment.p_offset + segment.p_filesz) as usize);
    let arguments = [0, length, libc::PROT_READ as usize, libc::MAP_PRIVATE as usize, file.0, 0];
    // SAFETY: the kernel picks an unused address, and lets nobody shorten a program that runs. The mapping is never
    // written to, so dropping its pages loses nothing.
    let installs = unsafe {
        let start = usize::try_from(syscall(libc::SYS_mmap, arguments)).ok()?;
        let code = &core::slice::from_raw_parts(start as *const u8, length)[segment.p_offset as usize..];
        let drop_pages = || _ = syscall(libc::SYS_madvise, [start, length, libc::MADV_DONTNEED as usize]);
        let installs = arch::installs_filter(code, drop_pages);
        syscall(libc::SYS_munmap, [start, length]);
        installs
    };
    note.iter().filter(|_| !installs).for_each(Note::leave);
    Some(installs)
}
