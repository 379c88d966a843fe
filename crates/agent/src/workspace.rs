//! Stacks and buffers of the agent's own, for all work that needs more than a few words.
//!
//! The program's stack may be a coroutine's with a few hundred bytes to spare. A thread borrows any workspace that
//! is free, so their number follows the threads that work at once.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use tare_wire::python::requests::Notes;
use tare_wire::python::{Excerpt, MAX_CODE_BYTES};
use tare_wire::shared::Shortfall;

use crate::peek::Peek;
use crate::space::{self, Lazy};
use crate::sys::{self, Turn, Undisturbed};
use crate::{arch, connection};

const STACK_BYTES: usize = 64 << 10;
const BYTES: usize = (STACK_BYTES + size_of::<Workspace>()).next_multiple_of(arch::PAGE as usize);
/// This many threads each keep to a workspace, whose [`Peek`] then knows what they will read.
const FAVOURITES: usize = 8;

type Place = (Turn, Lazy);

static FIRST: [Place; FAVOURITES] = [const { (Turn::new(), Lazy::new()) }; _];
#[unsafe(link_section = ".bss.tables")]
static FURTHER: [Place; 1024 - FAVOURITES] = [const { (Turn::new(), Lazy::new()) }; _];

static USERS: AtomicU32 = AtomicU32::new(0);

/// While it lives, its thread may make system calls: whoever is about to forbid them waits.
pub struct Permit(());

impl Permit {
    /// `None` once the agent has withdrawn.
    #[inline]
    pub fn take() -> Option<Self> {
        USERS.fetch_add(1, SeqCst);
        Some(Self(())).filter(|_| !connection::is_withdrawn())
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        // A fork has set it to zero.
        _ = USERS.fetch_update(SeqCst, SeqCst, |users| users.checked_sub(1));
    }
}

/// The agent's only wait. It ends after a second, since a holder may have been parked or jumped out of.
pub fn wait_until_unused() {
    (0..1000).take_while(|_| USERS.load(SeqCst) != 0).for_each(|_| sys::sleep(1_000_000));
}

/// It lies above its stack. All zeros at first.
pub struct Workspace {
    pub peek: Peek,
    pub frames: Excerpt,
    pub notes: Notes,
    pub buffer: Buffer,
}

pub struct Buffer(pub [u64; MAX_CODE_BYTES.div_ceil(8)]);

impl Buffer {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: it is the same memory, and any bits are valid in both.
        unsafe { core::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), size_of_val(&self.0)) }
    }
}

/// For code that the program calls. `None` if there is no workspace to be had.
#[inline]
pub fn with<T>(work: impl FnOnce(&mut Workspace) -> T) -> Option<T> {
    let _permit = Permit::take()?;
    let _undisturbed = Undisturbed::begin();
    // SAFETY: signals are blocked.
    unsafe { in_handler(0, work) }
}

/// `thread` is any number that stays the same for the calling thread.
///
/// # Safety
/// All signals must be blocked.
#[inline]
pub unsafe fn in_handler<T>(thread: usize, work: impl FnOnce(&mut Workspace) -> T) -> Option<T> {
    let (_turn, top) = claim(thread % FAVOURITES)?;
    let (mut work, mut result) = (Some(work), None);
    // SAFETY: the turn makes the stack and the workspace above it this thread's, and zeros are a valid workspace.
    unsafe {
        arch::on_stack(top, &mut || {
            let workspace = &mut *top.cast::<Workspace>();
            workspace.peek.begin();
            workspace.frames.clear();
            workspace.notes.clear();
            result = work.take().map(|work| work(workspace));
        });
    }
    result
}

fn places() -> impl Iterator<Item = &'static Place> {
    FIRST.iter().chain(&FURTHER)
}

fn map(memory: &Lazy) -> Option<core::ptr::NonNull<u8>> {
    memory.get_or(BYTES, || space::map(BYTES, None))
}

/// Maps the main thread's, so that no tick does: a program with one thread may count on a gap in its address space
/// staying free.
pub fn prepare() {
    map(&FIRST[0].1);
}

#[inline(never)]
fn claim(favourite: usize) -> Option<(impl Drop, *mut u8)> {
    let take = |(turn, memory): &'static Place| {
        let turn = turn.take()?;
        Some(map(memory).map(|start| (turn, start.as_ptr().wrapping_add(STACK_BYTES))))
    };
    take(&FIRST[favourite]).flatten().or_else(|| places().find_map(take)?)
}

/// The threads that held workspaces are gone.
pub fn after_fork_in_child() {
    USERS.store(0, SeqCst);
    // The further ones are used only once all the first have been.
    let has_further = FIRST.iter().all(|(_, memory)| memory.get().is_some());
    let further = FURTHER.iter().take_while(|(_, memory)| has_further && memory.get().is_some());
    FIRST.iter().chain(further).for_each(|(turn, _)| turn.free());
}

/// Ends the work that has met a bug, and lets the program go on.
#[cfg_attr(not(panic = "abort"), expect(dead_code))]
pub fn abandon() -> ! {
    connection::note(Shortfall::Fault);
    let is_in_use = |start: &core::ptr::NonNull<u8>| {
        (arch::stack_pointer() as usize).wrapping_sub(start.addr().get()) < STACK_BYTES
    };
    match places().filter_map(|(_, memory)| memory.get()).find(is_in_use) {
        // SAFETY: this is that stack, and the frames on it hold nothing that another thread waits for.
        Some(start) => unsafe { arch::leave_stack(start.as_ptr().add(STACK_BYTES)) },
        // The few lines that run on the program's own stack have nothing to return to.
        None => loop {
            // SAFETY: takes a number.
            unsafe { arch::syscall(libc::SYS_exit_group, [125]) };
        },
    }
}
