//! Makes tables with an entry for each object cheap to look into at random.

/// So many entries are asked for together, ahead of their use.
pub const AHEAD: usize = 128;

/// Brings values into the cache. The loads of a loop this tight overlap, and those among branches wait for each other.
#[inline]
pub fn warm(values: impl Iterator<Item = u32>) {
    std::hint::black_box(values.fold(0, |all, value| all ^ value));
}

/// A set of small numbers. That of ten million objects fits a core's cache.
pub struct Bits(Vec<u64>);

impl Bits {
    pub fn below(end: usize) -> Self {
        Self(vec![0; end.div_ceil(64)])
    }

    #[inline]
    pub fn has(&self, number: u32) -> bool {
        self.0[number as usize / 64] >> (number % 64) & 1 == 1
    }

    /// Says whether it had the number before.
    #[inline]
    pub fn add(&mut self, number: u32) -> bool {
        let had = self.has(number);
        self.add_if(number, true);
        had
    }

    #[inline]
    pub fn add_if(&mut self, number: u32, condition: bool) {
        self.0[number as usize / 64] |= u64::from(condition) << (number % 64);
    }
}
