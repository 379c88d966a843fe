//! A binary's function symbols.

use std::path::Path;

use object::read::elf::Sym;
use object::{LittleEndian, Object, ObjectKind, ObjectSection, SectionIndex, elf};

use super::bytes::{Bytes, Elf};
use super::debug_info::{mini_debug_file, separate_debug_file};

pub struct Symbols {
    /// The string tables that names lie in.
    strings: Vec<Bytes>,
    /// Sorted by address.
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    size: u32,
    name: u32,
    strings: u8,
    is_local: bool,
}

impl Symbols {
    pub fn load(path: &Path, bytes: &Bytes) -> Self {
        let mut symbols = Self { strings: Vec::new(), entries: Vec::new() };
        if symbols.add_table(bytes, false).is_none() {
            symbols.add_table(bytes, true);
            let debug = separate_debug_file(path, bytes).map(|(_, debug)| debug);
            debug.or_else(|| mini_debug_file(bytes)).and_then(|debug| symbols.add_table(&debug, false));
        }
        symbols.entries.sort_unstable_by_key(|entry| entry.start);
        symbols
    }

    fn add_table(&mut self, bytes: &Bytes, is_dynamic: bool) -> Option<()> {
        let file = Elf::parse(bytes).ok()?;
        let (table, strings) = if is_dynamic {
            (file.elf_dynamic_symbol_table(), ".dynstr")
        } else {
            (file.elf_symbol_table(), ".strtab")
        };
        let index = self.strings.len() as u8;
        self.strings.push(bytes.section(&file, strings).filter(|_| !table.is_empty())?.0);
        let functions = table
            .iter()
            .filter(|symbol| symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LittleEndian));
        // In a JIT compiler's object, a symbol's value counts from its section.
        let base = |symbol: &elf::Sym64<_>| match file.kind() {
            ObjectKind::Relocatable => {
                let section = file.section_by_index(SectionIndex(symbol.st_shndx(LittleEndian).into()));
                section.map_or(0, |section| section.address())
            }
            _ => 0,
        };
        self.entries.extend(functions.map(|symbol| Entry {
            start: symbol.st_value(LittleEndian).wrapping_add(base(symbol)),
            size: symbol.st_size(LittleEndian) as u32,
            name: symbol.st_name(LittleEndian),
            strings: index,
            is_local: symbol.is_local(),
        }));
        Some(())
    }

    /// The symbol that covers the address. The nearest one before it would often be unrelated.
    pub fn find(&self, address: u64) -> Option<String> {
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let start = before.last()?.start;
        let aliases = before.iter().rev().take_while(|entry| entry.start == start);
        let covering = aliases.filter(|entry| address - start < u64::from(entry.size));
        let named = covering.filter_map(|entry| Some((entry.is_local, self.name(entry)?)));
        let underscores = |name: &[u8]| name.iter().take_while(|&&byte| byte == b'_').count();
        let (_, name) = named.min_by_key(|&(is_local, name)| {
            (name.contains(&b'@'), is_local, underscores(name), name.len(), name)
        })?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    fn name(&self, entry: &Entry) -> Option<&[u8]> {
        self.strings[usize::from(entry.strings)].get(entry.name as usize..)?.split(|&byte| byte == 0).next()
    }
}
