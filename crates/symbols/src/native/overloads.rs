//! Tells apart the C++ functions of one binary that have the same name. Going by the binary, and not by what was
//! sampled, gives a function the same name in every recording.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::names;
use super::symbols::Symbols;

pub struct Overloads {
    /// The symbols that have not been demangled, by the hash of their stem.
    unread: FxHashMap<u64, Vec<usize>>,
    signatures: FxHashMap<String, FxHashSet<String>>,
    /// What each signature was first called, which it must stay.
    chosen: FxHashMap<String, bool>,
}

impl Overloads {
    pub fn of(symbols: &Symbols) -> Self {
        let mut unread = FxHashMap::<_, Vec<_>>::default();
        for index in 0..symbols.count() {
            symbols
                .name_at(index)
                .and_then(|symbol| stem(&symbol))
                .into_iter()
                .for_each(|stem| unread.entry(stem).or_default().push(index));
        }
        Self { unread, signatures: FxHashMap::default(), chosen: FxHashMap::default() }
    }

    /// Its name with its parameters, if another function has that name too. One that was always inlined has no symbol,
    /// and is known only once it has been asked about.
    pub fn signature(&mut self, symbols: &Symbols, symbol: &str) -> Option<String> {
        let alike = self.unread.remove(&stem(symbol.as_bytes())?).unwrap_or_default();
        let alike = alike
            .into_iter()
            .filter_map(|index| String::from_utf8(symbols.name_at(index)?.into_owned()).ok());
        for other in alike.chain([symbol.to_owned()]) {
            self.signatures.entry(names::readable(&other)).or_default().extend(names::signature(&other));
        }
        let (signature, is_shared) =
            (names::signature(symbol)?, self.signatures.get(&names::readable(symbol))?.len() > 1);
        self.chosen.entry(signature.clone()).or_insert(is_shared).then_some(signature)
    }
}

/// A hash of the plain names that a C++ symbol starts with, which overloads share. Demangling them all would take seconds.
fn stem(symbol: &[u8]) -> Option<u64> {
    let mut rest = symbol.strip_prefix(b"_Z")?;
    let (is_nested, mut hash) = (rest.starts_with(b"N"), 0);
    loop {
        // Marks of nesting, linkage and constness.
        rest = &rest[rest.iter().take_while(|mark| b"NLKVRO".contains(mark)).count()..];
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let length = str::from_utf8(&rest[..digits]).ok().and_then(|length| length.parse().ok());
        let Some((name, after)) = length.and_then(|length| rest[digits..].split_at_checked(length)) else {
            break;
        };
        (hash, rest) = (FxBuildHasher.hash_one((hash, name)), after);
        if !is_nested {
            break;
        }
    }
    Some(hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overloads_share_their_stem() {
        let stem = |symbol: &str| stem(symbol.as_bytes());
        for [one, other] in [
            ["_Z3puti", "_ZL3put3Row"],
            ["_ZN1a3Map2atEi", "_ZNK1a3Map2atEi.cold"],
            ["_ZN3MapC1Ei", "_ZN3MapC2Ed"],
        ] {
            assert_eq!(stem(one), stem(other));
        }
        assert_ne!(stem("_ZN3Map2atEi"), stem("_ZN3Map3getEi"));
        assert_eq!(stem("put"), None);
    }
}
