use std::collections::HashMap;

use planted::{is_planted, work};

fn main() {
    let mut seen = HashMap::new();
    for turn in 0..400u64 {
        for id in 0..8000 {
            seen.insert(turn << 32 | id, [id; 3]); // cause
        }
        if !is_planted() {
            seen.clear();
        }
        work(25);
    }
}
