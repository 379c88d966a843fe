//! One binary's unwind rules.

use std::ops::Range;

use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindSection};
use tare_sys::LINK_BYTES;

use super::arch::{FRAME_POINTER, Rules};
use super::bytes::Bytes;
use super::elf::Elf;

/// They are in the file's addresses, so that all processes share them.
pub struct UnwindTable {
    pub rules: Rules<Bytes>,
    frames: Option<(Bytes, Range<u64>)>,
    index: Option<(Bytes, Range<u64>)>,
}

/// How a function's frame is laid out at one address.
#[derive(Clone, Copy)]
pub struct FrameRule {
    pub function: u64,
    pub needs_frame_pointer: bool,
    /// What the registers take that it saved below the frame pointer.
    pub saved_bytes: u64,
}

type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;

impl UnwindTable {
    pub fn new(elf: &Elf, code: Range<u64>) -> Self {
        let section = |name| Some((elf.bytes(name)?, elf.section(name)?.addresses()));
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
        let mut rules = Rules::new();
        rules.add_module(Module::new(String::new(), code, 0, sections));
        Self { rules, frames, index }
    }

    pub fn of_jit_object(eh_frame: Option<(Bytes, u64)>, code: Range<u64>) -> Self {
        let eh_frame_svma = eh_frame.as_ref().map(|(bytes, at)| *at..at.saturating_add(bytes.len() as u64));
        let sections = ExplicitModuleSectionInfo {
            base_svma: code.start,
            eh_frame: eh_frame.map(|(bytes, _)| bytes),
            eh_frame_svma,
            text_svma: Some(code.clone()),
            ..Default::default()
        };
        let mut rules = Rules::new();
        rules.add_module(Module::new(String::new(), code.clone(), code.start, sections));
        Self { rules, frames: None, index: None }
    }

    /// Unwind rules mark off functions even where symbols do not.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|(.., entry)| entry.initial_address()..entry.end_address())
    }

    pub fn function_start(&self, address: u64) -> Option<u64> {
        self.function(address).map(|function| function.start)
    }

    pub fn lacks_rules_for(&self, address: u64) -> bool {
        self.index.is_some() && self.entry(address).is_none()
    }

    pub fn frame_rule(&self, address: u64) -> Option<FrameRule> {
        let (frames, bases, entry) = self.entry(address)?;
        let mut context = gimli::UnwindContext::new();
        let row = entry.unwind_info_for_address(&frames, &bases, &mut context, address).ok()?;
        let depths = row.registers().filter_map(|(_, rule)| match rule {
            RegisterRule::Offset(offset) => Some(offset.unsigned_abs()),
            _ => None,
        });
        Some(FrameRule {
            function: entry.initial_address(),
            needs_frame_pointer: !matches!(row.cfa(), CfaRule::RegisterAndOffset { register, .. } if *register != FRAME_POINTER),
            saved_bytes: depths.max().unwrap_or(0).saturating_sub(LINK_BYTES),
        })
    }

    fn entry(
        &self,
        address: u64,
    ) -> Option<(EhFrame<Slice<'_>>, BaseAddresses, gimli::FrameDescriptionEntry<Slice<'_>>)> {
        let ((frames, frames_at), (index, index_at)) = (self.frames.as_ref()?, self.index.as_ref()?);
        let bases = BaseAddresses::default().set_eh_frame(frames_at.start).set_eh_frame_hdr(index_at.start);
        let index = EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?;
        let frames = EhFrame::new(frames, LittleEndian);
        let entry =
            index.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset).ok()?;
        Some((frames, bases, entry))
    }
}
