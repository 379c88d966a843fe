//! The pipeline without any probe.

macro_rules! region {
    ($($ignored:tt)*) => {};
}

#[path = "../pipeline.rs"]
mod pipeline;

fn main() {
    pipeline::main();
}
