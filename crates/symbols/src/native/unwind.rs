//! From registers and a copy of the stack to the chain of calls.

use framehop::{FrameAddress, Unwinder as _};
use tare_wire::record::Registers;

use super::arch::{Cache, UnwindRegisters, follow_frame_pointer};
use super::binary::Binary;
use super::frame_pointer;
use super::space::AddressSpace;

pub const MOST_FRAMES: usize = 1024;

pub struct NativeFrame<'a> {
    /// Missing for code that lies in no binary, such as a JIT compiler's.
    pub code: Option<(&'a Binary, u64)>,
    /// The frame lies below this stack address. Missing for the last frame that could be found.
    pub end: Option<u64>,
}

/// Innermost first. The first frame is right even if unwinding failed at once.
#[derive(Default)]
pub struct Unwound<'a> {
    pub frames: Vec<NativeFrame<'a>>,
    /// The addresses of the frames that have no `code`. All but the first frame's may be garbage.
    pub strays: Vec<u64>,
}

impl Unwound<'_> {
    /// The index and the address of each frame that has no `code`.
    pub fn stray_frames(&self) -> impl Iterator<Item = (usize, u64)> {
        let indices = (0..self.frames.len()).filter(|&index| self.frames[index].code.is_none());
        indices.zip(self.strays.iter().copied())
    }

    /// Drops the first stray that is no code, and all that was found through it.
    pub fn cut_at_garbage(&mut self, is_code: impl Fn(u64) -> bool) {
        let garbage = self.stray_frames().enumerate().find(|&(_, (_, address))| !is_code(address));
        if let Some((strays, (frames, _))) = garbage {
            self.strays.truncate(strays);
            self.frames.truncate(frames);
            self.frames.last_mut().into_iter().for_each(|last| last.end = None);
        }
    }
}

#[derive(Default)]
pub struct Unwinder(Cache);

impl Unwinder {
    pub fn unwind<'a>(&mut self, space: &'a AddressSpace, start: Registers, stack: &[u64]) -> Unwound<'a> {
        if start.ip == 0 {
            return Unwound::default();
        }
        let base = start.sp & !7;
        let word = |address: u64| stack.get(usize::try_from(address.checked_sub(base)? / 8).ok()?).copied();
        let start = out_of_stub(space, start, word).unwrap_or(start);
        let mut registers = UnwindRegisters::new(start.ip, start.sp, start.bp);
        let mut frames = vec![NativeFrame { code: space.find(start.ip), end: None }];
        let mut strays = Vec::from_iter(frames[0].code.is_none().then_some(start.ip));
        while frames.len() < MOST_FRAMES {
            let (index, before) = (frames.len() - 1, registers);
            let mut step = |registers: &mut UnwindRegisters| {
                let return_address = match frames[index].code {
                    Some((binary, address)) => {
                        let address = match index {
                            0 => FrameAddress::from_instruction_pointer(address),
                            _ => FrameAddress::from_return_address(address + 1)?,
                        };
                        let read = &mut |address| word(address).ok_or(());
                        binary
                            .unwind_table()
                            .rules
                            .unwind_frame(address, registers, &mut self.0, read)
                            .ok()??
                    }
                    None => follow_frame_pointer(registers, word)?,
                };
                return_address.checked_sub(1).filter(|_| registers.sp() > before.sp())
            };
            let mut caller = step(&mut registers);
            // A first frame without rules is taken to have pushed nothing. Go's and V8's mostly have.
            if let (0, Some((binary, address))) = (index, frames[0].code)
                && binary.unwind_table().lacks_rules_for(address)
                && !caller.is_some_and(|caller| frame_pointer::follows_call(space, caller + 1))
            {
                registers = before;
                let linked =
                    follow_frame_pointer(&mut registers, word).filter(|_| registers.sp() > before.sp());
                caller = linked.and_then(|address| address.checked_sub(1));
            }
            if caller.is_none() && before.bp() == 0 {
                caller =
                    frame_pointer::guesses(space, frames[index].code, before.sp(), word).find_map(|guess| {
                        registers = UnwindRegisters::new(before.ip(), before.sp(), guess);
                        step(&mut registers)
                    });
            }
            let Some(caller) = caller else { break };
            frames[index].end = Some(registers.sp());
            let code = space.find(caller);
            strays.extend(code.is_none().then_some(caller));
            frames.push(NativeFrame { code, end: None });
        }
        Unwound { frames, strays }
    }

    /// For generated code with neither unwind rules nor a frame pointer, such as oneDNN's kernels. Its caller is taken to
    /// be the first return address on the stack from which a chain of calls leads on. Earlier calls leave such addresses
    /// too, but seldom the frames that go with them.
    pub fn unwind_by_search<'a>(
        &mut self,
        space: &'a AddressSpace,
        start: Registers,
        stack: &[u64],
    ) -> Option<Unwound<'a>> {
        const MOST_TRIES: usize = 32;
        /// Garbage does not give this many frames in a row.
        const LEAST_FRAMES: usize = 4;
        let words = stack.iter().enumerate();
        let mut calls =
            words.filter(|&(_, &word)| frame_pointer::follows_indirect_call(space, word)).take(MOST_TRIES);
        calls.find_map(|(index, &word)| {
            let caller = Registers { ip: word - 1, sp: (start.sp & !7) + 8 * (index as u64 + 1), bp: 0 };
            let mut found = self.unwind(space, caller, &stack[index + 1..]);
            let is_call = |frame: &NativeFrame| {
                frame.code.is_some_and(|(binary, address)| frame_pointer::ends_call(binary, address + 1))
            };
            (found.frames.len() >= LEAST_FRAMES && found.frames.iter().all(is_call)).then_some(())?;
            found.frames.insert(0, NativeFrame { code: None, end: Some(caller.sp) });
            Some(Unwound { strays: vec![start.ip], ..found })
        })
    }
}

/// The registers at the call, for a thread in a procedure linkage table. A stub there is a part of the call: it has no
/// name, and from some linkers no unwind rules.
fn out_of_stub(space: &AddressSpace, at: Registers, word: impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    /// No code lies this low.
    const MOST_STUBS: u64 = 1 << 20;
    let (binary, address) = space.find(at.ip)?;
    let most = binary.stub_pushes(address)?;
    let pushed = |index: usize| word(at.sp.checked_add(8 * index as u64)?);
    // On its first call a stub pushes its number, and the resolver's stub then a pointer to the loader's data.
    let count = match space.find(pushed(0)?) {
        Some(_) => 0,
        None => (0..most)
            .find(|&index| pushed(index).is_some_and(|word| word < MOST_STUBS))
            .map_or(0, |index| index + 1),
    };
    Some(Registers {
        ip: pushed(count)?.checked_sub(1)?,
        sp: at.sp.checked_add(8 * (count as u64 + 1))?,
        bp: at.bp,
    })
}
