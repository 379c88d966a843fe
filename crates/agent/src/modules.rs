//! Tells tare which binaries are loaded, since the process may be gone before tare could look.
//!
//! This follows the loader's list for debuggers without its lock, so that a signal handler can do it.

use tare_wire::memory::Memory;
use tare_wire::mix;
use tare_wire::record::Record;
use tare_wire::shared::View;

use crate::memory::Pages;
use crate::sys::{self, Lock};

// Fields of `r_debug` and of `link_map`.
const FIRST: u16 = 8;
const BIAS: u16 = 0;
const NAME: u16 = 8;
const DYNAMIC: u16 = 16;
const NEXT: u16 = 24;
const PREVIOUS: u16 = 32;

const MOST_MODULES: usize = 1 << 14;
const PATH_BYTES: usize = 4096;

struct Announced {
    /// The last entry that was sent, and its fingerprint. New ones are always appended.
    last: Option<(u64, u64)>,
    path: [u8; 2 * PATH_BYTES],
}

static ANNOUNCED: Lock<Announced> = Lock::new(Announced { last: None, path: [0; 2 * PATH_BYTES] });

pub fn announce_all(view: &View) {
    // SAFETY: no timer is running, so a holder can only be a thread that a fork left behind.
    unsafe { ANNOUNCED.force_unlock() };
    ANNOUNCED.lock().last = None;
    announce_new(view, &Pages::<16>::new());
}

pub fn announce_new<const N: usize>(view: &View, mut pages: &Pages<N>) -> Option<()> {
    unsafe extern "C" {
        static _r_debug: u64;
    }
    let mut announced = ANNOUNCED.try_lock()?;
    let mut entry = match announced.last {
        Some((last, print)) if fingerprint(pages, last) == Some(print) => pages.field(last, NEXT)?,
        _ => pages.field(&raw const _r_debug as u64, FIRST)?,
    };
    for _ in 0..MOST_MODULES {
        // The loader lists an object before it has mapped it.
        pages.field(entry, DYNAMIC).filter(|&dynamic| dynamic != 0)?;
        let name = pages.field(entry, NAME)?;
        let bias = pages.field(entry, BIAS)?;
        let path = full_path(pages.c_string(name, PATH_BYTES)?, &mut announced.path)?;
        Record::Module { bias, path }.write(&view.ring).then_some(())?;
        announced.last = Some((entry, fingerprint(pages, entry)?));
        entry = pages.field(entry, NEXT)?;
    }
    Some(())
}

/// Changes when the entry is unloaded, even if another takes its address.
fn fingerprint<const N: usize>(mut pages: &Pages<N>, entry: u64) -> Option<u64> {
    let previous = pages.field(entry, PREVIOUS)?;
    let is_linked = previous == 0 || pages.field(previous, NEXT)? == entry;
    let (name, dynamic) = (pages.field(entry, NAME)?, pages.field(entry, DYNAMIC)?);
    let name = pages.c_string(name, PATH_BYTES)?;
    is_linked.then(|| name.iter().fold(dynamic, |hash, &byte| mix(hash, byte.into())))
}

fn full_path<'a>(name: &'a [u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    if name.is_empty() {
        return Some(sys::read_link(c"/proc/self/exe", buffer));
    }
    // Only the vDSO has a name without a slash.
    if name.starts_with(b"/") || !name.contains(&b'/') {
        return Some(name);
    }
    let folder = sys::current_folder(buffer).len();
    let path = buffer.get_mut(..folder + 1 + name.len())?;
    path.iter_mut().skip(folder).zip(b"/".iter().chain(name)).for_each(|(to, from)| *to = *from);
    Some(path)
}
