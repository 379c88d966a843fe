//! Objects and their references, in a few bytes each.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

pub type Node = u32;
/// It stands for all that is held from outside the heap, and is no object.
pub const ROOT: Node = 0;
pub const NONE: u32 = u32::MAX;
/// The type of the root, and of what was no object any more when it was read.
pub const NO_TYPE: u32 = 0;

/// What a reference is called: the index of its step in a path, above two flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(u32);

impl Label {
    /// A field without a name adds nothing to a path.
    pub const UNNAMED: Self = Self(0);
    /// A word that leads to an object, in a type whose layout is not known.
    pub const UNKNOWN: Self = Self::UNNAMED.last_resort();
    pub const ITEM: Self = Self(1 << 2);
    pub const KEY: Self = Self(2 << 2);
    /// The steps of those.
    pub const STEPS: [&str; 3] = ["", tare_core::model::heap::ITEM, tare_core::model::heap::ITEM];

    pub fn new(step: usize) -> Self {
        Self((step as u32) << 2)
    }

    pub fn step(self) -> usize {
        self.0 as usize >> 2
    }

    /// It names its object only where no other reference does.
    pub const fn last_resort(self) -> Self {
        Self(self.0 | 1)
    }

    pub fn is_last_resort(self) -> bool {
        self.0 & 1 != 0
    }

    /// A path begins anew with it.
    pub fn beginning(self) -> Self {
        Self(self.0 | 2)
    }

    pub fn is_beginning(self) -> bool {
        self.0 & 2 != 0
    }
}

/// The references of all nodes, those of each together.
#[derive(Default)]
pub struct References {
    /// Where each node's end.
    pub ends: Vec<u32>,
    pub targets: Vec<Node>,
    /// The root's come last, since they are known last.
    pub first_of_root: u32,
}

impl References {
    #[inline]
    pub fn range(&self, node: Node) -> Range<usize> {
        match node as usize {
            0 => self.first_of_root as usize..self.targets.len(),
            node => self.ends[node - 1] as usize..self.ends[node] as usize,
        }
    }

    #[inline]
    pub fn of(&self, node: Node) -> &[Node] {
        &self.targets[self.range(node)]
    }
}

/// Many objects have the same, so each keeps only its number.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub type_name: u32,
    pub bytes: u64,
    /// Its count says that there is one reference to it.
    pub is_sole: bool,
}

pub struct Graph {
    pub references: References,
    /// One for each of the references' targets.
    pub labels: Vec<Label>,
    pub shape_of: Vec<u32>,
    pub shapes: Vec<Shape>,
    pub type_names: Vec<String>,
    pub steps: Vec<String>,
    /// How many objects changed too much to be read to their end.
    pub partly_read: u64,
}

impl Graph {
    #[inline]
    pub fn shape(&self, node: Node) -> Shape {
        self.shapes[self.shape_of[node as usize] as usize]
    }
}

/// Numbers values as they come.
pub struct Interner<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Interner<T> {
    /// The value gets the number zero.
    pub fn starting_with(value: T) -> Self {
        Self { values: vec![value.clone()], numbers: FxHashMap::from_iter([(value, 0)]) }
    }

    #[inline]
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}
