//! Arrays of little-endian numbers, in row order.

use std::io;

use super::agreement::{Judge, Places};
use super::noise::Part;
use super::span::{PIECE, Span};

pub(super) struct Array<'a> {
    /// NumPy's letter: `f`, `i`, `u`, or `M` for times, which get no tolerance.
    kind: char,
    size: usize,
    shape: Vec<u64>,
    data: Span<'a>,
}

impl<'a> Array<'a> {
    /// From a code such as `f8`.
    pub fn new(code: &str, shape: Vec<u64>, data: Span<'a>) -> Option<Self> {
        let (kind, size) = (code.chars().next()?, code.get(1..)?.parse().ok()?);
        let is_known = matches!((kind, size), ('f', 4 | 8) | ('i' | 'u' | 'M', 1 | 2 | 4 | 8));
        (is_known && data.len().is_multiple_of(size as u64)).then_some(Self { kind, size, shape, data })
    }

    /// Whether their elements pair up. Floats may differ in their width.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.kind, &self.shape, self.len()) == (other.kind, &other.shape, other.len())
            && (self.size == other.size || self.kind == 'f')
    }

    fn len(&self) -> u64 {
        self.data.len() / self.size as u64
    }

    /// The element as a float, and as exact text.
    fn decode(&self, bytes: &[u8]) -> Element {
        let mut word = [0; 8];
        word[..self.size].copy_from_slice(bytes);
        let (bits, spare) = (u64::from_le_bytes(word), 64 - 8 * self.size);
        match (self.kind, self.size) {
            ('f', 4) => Element::Single(f32::from_bits(bits as u32)),
            ('f', _) => Element::Double(f64::from_bits(bits)),
            ('u', _) => Element::Whole(bits.into()),
            _ => Element::Whole(((bits << spare) as i64 >> spare).into()),
        }
    }

    /// `[2, 7]`.
    fn index(&self, mut position: u64) -> String {
        let mut index = vec![0; self.shape.len()];
        for (place, &length) in index.iter_mut().zip(&self.shape).rev() {
            (*place, position) = (position % length.max(1), position / length.max(1));
        }
        if index.is_empty() { String::new() } else { format!("{index:?}") }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Element {
    Single(f32),
    Double(f64),
    Whole(i128),
}

impl Element {
    fn float(self) -> f64 {
        match self {
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
            Self::Whole(value) => value as f64,
        }
    }

    fn text(self) -> String {
        match self {
            Self::Single(value) => format!("{value:?}"),
            Self::Double(value) => format!("{value:?}"),
            Self::Whole(value) => value.to_string(),
        }
    }
}

/// The arrays are alike.
pub(super) fn compare([a, b]: &[Array; 2], name: &str, part: Part, judge: &mut Judge) -> io::Result<()> {
    const ELEMENTS: usize = PIECE / 8;
    if a.size != b.size {
        let types = [a, b].map(|array| format!("dtype float{}", 8 * array.size));
        float_types(name, part, types, judge)?;
    }
    let mut places = Places::default();
    for first in (0..a.len()).step_by(ELEMENTS) {
        let piece = |array: &Array| array.data.after(first * array.size as u64).head(ELEMENTS * array.size);
        let (left, right) = (piece(a)?, piece(b)?);
        if left == right {
            continue;
        }
        for (position, (x, y)) in (first..).zip(left.chunks_exact(a.size).zip(right.chunks_exact(b.size))) {
            let (x, y) = (a.decode(x), b.decode(y));
            match [x.float(), y.float()] {
                [one, other] if x == y || one.is_nan() && other.is_nan() => {}
                _ if a.kind == 'M' => judge.unlike(part, (position, x, y), &mut places),
                numbers => judge.numbers(part, numbers, (position, x, y), &mut places),
            }
        }
        if judge.is_done() {
            break;
        }
    }
    judge.tell(name, places, |(position, x, y)| Ok((a.index(position), [x.text(), y.text()])))
}

/// Two float types are like two ways to write one number: close under any tolerance, and different under none.
pub(super) fn float_types(name: &str, part: Part, types: [String; 2], judge: &mut Judge) -> io::Result<()> {
    let mut places = Places::default();
    judge.numbers(part, [1.0; 2], (), &mut places);
    judge.tell(name, places, |()| Ok((String::new(), types.clone())))
}

/// The array in a `.npy` file, if it holds plain numbers.
///
/// Any other file is compared as bytes, so the header needs no full parser.
pub(super) fn in_npy_file(span: Span) -> io::Result<Option<Array>> {
    let start = span.head(10)?;
    let [0x93, b'N', b'U', b'M', b'P', b'Y', 1, 0, low, high] = start[..] else { return Ok(None) };
    let length = 10 + usize::from(u16::from_le_bytes([low, high]));
    let header = span.head(length)?;
    let header = String::from_utf8_lossy(&header);
    let between = |start: &str, end: char| header.split_once(start)?.1.split(end).next();
    let array = || {
        let shape = between("'fortran_order': False, 'shape': (", ')')?.split(',');
        let code = between("'descr': '", '\'')?.strip_prefix(['<', '|'])?;
        Array::new(
            code,
            shape.filter_map(|length| length.trim().parse().ok()).collect(),
            span.after(length as u64),
        )
    };
    Ok(array())
}
