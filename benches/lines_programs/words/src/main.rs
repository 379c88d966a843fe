//! A parallel sort that runs none of the program's code, and a parallel map that does.

use rayon::prelude::*;

fn used_s() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn main() {
    let word = |number: u64| format!("{:x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let mut words: Vec<String> = (0..5_000_000).into_par_iter().map(word).collect();
    let start_s = used_s();
    words.par_sort(); // change
    println!("{{\"change\": {}}}", used_s() - start_s);
}
