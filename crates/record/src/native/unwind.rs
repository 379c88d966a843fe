//! From registers and a copy of the stack to the chain of calls.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use tare_wire::record::Registers;

use super::binary::Binary;
use super::bytes::{Bytes, Elf};

pub const MOST_FRAMES: usize = 1024;
const POINTER_SEARCH_WORDS: usize = 2048;

/// One binary's unwind rules, in the file's addresses, so that all processes share them.
pub struct UnwindTable {
    rules: UnwinderX86_64<Bytes>,
    frames: Option<(Bytes, Range<u64>)>,
    index: Option<(Bytes, Range<u64>)>,
}

impl UnwindTable {
    pub fn new(bytes: &Bytes, code: Range<u64>) -> Self {
        let elf = Elf::parse(bytes).ok();
        let section = |name| bytes.section(elf.as_ref()?, name);
        let (frames, index) = (section(".eh_frame"), section(".eh_frame_hdr"));
        let ((eh_frame, eh_frame_svma), (eh_frame_hdr, eh_frame_hdr_svma)) =
            (frames.clone().unzip(), index.clone().unzip());
        let debug_frame = frames.is_none().then(|| section(".debug_frame")).flatten().map(|(data, _)| data);
        let text_svma = Some(code.clone());
        let sections = ExplicitModuleSectionInfo {
            eh_frame,
            eh_frame_svma,
            eh_frame_hdr,
            eh_frame_hdr_svma,
            debug_frame,
            text_svma,
            ..Default::default()
        };
        let mut rules = UnwinderX86_64::new();
        rules.add_module(Module::new(String::new(), code, 0, sections));
        Self { rules, frames, index }
    }

    /// Unwind rules mark off functions even where symbols do not.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let ((frames, frames_at), (index, index_at)) = (self.frames.as_ref()?, self.index.as_ref()?);
        let bases = BaseAddresses::default().set_eh_frame(frames_at.start).set_eh_frame_hdr(index_at.start);
        let index = EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?;
        let entry = index.table()?.fde_for_address(
            &EhFrame::new(frames, LittleEndian),
            &bases,
            address,
            EhFrame::cie_from_offset,
        );
        Some(entry.ok()?.initial_address())
    }
}

/// The binaries of one process, by the address at which their code starts.
#[derive(Default)]
pub struct AddressSpace(BTreeMap<u64, (u64, Arc<Binary>)>);

impl AddressSpace {
    /// Replaces whatever was unloaded to make room.
    pub fn load(&mut self, bias: u64, binary: Arc<Binary>) {
        let (start, end) = (binary.code.start.wrapping_add(bias), binary.code.end.wrapping_add(bias));
        self.0.retain(|&other, (bias, binary)| other >= end || binary.code.end.wrapping_add(*bias) <= start);
        self.0.insert(start, (bias, binary));
    }

    /// The binary, and the address in its file.
    pub fn find(&self, address: u64) -> Option<(&Binary, u64)> {
        let (_, (bias, binary)) = self.0.range(..=address).next_back()?;
        Some((&**binary, address.wrapping_sub(*bias)))
            .filter(|(binary, address)| binary.code.contains(address))
    }

    /// Whether an address follows a call instruction that may have led to `callee`.
    fn follows_call(&self, address: u64, callee: Option<(&Binary, u64)>) -> bool {
        let Some((binary, address)) = self.find(address) else { return false };
        match binary.code_before(address) {
            Some([_, _, 0xe8, a, b, c, d]) => {
                let target = address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                // A call into another binary goes through a stub, which says nothing of its target.
                callee.is_some_and(|(other, at)| {
                    other.id != binary.id || other.unwind_table().function_start(at) == Some(target)
                })
            }
            // An indirect call: its opcode, and an operand of up to six bytes.
            Some(code) => [5, 4, 3, 1, 0].iter().any(|&at| code[at] == 0xff && code[at + 1] >> 3 & 7 == 2),
            None => false,
        }
    }
}

pub struct NativeFrame<'a> {
    /// Missing for code that lies in no binary, such as a JIT compiler's.
    pub code: Option<(&'a Binary, u64)>,
    /// The frame lies below this stack address. Missing for the last frame that could be found.
    pub end: Option<u64>,
}

#[derive(Default)]
pub struct Unwinder(CacheX86_64);

impl Unwinder {
    /// Innermost first. The first frame is right even if unwinding fails at once.
    pub fn unwind<'a>(
        &mut self,
        space: &'a AddressSpace,
        start: Registers,
        stack: &[u64],
    ) -> Vec<NativeFrame<'a>> {
        let base = start.sp & !7;
        let word = |address: u64| stack.get(usize::try_from(address.checked_sub(base)? / 8).ok()?).copied();
        let mut registers = UnwindRegsX86_64::new(start.ip, start.sp, start.bp);
        let mut frames = vec![NativeFrame { code: space.find(start.ip), end: None }];
        while frames.len() < MOST_FRAMES {
            let (index, before) = (frames.len() - 1, registers);
            let mut step = |registers: &mut UnwindRegsX86_64| {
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
                space.find(return_address.wrapping_sub(1)).filter(|_| registers.sp() > before.sp())
            };
            let mut caller = step(&mut registers);
            if caller.is_none() && before.bp() == 0 {
                // The kernel does not tell a waiting thread's frame pointer. It points to a saved frame pointer
                // further up the stack, followed by a return address.
                let slots = (before.sp()..).step_by(8).take(POINTER_SEARCH_WORDS);
                let is_link = |&slot: &u64| {
                    word(slot + 8).is_some_and(|address| space.follows_call(address, frames[index].code))
                };
                caller = slots.filter(is_link).find_map(|slot| {
                    registers = UnwindRegsX86_64::new(before.ip(), before.sp(), slot);
                    step(&mut registers)
                });
            }
            let Some(caller) = caller else { break };
            frames[index].end = Some(registers.sp());
            frames.push(NativeFrame { code: Some(caller), end: None });
        }
        frames
    }
}

fn follow_frame_pointer(registers: &mut UnwindRegsX86_64, word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    let link = registers.bp();
    *registers = UnwindRegsX86_64::new(word(link.checked_add(8)?)?, link.checked_add(16)?, word(link)?);
    Some(registers.ip())
}
