//! Arrays of little-endian numbers, in row order.

use std::io;

use super::agreement::{Agreement, Subject};
use super::span::{PIECE, Span};

pub(super) struct Layout {
    /// NumPy's letter: `f`, `i`, `u`, or `M` for times, which get no tolerance.
    kind: char,
    size: usize,
    shape: Vec<u64>,
}

impl Layout {
    /// From a code such as `f8`.
    pub fn new(code: &str, shape: Vec<u64>) -> Option<Self> {
        let (kind, size) = (code.chars().next()?, code.get(1..)?.parse().ok()?);
        matches!((kind, size), ('f', 4 | 8) | ('i' | 'u' | 'M', 1 | 2 | 4 | 8)).then_some(Self {
            kind,
            size,
            shape,
        })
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

/// The spans have the same length.
pub(super) fn compare([a, b]: [Span; 2], layout: &Layout, subject: Subject) -> io::Result<Agreement> {
    let mut agreement = Agreement::Identical;
    for offset in (0..a.len()).step_by(PIECE) {
        let (left, right) = (a.after(offset).head(PIECE)?, b.after(offset).head(PIECE)?);
        if left == right {
            continue;
        }
        for (number, (x, y)) in
            left.chunks_exact(layout.size).zip(right.chunks_exact(layout.size)).enumerate()
        {
            let (x, y) = (layout.decode(x), layout.decode(y));
            if x == y || (x.float().is_nan() && y.float().is_nan()) {
                continue;
            }
            if layout.kind == 'M' || !subject.tolerance.admits(x.float(), y.float()) {
                let place = layout.index(offset / layout.size as u64 + number as u64);
                return Ok(subject.differs(&place, [x.text(), y.text()]));
            }
            agreement = Agreement::Close;
        }
    }
    Ok(agreement)
}

/// The layout and the data of two `.npy` files, if they hold plain numbers in the same way.
///
/// Any other file is compared as bytes, so the header needs no full parser.
pub(super) fn in_npy_files(spans: [Span; 2]) -> io::Result<Option<(Layout, [Span; 2])>> {
    let start = spans[0].head(10)?;
    let [0x93, b'N', b'U', b'M', b'P', b'Y', 1, 0, low, high] = start[..] else { return Ok(None) };
    let length = 10 + usize::from(u16::from_le_bytes([low, high]));
    let header = spans[0].head(length)?;
    if header != spans[1].head(length)? || spans[0].len() != spans[1].len() {
        return Ok(None);
    }
    let header = String::from_utf8_lossy(&header);
    let between = |start: &str, end: char| header.split_once(start)?.1.split(end).next();
    let layout = || {
        let shape = between("'fortran_order': False, 'shape': (", ')')?.split(',');
        let code = between("'descr': '", '\'')?.strip_prefix(['<', '|'])?;
        Layout::new(code, shape.filter_map(|length| length.trim().parse().ok()).collect())
    };
    let data = spans.map(|span| span.after(length as u64));
    Ok(layout().filter(|layout| data[0].len() % layout.size as u64 == 0).map(|layout| (layout, data)))
}
