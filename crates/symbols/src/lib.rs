//! Turns addresses and code objects into functions, lines and source text. It knows nothing of samples.

pub mod code;
mod foreign;
pub mod native;
pub mod sources;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
