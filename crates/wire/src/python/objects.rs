//! Reads modules, dictionaries and attributes from another process, to learn what the program calls things.
//!
//! Nothing holds still meanwhile, so every answer may be missing and none is trusted further than a name.

use super::layout::*;
use super::{Extent, Interpreter, MAX_TEXT_CHARACTERS, Text};
use crate::memory::Memory;

const TYPE_SIZE: u16 = 32;
const TYPE_FLAGS: u16 = 168;
const TYPE_DICT_OFFSET: u16 = 288;
const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;
const IS_INTEGER: u64 = 1 << 24;
const IS_LIST: u64 = 1 << 25;
const IS_TUPLE: u64 = 1 << 26;
pub(super) const IS_BYTES: u64 = 1 << 27;
pub(super) const IS_STRING: u64 = 1 << 28;
const IS_DICT: u64 = 1 << 29;
const DICT_USED: u16 = 16;
const DICT_KEYS: u16 = 32;
const DICT_VALUES: u16 = 40;
const KEYS_SHAPE: u16 = 8;
const KEYS_COUNT: u16 = 24;
const KEYS_INDICES: u64 = 32;
const ITEMS: u16 = 24;
const METHOD_SELF: u16 = 24;
/// Of a cell, and of a float.
pub(super) const CONTENT: u16 = 16;
const MOST_ENTRIES: u64 = 1 << 16;
pub(super) const MOST_BASES: usize = 32;
const MOST_CHARACTERS: u64 = 1 << 20;

/// What the compiler made of a code object's text. All but the instructions are tuples.
pub struct CodeContents {
    pub instructions: Extent,
    pub names: u64,
    pub variables: u64,
    pub constants: u64,
}

pub enum Value {
    /// Without its sign, and only the low bits of a large one.
    Integer(u64),
    Float(f64),
    Text(Text<Extent>),
    Tuple,
    Other,
}

/// The entries of a dictionary, or the attributes of an object.
#[derive(Clone, Copy)]
pub struct Table {
    entries: u64,
    entry_bytes: u64,
    /// Where the values are, if the keys are shared.
    values: Option<u64>,
    /// It includes entries that were deleted.
    pub length: u64,
}

impl Table {
    fn new(memory: &mut impl Memory, keys: u64, values: Option<u64>) -> Option<Self> {
        let [_, index_bits, kind, ..] = memory.field(keys, KEYS_SHAPE)?.to_le_bytes();
        // Keys that are not all strings come after their hashes.
        let hash_bytes = if kind == 0 { 8 } else { 0 };
        let entries =
            keys.checked_add(1u64.checked_shl(index_bits.into())?)?.checked_add(KEYS_INDICES + hash_bytes)?;
        let length = memory.field(keys, KEYS_COUNT)?.min(MOST_ENTRIES);
        Some(Self { entries, entry_bytes: 16 + hash_bytes, values, length })
    }

    pub(super) fn has_only_strings(&self) -> bool {
        self.entry_bytes == 16
    }

    pub(super) fn key(&self, memory: &mut impl Memory, index: u64) -> Option<u64> {
        memory.word(self.entries.checked_add(index * self.entry_bytes)?).filter(|&key| key != 0)
    }

    /// The key and the value.
    pub fn entry(&self, memory: &mut impl Memory, index: u64) -> Option<(u64, u64)> {
        let entry = self.entries.checked_add(index * self.entry_bytes)?;
        let value = self.values.map_or(entry.checked_add(8), |values| values.checked_add(8 * index))?;
        Some((memory.word(entry)?, memory.word(value)?)).filter(|&(key, value)| key != 0 && value != 0)
    }
}

impl Interpreter {
    pub(super) fn flags(&self, memory: &mut impl Memory, object: u64) -> Option<u64> {
        let kind = self.type_of(memory, object)?;
        memory.field(self.shifted(kind), TYPE_FLAGS)
    }

    fn checked(&self, memory: &mut impl Memory, object: u64, flag: u64) -> Option<u64> {
        (self.flags(memory, object)? & flag != 0).then_some(object)
    }

