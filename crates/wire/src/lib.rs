//! What the agent inside a profiled process and the tare process agree on.
//!
//! Both are built from one checkout, so nothing here is a stable format, apart from the start of
//! [`regions::Lane`], which probes compiled into users' programs rely on.

#![no_std]

pub mod build;
pub mod durations;
pub mod ledger;
pub mod memory;
pub mod python;
pub mod record;
pub mod regions;
pub mod ring;
pub mod session;
pub mod shared;

/// Mixes one more word into a hash.
#[inline]
pub const fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word) as u128 * 0x9e37_79b9_7f4a_7c15;
    (product as u64) ^ (product >> 64) as u64
}
