//! Merges a thread's Python and native frames into one stack, in their true order.
//!
//! Each run of Python frames comes with an address inside the C frame that evaluates it. Comparing addresses
//! needs no symbol, and leaves the Python stack whole when native unwinding fails.

use tare_core::analysis::Origin;
use tare_core::model::{Function, Home, INTERPRETER, SiteId, StackId, TRUNCATED, UNKNOWN_CODE};
use tare_wire::python::Frame;

use super::Tables;
use super::python::PythonSites;
use tare_symbols::native::{NativeFrame, Role};

const LOST_PYTHON: &str = "[Python frames not found]";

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

impl Frames<'_> {
    /// `strays` has what to show for each frame that lies in no binary, innermost first.
    pub fn intern(
        &self,
        Tables { builder, sources, native_sites, .. }: &mut Tables,
        python_sites: &mut PythonSites,
        mut strays: Vec<Option<SiteId>>,
    ) -> Option<StackId> {
        let items = interleave(self);
        let mut sites: Vec<SiteId> = Vec::with_capacity(items.len());
        let (mut is_under_python, mut has_interpreter) = (false, false);
        // How many built-ins follow the last Python frame, until a library's frame does.
        let mut built_ins: Option<u8> = None;
        for item in without_thread_start(&items).iter().rev() {
            match *item {
                Item::Python { key, offset } => {
                    sites.truncate(sites.len() - usize::from(built_ins == Some(2)));
                    sites.extend(python_sites.site(builder, sources, key, offset));
                    (is_under_python, built_ins) = (true, Some(0));
                }
                Item::Gap => {
                    sites.push(builder.marker(TRUNCATED, Home::Marker));
                    built_ins = built_ins.map(|_| 0);
                }
                Item::Native(&NativeFrame { code: None, .. }) => {
                    sites.extend(
                        strays.pop().unwrap_or_else(|| Some(builder.marker(UNKNOWN_CODE, Home::System))),
                    );
                    built_ins = built_ins.map(|_| 0);
                }
                Item::Native(&NativeFrame { code: Some(code), .. }) => {
                    let is_interpreter = self.in_python && code.0.role == Role::Interpreter;
                    if is_interpreter && !is_under_python {
                        if !has_interpreter && self.python.is_empty() {
                            let name = if self.lacks_python() { LOST_PYTHON } else { INTERPRETER };
                            sites.push(builder.marker(name, Home::Standard));
                        }
                        has_interpreter = true;
                        continue;
                    }
                    for &site in native_sites.sites(builder, sources, code, self.in_python).iter() {
                        // Of the built-ins under a line, only the one that it called and the innermost are of use.
                        match (is_interpreter, built_ins) {
                            (true, None) => continue,
                            (true, Some(2)) => drop(sites.pop()),
                            _ => {}
                        }
                        let profile = &builder.profile;
                        let function = profile.function_of(site);
                        // A wrapper and its body often come to the same name, or to two methods of one class.
                        let class = |function: &Function| {
                            function.name.split_once('.').map(|(class, _)| class.to_owned())
                        };
                        let is_same = |caller: &Function| {
                            caller == function
                                || built_ins == Some(1)
                                    && is_interpreter
                                    && class(caller).is_some_and(|it| Some(it) == class(function))
                        };
                        let is_repeat = function.origin() == Origin::Runtime
                            && sites.last().is_some_and(|&caller| is_same(profile.function_of(caller)));
                        sites.extend((!is_repeat).then_some(site));
                        built_ins = built_ins
                            .filter(|_| is_interpreter)
                            .map(|count| count.min(1) + u8::from(!is_repeat));
                    }
                }
            }
        }
        builder.stack(sites)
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
