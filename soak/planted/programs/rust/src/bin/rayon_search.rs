use planted::{is_planted, work};
use rayon::prelude::*;

fn main() {
    let (known, is_planted): (Vec<u64>, _) = ((0..200_000).map(|id| id * 3).collect(), is_planted());
    let is_known = |id: &u64| match is_planted {
        true => known.iter().any(|other| other == id), // cause
        false => known.binary_search(id).is_ok(),
    };
    std::hint::black_box((0..40_000).into_par_iter().filter(is_known).count());
    work(500);
}