    /// `sys.modules`, and how many it holds.
    pub fn modules(&self, memory: &mut impl Memory) -> Option<(Table, u64)> {
        let interpreter = self.main_interpreter(memory)?;
        let modules = memory.field(interpreter, self.layout.modules)?;
        Some((self.dict(memory, modules)?, memory.field(self.shifted(modules), DICT_USED)?))
    }

    pub fn dict(&self, memory: &mut impl Memory, dict: u64) -> Option<Table> {
        self.checked(memory, dict, IS_DICT)?;
        let (keys, values) =
            (memory.field(self.shifted(dict), DICT_KEYS)?, memory.field(self.shifted(dict), DICT_VALUES)?);
        Table::new(memory, keys, (values != 0).then(|| self.first_value(values)))
    }

    fn first_value(&self, values: u64) -> u64 {
        values.wrapping_add(if self.symbols.minor_version() >= 13 { 8 } else { 0 })
    }

    /// An instance's own attributes, or a module's.
    pub(super) fn attributes(&self, memory: &mut impl Memory, object: u64) -> Option<Table> {
        let kind = self.type_of(memory, object)?;
        let flags = memory.field(self.shifted(kind), TYPE_FLAGS)?;
        if flags & MANAGED_DICT == 0 {
            let offset = memory
                .field(self.shifted(kind), TYPE_DICT_OFFSET)?
                .try_into()
                .ok()
                .filter(|&offset| offset > 0)?;
            let dict = memory.field(object, offset)?;
            return self.dict(memory, dict);
        }
        // Until someone asks for its dictionary, an instance has only values, and its class has the keys.
        let dict = memory.word(object.checked_sub(if self.is_free_threaded() { 8 } else { 24 })?)?;
        let values = match self.symbols.minor_version() {
            11 if dict == 0 => memory.word(object.checked_sub(32)?)?,
            12 if dict & 1 == 1 => dict.checked_add(1)?,
            13.. if dict == 0 && flags & INLINE_VALUES != 0 => {
                object.checked_add(memory.field(self.shifted(kind), TYPE_SIZE)?)?
            }
            _ => return self.dict(memory, dict),
        };
        let keys = memory.field(self.shifted(kind), self.layout.shared_keys)?;
        Table::new(memory, keys, Some(self.first_value(values)))
    }

    /// Those in which its attributes are looked up: its own, and then its classes'.
    pub fn visit_namespaces(
        &self,
        memory: &mut impl Memory,
        object: u64,
        mut visit: impl FnMut(Table),
    ) -> Option<()> {
        self.attributes(memory, object).into_iter().for_each(&mut visit);
        let mut class = self.type_of(memory, object)?;
        for _ in 0..MOST_BASES {
            // Built-in classes have no functions that are written in Python.
            memory.field(self.shifted(class), TYPE_FLAGS).filter(|flags| flags & IS_HEAP_TYPE != 0)?;
            let dict = memory.field(self.shifted(class), TYPE_DICT)?;
            visit(self.dict(memory, dict)?);
            class = self.type_parts(memory, class)?.1;
        }
        Some(())
    }

    pub fn attribute(&self, memory: &mut impl Memory, object: u64, name: &str) -> Option<u64> {
        let table = self.attributes(memory, object)?;
        self.item(memory, table, name)
    }

    /// The newest entries are searched first.
    pub fn item(&self, memory: &mut impl Memory, table: Table, key: &str) -> Option<u64> {
        (0..table.length).rev().find_map(|index| {
            let (found, value) = table.entry(memory, index)?;
            self.is_text(memory, found, key)?.then_some(value)
        })
    }

    pub fn is_text(&self, memory: &mut impl Memory, string: u64, wanted: &str) -> Option<bool> {
        if memory.field(self.shifted(string), STRING_LENGTH)? != wanted.chars().count() as u64 {
            return Some(false);
        }
        let Text { width, data } = self.string(memory, string)?;
        for (index, letter) in (0..).zip(wanted.chars()) {
            let at = data.address.checked_add(index * u64::from(width))?;
            let bits = memory.word(at & !7)? >> (at % 8 * 8);
            if bits & ((1 << (8 * width.min(4))) - 1) != u64::from(letter) {
                return Some(false);
            }
        }
        Some(true)
    }

