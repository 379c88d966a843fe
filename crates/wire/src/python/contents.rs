//! Reads what a variable's value holds, for `dump --locals`.

use super::layout::*;
use super::objects::CONTENT;
use super::{Extent, Interpreter};
use crate::memory::Memory;

const INTEGER_DIGITS: u16 = 24;
const SET_USED: u16 = 24;
const BYTEARRAY_START: u16 = 40;
/// Of NumPy's `PyArrayObject`, which has had these since 1.0.
const ARRAY_RANK: u16 = 24;
const ARRAY_SHAPE: u16 = 32;
const ARRAY_DTYPE: u16 = 56;
const MOST_DIMENSIONS: u32 = 64;

impl Interpreter {
    /// Of a class that was made at run time.
    pub fn class_module(&self, memory: &mut impl Memory, class: u64) -> Option<u64> {
        let dict = memory.field(self.shifted(class), TYPE_DICT)?;
        let table = self.dict(memory, dict)?;
        // It is among the first that a class gets.
        (0..table.length).find_map(|index| {
            let (key, value) = table.entry(memory, index)?;
            self.is_text(memory, key, "__module__")?.then_some(value)
        })
    }

    pub fn variable_name(&self, memory: &mut impl Memory, code: u64, index: u16) -> Option<u64> {
        let names = memory.field(self.shifted(code), CODE_VARIABLES)?;
        self.element(memory, names, index.into())
    }

    /// The value of an `int`, or its number of bits if it is too large.
    pub fn integer(&self, memory: &mut impl Memory, number: u64) -> Option<Result<i128, u64>> {
        let (fields, size) = (self.shifted(number), memory.field(self.shifted(number), OBJECT_SIZE)?);
        let (digits, is_negative) = match self.symbols.minor_version() {
            11 => ((size as i64).unsigned_abs(), (size as i64) < 0),
            _ => (size >> 3, size & 3 == 2),
        };
        let mut digit = |index: u64| {
            let at = fields.checked_add(index.checked_mul(4)?)?.checked_add(INTEGER_DIGITS.into())?;
            Some(memory.narrow_field(at & !7, at as u16 & 7)? & ((1 << 30) - 1))
        };
        if digits > 4 {
            let highest = u64::from(u32::BITS - digit(digits - 1)?.leading_zeros());
            return Some(Err((digits - 1).checked_mul(30)?.checked_add(highest)?));
        }
        let value =
            (0..digits).rev().try_fold(0, |sum, index| Some(sum << 30 | i128::from(digit(index)?)))?;
        Some(Ok(if is_negative { -value } else { value }))
    }

    /// A `float` has one part, and a `complex` two.
    pub fn float_part(&self, memory: &mut impl Memory, number: u64, part: u8) -> Option<f64> {
        memory.field(self.shifted(number), CONTENT + 8 * u16::from(part)).map(f64::from_bits)
    }

    /// Of a string, bytes, a list, a tuple, a dictionary or a deque.
    pub fn length(&self, memory: &mut impl Memory, object: u64) -> Option<u64> {
        memory.field(self.shifted(object), OBJECT_SIZE)
    }

    pub fn set_length(&self, memory: &mut impl Memory, set: u64) -> Option<u64> {
        memory.field(self.shifted(set), SET_USED)
    }

    /// The first of those in a `bytes`, or in a `bytearray`.
    pub fn bytes(&self, memory: &mut impl Memory, object: u64, is_array: bool, most: u64) -> Option<Extent> {
        let address = match is_array {
            true => memory.field(self.shifted(object), BYTEARRAY_START)?,
            false => self.shifted(object).checked_add(BYTES_DATA.into())?,
        };
        Some(Extent { address, length: self.length(memory, object)?.min(most) as usize })
    }

    /// The address of an array's shape, its number of dimensions, and the class of its elements.
    pub fn array(&self, memory: &mut impl Memory, array: u64) -> Option<(u64, u16, u64)> {
        let fields = self.shifted(array);
        let rank = memory.narrow_field(fields, ARRAY_RANK).filter(|&rank| rank <= MOST_DIMENSIONS)?;
        let dtype = memory.field(fields, ARRAY_DTYPE)?;
        Some((memory.field(fields, ARRAY_SHAPE)?, rank as u16, memory.field(self.shifted(dtype), CONTENT)?))
    }
}
