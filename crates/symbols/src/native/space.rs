//! Which binaries one process has loaded, and where.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::binary::Binary;

/// By the address at which their code starts.
#[derive(Default)]
pub struct AddressSpace(BTreeMap<u64, (u64, Arc<Binary>)>);

impl AddressSpace {
    /// Replaces whatever was unloaded to make room.
    pub fn load(&mut self, bias: u64, binary: Arc<Binary>) {
        let (start, end) = (binary.code.start.wrapping_add(bias), binary.code.end.wrapping_add(bias));
        self.unload(start..end);
        self.0.insert(start, (bias, binary));
    }

    /// For when something else has come to lie at these addresses.
    pub fn unload(&mut self, Range { start, end }: Range<u64>) {
        self.0.retain(|&other, (bias, binary)| other >= end || binary.code.end.wrapping_add(*bias) <= start);
    }

    /// The binary, and the address in its file.
    pub fn find(&self, address: u64) -> Option<(&Binary, u64)> {
        let (_, (bias, binary)) = self.0.range(..=address).next_back()?;
        Some((&**binary, address.wrapping_sub(*bias)))
            .filter(|(binary, address)| binary.code.contains(address))
    }

    pub fn has_bias(&self, bias: u64) -> bool {
        self.0.values().any(|&(other, _)| other == bias)
    }

    pub fn bias_of(&self, binary: &Binary) -> Option<u64> {
        self.0.values().find(|(_, other)| other.id == binary.id).map(|&(bias, _)| bias)
    }

    pub fn has_code_in(&self, addresses: Range<u64>) -> bool {
        self.find(addresses.start).is_some() || self.0.range(addresses).next().is_some()
    }

    pub fn has_jvm(&self) -> bool {
        self.0.values().any(|(_, binary)| binary.path.ends_with("libjvm.so"))
    }

    pub fn jit_descriptors(&self) -> Vec<u64> {
        self.0
            .values()
            .filter_map(|(bias, binary)| Some(binary.jit_descriptor()?.wrapping_add(*bias)))
            .collect()
    }
}
