//! The outputs that `tare compare` compares: text, `.npy` files, and the records of Python values.

#![no_main]

use output::{Agreement, Judge, Noise, Tolerance};

// Its crate keeps it private.
#[allow(dead_code)]
#[path = "../../crates/bench/src/output/mod.rs"]
mod output;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The second output is the first with one byte changed, since unrelated ones differ at once.
    let Some((&[how, low, high, change], first)) = bytes.split_first_chunk() else { return };
    let mut second = first.to_vec();
    match second.get_mut(usize::from(u16::from_le_bytes([low, high]))) {
        Some(byte) => *byte ^= change,
        None => second.push(change),
    }
    let files = [first, &second].map(tare_fuzz::file_of);
    let paths = files.each_ref().map(|file| file.path());
    let tolerance =
        if how & 1 == 0 { Tolerance::default() } else { Tolerance { relative: 0.1, absolute: 1.0 } };
    let (noise, agreement) = (&mut Noise::default(), &mut Agreement::default());
    let judge = &mut Judge { sides: ["a", "b"], tolerance, noise, is_own: how & 4 != 0, agreement };
    if how & 2 == 0 {
        output::compare_files(paths, "stdout", judge).unwrap();
        // Arrays are compared by value, and NaN and zero each have several forms.
        if how & 1 == 0 && (first == second || !first.starts_with(b"\x93NUMPY")) {
            assert_eq!(judge.agreement.explanation().is_none(), first == second);
        }
    } else {
        _ = output::compare_values(paths, judge);
    }
});
