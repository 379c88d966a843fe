//! Joins the Python frames and the native stack of a sample from outside.
//!
//! The two are read microseconds apart, and may be of two different calls. Leaving the native frames out then would hide
//! short calls, so each Python site gets those that it was last seen with. Over a run that gives each its share.

use rustc_hash::FxHashMap;
use tare_core::model::{FunctionId, GARBAGE_COLLECTION, Home, Language, ProfileBuilder, SiteId, StackId};
use tare_sys::LINK_BYTES;
use tare_wire::python::Frame;

use super::{Resolved, Resolver, Tables};
use crate::event::{Capture, Native, Place};

const KERNEL: &str = "[kernel]";
/// The interpreter's place in the bytecode may be past the instruction and its inline cache.
const INSTRUCTION_BYTES: u64 = 20;

/// The Python site above a run of native frames, and the Python function below it.
type Between = (Option<SiteId>, Option<FunctionId>);

#[derive(Default)]
pub struct Callees(FxHashMap<Between, Vec<SiteId>>);

/// Outermost first, each Python site with the gap above it, and then the gap below the last.
fn gaps(builder: &ProfileBuilder, python: StackId) -> Vec<(Between, Option<SiteId>)> {
    let mut sites: Vec<_> = builder.profile.frames(Some(python)).map(Some).chain([None]).collect();
    sites.reverse();
    sites.push(None);
    let function = |site: SiteId| builder.profile.sites[site as usize].function;
    sites.windows(2).map(|pair| ((pair[0], pair[1].map(function)), pair[1])).collect()
}

/// The collector takes the place of whatever native code it has called.
fn in_collection(builder: &mut ProfileBuilder, stack: StackId) -> StackId {
    let profile = &builder.profile;
    let is_caller = |&id: &StackId| {
        let function = profile.function_of(profile.stacks[id as usize].1);
        function.language == Language::Python || function.name == "gc.collect"
    };
    let caller = profile.callers(Some(stack)).find(is_caller);
    let site = builder.marker(GARBAGE_COLLECTION, Home::Standard);
    builder.push(caller, site)
}

impl Callees {
    /// `python` has the Python frames of `whole`.
    fn learn(&mut self, builder: &ProfileBuilder, python: StackId, whole: StackId) {
        let sites: Vec<_> = builder.profile.frames(Some(whole)).collect();
        let mut sites = sites.into_iter().rev();
        for (between, below) in gaps(builder, python) {
            let run: Vec<_> = sites.by_ref().take_while(|&site| Some(site) != below).collect();
            if run.is_empty() {
                self.0.remove(&between)
            } else {
                self.0.insert(between, run)
            };
        }
    }

    fn fill(&self, builder: &mut ProfileBuilder, python: StackId) -> Option<StackId> {
        let run = |between| self.0.get(&between).into_iter().flatten().copied();
        let sites = gaps(builder, python).into_iter().flat_map(|(between, below)| run(between).chain(below));
        builder.stack(sites)
    }
}

impl Resolver {
    pub fn capture(&mut self, tables: &mut Tables, capture: &Capture) -> Resolved {
        let mut resolved = self.join(tables, capture);
        // Without a GIL other threads run on during a collection, so only the native stack tells whose it is.
        let mut is_collector = || {
            let frames =
                tables.unwinder.unwind(&self.space, capture.place.registers, &capture.place.stack).frames;
            frames.iter().filter_map(|frame| frame.code).any(|(binary, at)| binary.collects_garbage(at))
        };
        if capture.is_collecting && !capture.place.frames.is_empty() && (!capture.lacks_gil || is_collector())
        {
            resolved.stack = resolved.stack.map(|stack| in_collection(&mut tables.builder, stack));
        }
        resolved
    }

    fn join(&mut self, tables: &mut Tables, Capture { place, native, .. }: &Capture) -> Resolved {
        let only = |stack| Resolved { stack, ..Resolved::default() };
        let is_joined = match *native {
            Native::Own => return self.place(tables, place),
            Native::InKernel => {
                let site = tables.builder.marker(KERNEL, Home::Marker);
                return only(tables.builder.stack([site]));
            }
            Native::Copied => true,
            Native::Nearby { instruction, callee_saved } => {
                self.is_within(tables, place, instruction, &callee_saved)
            }
            Native::Unseen => false,
        };
        let python = self.frames(tables, &place.frames, &[]);
        if !is_joined {
            return only(python.and_then(|python| self.callees.fill(&mut tables.builder, python)));
        }
        let whole = self.place(tables, place);
        python
            .zip(whole.stack)
            .into_iter()
            .for_each(|(it, whole)| self.callees.learn(&tables.builder, it, whole));
        whole
    }

    /// Whether the native stack is of a moment within this instruction. The interpreter keeps its place in the bytecode
    /// through every call: in a register that is still there or that a callee has saved, or else in its own frame. The
    /// rest of the callees' frames proves nothing, since earlier calls left their places in it.
    fn is_within(&self, tables: &mut Tables, place: &Place, instruction: u64, registers: &[u64]) -> bool {
        /// The interpreter's frame reaches at most this far past the mark in it.
        const FRAME_BYTES: u64 = 512;
        /// A word this near is another place in the same code.
        const CODE_BYTES: u64 = 1024;
        let (mut start, base) = (place.registers.sp, place.registers.sp & !7);
        let mark = place.frames.iter().find_map(|frame| match *frame {
            Frame::Entry { stack_address } => Some(stack_address),
            _ => None,
        });
        let Some(mark) = mark.filter(|&mark| mark >= start) else { return false };
        let index = |address: u64| (address.saturating_sub(base) as usize / 8).min(place.stack.len());
        // A call that is too deep for the copy is a long one.
        if index(mark) == place.stack.len() {
            return true;
        }
        let words = |from: u64, to: u64| &place.stack[index(from.min(to))..index(to)];
        let mut saved = registers.to_vec();
        for frame in tables.unwinder.unwind(&self.space, place.registers, &place.stack).frames {
            let Some(end) = frame.end.filter(|&end| end <= mark) else { break };
            let rule = frame.code.and_then(|(binary, address)| binary.unwind_table().frame_rule(address));
            let lowest = rule.map_or(0, |rule| end.saturating_sub(LINK_BYTES + rule.saved_bytes));
            saved.extend(words(lowest.max(start), end));
            start = end;
        }
        let is_place = |word: &u64| word.wrapping_sub(instruction) <= INSTRUCTION_BYTES;
        match saved.iter().any(|word| word.abs_diff(instruction) < CODE_BYTES) {
            true => saved.iter().any(is_place),
            false => words(start, mark.saturating_add(FRAME_BYTES)).iter().any(is_place),
        }
    }
}
