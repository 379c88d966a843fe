//! Fuzzes the saved-file reader, and every report of what it lets through.
//!
//! `TARE_FUZZ_CASES` sets the length of the run.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tare_core::analysis::Part;
use tare_core::analysis::merge::Merger;
use tare_core::analysis::select::Selection;
use tare_core::model::saved::{self, Saved};
use tare_core::report::{Format, Style};

const SAMPLES: [&str; 4] = [
    include_str!("../../../tests/report/samples/profile-v1.json"),
    include_str!("../../../tests/report/samples/comparisons-v1.json"),
    include_str!("../../../tests/report/samples/profile-v2.json"),
    include_str!("../../../tests/report/samples/profile-v3.json"),
];

fn cases() -> u64 {
    std::env::var("TARE_FUZZ_CASES").map_or(600, |cases| cases.parse().expect("a number of cases"))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Changes one value somewhere in the document, mostly to another of its type.
fn mutate(value: &mut Value, rng: &mut SmallRng) {
    let integers = [0, 1, 2, 3, 100_000, u32::MAX.into(), 1 << 62, i64::MAX as u64 - (1 << 40), u64::MAX];
    let texts = ["", "*", "\u{1b}[2J\n", "/", "f((\"", "malloc", &"é/日".repeat(300)];
    *value = match value {
        _ if rng.random_ratio(1, 60) => Value::Null,
        Value::Object(fields) if !fields.is_empty() => {
            let at = rng.random_range(0..fields.len());
            return mutate(fields.values_mut().nth(at).unwrap(), rng);
        }
        Value::Array(items) if !items.is_empty() => {
            let at = rng.random_range(0..items.len());
            return match rng.random_range(0..12) {
                0 => items.clear(),
                1 => items.push(items[at].clone()),
                _ => mutate(&mut items[at], rng),
            };
        }
        Value::Bool(flag) => json!(!*flag),
        Value::String(_) => json!(texts.choose(rng)),
        Value::Number(number) if number.is_f64() => {
            json!([0.0, -1.0, 5e-324, 1e-9, 9e11, 1e15, 1e308].choose(rng))
        }
        _ => json!(integers.choose(rng)),
    };
}

/// Whether the file was accepted.
fn exercise(file: &[u8], rng: &mut SmallRng) -> bool {
    let Ok(saved) = saved::decode(file) else { return false };
    let style = Style { width: rng.random_range(0..130), ..Style::default() };
    for format in Format::names().map(|name| name.parse::<Format>().unwrap()) {
        let Ok(report) = format.render(&saved, style) else { continue };
        assert!(format.is_binary() || !report.contains(&0x1b), "an escape code in {format}");
    }
    if let (Saved::Profile(profile), Ok(Saved::Profile(other))) =
        (saved, saved::decode(&gzip(SAMPLES[0].as_bytes())))
    {
        for format in [Format::Text, Format::Json, Format::Html] {
            format.diff(&other, &profile, style).unwrap();
        }
        let mut maybe = |text: &str| rng.random_bool(0.3).then(|| text.to_owned());
        let labels = ["region", "request"].map(|key| maybe(key).zip(Some("*".to_owned())));
        let (labels, thread) = (labels.into_iter().flatten().collect(), maybe("*"));
        let [from_s, to_s] = [(); 2].map(|()| rng.random_bool(0.5).then(|| rng.random_range(-3.0..3.0)));
        let selections = &[Selection { from_s, to_s, labels, thread }];
        for format in [Format::Text, Format::Json, Format::Html] {
            _ = format.part(Part { whole: &profile, selections }, style);
        }
        let mut merger = Merger::default();
        let added =
            [profile.clone(), profile, other].into_iter().try_for_each(|profile| merger.add(*profile));
        if let Ok(merged) = added.and_then(|()| merger.finish()) {
            Format::Text.profile(&merged, style);
        }
    }
    true
}

#[test]
fn odd_values_are_refused_or_reported() {
    let accepted = (0..cases()).filter(|&seed| {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let sample: Value = serde_json::from_str(SAMPLES[[1, 0, 2, 3][seed as usize % 4]]).unwrap();
        let (version, kind, mut data) = (&sample["version"], &sample["kind"], sample["data"].clone());
        (0..rng.random_range(1..6)).for_each(|_| mutate(&mut data, rng));
        println!("seed {seed}");
        exercise(
            &gzip(
                format!(r#"{{"format":"tare","version":{version},"kind":{kind},"data":{data}}}"#).as_bytes(),
            ),
            rng,
        )
    });
    assert!((cases() / 5..cases() * 4 / 5).contains(&(accepted.count() as u64)));
}

#[test]
fn damaged_bytes_are_refused_or_reported() {
    let accepted = (0..cases()).filter(|&seed| {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let damage = |mut bytes: Vec<u8>, rng: &mut SmallRng| {
            let at = rng.random_range(0..bytes.len());
            bytes[at] ^= 1 << rng.random_range(0..8);
            bytes
        };
        let json = SAMPLES.choose(rng).unwrap().as_bytes();
        let file = if seed % 2 == 0 { damage(gzip(json), rng) } else { gzip(&damage(json.to_vec(), rng)) };
        exercise(&file, rng)
    });
    // A flipped bit inside a name or a figure leaves a valid file.
    assert!((cases() / 50..cases() / 2).contains(&(accepted.count() as u64)));
}
