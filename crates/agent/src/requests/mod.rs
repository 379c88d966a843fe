//! Counts and times requests, and counts their statements, in the timed run.
//!
//! Only the code that `tare_wire::python::requests` knows is watched, and nothing is wrapped, so the program's
//! tracebacks and objects are as ever. The hooks run with the GIL, on the stack of a thread that runs Python code.

mod drivers;
mod statements;
mod visits;

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use tare_wire::memory::Memory;
use tare_wire::python::requests::{Objects, Role};
use tare_wire::shared::{Shortfall, View};

use crate::interpreter::cpython::{self, Object};
use crate::interpreter::events::{self, Callback, PY_RETURN, PY_START, Tool};
use crate::loader::Find;
use crate::peek::Sure;
use crate::{connection, interpreter, python};

/// Of functions and classes within each other.
const DEEPEST_CODE: u8 = 16;

static TOOL: spin::Once<Tool> = spin::Once::new();
/// The interpreter that is watched, or zero.
static FIRST: AtomicUsize = AtomicUsize::new(0);
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

pub fn prepare(find: Find) {
    if python::interpreter().is_some() {
        cpython::prepare(find);
    }
}

pub fn begin() {
    interpreter::wait_for_start(add_hook);
}

/// For a Python that the program has loaded itself, and is about to start.
pub fn meet_python(find: Find) {
    prepare(find);
    begin();
}

pub fn after_fork_in_child() {
    visits::after_fork_in_child();
}

fn give_up() {
    connection::note(Shortfall::Requests);
}

/// What each hook begins with. Nothing unless requests are being counted.
///
/// # Safety
/// The GIL must be held.
#[inline]
unsafe fn context() -> Option<Hook> {
    let view =
        connection::view().filter(|view| view.shared.header.is_measuring() && !connection::is_withdrawn())?;
    // SAFETY: the thread's frames and what they refer to stay alive meanwhile, and `Objects` checks each class.
    let (state, memory) = unsafe { (cpython::THIS_STATE.known()?(), Sure::new()) };
    Some(Hook { view, objects: python::objects()?, state, memory })
}

struct Hook {
    view: &'static View<'static>,
    objects: Objects<'static>,
    state: u64,
    memory: Sure,
}

impl Hook {
    fn tid(&mut self) -> u32 {
        python::own(self.objects.python).thread_id(&mut self.memory, self.state).unwrap_or(0)
    }

    fn start(&mut self, frame: u64) -> Option<()> {
        let (spot, it) = self.objects.known_frame(&mut self.memory, frame)?;
        (it.role() == Role::Application).then(|| self.begin_visit(spot, it))?
    }

    fn end(&mut self, frame: u64) -> Option<()> {
        let (spot, it) = self.objects.known_frame(&mut self.memory, frame)?;
        match it.role() {
            Role::Application => self.leave(spot, it),
            Role::Driver => self.count_statement(|finder, memory| finder.read(memory, spot, it)),
            _ => None,
        }
    }

    fn running_frame(&mut self) -> Option<u64> {
        self.objects.python.running_frame(&mut self.memory, self.state)
    }
}

unsafe fn add_hook() {
    // SAFETY: the GIL is held.
    cpython::ADD_AUDIT_HOOK.known().map(|add| unsafe { add(audit, core::ptr::null_mut()) });
}

unsafe extern "C" fn audit(event: *const c_char, arguments: Object, _: *mut c_void) -> c_int {
    // SAFETY: Python has called this with the GIL, an event's name and a tuple.
    unsafe {
        // `exec` comes before any module is run, with its code.
        let is_exec = interpreter::is_event(event, c"exec");
        if (is_exec || interpreter::is_event(event, c"sqlite3.connect")) && is_watched() {
            drivers::hook_new();
            let code = python::interpreter().and_then(|it| it.element(&mut Sure::new(), arguments as u64, 0));
            code.zip(TOOL.get()).into_iter().for_each(|(code, &tool)| _ = watch(tool, code, DEEPEST_CODE));
            events::has_lost_evaluator().then(give_up);
        } else if interpreter::is_event(event, c"cpython._PySys_ClearAuditHooks") {
            HAS_ENDED.store(true, Relaxed);
        }
    }
    0
}

/// Whether the thread is in the first interpreter, which is taken on at the first call.
///
/// # Safety
/// The GIL must be held.
unsafe fn is_watched() -> bool {
    let is_running = cpython::says_initialized() && !HAS_ENDED.load(Relaxed);
    // SAFETY: a thread that executes code is in an interpreter.
    let Some(interpreter) = cpython::INTERPRETER.known().filter(|_| is_running).map(|get| unsafe { get() })
    else {
        return false;
    };
    // SAFETY: the caller vouches for the GIL.
    if FIRST.compare_exchange(0, interpreter, Relaxed, Relaxed).is_ok() && unsafe { listen() }.is_none() {
        give_up();
    }
    FIRST.load(Relaxed) == interpreter
}

