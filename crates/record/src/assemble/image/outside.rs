//! Joins the Python frames and the native stack of a sample from outside.
//!
//! The two are read microseconds apart, and may be of two different calls. Leaving the native frames out then would hide
//! short calls, so each Python site gets those that it was last seen with. Over a run that gives each its share.

use rustc_hash::FxHashMap;
use tare_core::model::{Cost, FunctionId, Home, ProfileBuilder, SiteId, StackId};
use tare_wire::python::Frame;

use super::Image;
use crate::assemble::Common;
use crate::assemble::stacks::Frames;
use crate::event::{Native, Place, Sample};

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

impl Image {
    pub fn sampled_stack(&mut self, common: &mut Common, sample: &Sample) -> Option<StackId> {
        let is_joined = match sample.native {
            Native::Own => {
                let stack = self.stack(common, &sample.place);
                common.totals.add_sample(common.stacks.agent_depth, sample.cpu_ns);
                return stack;
            }
            Native::InKernel => {
                let site = common.stacks.marker(KERNEL, Home::Marker);
                return common.stacks.builder.stack([site]);
            }
            Native::Copied => true,
            Native::Nearby { instruction, callee_saved } => {
                self.is_within(common, &sample.place, instruction, &callee_saved)
            }
            Native::Unseen => false,
        };
        let frames = Frames { in_python: true, python: &sample.place.frames, native: &[], is_cut: false };
        let python = common.stacks.intern(&mut self.python, &frames);
        if !is_joined {
            return self.callees.fill(&mut common.stacks.builder, python?);
        }
        let whole = self.stack(common, &sample.place)?;
        python.into_iter().for_each(|python| self.callees.learn(&common.stacks.builder, python, whole));
        Some(whole)
    }

    /// Gives half of a sample's CPU time to the place of the thread's previous one, and returns that half. The kernel's
    /// count lags by up to a tick, and least after a switch or a system call. Billed to the later place alone, the lag
    /// would move time to code that makes such calls.
    pub fn share_with_previous(
        &mut self,
        common: &mut Common,
        sample: &Sample,
        stack: Option<StackId>,
    ) -> u64 {
        let thread = self.threads.get_mut(&sample.tid).filter(|_| sample.native != Native::Own);
        let now = stack.map(|stack| (stack, sample.time_ns));
        let Some((previous, time_ns)) = thread.and_then(|it| std::mem::replace(&mut it.sampled_at, now))
        else {
            return 0;
        };
        let half_ns = sample.cpu_ns / 2000 * 1000;
        self.spend(
            common,
            sample.tid,
            Some(previous),
            None,
            Cost::sampled(0, half_ns),
            time_ns..time_ns + half_ns,
        );
        half_ns
    }

    /// Whether the native stack is of a moment within this instruction. The interpreter keeps its place in the bytecode
    /// through every call: in a register that is still there or that a callee has saved, or else in its own frame. The
    /// rest of the callees' frames proves nothing, since earlier calls left their places in it.
    fn is_within(&self, common: &mut Common, place: &Place, instruction: u64, registers: &[u64]) -> bool {
        /// The return address and the frame pointer.
        const LINK_BYTES: u64 = 16;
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
        for frame in common.unwinder.unwind(&self.space, place.registers, &place.stack).frames {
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
