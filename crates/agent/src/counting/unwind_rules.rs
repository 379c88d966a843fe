//! The unwind rule for each return address, from copies of the binaries' `.eh_frame`.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use gimli::{
    BaseAddresses, EhFrame, EhFrameOffset, NativeEndian, Register, RegisterRule, UnwindContext,
    UnwindSection, UnwindTableRow,
};
use tare_wire::memory::Memory;

use super::table::Table;
use crate::arch::frames::Rule;
use crate::peek::Peek;
use crate::workspace::Buffer;
use crate::{loader, modules};

static RULES: Table<AtomicU64> = Table::new();
/// The program's own bias and headers, and how many those are. Only a library's lie at its bias.
static PROGRAM: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
/// The start, the end and the `.eh_frame_hdr` of recent code segments, which spares searching the loader's list.
static SEGMENTS: [[AtomicU64; 3]; 32] = [const { [const { AtomicU64::new(0) }; 3] }; 32];
static NEXT_SEGMENT: AtomicUsize = AtomicUsize::new(0);

pub fn prepare() {
    let program =
        loader::iterate(|info| Some([info.dlpi_addr, info.dlpi_phdr as u64, info.dlpi_phnum.into()]));
    PROGRAM.iter().zip(program.unwrap_or_default()).for_each(|(word, value)| word.store(value, Relaxed));
}

/// For when a library may have been unloaded. A stale rule would give a wrong stack, and nothing worse.
pub fn forget() {
    SEGMENTS.iter().for_each(|[_, end, _]| end.store(0, Relaxed));
    RULES.wipe();
}

#[inline(always)]
pub fn known(address: u64) -> Option<Rule> {
    Some(Rule(RULES.find(address)?.value.load(Relaxed))).filter(|rule| rule.0 != 0)
}

pub fn learn(peek: &mut Peek, buffer: &mut Buffer, return_address: u64) -> Rule {
    known(return_address).unwrap_or_else(|| {
        let rule = read(peek, buffer, return_address.wrapping_sub(1)).unwrap_or(Rule::LAST);
        RULES.insert(return_address, |value| value.store(rule.0, Relaxed));
        rule
    })
}

fn half_word(peek: &mut Peek, address: u64) -> Option<u32> {
    peek.narrow_field(address & !7, (address & 4) as u16).filter(|_| address.is_multiple_of(4))
}

fn read(peek: &mut Peek, buffer: &mut Buffer, address: u64) -> Option<Rule> {
    struct OnStack;
    impl gimli::UnwindContextStorage<usize> for OnStack {
        type Rules = [(Register, RegisterRule<usize>); 32];
        type Stack = [UnwindTableRow<usize, Self>; 4];
    }
    let index = index_of(peek, address)?;
    let entry = entry_in(peek, index, address)?;
    let common = entry.wrapping_add(4).wrapping_sub(half_word(peek, entry.wrapping_add(4))?.into());
    let [common_bytes, entry_bytes] =
        [half_word(peek, common)?, half_word(peek, entry)?].map(|length| length as usize + 4);
    let copied = peek.copy([(common, common_bytes), (entry, entry_bytes)], buffer.bytes()).len();
    // The copies make a section of their own, in which the entry keeps its address and points to the start.
    let bytes = &mut buffer.bytes()[..copied];
    bytes
        .get_mut(common_bytes + 4..common_bytes + 8)?
        .copy_from_slice(&(common_bytes as u32 + 4).to_ne_bytes());
    let bases = BaseAddresses::default().set_eh_frame(entry.wrapping_sub(common_bytes as u64));
    let section = EhFrame::new(bytes, NativeEndian);
    let entry =
        section.fde_from_offset(&bases, EhFrameOffset(common_bytes), EhFrame::cie_from_offset).ok()?;
    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    Rule::of(row, |expression| bytes.get(expression.offset..)?.get(..expression.length))
}

/// The last entry of `.eh_frame` that starts at or before an address.
fn entry_in(peek: &mut Peek, index: u64, address: u64) -> Option<u64> {
    /// Version 1, a pointer and a count of four bytes each, and then pairs of offsets from the index. Every linker writes this.
    const USUAL_FORM: u32 = u32::from_le_bytes([1, 0x1b, 0x03, 0x3b]);
    half_word(peek, index).filter(|&form| form == USUAL_FORM)?;
    let (mut low, mut high) = (0, u64::from(half_word(peek, index + 8)?));
    let mut offset = |pair: u64, half: u64| {
        Some(index.wrapping_add_signed((half_word(peek, index + 12 + 8 * pair + half)? as i32).into()))
    };
    while low + 1 < high {
        let middle = low.midpoint(high);
        (low, high) = if offset(middle, 0)? <= address { (middle, high) } else { (low, middle) };
    }
    offset(low, 4)
}

/// The `.eh_frame_hdr` of the binary that holds an address.
fn index_of(peek: &mut Peek, address: u64) -> Option<u64> {
    let mut recent = SEGMENTS.iter().map(|segment| segment.each_ref().map(|word| word.load(Relaxed)));
    if let Some([_, _, index]) = recent.find(|&[start, end, _]| (start..end).contains(&address)) {
        return Some(index);
    }
    let segment =
        segment_in(peek, PROGRAM.each_ref().map(|word| word.load(Relaxed)), address).or_else(|| {
            // Where the ELF header keeps the place and the number of the program headers.
            const HEADERS: u16 = 32;
            const HEADER_COUNT: u16 = 56;
            let bias = nearest_bias(peek, address)?;
            let (headers, count) =
                (peek.field(bias, HEADERS)?, peek.narrow_field(bias, HEADER_COUNT)? as u16);
            segment_in(peek, [bias, bias.wrapping_add(headers), count.into()], address)
        })?;
    let place = &SEGMENTS[NEXT_SEGMENT.fetch_add(1, Relaxed) % SEGMENTS.len()];
    place[1].store(0, Relaxed);
    [2, 0, 1].into_iter().for_each(|word| place[word].store(segment[word], Relaxed));
    Some(segment[2])
}

fn nearest_bias(peek: &mut Peek, address: u64) -> Option<u64> {
    let (mut entry, mut nearest) = (modules::first(peek)?, None);
    for _ in 0..modules::MOST_MODULES {
        let Some((bias, next)) = peek.field(entry, modules::BIAS).zip(peek.field(entry, modules::NEXT))
        else {
            break;
        };
        (entry, nearest) = (next, nearest.max(Some(bias).filter(|&bias| bias <= address)));
    }
    nearest
}

fn segment_in(peek: &mut Peek, [bias, headers, count]: [u64; 3], address: u64) -> Option<[u64; 3]> {
    use core::mem::offset_of;

    use libc::Elf64_Phdr as Header;
    let (mut segment, mut index) = (None, None);
    for header in (0..count).map(|number| headers.wrapping_add(number * size_of::<Header>() as u64)) {
        let start = bias.wrapping_add(peek.field(header, offset_of!(Header, p_vaddr) as u16)?);
        let range = start..start.wrapping_add(peek.field(header, offset_of!(Header, p_memsz) as u16)?);
        match half_word(peek, header)? {
            libc::PT_LOAD if range.contains(&address) => segment = Some(range),
            libc::PT_GNU_EH_FRAME => index = Some(start),
            _ => {}
        }
    }
    segment.zip(index).map(|(segment, index)| [segment.start, segment.end, index])
}
