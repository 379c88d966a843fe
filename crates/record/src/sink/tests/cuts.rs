//! Continuous recordings.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::analysis::merge::Joiner;
use tare_core::model::Blocker;
use tare_core::model::saved::{self, Segment};

use super::*;
use crate::seconds;

fn left_on(functions: u64) -> Run {
    let mut run = Run::new(0, functions);
    run.sink.leave_on();
    run
}

fn cut(run: &mut Run, tally: Tally) -> Profile {
    run.progress(tally);
    whole(run.sink.cut(Cut { at_ns: run.now_ns, unix_s: seconds(run.now_ns) }))
}

fn joined(files: Vec<Profile>) -> Profile {
    joined_within(files, None)
}

fn joined_within(files: Vec<Profile>, window: Option<std::ops::Range<f64>>) -> Profile {
    let ms = |time_s: Option<f64>| (time_s.unwrap_or(0.0) * 1e3).round() as u64;
    let segment = |(number, file): (u64, &Profile)| Segment {
        recording: 1,
        number,
        start_unix_ms: ms(file.started_unix_s),
        length_ms: ms(file.wall_s),
    };
    let segments: Vec<Segment> = (0..).zip(&files).map(segment).collect();
    let mut joiner = Joiner::new(&segments, None, window);
    for (segment, file) in segments.iter().zip(files) {
        joiner.add(segment, whole(saved::decode_segment(&saved::encode_segment(file, *segment)).unwrap()));
    }
    whole(joiner.finish().unwrap().unwrap())
}

#[test]
fn the_files_add_up_to_the_recording_that_was_never_cut() {
    for seed in 0..20 {
        let (mut one, mut many, mut files) = (Run::new(0, 6), left_on(6), Vec::new());
        let random = &mut SmallRng::seed_from_u64(seed);
        for _ in 0..200 {
            let (keys, time_ns) = ([1, random.random_range(2..=6)], random.random_range(1..30) * MS);
            let kind = random.random_range(0..4);
            for run in [&mut one, &mut many] {
                match kind {
                    0 => run.wait(&keys, time_ns),
                    1 => run.wait_on(time_ns),
                    _ => run.step(false, |run| run.compute(&keys, time_ns)),
                }
            }
            files.extend(random.random_ratio(1, 10).then(|| cut(&mut many, Tally::default())));
        }
        many.pass(MS);
        one.pass(MS);
        files.push(many.finish());
        let (one, many) = (one.finish(), joined(files));
        for function in ["f1", "f2", "f3", "f4", "f5", "f6"] {
            for metric in [Metric::Cpu, Metric::Samples, Metric::Wait] {
                assert_eq!(total(&many, function, metric), total(&one, function, metric));
            }
        }
        let figures = |it: &Profile| [it.wall_s.unwrap(), it.cpu_s.unwrap(), it.labels[0].total_s];
        assert!(figures(&one).iter().zip(figures(&many)).all(|(one, many)| (one - many).abs() < 1e-6));
        let counts = |it: &Profile| {
            (it.labels[0].calls, it.entries.iter().map(|group| group.count).sum::<u64>(), it.tracks.len())
        };
        assert_eq!((counts(&many), many.processes.len(), many.gaps.len()), (counts(&one), 1, 0));

        let late = Selection { from_s: Some(1.0), to_s: Some(2.0), ..Selection::default() };
        let [one, many] = [one, many].map(|it| total(&select(it, &late).unwrap(), "f2", Metric::Cpu));
        assert!(one.abs_diff(many) <= 2 * MS, "{one} {many}");
    }
}

#[test]
fn a_file_has_its_own_part_of_the_running_totals() {
    let mut run = left_on(1);
    let mut file = |sampled_ms: u64, clock_ms: u64, lost_samples| {
        run.compute(&[1], sampled_ms * MS);
        run.send(ImageEvent::Cpu { clock_ns: clock_ms * MS });
        let file = cut(&mut run, Tally { lost_samples, ..Tally::default() });
        (file.cpu_s.unwrap(), file.lost_samples.unwrap(), file.partial)
    };
    assert_eq!(file(100, 150, 7), (0.15, 7, false));
    // Its samples are ahead of the clock, which the next makes up for.
    assert_eq!(file(100, 230, 7), (0.1, 0, false));
    assert_eq!(file(100, 400, 9), (0.15, 2, false));
}

