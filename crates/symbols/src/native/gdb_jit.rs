//! The objects that JIT compilers, such as numba's and XLA's, register for debuggers.
//!
//! `__jit_debug_descriptor` heads a list of ELF files in the process's memory, whose sections have the addresses at
//! which they were loaded.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Binaries;
use super::bytes::Bytes;
use super::elf::Elf;
use super::space::AddressSpace;

const MOST_OBJECTS: usize = 1 << 16;
const LARGEST_OBJECT_BYTES: u64 = 64 << 20;

/// The next and the previous entry, and the file's address and length.
type Entry = [u64; 4];

#[derive(Default)]
pub struct GdbJit {
    pid: u32,
    memory: Option<File>,
    /// By each descriptor's address, what it and its first entry held when the list was last read.
    lists: FxHashMap<u64, ([u64; 3], Entry)>,
    /// The address of each entry, and its file's.
    known: FxHashSet<(u64, u64, u64)>,
}

impl GdbJit {
    pub fn new(pid: u32) -> Self {
        Self { pid, ..Self::default() }
    }

    /// Loads the objects that were registered since the last call.
    pub fn poll(&mut self, binaries: &mut Binaries, space: &mut AddressSpace) {
        for descriptor in space.jit_descriptors() {
            self.read_list(descriptor, binaries, space);
        }
    }

    fn read_list(
        &mut self,
        descriptor: u64,
        binaries: &mut Binaries,
        space: &mut AddressSpace,
    ) -> Option<()> {
        if self.memory.is_none() {
            self.memory = File::open(format!("/proc/{}/mem", self.pid)).ok();
        }
        let head @ [_, _, mut address] = self.words(descriptor)?;
        let state = (head, self.words(address)?);
        if self.lists.insert(descriptor, state) == Some(state) {
            return None;
        }
        for _ in 0..MOST_OBJECTS {
            let [next, _, file, length]: Entry = self.words(address)?;
            if self.known.insert((address, file, length))
                && let Some(elf) = self.bytes(file, length).and_then(Elf::in_memory)
            {
                let rules = self.unwind_rules(&elf);
                binaries.jit_object(elf, rules).into_iter().for_each(|binary| space.load(0, binary));
            }
            address = next;
        }
        Some(())
    }

    /// Those in the file are not relocated, and those that were loaded are.
    fn unwind_rules(&self, elf: &Elf) -> Option<(Bytes, u64)> {
        let place = elf.section(".eh_frame")?.addresses();
        Some((self.bytes(place.start, place.end - place.start)?, place.start))
    }

    fn bytes(&self, address: u64, length: u64) -> Option<Bytes> {
        let mut bytes = (address != 0 && length <= LARGEST_OBJECT_BYTES).then(|| vec![0; length as usize])?;
        self.memory.as_ref()?.read_exact_at(&mut bytes, address).ok()?;
        Some(Bytes::new(bytes))
    }

    fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let bytes = self.bytes(address, 8 * N as u64)?;
        Some(std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index])))
    }
}
