//! The pipeline as it is written: the small stages are `no_profiling`.

#[macro_use]
extern crate tare_probe;

#[path = "../pipeline.rs"]
mod pipeline;

fn main() {
    pipeline::main();
}
