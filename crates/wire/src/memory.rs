//! Reading memory that may not be there.

/// The profiled process's memory, seen from inside or from outside. A bad address gives `None`.
pub trait Memory {
    /// The word at an address that is a multiple of eight.
    fn aligned_word(&mut self, address: u64) -> Option<u64>;

    /// The id of the process, if it is read from outside.
    fn process(&self) -> Option<u32> {
        None
    }

    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        if address.is_multiple_of(8) { self.aligned_word(address) } else { None }
    }

    #[inline]
    fn field(&mut self, object: u64, offset: u16) -> Option<u64> {
        self.word(object.checked_add(offset.into())?)
    }

    /// Those of a C string. It reads no word after the one that has its end.
    fn c_bytes(&mut self, address: u64) -> impl Iterator<Item = u8> {
        let byte = move |at: u64| Some(self.narrow_field(at & !7, at as u16 & 7)? as u8);
        (address..u64::MAX).map_while(byte).take_while(|&byte| byte != 0)
    }

    /// As much of a C string as there is room for.
    fn c_text<'a>(&mut self, address: u64, room: &'a mut [u8]) -> &'a [u8] {
        let length = room.iter_mut().zip(self.c_bytes(address)).map(|(cell, byte)| *cell = byte).count();
        &room[..length]
    }

    /// A field that is narrower than a word, in the low bits.
    #[inline]
    fn narrow_field(&mut self, object: u64, offset: u16) -> Option<u32> {
        Some((self.field(object, offset & !7)? >> (offset % 8 * 8)) as u32)
    }
}