    pub fn string(&self, memory: &mut impl Memory, string: u64) -> Option<Text<Extent>> {
        self.checked(memory, string, IS_STRING)?;
        self.characters(memory, string, MAX_TEXT_CHARACTERS)
    }

    pub fn value(&self, memory: &mut impl Memory, object: u64) -> Option<Value> {
        let (flags, fields) = (self.flags(memory, object)?, self.shifted(object));
        if flags & IS_STRING != 0 {
            return self.characters(memory, object, MOST_CHARACTERS).map(Value::Text);
        }
        if flags & IS_INTEGER != 0 {
            let size = memory.field(fields, OBJECT_SIZE)?;
            let digits =
                if self.symbols.minor_version() >= 12 { size >> 3 } else { (size as i64).unsigned_abs() };
            let add = |sum: u64, index: u16| {
                Some(sum << 30 | u64::from(memory.narrow_field(fields, ITEMS + 4 * index)?))
            };
            return (0..digits.min(3) as u16).rev().try_fold(0, add).map(Value::Integer);
        }
        if flags & IS_TUPLE != 0 {
            return Some(Value::Tuple);
        }
        let kind = self.type_of(memory, object)?;
        let name = memory.field(self.shifted(kind), TYPE_NAME)?;
        let is_float = (name..u64::MAX).zip(b"float\0").all(|(at, &letter)| {
            memory.narrow_field(at & !7, at as u16 & 7).is_some_and(|found| found as u8 == letter)
        });
        Some(if is_float {
            Value::Float(f64::from_bits(memory.field(fields, CONTENT)?))
        } else {
            Value::Other
        })
    }

    pub fn code_contents(&self, memory: &mut impl Memory, code: u64) -> Option<CodeContents> {
        let mut field = |place| memory.field(self.shifted(code), place);
        let address = code.checked_add(self.layout.code_instructions.into())?;
        Some(CodeContents {
            instructions: Extent { address, length: 2 * field(OBJECT_SIZE)?.min(MOST_CHARACTERS) as usize },
            names: field(CODE_NAMES)?,
            variables: field(CODE_VARIABLES)?,
            constants: field(CODE_CONSTANTS)?,
        })
    }

    /// Its code and its globals.
    pub fn function_parts(&self, memory: &mut impl Memory, function: u64) -> Option<(u64, u64)> {
        let fields = self.shifted(function);
        memory.field(fields, FUNCTION_CODE).zip(memory.field(fields, FUNCTION_GLOBALS))
    }

    /// One of the variables that a function has from the function around it.
    pub fn captured(&self, memory: &mut impl Memory, function: u64, index: u64) -> Option<u64> {
        let closure = memory.field(self.shifted(function), FUNCTION_CLOSURE)?;
        let cell = self.element(memory, closure, index)?;
        memory.field(self.shifted(cell), CONTENT)
    }

    /// One from 1 to below 2³⁰.
    pub fn small_number(&self, memory: &mut impl Memory, number: u64) -> Option<u32> {
        self.checked(memory, number, IS_INTEGER)?;
        let size = memory.field(self.shifted(number), OBJECT_SIZE)?;
        let digits = if self.symbols.minor_version() >= 12 { size >> 3 } else { size };
        memory.narrow_field(self.shifted(number), ITEMS).filter(|_| digits == 1)
    }

    /// Of a list or a tuple.
    pub fn element(&self, memory: &mut impl Memory, sequence: u64, index: u64) -> Option<u64> {
        let first = match self.flags(memory, sequence)? & (IS_LIST | IS_TUPLE) {
            IS_LIST => memory.field(self.shifted(sequence), ITEMS)?,
            IS_TUPLE => self.shifted(sequence).checked_add(if self.symbols.minor_version() >= 14 {
                32
            } else {
                24
            })?,
            _ => return None,
        };
        (index < memory.field(self.shifted(sequence), OBJECT_SIZE)?)
            .then(|| memory.word(first.checked_add(8 * index)?))?
    }

    /// The object that a method is bound to.
    pub fn receiver(&self, memory: &mut impl Memory, method: u64) -> Option<u64> {
        memory.field(self.shifted(method), METHOD_SELF)
    }
}
