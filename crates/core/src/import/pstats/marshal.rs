//! Python's marshal format, as far as pstats files use it.
//!
//! Values live in one table and refer to each other by index, so a back reference copies nothing.

use crate::import::{Fault, damaged, within};

const MAX_DEPTH: usize = 200;
const MAX_VALUES: usize = 10_000_000;
const REMEMBERED: u8 = 0x80;

pub type ValueId = u32;

pub enum Value<'a> {
    Number(f64),
    Text(&'a [u8]),
    Tuple(Box<[ValueId]>),
    /// Keys and values in turn.
    Dict(Box<[ValueId]>),
    Other,
}

/// The table of values. The outermost one comes first.
pub fn parse(bytes: &[u8]) -> Result<Vec<Value<'_>>, Fault> {
    let mut parser = Parser { rest: bytes, values: Vec::new(), remembered: Vec::new() };
    parser.value(0)?;
    Ok(parser.values)
}

struct Parser<'a> {
    rest: &'a [u8],
    values: Vec<Value<'a>>,
    remembered: Vec<ValueId>,
}

impl<'a> Parser<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], Fault> {
        self.rest.split_off(..count).map_or_else(|| damaged("it ends early"), Ok)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        Ok(self.take(N)?.try_into().expect("took N bytes"))
    }

    fn length(&mut self, short: bool) -> Result<usize, Fault> {
        Ok(if short { self.array::<1>()?[0].into() } else { u32::from_le_bytes(self.array()?) as usize })
    }

    fn text(&mut self, short: bool) -> Result<&'a [u8], Fault> {
        let length = self.length(short)?;
        self.take(length)
    }

    fn several(&mut self, count: usize, depth: usize) -> Result<Box<[ValueId]>, Fault> {
        (0..count).map(|_| self.value(depth + 1)).collect()
    }

    fn value(&mut self, depth: usize) -> Result<ValueId, Fault> {
        within(depth, MAX_DEPTH, "levels of nesting")?;
        within(self.values.len(), MAX_VALUES, "values")?;
        let [tag] = self.array()?;
        if tag == b'r' {
            let index = self.length(false)?;
            return self
                .remembered
                .get(index)
                .map_or_else(|| damaged("a reference leads nowhere"), |&id| Ok(id));
        }
        let id = self.values.len();
        self.values.push(Value::Other);
        if tag & REMEMBERED != 0 {
            self.remembered.push(id as ValueId);
        }
        self.values[id] = match tag & !REMEMBERED {
            b'N' | b'T' | b'F' | b'.' | b'S' => Value::Other,
            b'i' => Value::Number(i32::from_le_bytes(self.array()?).into()),
            b'I' => Value::Number(i64::from_le_bytes(self.array()?) as f64),
            b'l' => self.long()?,
            b'g' => Value::Number(f64::from_le_bytes(self.array()?)),
            b'f' => String::from_utf8_lossy(self.text(true)?).parse().map_or(Value::Other, Value::Number),
            b'y' => self.take(16).map(|_| Value::Other)?,
            b'z' | b'Z' => Value::Text(self.text(true)?),
            b's' | b't' | b'u' | b'a' | b'A' => Value::Text(self.text(false)?),
            kind @ (b')' | b'(' | b'[' | b'<' | b'>') => {
                let count = self.length(kind == b')')?;
                Value::Tuple(self.several(count, depth)?)
            }
            b':' => self.several(3, depth).map(|_| Value::Other)?,
            b'{' => {
                let mut items = Vec::new();
                while self.rest.first() != Some(&b'0') {
                    items.extend([self.value(depth + 1)?, self.value(depth + 1)?]);
                }
                self.take(1)?;
                Value::Dict(items.into())
            }
            b'c' => self.code(depth)?,
            _ => return damaged(format!("byte {tag:#04x} starts no marshal value")),
        };
        Ok(id as ValueId)
    }

    /// An integer in base 2¹⁵, whose length carries its sign.
    fn long(&mut self) -> Result<Value<'a>, Fault> {
        let length = i32::from_le_bytes(self.array()?);
        let digits = self.take(length.unsigned_abs() as usize * 2)?.chunks_exact(2);
        let size =
            digits.rfold(0.0, |sum, pair| sum * 32768.0 + f64::from(u16::from_le_bytes([pair[0], pair[1]])));
        Ok(Value::Number(size.copysign(length.into())))
    }

    /// `python -m profile` names its root by the script's code object, which stands for its file name here.
    /// The layout is that of Python 3.11 and later.
    fn code(&mut self, depth: usize) -> Result<Value<'a>, Fault> {
        self.take(5 * 4)?;
        let fields = self.several(8, depth)?;
        self.take(4)?;
        self.several(2, depth)?;
        Ok(match self.values[fields[5] as usize] {
            Value::Text(file) => Value::Text(file),
            _ => Value::Other,
        })
    }
}
