//! Learns from each type how its instances are laid out.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tare_wire::memory::Memory;
use tare_wire::python::Interpreter;
use tare_wire::python::layout::{IS_HEAP_TYPE, OBJECT_TYPE, TYPE_NAME};

use super::{Walk, is_pointer};
use crate::graph::{Interner, Label};

const BASIC_SIZE: u16 = 32;
const ITEM_SIZE: u16 = 40;
pub const FLAGS: u16 = 168;
const WEAK_LIST_OFFSET: u16 = 208;
const MEMBERS: u16 = 240;
const BASE: u16 = 256;
const DICT: u16 = 264;
const DICT_OFFSET: u16 = 288;
const MEMBER_BYTES: u64 = 40;
/// `T_OBJECT` and `T_OBJECT_EX`.
const OBJECT_MEMBERS: [u32; 2] = [6, 16];

pub const INLINE_VALUES: u64 = 1 << 2;
pub const MANAGED_WEAK_LIST: u64 = 1 << 3;
pub const MANAGED_DICT: u64 = 1 << 4;
const IS_IMMUTABLE: u64 = 1 << 8;
const IS_READY: u64 = 1 << 12;
pub const IS_COLLECTED: u64 = 1 << 14;
const IS_TYPE: u64 = 1 << 31;

const LARGEST_INSTANCE: u64 = 1 << 20;
/// Further words of an instance are taken for data.
const MOST_FIELDS: u64 = 256;
const MOST_BASES: usize = 64;

/// The built-in type whose layout an instance begins with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Other,
    Number,
    Integer,
    Text,
    Bytes,
    ByteArray,
    Tuple,
    List,
    Dict,
    OrderedDict,
    Set,
    Deque,
    Type,
    Module,
    Function,
    Cell,
    Code,
    Generator,
    Coroutine,
    Frame,
    WeakReference,
    Array,
    NumpyArray,
    Tensor,
}

const BY_FLAG: [(u64, Family); 7] = [
    (1 << 24, Family::Integer),
    (1 << 25, Family::List),
    (1 << 26, Family::Tuple),
    (1 << 27, Family::Bytes),
    (1 << 28, Family::Text),
    (1 << 29, Family::Dict),
    (IS_TYPE, Family::Type),
];

/// For types that are written in C. No class statement makes one that passes for them.
fn family_named(name: &str) -> Option<Family> {
    Some(match name {
        "float" | "complex" => Family::Number,
        "bytearray" => Family::ByteArray,
        "frozendict" => Family::Dict,
        "collections.OrderedDict" => Family::OrderedDict,
        "set" | "frozenset" => Family::Set,
        "collections.deque" => Family::Deque,
        "module" => Family::Module,
        "function" => Family::Function,
        "cell" => Family::Cell,
        "code" => Family::Code,
        "generator" => Family::Generator,
        "coroutine" | "async_generator" => Family::Coroutine,
        "frame" => Family::Frame,
        "weakref.ReferenceType" | "weakref.ProxyType" | "weakref.CallableProxyType" => Family::WeakReference,
        "array.array" => Family::Array,
        "numpy.ndarray" => Family::NumpyArray,
        "torch._C.TensorBase" | "torch._C._TensorBase" | "torch._C.StorageBase" => Family::Tensor,
        _ => return None,
    })
}

impl Family {
    /// Whether the family's own reader finds all references among the built-in type's fields.
    fn is_known_in_full(self) -> bool {
        use Family::*;
        !matches!(self, Other | Type | Module | Function | Code | NumpyArray | Tensor)
    }
}

/// Offsets are from the very start of an instance.
pub struct Type {
    pub address: u64,
    pub name: u32,
    pub family: Family,
    pub flags: u64,
    pub basic_size: u64,
    pub item_size: u64,
    pub dict_offset: i64,
    /// Slots and other fields that are declared to hold an object.
    pub members: Vec<(u16, Label)>,
    /// The words of which nothing is known.
    pub unknown: Vec<u16>,
}

pub struct Types {
    /// The address of `type`.
    root: u64,
    pub all: Vec<Rc<Type>>,
    by_address: FxHashMap<u64, usize>,
    pub names: Interner<String>,
}

impl Types {
    pub fn new(python: &Interpreter, memory: &mut impl Memory) -> Option<Self> {
        let root = memory.field(python.shifted(python.symbols().code_type), OBJECT_TYPE)?;
        let names = Interner::starting_with(String::new());
        Some(Self { root, all: Vec::new(), by_address: FxHashMap::default(), names })
    }
}

