use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use flate2::read::GzDecoder;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;
use crate::model::{Activity, Cost, Language, Measured, Metric, Process, ProfileBuilder, Site, Track};
use crate::report::export;

/// Own and total amount by function name, summed the slow and obvious way.
fn totals(profile: &Profile) -> BTreeMap<String, (u64, u64)> {
    let mut totals: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for sample in &profile.activities {
        let amount = if profile.measured.has(Metric::Cpu) {
            sample.cost[Metric::Cpu]
        } else {
            sample.cost[Metric::Samples]
        };
        let names: Vec<_> =
            profile.frames(sample.stack).map(|site| &profile.function_of(site).name).collect();
        for &name in names.iter().collect::<BTreeSet<_>>() {
            let row = totals.entry(name.clone()).or_default();
            *row = (
                row.0.saturating_add(if name == names[0] { amount } else { 0 }),
                row.1.saturating_add(amount),
            );
        }
    }
    totals
}

/// Stacks of functions `f0`, `f1`, … with their samples, of 4 ms each.
fn profile_of(stacks: impl IntoIterator<Item = (Vec<u32>, u64)>) -> Profile {
    let mut builder = ProfileBuilder::default();
    builder.profile.measured = Measured::from_iter([Metric::Cpu, Metric::Samples]);
    builder.profile.processes.push(Process::default());
    builder.profile.tracks.push(Track::default());
    for (functions, samples) in stacks {
        let mut stack = None;
        for index in functions {
            let function =
                builder.function(frames::function(&format!("f{index}"), Some("a b.py"), Some(index + 1)));
            let site = builder.site(Site { function, line: Some(index + 2), ..Site::default() });
            stack = Some(builder.push(stack, site));
        }
        let cost = Cost::sampled(samples, samples * 4_000_000);
        builder.add(Activity { track: 0, stack, labels: None, cost });
    }
    builder.finish()
}

/// Any function may call any other, so there is recursion of every kind, unless the stacks are sorted.
fn random_profile(rng: &mut SmallRng) -> Profile {
    let (functions, sorted) = (rng.random_range(1..30), rng.random_bool(0.3));
    profile_of((0..rng.random_range(1..40)).map(|_| {
        let mut stack: Vec<_> =
            (0..rng.random_range(1..12)).map(|_| rng.random_range(0..functions)).collect();
        if sorted {
            stack.sort_unstable();
        }
        (stack, rng.random_range(1..500))
    }))
}

fn imported(bytes: impl AsRef<[u8]>) -> Profile {
    read(bytes.as_ref()).unwrap().unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(bytes.as_ref()).unwrap_err().to_string()
}

fn assert_survives_pstats(profile: &Profile) -> Profile {
    let back = imported(export::pstats(profile));
    let mut seen = totals(&back);
    seen.remove("[indirect]");
    assert_eq!(seen.len(), totals(profile).len());
    for (name, (own, total)) in totals(profile) {
        assert_eq!(seen[&name].0, own, "{name}");
        assert!(seen[&name].1.abs_diff(total) < 100, "{name}: {} for {total}", seen[&name].1);
    }
    back
}

#[test]
fn every_function_keeps_its_figures_through_each_format() {
    for seed in 0..300 {
        let profile = random_profile(&mut SmallRng::seed_from_u64(seed));
        assert_survives_pstats(&profile);
        assert_eq!(totals(&imported(export::speedscope(&profile))), totals(&profile), "seed {seed}");
        assert_eq!(totals(&imported(export::pprof(&profile))), totals(&profile), "seed {seed}");
        let counts = Profile { measured: Measured::from_iter([Metric::Samples]), ..profile.clone() };
        assert_eq!(totals(&imported(export::folded(&profile))), totals(&counts), "seed {seed}");
    }
}

#[test]
fn a_pstats_graph_with_countless_paths_stays_small() {
    let mut rng = SmallRng::seed_from_u64(1);
    let ladder = (0..200).map(|_| ((0..60).map(|level| 4 * level + rng.random_range(0..4)).collect(), 1));
    assert!(assert_survives_pstats(&profile_of(ladder)).stacks.len() < 500_000);
}

#[test]
fn depth_ten_thousand_passes_through_each_format() {
    let ring = (0..10_000).chain([0]).collect();
    let profile = profile_of([((0..10_000).collect(), 3), (ring, 1), (vec![7; 10_000], 2)]);
    assert_survives_pstats(&profile);
    assert_eq!(totals(&imported(export::speedscope(&profile))), totals(&profile));
    assert_eq!(totals(&imported(export::folded(&profile)))["f7"], (2, 6));
}

#[test]
fn a_shared_callee_is_divided_in_proportion() {
    let back = imported(export::pstats(&profile_of([(vec![0, 2, 3], 30), (vec![1, 2, 4], 10)])));
    let under_f0 = |leaf: &str| {
        let names = |sample: &Activity| {
            back.frames(sample.stack).map(|s| &*back.function_of(s).name).collect::<Vec<_>>()
        };
        back.activities.iter().find(|sample| names(sample) == [leaf, "f2", "f0"]).unwrap().cost[Metric::Cpu]
    };
    assert_eq!((under_f0("f3"), under_f0("f4")), (90_000_000, 30_000_000));
    assert!(back.functions.iter().all(|function| function.calls.is_none()), "samples came back as calls");
}