/// # Safety
/// The GIL must be held.
unsafe fn listen() -> Option<()> {
    static ON_START: Callback = Callback::new(on_start);
    static ON_END: Callback = Callback::new(on_end);
    // SAFETY: the caller vouches for the GIL, and the evaluator passes each frame on.
    unsafe {
        visits::make_variable()?;
        if python::symbols().minor_version() == 11 {
            return events::wrap_evaluator(evaluate);
        }
        let tool = Tool::claim()?;
        tool.register(PY_START, &ON_START, on_start)?;
        tool.register(PY_RETURN, &ON_END, on_end)?;
        tool.register(events::unwind(), &ON_END, on_end)?;
        TOOL.call_once(|| tool);
        // It cannot be asked for by the code object, and costs only where an exception leaves a frame.
        tool.watch_all(events::unwind())
    }
}

/// Watches what is known of a code object and of those within it.
///
/// # Safety
/// The GIL must be held, and `object` must be alive.
unsafe fn watch(tool: Tool, object: u64, depth: u8) -> Option<()> {
    // SAFETY: the caller vouches for the object, which keeps its constants alive.
    let (objects, memory) = (python::objects()?, &mut unsafe { Sure::new() });
    (objects.python.type_of(memory, object)? == python::symbols().code_type).then_some(())?;
    let events = match objects.role_of(memory, object) {
        Some(Role::Application) => PY_START | PY_RETURN,
        Some(Role::Driver) => PY_RETURN,
        _ => 0,
    };
    // SAFETY: the caller vouches for the GIL.
    if events != 0 && unsafe { tool.watch(object as Object, events) }.is_none() {
        give_up();
    }
    let (constants, depth) = (objects.python.code_contents(memory, object)?.constants, depth.checked_sub(1)?);
    for constant in (0..).map_while(|index| objects.python.element(memory, constants, index)) {
        // SAFETY: as for this one.
        unsafe { watch(tool, constant, depth) };
    }
    Some(())
}

unsafe extern "C" fn on_start(_: Object, _: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: Python has called this.
    unsafe { context() }.and_then(|mut hook| hook.running_frame().and_then(|frame| hook.start(frame)));
    cpython::NONE.load(Relaxed) as Object
}

unsafe extern "C" fn on_end(_: Object, _: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: Python has called this.
    unsafe { context() }.and_then(|mut hook| hook.running_frame().and_then(|frame| hook.end(frame)));
    cpython::NONE.load(Relaxed) as Object
}

/// For 3.11, where it is called for every frame, and again whenever a generator is resumed.
unsafe extern "C" fn evaluate(thread: *mut c_void, frame: u64, is_throwing: c_int) -> Object {
    // SAFETY: the GIL is held, and the frame keeps its code and its variables until this has returned.
    unsafe {
        let plain = events::plain_evaluator(give_up);
        let role = python::objects().and_then(|objects| objects.known_frame(&mut Sure::new(), frame));
        match role.map(|(_, it)| it.role()) {
            Some(Role::Application | Role::Driver) => evaluate_known(plain, thread, frame, is_throwing),
            _ => plain(thread, frame, is_throwing),
        }
    }
}

/// # Safety
/// As for [`evaluate`].
#[inline(never)]
unsafe fn evaluate_known(
    plain: cpython::Evaluate,
    thread: *mut c_void,
    frame: u64,
    is_throwing: c_int,
) -> Object {
    /// In a frame, and what says that it lies in a generator.
    const OWNER: (u16, u8) = (69, 1);
    /// From there back to the word with the generator's state, that state's place in it, and its value after a `yield`.
    const STATE: (u64, u16, u8) = (8, 3, u8::MAX);
    // SAFETY: the caller vouches for all.
    unsafe {
        let memory = &mut Sure::new();
        let is_resumed = memory.narrow_field(frame, OWNER.0).is_some_and(|owner| owner as u8 == OWNER.1);
        let is_resumable = python::objects().is_some_and(|it| it.python.is_resumable(memory, frame));
        // Such a call only makes the generator.
        if is_resumable && !is_resumed {
            return plain(thread, frame, is_throwing);
        }
        context().and_then(|mut hook| hook.start(frame));
        let result = plain(thread, frame, is_throwing);
        if !is_resumed
            || memory.narrow_field(frame - STATE.0, STATE.1).is_some_and(|state| state as u8 != STATE.2)
        {
            context().and_then(|mut hook| hook.end(frame));
        }
        result
    }
}
