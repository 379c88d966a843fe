//! What the Rust programs share: see plant.py.

pub fn is_planted() -> bool {
    std::env::var("PLANTED").is_ok_and(|value| value == "1")
}

#[inline(never)]
pub fn work(milliseconds: u64) {
    for step in 0..milliseconds * 1_000_000 {
        std::hint::black_box(step);
    }
}
