//! The saved form of a continuous recording's files.

use std::io::{Read, Write};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::model::saved::{self, Saved, Segment};
use tare_core::model::*;

const SEGMENT: Segment = Segment { recording: 7, number: 3, start_unix_ms: 1000, length_ms: 500 };

fn random_profile(random: &mut SmallRng) -> Profile {
    let (processes, tracks) = (vec![Process::default()], vec![Track::default(); 3]);
    let mut builder = ProfileBuilder::new(Profile { processes, tracks, ..Profile::default() });
    let label = builder.label(Label::new(REGION, "step".into(), None));
    for _ in 0..random.random_range(1..60) {
        let mut stack = None;
        for _ in 0..random.random_range(0..7) {
            let mut maybe = |most: u32| random.random_range(0..=most).checked_sub(1);
            let (name, file) = (format!("f{:?}", maybe(2)), maybe(2).map(|number| format!("/m{number}.py")));
            let function = builder.function(Function { name, file, line: maybe(3), ..Function::default() });
            let span = maybe(2).map(|column| Span { column: 9 * column, end_line: 1, end_column: 4 });
            let (expression, flow) = (maybe(1).map(|_| "g()".into()), maybe(1).map(|_| Flow::While));
            let site = builder.site(Site { function, line: maybe(3), span, expression, flow, calls: None });
            stack = Some(builder.push(stack, site));
        }
        let labels = builder.label_set(Vec::from_iter(random.random_bool(0.5).then_some(label)));
        let metric =
            [Metric::Cpu, Metric::Wait, Metric::GilWait, Metric::LongSteps][random.random_range(0..4)];
        let cost = Cost::of(metric, random.random_range(1..99) * [1, 1000][random.random_range(0..2)]);
        let (track, start_ns) = (random.random_range(0..3), random.random_range(0..500_000_000));
        builder.slicer();
        builder.add_at(Activity { track, stack, labels, cost }, start_ns..start_ns + 3_000_000);
        stack.into_iter().for_each(|stack| builder.add_wait(Wait { track, stack, ..Wait::default() }));
    }
    builder.finish()
}

/// Every row spelled out, whatever its id.
fn rows(profile: &Profile) -> Vec<String> {
    let frame = |site: SiteId| (&profile.sites[site as usize], profile.function_of(site));
    let stack = |stack| format!("{:?}", Vec::from_iter(profile.frames(stack).map(frame)));
    let activity =
        |row: &Activity| format!("{} {:?} {:?} {}", row.track, row.labels, row.cost, stack(row.stack));
    let pieces = profile.slices.iter().flat_map(|slices| &slices.pieces);
    let piece = |it: &Piece| {
        format!("{:?} {}", Piece { row: 0, ..*it }, activity(&profile.activities[it.row as usize]))
    };
    let waits = profile.waits.iter().map(|wait| format!("{} {}", wait.track, stack(Some(wait.stack))));
    let mut rows: Vec<_> =
        profile.activities.iter().map(activity).chain(pieces.map(piece)).chain(waits).collect();
    rows.sort();
    rows
}

#[test]
fn nothing_is_lost_in_columns() {
    for seed in 0..100 {
        let profile = random_profile(&mut SmallRng::seed_from_u64(seed));
        let bytes = saved::encode_segment(profile.clone(), SEGMENT);
        let Ok(Saved::Profile(read)) = saved::decode(&bytes) else { panic!("{seed}") };
        assert_eq!((rows(&read), saved::segment(&bytes[..])), (rows(&profile), Some(SEGMENT)));
        assert_eq!(saved::segment(&saved::encode(&*read)[..]), None);
    }
}

#[test]
fn a_wrong_number_anywhere_is_refused_or_harmless() {
    let (random, mut json) = (&mut SmallRng::seed_from_u64(1), String::new());
    let bytes = saved::encode_segment(random_profile(random), SEGMENT);
    flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut json).unwrap();
    let columns = json.find("\"columns\"").unwrap();
    let digits: Vec<_> =
        json.match_indices(char::is_numeric).map(|it| it.0).filter(|&at| at > columns).collect();
    let is_refused = |_: &u32| {
        let (mut spoilt, at) = (json.clone(), digits[random.random_range(0..digits.len())]);
        spoilt.replace_range(
            at..=at,
            ["1", "77", "4294967295", "9223372036854775807"][random.random_range(0..4)],
        );
        let mut file = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        file.write_all(spoilt.as_bytes()).unwrap();
        saved::decode_segment(&file.finish().unwrap()).map(|profile| profile.copy(Omit::NOTHING)).is_err()
    };
    assert!((0..300).filter(is_refused).count() > 100);
}
