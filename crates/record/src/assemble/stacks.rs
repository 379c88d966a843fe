//! Merges a thread's Python and native frames into one stack, in their true order.
//!
//! Each run of Python frames comes with an address inside the C frame that evaluates it. Comparing addresses
//! needs no symbol, and leaves the Python stack whole when native unwinding fails.

use tare_core::analysis::Origin;
use tare_core::model::{
    Function, GARBAGE_COLLECTION, Home, ProfileBuilder, Site, SiteId, StackId, TRUNCATED,
};
use tare_wire::python::Frame;

use super::native::NativeSites;
use super::python::PythonSites;
use tare_symbols::native::{NativeFrame, Role};
use tare_symbols::sources::Sources;

/// Stands for the interpreter where it runs no Python code: while it starts and while it exits.
const INTERPRETER: &str = "[Python start-up and exit]";
const LOST_PYTHON: &str = "[Python frames not found]";
pub const UNKNOWN_CODE: &str = "[unknown code]";

#[derive(Default)]
pub struct Stacks {
    pub builder: ProfileBuilder,
    pub sources: Sources,
    native_sites: NativeSites,
    /// How many native frames the last stack had inside the agent's innermost one, if it had any of those.
    pub agent_depth: Option<usize>,
}

/// What is known of one thread's stack. Frames are innermost first.
pub struct Frames<'a> {
    /// Whether the process has an interpreter whose frames can be read.
    pub in_python: bool,
    pub python: &'a [Frame],
    pub native: &'a [NativeFrame<'a>],
    /// The native frames stop short of the thread's start.
    pub is_cut: bool,
}

impl Frames<'_> {
    /// Whether the thread runs Python code, whose frames were not found.
    pub fn lacks_python(&self) -> bool {
        let runs_bytecode =
            |frame: &NativeFrame| frame.code.is_some_and(|(binary, at)| binary.runs_bytecode(at));
        self.python.is_empty() && self.native.iter().any(runs_bytecode)
    }
}

enum Item<'a> {
    Python { key: u64, offset: u32 },
    Native(&'a NativeFrame<'a>),
    Gap,
}

impl Stacks {
    pub fn intern(&mut self, python_sites: &mut PythonSites, frames: &Frames) -> Option<StackId> {
        self.intern_with_strays(python_sites, frames, Vec::new())
    }

    /// `strays` has what to show for each frame that lies in no binary, innermost first.
    pub fn intern_with_strays(
        &mut self,
        python_sites: &mut PythonSites,
        frames: &Frames,
        mut strays: Vec<Option<SiteId>>,
    ) -> Option<StackId> {
        let is_agent = |frame: &NativeFrame| frame.code.is_some_and(|(binary, _)| binary.role == Role::Agent);
        self.agent_depth = frames.native.iter().position(is_agent);
        let items = interleave(frames);
        let mut sites: Vec<SiteId> = Vec::with_capacity(items.len());
        let (mut is_under_python, mut may_name_builtin, mut has_interpreter) = (false, false, false);
        for item in without_thread_start(&items).iter().rev() {
            match *item {
                Item::Python { key, offset } => {
                    sites.extend(python_sites.site(&mut self.builder, &mut self.sources, key, offset));
                    (is_under_python, may_name_builtin) = (true, true);
                }
                Item::Gap => sites.push(self.marker(TRUNCATED, Home::Marker)),
                Item::Native(&NativeFrame { code: None, .. }) => sites
                    .extend(strays.pop().unwrap_or_else(|| Some(self.marker(UNKNOWN_CODE, Home::System)))),
                Item::Native(&NativeFrame { code: Some(code), .. }) => {
                    let is_interpreter = frames.in_python && code.0.role == Role::Interpreter;
                    if is_interpreter && !is_under_python {
                        if !has_interpreter && frames.python.is_empty() {
                            let name = if frames.lacks_python() { LOST_PYTHON } else { INTERPRETER };
                            sites.push(self.marker(name, Home::Standard));
                        }
                        has_interpreter = true;
                        continue;
                    }
                    for &site in self
                        .native_sites
                        .sites(&mut self.builder, &mut self.sources, code, frames.in_python)
                        .iter()
                    {
                        let profile = &self.builder.profile;
                        let function = profile.function_of(site);
                        // Of the interpreter's own functions, only the builtin that the line called is of use.
                        let is_internal =
                            is_interpreter && !may_name_builtin && function.name != GARBAGE_COLLECTION;
                        // A wrapper and its body often come to the same name.
                        let is_repeat = function.origin() == Origin::Runtime
                            && sites.last().is_some_and(|&caller| profile.function_of(caller) == function);
                        if !is_internal && !is_repeat {
                            sites.push(site);
                        }
                        may_name_builtin = false;
                    }
                }
            }
        }
        self.builder.stack(sites)
    }

    pub fn forget(&mut self, binary: u32) {
        self.native_sites.forget(binary);
        self.sources.forget(binary);
    }

    pub fn marker(&mut self, name: &str, home: Home) -> SiteId {
        let function = self.builder.function(Function { name: name.to_owned(), home, ..Function::default() });
        self.builder.site(Site { function, ..Site::default() })
    }
}

/// Innermost first.
fn interleave<'a>(frames: &Frames<'a>) -> Vec<Item<'a>> {
    let mut items = Vec::with_capacity(frames.python.len() + frames.native.len() + 1);
    let mut native = frames.native.iter().peekable();
    for run in frames.python.split_inclusive(|frame| matches!(frame, Frame::Entry { .. })) {
        let is_inside = |frame: &&NativeFrame| match run {
            [Frame::Entry { .. }] => false,
            [.., Frame::Entry { stack_address }] => frame.end.is_none_or(|end| end <= *stack_address),
            // The walk gave up before it came to the call from C.
            [.., Frame::Gap] => frame.code.is_none_or(|(binary, _)| binary.role != Role::Interpreter),
            _ => true,
        };
        items.extend(std::iter::from_fn(|| native.next_if(is_inside)).map(Item::Native));
        items.extend(run.iter().filter_map(|frame| match *frame {
            Frame::Code { key, offset } => Some(Item::Python { key, offset }),
            Frame::Gap => Some(Item::Gap),
            Frame::Entry { .. } => None,
        }));
    }
    items.extend(native.map(Item::Native));
    if frames.is_cut && frames.python.is_empty() {
        items.push(Item::Gap);
    }
    items
}

/// Every thread starts in the same few functions of libc, below which the main thread has `_start`.
fn without_thread_start<'a, 'b>(items: &'b [Item<'a>]) -> &'b [Item<'a>] {
    let is_libc = |item: &Item| matches!(item, Item::Native(NativeFrame { code: Some((binary, _)), .. }) if binary.role == Role::Libc);
    let is_entry_point = |item: &Item| matches!(item, Item::Native(NativeFrame { code: Some((binary, address)), .. }) if binary.is_entry_point(*address));
    let end = items.len() - usize::from(items.last().is_some_and(is_entry_point));
    items[..end].iter().rposition(|item| !is_libc(item)).map_or(items, |outermost| &items[..=outermost])
}