#[test]
fn folded_text_reads_alike_however_it_was_saved() {
    let plain = "main;load data;é 2 3\nmain 4\n";
    let utf16: Vec<_> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(totals(&imported(plain))["é 2"], (3, 3));
    assert_eq!(imported(utf16), imported(plain));
    for text in [
        "\u{feff}main;load data;é 2 3\r\nmain 4\r\n",
        "\n\n# made by hand 1\nmain;load data;é 2\t3  \n\n\nmain 4.0",
        "main;load data;é 2 3\rmain 1\rmain 3\r",
    ] {
        assert_eq!(imported(text), imported(plain), "{text:?}");
    }
    assert_eq!(totals(&imported("a 0.25\nb 1\n"))["a"], (25, 25));
}

#[test]
fn folded_frames_give_up_their_file_line_and_thread() {
    let profile = imported(
        " 2\nprocess 5:\"python s.py\";thread (6): Thread-1 (w);f (C:/a (x86)/s.py:3);g (int, ...) 1\ntid:7;s.py:h:9 1",
    );
    let frames: Vec<_> = (profile.sites.iter().zip(&profile.functions))
        .map(|(site, f)| (&*f.name, f.file.as_deref(), site.line, f.language == Language::Python))
        .collect();
    let expected = [
        ("f", Some("C:/a (x86)/s.py"), Some(3), true),
        ("g (int, ...)", None, None, false),
        ("h", Some("s.py"), Some(9), true),
    ];
    assert_eq!(frames, expected);
    assert_eq!(
        profile.tracks[1],
        Track { process: 1, tid: Some(6), name: "Thread-1 (w)".into(), ..Track::default() }
    );
    assert_eq!((profile.activities[0].stack, profile.processes[1].pid), (None, Some(5)));
}

const EVENTED: &str = r#"{"shared": {"frames": [{"name": "a"}, {"name": "b"}]}, "profiles": [{"type": "evented",
    "unit": "milliseconds", "events": [{"type": "O", "at": 1, "frame": 0}, {"type": "O", "at": 2, "frame": 1},
    {"type": "C", "at": 5, "frame": 1}, {"type": "C", "at": 7, "frame": 0}]}]}"#;

#[test]
fn events_become_times() {
    let seen = totals(&imported(format!("\u{feff}\r\n{EVENTED}")));
    assert_eq!((seen["a"], seen["b"]), ((3_000_000, 6_000_000), (3_000_000, 3_000_000)));
}

#[test]
fn refusals_name_the_cause() {
    assert!(refusal("a;b 1\n\na;c\n").contains("line 3"));
    assert!(refusal("a;b -1\na;c 1\n").contains("line 1"));
    assert!(refusal("a;b 99999999999999999999\n").contains("too large"));
    assert!(refusal(&EVENTED[..150]).contains("ends early"));
    assert!(refusal(EVENTED.replace("\"at\": 5", "\"at\": 0")).contains("event 3 is earlier"));
    assert!(refusal(EVENTED.replace("2, \"frame\": 1", "2, \"frame\": 9")).contains("frame 9"));
    assert!(refusal(EVENTED.replace("5, \"frame\": 1", "5, \"frame\": 0")).contains("event 3 closes"));
    assert!(refusal(EVENTED.replace("milliseconds", "bytes")).contains("neither times nor"));
    assert!(refusal(b"{0").contains("no functions"));
    assert!(refusal(b"{)\x03u\xff\xff\xff\x7f").contains("ends early"));
    assert!(refusal([b"{".to_vec(), b")\x01".repeat(100_000)].concat()).contains("nesting"));
    let mut huge = vec![0; MAX_BYTES + 1];
    huge[..3].copy_from_slice(b"{)\x03");
    assert!(refusal(huge).contains("256 MiB"));
}

#[test]
fn foreign_content_is_not_claimed() {
    for bytes in
        [&b""[..], b"\n", b"42\n", b"hello world\n", b"{\"a\": 1\n}", b"\x7fELF\0 1", b"\x1f\x8b\x08\0"]
    {
        assert_eq!(read(bytes), Ok(None), "{bytes:?}");
    }
}

/// Set `TARE_FUZZ_ROUNDS` for a longer hunt.
#[test]
fn mutated_files_are_read_or_refused() {
    let rounds = std::env::var("TARE_FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..rounds {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let mut bytes = match seed % 5 {
            0 => export::pstats(&random_profile(rng)),
            1 => export::folded(&random_profile(rng)).into_bytes(),
            2 => export::speedscope(&random_profile(rng)).into_bytes(),
            3 => {
                let mut plain = Vec::new();
                GzDecoder::new(&export::pprof(&random_profile(rng))[..]).read_to_end(&mut plain).unwrap();
                plain
            }
            _ => EVENTED.into(),
        };
        for _ in 0..rng.random_range(1..4) {
            let (at, other) = (rng.random_range(0..bytes.len()), rng.random_range(0..bytes.len()));
            match rng.random_range(0..10) {
                0 => bytes.truncate(at + 1),
                1 => drop(bytes.splice(at..at, bytes[other..bytes.len().min(other + 40)].to_vec())),
                2..5 => bytes[at] = rng.random(),
                5..8 => bytes[at] = bytes[other],
                _ => bytes[at] ^= 1 << rng.random_range(0..8),
            }
        }
        if let Ok(Some(profile)) = read(&bytes) {
            // Writing follows every index in the tables.
            export::pstats(&profile);
            export::speedscope(&profile);
            accepted += 1;
        } else {
            refused += 1;
        }
    }
    assert!(accepted > rounds / 10 && refused > rounds / 10, "{accepted} accepted, {refused} refused");
}