impl Walk<'_> {
    #[inline]
    pub(super) fn type_at(&mut self, address: u64) -> Option<usize> {
        self.types.by_address.get(&address).copied().or_else(|| {
            let kind = self.learn_type(address)?;
            self.types.by_address.insert(address, self.types.all.len());
            self.types.all.push(Rc::new(kind));
            Some(self.types.all.len() - 1)
        })
    }

    /// Its metaclasses must lead to `type`.
    fn is_type(&mut self, address: u64) -> Option<()> {
        (is_pointer(address) && self.memory.source.is_data(address)).then_some(())?;
        self.reference_count(address)?;
        let mut meta = address;
        for _ in 0..4 {
            meta = self
                .field(meta, OBJECT_TYPE)
                .filter(|&it| is_pointer(it) && self.memory.source.is_data(it))?;
            if meta == self.types.root {
                return Some(());
            }
            self.field(meta, FLAGS).filter(|flags| flags & IS_TYPE != 0)?;
        }
        None
    }

    fn learn_type(&mut self, address: u64) -> Option<Type> {
        self.is_type(address)?;
        let flags = self.field(address, FLAGS).filter(|flags| flags & IS_READY != 0)?;
        let header = 16 + u64::from(self.layout.header_excess);
        let basic_size =
            self.field(address, BASIC_SIZE).filter(|size| (header..LARGEST_INSTANCE).contains(size))?;
        let item_size = self.field(address, ITEM_SIZE).filter(|&size| size < LARGEST_INSTANCE)?;
        let bases =
            std::iter::successors(Some(address), |&it| self.field(it, BASE).filter(|&it| is_pointer(it)));
        let bases: Vec<u64> = bases.take(MOST_BASES).collect();
        let (family, built_in) =
            bases.iter().find_map(|&base| self.family_of(base)).unwrap_or((Family::Other, 0));
        let known = if family.is_known_in_full() { self.field(built_in, BASIC_SIZE)? } else { header };
        let fields =
            known.max(header).min(basic_size).next_multiple_of(8)..basic_size.min(8 * MOST_FIELDS) & !7;
        let dict_offset = self.field(address, DICT_OFFSET)? as i64;
        let weak_list = self.field(address, WEAK_LIST_OFFSET)?;
        // Items lie where a subclass's fields would be.
        let has_fields = !matches!(family, Family::Integer | Family::Tuple | Family::Bytes);
        let is_free = |&offset: &u64| has_fields && offset != weak_list && offset as i64 != dict_offset;
        let mut unknown: Vec<u16> = fields.step_by(8).filter(is_free).map(|offset| offset as u16).collect();
        let mut members = Vec::new();
        for &base in &bases {
            self.add_members(base, &mut unknown, &mut members);
        }
        let name = self.type_name(address)?;
        let name = self.types.names.number(name);
        Some(Type { address, name, family, flags, basic_size, item_size, dict_offset, members, unknown })
    }

    /// If this very type founds one.
    fn family_of(&mut self, kind: u64) -> Option<(Family, u64)> {
        let flags = self.field(kind, FLAGS).filter(|it| it & IS_HEAP_TYPE == 0 || it & IS_IMMUTABLE != 0)?;
        let inherited = self.field(kind, BASE).and_then(|base| self.field(base, FLAGS)).unwrap_or(0);
        let by_flag = BY_FLAG.iter().find(|(flag, _)| flags & !inherited & flag != 0).map(|it| it.1);
        Some((by_flag.or_else(|| family_named(&self.c_name(kind)?))?, kind))
    }

    /// Moves the fields that this type declares from `unknown` to `members`.
    fn add_members(
        &mut self,
        kind: u64,
        unknown: &mut Vec<u16>,
        members: &mut Vec<(u16, Label)>,
    ) -> Option<()> {
        let first = self.field(kind, MEMBERS).filter(|&first| is_pointer(first) && !unknown.is_empty())?;
        for member in (0..MOST_FIELDS).map(|index| first + index * MEMBER_BYTES) {
            let name = self.memory.word(member).filter(|&name| name != 0)?;
            let (content, offset) = (self.memory.narrow_field(member, 8)?, self.memory.field(member, 16)?);
            let at = unknown.iter().position(|&it| u64::from(it) == offset);
            if let Some(at) = at.filter(|_| OBJECT_MEMBERS.contains(&content)) {
                let name = self.memory.c_string(name)?;
                let label = self.names.label(format!(".{name}"));
                // The likes of `__globals__` lead everywhere, and the program has better names for that.
                let is_machinery = name.starts_with("__") && name != "__defaults__";
                members.push((unknown.remove(at), if is_machinery { label.last_resort() } else { label }));
            }
        }
        Some(())
    }

    fn c_name(&mut self, kind: u64) -> Option<String> {
        self.field(kind, TYPE_NAME).and_then(|name| self.memory.c_string(name))
    }

    /// With its module.
    fn type_name(&mut self, kind: u64) -> Option<String> {
        let name = self.c_name(kind)?;
        if name.contains('.') || self.field(kind, FLAGS)? & IS_HEAP_TYPE == 0 {
            return Some(name);
        }
        // The qualified name comes right before the shared keys.
        let qualified =
            self.field(kind, self.layout.shared_keys - 8).and_then(|it| self.text(it)).unwrap_or(name);
        let module = self.field(kind, DICT).and_then(|dict| {
            let table = self.python.dict(&mut self.memory, dict)?;
            let module = self.python.item(&mut self.memory, table, "__module__")?;
            self.text(module).filter(|module| module != "builtins")
        });
        Some(module.map_or_else(|| qualified.clone(), |module| format!("{module}.{qualified}")))
    }
}
