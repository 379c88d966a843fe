//! The Python names of CPython's C functions, from the tables by which it hands them to Python. A stripped
//! interpreter has those too, and a function that is in none is a part of another's work.

use std::borrow::Cow;
use std::ops::Range;

use object::LittleEndian as LE;
use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::model::FREEING;

use super::arch::{RELATIVE_RELOCATION, targets};
use super::bytes::Part;
use super::elf::Elf;
use super::unwind_table::UnwindTable;

/// In a `PyTypeObject`, in words from its name.
const TYPE_SEQUENCE: usize = 10;
const TYPE_METHODS: usize = 26;
const TYPE_VECTORCALL: usize = 47;
/// In a `PyType_Spec` and in a `PyModuleDef`, in words from the name: the slots, or the methods.
const TABLE: usize = 3;
const METHODS_SLOT: u32 = 64;
const MOST_SLOTS: usize = 100;
/// Calling a class has no name but the class's.
const MAKING: &str = "";

enum In {
    Type(usize),
    Sequence(usize),
}

/// The special methods that can take long: each with its id in a `PyType_Spec`, and its word in a static type.
const SLOTS: [(&str, u32, In); 9] = [
    (FREEING, 52, In::Type(3)),
    ("__repr__", 66, In::Type(8)),
    ("__call__", 50, In::Type(13)),
    ("__next__", 63, In::Type(25)),
    (MAKING, 60, In::Type(34)),
    (MAKING, 65, In::Type(36)),
    ("__add__", 40, In::Sequence(1)),
    ("__mul__", 46, In::Sequence(2)),
    ("__contains__", 41, In::Sequence(7)),
];

/// Reading the code of all the interpreter's methods would cost a short run too much.
const FOLLOWED: [&str; 4] = [PATTERN, "_sre.SRE_Scanner", "str", "list"];
const PATTERN: &str = "re.Pattern";

/// Their special methods pass a call on, or are a part of a bytecode.
const GLUE: &str = "type object super function method builtin_function_or_method builtin_method method-wrapper generator \
    coroutine async_generator cell frame int float bool range slice enumerate zip map filter partial _lru_cache_wrapper";

#[derive(Clone, Copy)]
enum Member {
    /// The address of its name.
    Method(u64),
    Slot(&'static str),
}

#[derive(Clone, Copy)]
struct Owner {
    /// The address of its name.
    name: u64,
    is_module: bool,
}

#[derive(Default)]
pub struct BuiltIns {
    /// By the function's address.
    uses: FxHashMap<u64, Vec<(Owner, Member)>>,
    strings: (u64, Part),
}

/// The interpreter, or one of its extensions.
pub struct Subject<'a> {
    pub elf: &'a Elf,
    pub is_interpreter: bool,
    pub code: &'a Range<u64>,
    pub functions: &'a UnwindTable,
    pub code_at: &'a dyn Fn(u64, usize) -> Option<Cow<'a, [u8]>>,
}

/// The words of the sections that hold the tables, each with its address.
struct Data(Vec<(u64, Vec<u8>)>);

impl Data {
    fn of(elf: &Elf) -> Self {
        let section = |name| Some((elf.section(name)?.addresses().start, elf.read_once(name)?));
        let mut data = Self([".data", ".data.rel.ro"].into_iter().filter_map(section).collect());
        // Some linkers leave pointers to the loader. Others also write them in place, and then the first is there.
        for piece in elf.pieces(".rela.dyn", 0) {
            let (relocations, _) = piece.as_chunks::<8>().0.as_chunks::<3>();
            for [at, kind, to] in relocations.iter().map(|words| words.map(u64::from_le_bytes)) {
                match data.word_mut(at).filter(|_| kind == u64::from(RELATIVE_RELOCATION)) {
                    Some(word) if *word == to.to_le_bytes() => return data,
                    Some(word) => *word = to.to_le_bytes(),
                    None => {}
                }
            }
        }
        data
    }

    fn word_mut(&mut self, address: u64) -> Option<&mut [u8; 8]> {
        (self.0.iter_mut()).find_map(|(start, bytes)| {
            bytes.get_mut(address.checked_sub(*start)? as usize..)?.first_chunk_mut()
        })
    }

