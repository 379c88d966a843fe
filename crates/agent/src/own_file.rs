//! The agent's own file, which belongs to the user who runs tare, and the notes that agents leave beside it.

use core::ffi::{CStr, c_char};
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::syscall;
use crate::{arch, loader, sys};

static PATH: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

/// A fork's child could not take the loader's lock for it.
pub fn prepare() {
    let name = loader::iterate(|it| loader::has_address(it, arch::own_image().start).then_some(it.dlpi_name));
    PATH.store(name.map_or(null_mut(), <*const _>::cast_mut), Relaxed);
}

fn path() -> Option<&'static CStr> {
    // SAFETY: the loader keeps the name for as long as the agent is loaded.
    Some(PATH.load(Relaxed)).filter(|path| !path.is_null()).map(|path| unsafe { CStr::from_ptr(path) })
}

/// Nothing where the file is out of sight, as after a `chroot`.
pub fn owner() -> Option<u32> {
    Some(sys::status(path()?)?.st_uid)
}

/// That some work was done for a key. It is a link, which no limit on file sizes forbids. There are 256 places, so a
/// later note may replace it.
pub struct Note {
    path: [u8; 256],
    text: [u8; 17],
}

impl Note {
    pub fn of(key: u64) -> Option<Self> {
        let mut note = Self { path: [0; _], text: [0; _] };
        for (place, digit) in (0..16).zip(&mut note.text) {
            *digit = b"0123456789abcdef"[(key >> (60 - 4 * place)) as usize & 15];
        }
        let own = path()?.to_bytes();
        let name = own.iter().chain(b".").chain(&note.text[..2]);
        note.path.get_mut(..own.len() + 4)?.iter_mut().zip(name).for_each(|(to, &from)| *to = from);
        Some(note)
    }

    pub fn exists(&self) -> bool {
        CStr::from_bytes_until_nul(&self.path)
            .is_ok_and(|path| sys::read_link(path, &mut [0; 17]) == &self.text[..16])
    }

    /// Only the owner's processes can.
    pub fn leave(&self) {
        let (here, path) = (libc::AT_FDCWD as usize, self.path.as_ptr() as usize);
        // SAFETY: both texts end in NUL.
        unsafe {
            syscall(libc::SYS_unlinkat, [here, path, 0]);
            syscall(libc::SYS_symlinkat, [self.text.as_ptr() as usize, here, path]);
        }
    }
}
