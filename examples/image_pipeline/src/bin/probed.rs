//! The pipeline with a probe in every stage, however small.

macro_rules! region {
    ($name:literal $(, no_profiling)?) => {
        tare_probe::region!($name);
    };
}

#[path = "../pipeline.rs"]
mod pipeline;

fn main() {
    pipeline::main();
}