    /// To the end of their section.
    fn words(&self, address: u64) -> Words<'_> {
        let rest = self.0.iter().find_map(|(start, bytes)| {
            bytes.get(address.checked_sub(*start)? as usize..).filter(|rest| !rest.is_empty())
        });
        Words(rest.unwrap_or_default().as_chunks().0)
    }
}

#[derive(Clone, Copy)]
struct Words<'a>(&'a [[u8; 8]]);

impl Words<'_> {
    fn at(self, index: usize) -> u64 {
        self.0.get(index).map_or(0, |&word| u64::from_le_bytes(word))
    }
}

struct Search<'a> {
    data: &'a Data,
    code: &'a Range<u64>,
    strings: Range<u64>,
    uses: FxHashMap<u64, Vec<(Owner, Member)>>,
}

impl Search<'_> {
    /// `words` start with a pointer to a string. Types and modules are known by the shape of what follows it.
    fn try_owner(&mut self, words: Words) {
        const LARGEST_OBJECT: u64 = 1 << 16;
        const LARGEST_ITEM: u64 = 64;
        let (owner, table) =
            (Owner { name: words.at(0), is_module: false }, self.data.words(words.at(TABLE)));
        if self.strings.contains(&table.at(0)) {
            self.add_methods(Owner { is_module: true, ..owner }, table);
        } else if !table.0.is_empty() {
            let slots = (0..MOST_SLOTS).map(|index| (table.at(2 * index) as u32, table.at(2 * index + 1)));
            for (id, to) in slots.take_while(|&(id, _)| (1..=u8::MAX.into()).contains(&id)) {
                match SLOTS.iter().find(|slot| slot.1 == id) {
                    Some(slot) => self.add(to, owner, Member::Slot(slot.0)),
                    None if id == METHODS_SLOT => self.add_methods(owner, self.data.words(to)),
                    None => {}
                }
            }
        } else if (1..LARGEST_OBJECT).contains(&words.at(1))
            && words.at(2) <= LARGEST_ITEM
            && (self.code.contains(&words.at(TABLE)) || !self.data.words(words.at(TYPE_METHODS)).0.is_empty())
        {
            let sequence = self.data.words(words.at(TYPE_SEQUENCE));
            for (name, _, place) in &SLOTS {
                let function = match *place {
                    In::Type(index) => words.at(index),
                    In::Sequence(index) => sequence.at(index),
                };
                self.add(function, owner, Member::Slot(name));
            }
            self.add(words.at(TYPE_VECTORCALL), owner, Member::Slot(MAKING));
            self.add_methods(owner, self.data.words(words.at(TYPE_METHODS)));
        }
    }

    /// Each `PyMethodDef` is a name, a function, flags and a description.
    fn add_methods(&mut self, owner: Owner, table: Words) {
        for method in table.0.chunks_exact(4).map(Words) {
            if !self.strings.contains(&method.at(0)) || !(1..1 << 10).contains(&method.at(2)) {
                break;
            }
            self.add(method.at(1), owner, Member::Method(method.at(0)));
        }
    }

    fn add(&mut self, function: u64, owner: Owner, member: Member) {
        if self.code.contains(&function) {
            self.uses.entry(function).or_default().push((owner, member));
        }
    }
}

impl BuiltIns {
    pub fn of(binary: &Subject) -> Option<Self> {
        let Subject { elf, code, .. } = *binary;
        let (strings, data) = (elf.section(".rodata")?, Data::of(elf));
        let mut search =
            Search { data: &data, code, strings: strings.addresses(), uses: FxHashMap::default() };
        for (start, bytes) in &data.0 {
            let (words, _) = bytes.get(start.wrapping_neg() as usize % 8..)?.as_chunks::<8>();
            for (index, &word) in words.iter().enumerate() {
                if search.strings.contains(&u64::from_le_bytes(word)) {
                    search.try_owner(Words(&words[index..]));
                }
            }
        }
        let start = strings.header.sh_addr.get(LE);
        let mut found = Self { uses: search.uses, strings: (start, elf.lazy(strings.place())?) };
        found.follow(binary);
        Some(found)
    }

