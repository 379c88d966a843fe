//! Prints the nanoseconds that each probe adds to a turn of a loop, while it is recording.

use std::hint::black_box;
use std::time::Instant;

const BATCH: u32 = 10_000;

fn nanoseconds(batches: u32, turn: impl Fn(u32), between_batches: impl Fn()) -> f64 {
    let mut total = 0.0;
    for _ in 0..batches {
        let start = Instant::now();
        (0..BATCH).for_each(&turn);
        total += start.elapsed().as_secs_f64();
        between_batches();
    }
    1e9 * total / f64::from(batches * BATCH)
}

fn main() {
    puffin::set_scopes_on(true);
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).expect("the only subscriber");
    let plain = nanoseconds(5000, |turn| _ = black_box(turn), || {});
    let tare = |turn| {
        tare_probe::region!("turn");
        black_box(turn);
    };
    let puffin = |turn| {
        puffin::profile_scope!("turn");
        black_box(turn);
    };
    let tracing = |turn| {
        let _span = tracing::info_span!("turn").entered();
        black_box(turn);
    };
    let tare = nanoseconds(5000, tare, || {});
    let puffin = nanoseconds(100, puffin, || puffin::GlobalProfiler::lock().new_frame());
    let tracing = nanoseconds(100, tracing, || {});
    println!("{} {} {}", tare - plain, puffin - plain, tracing - plain);
}