#[test]
fn windows_share_the_time_that_is_in_no_sample() {
    let mut run = left_on(1);
    (0..100).for_each(|_| run.compute(&[1], 10 * MS));
    run.send(ImageEvent::Cpu { clock_ns: 3000 * MS });
    let file = cut(&mut run, Tally::default());
    let cpu_s =
        [0.0..0.25, 0.25..1.0].map(|window| joined_within(vec![file.clone()], Some(window)).cpu_s.unwrap());
    assert!((cpu_s[0] - 0.75).abs() < 0.02 && (cpu_s[1] - 2.25).abs() < 0.02, "{cpu_s:?}");
}

#[test]
fn a_thread_that_never_stirs_is_still_known_to_listen() {
    let mut run = left_on(2);
    run.wait(&[1, 2], 10 * MS);
    run.send(ImageEvent::Blocked { track: Track::Thread(TID), stack: Stack::Parked, on: Blocker::Listener });
    let wait = |_| {
        run.wait_on(500 * MS);
        cut(&mut run, Tally::default())
    };
    let files: Vec<Profile> = (0..3).map(wait).collect();
    assert_eq!((total(&files[2], "f2", Metric::Wait), files[2].waits[0].on), (500 * MS, Blocker::Listener));
    assert_eq!(joined(files).waits[0].visits, 1);
}

#[test]
fn workers_and_names_without_end_fill_no_table() {
    let mut run = left_on(2);
    run.wait(&[1, 2], MS);
    let mut files = Vec::new();
    for image in 1..=300 {
        let mut send = |event| run.sink.apply(Event::Image(image, event));
        send(ImageEvent::Began { pid: 1000 + image, after_exec: None });
        send(ImageEvent::Parent(TID));
        for key in 0..10 {
            let name = format!("made_{image}_{key}");
            let [name, file] = [name.as_bytes(), b"/job.py"].map(|data| Text { width: 1, data });
            send(ImageEvent::Code(CodeEvent::Object {
                key,
                code: Code::new(1, name, file, &[0x80 | 13 << 3, 0]),
            }));
            let capture = Capture { place: place(&[key]), ..Capture::default() };
            send(ImageEvent::Sample(Sample::running(1000 + image, run.now_ns + MS, MS, capture)));
        }
        send(ImageEvent::Ended);
        run.sink.apply(Event::Label(Label::new(REGION, format!("job {image}"), None)));
        run.wait_on(10 * MS);
        let file = cut(&mut run, Tally::default());
        assert_eq!((file.processes.len(), file.labels.len()), (2, 1));
        assert_eq!(total(&file, &format!("made_{image}_9"), Metric::Cpu), MS);
        assert!(total(&file, "f2", Metric::Wait) >= 10 * MS);
        let tables = &run.sink.common.tables.builder.profile;
        assert!(tables.functions.len() < 150 && tables.stacks.len() < 10 && tables.processes.len() == 1);
        files.push(file);
    }
    let all = joined(files);
    assert!(all.processes.len() < 300);
    assert_eq!(all.processes.iter().map(|process| process.count()).sum::<u64>(), 301);
    assert!((all.processes.iter().filter_map(|process| process.cpu_s).sum::<f64>() - 3.0).abs() < 1e-6);
}

#[test]
fn trimming_a_large_file_keeps_each_functions_time() {
    let (mut run, random) = (left_on(40), &mut SmallRng::seed_from_u64(0));
    let mut truth_ns = [0; 41];
    for _ in 0..5000 {
        let (keys, cpu_ns) = (
            [1..=20, 21..=30, 31..=40].map(|keys| random.random_range(keys)),
            random.random_range(1000..9000) * 1000,
        );
        keys.iter().for_each(|&key| truth_ns[key as usize] += cpu_ns);
        run.compute(&keys, cpu_ns);
    }
    let file = joined(vec![cut(&mut run, Tally::default())]);
    assert!(file.slices.as_ref().unwrap().pieces.len() <= file.activities.len() + 2000);
    let all_ns: u64 = file.activities.iter().map(|row| row.cost[Metric::Cpu]).sum();
    assert!(all_ns.is_multiple_of(MS / 10) && run.now_ns - all_ns < MS / 10);
    for (key, truth_ns) in truth_ns.into_iter().enumerate().skip(1) {
        assert!(total(&file, &format!("f{key}"), Metric::Cpu).abs_diff(truth_ns) < truth_ns / 200);
    }
}