    /// Many methods only unpack their arguments and jump on, which leaves no frame of theirs. And a compiler may put
    /// `finditer`'s method into its caller, which leaves only the frame of the engine that all patterns run on.
    fn follow(&mut self, binary: &Subject) {
        /// What is briefer, or exported, serves others too.
        const BODY_BYTES: u64 = 128;
        const ENGINE_BYTES: u64 = 3 << 10;
        let (table, exports) = (binary.functions, FxHashSet::from_iter(binary.elf.exports()));
        let size =
            |start: u64| table.function(start).filter(|it| it.start == start).map_or(0, |it| it.end - start);
        let next = |start: u64, with_calls: bool| {
            let code = (binary.code_at)(start, size(start).min(ENGINE_BYTES) as usize).unwrap_or_default();
            let is_private = |target: &u64| !exports.contains(target) && !self.uses.contains_key(target);
            Vec::from_iter(
                targets(&code, start, with_calls).filter(is_private).filter(|&it| size(it) >= BODY_BYTES),
            )
        };
        let (mut classes, mut bodies) = (FxHashMap::default(), Vec::new());
        for (&start, uses) in &self.uses {
            let (owner, Member::Method(name)) = uses[0] else { continue };
            let class =
                classes.entry(owner.name).or_insert_with(|| self.text(owner.name).unwrap_or_default());
            if !binary.is_interpreter || FOLLOWED.contains(&class.as_str()) {
                bodies.extend(next(start, false).into_iter().map(|body| (body, start, uses[0])));
            }
            if class == PATTERN && self.text(name).as_deref() == Some("search") {
                let (large, small): (Vec<_>, _) =
                    next(start, true).into_iter().partition(|&it| size(it) >= ENGINE_BYTES);
                let further = large.iter().chain(&small).flat_map(|&callee| next(callee, true));
                let engine = further.filter(|&it| size(it) >= ENGINE_BYTES).chain(large.iter().copied());
                bodies.extend(engine.map(|body| (body, start, uses[0])));
            }
        }
        bodies.sort_by_key(|&(body, start, _)| (body, start));
        bodies.into_iter().for_each(|(body, _, method)| self.uses.entry(body).or_default().push(method));
    }

    /// Of the function that starts at this address.
    pub fn name(&self, function: u64) -> Option<String> {
        let uses = self.uses.get(&function)?.iter();
        let names: Vec<_> = uses.map(|&(owner, member)| self.parts(owner, member)).collect::<Option<_>>()?;
        let (owner, member) =
            names.iter().min_by_key(|(_, member)| (member.starts_with('_'), member.len()))?;
        // Several classes may share a function, and one may have several names for it.
        let is_one_owner = names.iter().all(|other| other.0 == *owner);
        let is_one_member = names.iter().all(|other| other.1 == *member);
        match (owner.as_str(), member.as_str()) {
            (_, FREEING) => Some(FREEING.to_owned()),
            (_, MAKING) => is_one_owner.then(|| owner.clone()),
            ("builtins", _) => Some(member.clone()),
            ("SRE_Scanner", _) => Some("Pattern.finditer".to_owned()),
            // Both are one function, which may be all that has a frame.
            ("Pattern", "subn") => Some("Pattern.sub".to_owned()),
            _ if is_one_owner => Some(format!("{owner}.{member}")),
            _ => is_one_member.then(|| member.clone()),
        }
    }

    fn parts(&self, owner: Owner, member: Member) -> Option<(String, String)> {
        let whole = self.text(owner.name)?;
        let name = match whole.rsplit('.').next()? {
            "posix" => "os",
            // Programs know `_heapq` by the module that imports it.
            name if owner.is_module => name.trim_start_matches('_'),
            name => name,
        };
        let is_glue = GLUE.split_whitespace().any(|glue| glue == name)
            || ["iterator", "_descriptor"].iter().any(|end| name.ends_with(end));
        let member = match member {
            Member::Method(address) => self.text(address)?,
            Member::Slot(_) if is_glue => return None,
            Member::Slot(name) => name.to_owned(),
        };
        Some((name.to_owned(), member))
    }

    fn text(&self, address: u64) -> Option<String> {
        let text = self.strings.1.text(address.checked_sub(self.strings.0)? as usize)?;
        String::from_utf8(text.into_owned()).ok().filter(|text| !text.is_empty() && !text.contains(' '))
    }
}
