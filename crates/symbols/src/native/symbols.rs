//! A binary's function symbols.

use std::borrow::Cow;
use std::path::Path;

use object::read::elf::Sym;
use object::{LittleEndian, elf};

use super::bytes::Part;
use super::debug_info::{mini_debug_file, separate_debug_file};
use super::elf::Elf;

pub struct Symbols {
    /// The string tables that names lie in.
    strings: Vec<Part>,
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
    pub fn load(path: &Path, file: &Elf) -> Self {
        let mut symbols = Self { strings: Vec::new(), entries: Vec::new() };
        if symbols.add_table(file, false).is_none() {
            symbols.add_table(file, true);
            let debug = separate_debug_file(path, file).map(|(_, debug)| debug);
            debug.or_else(|| mini_debug_file(file)).and_then(|debug| symbols.add_table(&debug, false));
        }
        symbols.entries.sort_unstable_by_key(|entry| entry.start);
        symbols
    }

    fn add_table(&mut self, file: &Elf, is_dynamic: bool) -> Option<()> {
        let (table, strings) = file.symbols(is_dynamic)?;
        let index = self.strings.len() as u8;
        self.strings.push(strings);
        let functions =
            table.filter(|symbol| symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LittleEndian));
        // In a JIT compiler's object, a symbol's value counts from its section.
        let base = |symbol: &elf::Sym64<_>| match file.header.e_type.get(LittleEndian) {
            elf::ET_REL => {
                let section = file.sections.get(usize::from(symbol.st_shndx(LittleEndian)));
                section.map_or(0, |section| section.addresses().start)
            }
            _ => 0,
        };
        self.entries.extend(functions.map(|symbol| Entry {
            start: symbol.st_value(LittleEndian).wrapping_add(base(&symbol)),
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
        let (_, name) = named.min_by_key(|(is_local, name)| {
            (name.contains(&b'@'), *is_local, underscores(name), name.len(), name.clone())
        })?;
        Some(String::from_utf8_lossy(&name).into_owned())
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn name_at(&self, index: usize) -> Option<Cow<'_, [u8]>> {
        self.name(self.entries.get(index)?)
    }

    fn name(&self, entry: &Entry) -> Option<Cow<'_, [u8]>> {
        self.strings[usize::from(entry.strings)].text(entry.name as usize)
    }
}
