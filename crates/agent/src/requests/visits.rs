//! Begins and ends requests. Each is kept in a context variable, which follows it into tasks and pools.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use tare_wire::python::requests::{Acquaintance, Fact, Finder, Guide, Notes, Role, Spot, Visit};
use tare_wire::record::Record;

use super::{Hook, give_up};
use crate::interpreter::cpython::{self, Object};
use crate::{connection, sys};

static VARIABLE: AtomicU64 = AtomicU64::new(0);
static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
/// An application that is no generator has been called.
static HAS_PLAIN_APPLICATION: AtomicBool = AtomicBool::new(false);

/// # Safety
/// The GIL must be held.
pub unsafe fn make_variable() -> Option<()> {
    // SAFETY: the name ends in NUL, and the default may be null.
    let variable = unsafe { made(cpython::NEW_VARIABLE.known()?(c"tare".as_ptr(), core::ptr::null_mut()))? };
    VARIABLE.store(variable as u64, Relaxed);
    after_fork_in_child();
    Some(())
}

pub fn after_fork_in_child() {
    connection::view()
        .into_iter()
        .for_each(|view| Guide::store_variable(&view.shared.header.guide, VARIABLE.load(Relaxed)));
}

/// # Safety
/// The GIL must be held.
unsafe fn made(object: Object) -> Option<Object> {
    if object.is_null() {
        // SAFETY: the caller vouches for the GIL.
        unsafe { cpython::CLEAR_ERROR.known()?() };
        give_up();
    }
    Some(object).filter(|object| !object.is_null())
}

impl Hook {
    /// The request that the thread is in.
    pub(super) fn visit(&mut self) -> Option<&'static Visit> {
        let context = self.objects.context_of(&mut self.memory, self.state)?;
        let visit = self.objects.visit_in(&mut self.memory, context, VARIABLE.load(Relaxed))?;
        // SAFETY: only `begin_visit` sets the variable, and the context keeps its value alive for as long as a hook runs.
        Some(unsafe { &*(visit as *const Visit) })
    }

    pub(super) fn begin_visit(&mut self, spot: Spot, it: Acquaintance) -> Option<()> {
        // A server may start a connection's next request in a copy of the last one's context.
        if self
            .visit()
            .is_some_and(|visit| visit.frame.load(Relaxed) == spot.frame || !self.is_called_by_server(spot))
        {
            return None;
        }
        let Self { objects, memory, .. } = self;
        let is_generator = objects.is_generator(memory, spot.code);
        // Behind any middleware, a generator starts only after its request's call has returned.
        (!(is_generator && HAS_PLAIN_APPLICATION.load(Relaxed)) && objects.is_request(memory, spot, it))
            .then_some(())?;
        HAS_PLAIN_APPLICATION.store(!is_generator, Relaxed);
        let (new_bytes, set, release) =
            (cpython::NEW_BYTES.known()?, cpython::SET_VARIABLE.known()?, cpython::RELEASE.known()?);
        // SAFETY: the GIL is held. A `bytes` without a source is new, and its content is aligned and the caller's to fill.
        unsafe {
            // A generator that is thrown into starts with its exception set, which is not to be lost.
            cpython::ERROR.known()?().is_null().then_some(())?;
            let bytes = made(new_bytes(core::ptr::null(), size_of::<Visit>()))?;
            let (serial, start_ns) =
                (LAST_SERIAL.fetch_add(1, Relaxed) + 1, sys::clock_ns(libc::CLOCK_MONOTONIC));
            let visit = Visit { frame: spot.frame.into(), serial, start_ns, is_routed: 0.into() };
            (objects.visit_of(bytes as u64)? as *mut Visit).write(visit);
            let token = made(set(VARIABLE.load(Relaxed) as Object, bytes));
            token.into_iter().chain([bytes]).for_each(|object| release(object));
        }
        Some(())
    }

    fn is_called_by_server(&mut self, spot: Spot) -> bool {
        let mut caller = None;
        self.objects.python.visit_frames_while(&mut self.memory, self.state, |_, frame, _| {
            caller = Some(frame).filter(|&frame| frame != spot.frame);
            caller.is_none()
        });
        let known = caller.and_then(|frame| self.objects.known_frame(&mut self.memory, frame));
        known.is_some_and(|(_, it)| it.role() == Role::Server)
    }

    /// A framework may forget the route before the outermost frame returns.
    pub(super) fn leave(&mut self, spot: Spot, it: Acquaintance) -> Option<()> {
        let visit = self.visit()?;
        let (is_end, is_routed) =
            (visit.frame.load(Relaxed) == spot.frame, visit.is_routed.load(Relaxed) != 0);
        (is_end || !is_routed).then_some(())?;
        let (end_ns, mut notes) =
            (if is_end { sys::clock_ns(libc::CLOCK_MONOTONIC) } else { 0 }, Notes::default());
        if !is_routed {
            Finder::new(self.objects, Guide::default(), &mut notes).read(&mut self.memory, spot, it);
        }
        if is_end {
            visit.frame.store(0, Relaxed);
        } else {
            (notes.has(Fact::Route) || notes.has(Fact::RouteEnd))
                .then(|| visit.is_routed.store(1, Relaxed))?;
        }
        let (serial, start_ns) = (visit.serial, visit.start_ns);
        let tid = self.tid();
        self.send(&Record::Request { serial, tid, start_ns, end_ns, notes: notes.bytes() });
        Some(())
    }

    pub(super) fn send(&self, record: &Record) {
        (!connection::write(record)).then(give_up);
    }
}
