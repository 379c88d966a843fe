//! Masking in place, for whatever owns texts.

use std::borrow::Cow;

use super::mask;

pub trait Mask {
    /// Replaces its secrets by `***`. Doing so again changes nothing.
    fn mask(&mut self);

    /// Several in a row, which for strings are the words of a command.
    fn mask_all(all: &mut [Self])
    where
        Self: Sized,
    {
        all.iter_mut().for_each(Self::mask);
    }
}

impl Mask for String {
    fn mask(&mut self) {
        if let Cow::Owned(text) = mask(self) {
            *self = text;
        }
    }

    fn mask_all(words: &mut [Self]) {
        let line: String = words.iter().flat_map(|word| ["\0", word]).collect();
        if words.iter().any(|word| word.contains('\0')) {
            words.iter_mut().for_each(Self::mask);
        } else if let Cow::Owned(line) = mask(&line) {
            words.iter_mut().zip(line.split('\0').skip(1)).for_each(|(word, shown)| shown.clone_into(word));
        }
    }
}

impl<T: Mask> Mask for Vec<T> {
    fn mask(&mut self) {
        T::mask_all(self);
    }
}

impl<T: Mask> Mask for Option<T> {
    fn mask(&mut self) {
        self.iter_mut().for_each(T::mask);
    }
}
