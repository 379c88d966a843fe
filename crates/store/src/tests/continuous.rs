//! Folders of made files, under a made clock.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use tare_core::model::{Activity, Cost, Function, Metric, Process, Profile, ProfileBuilder, Site, Track};

use crate::*;

/// 2027-01-01T14:00:00Z.
const START_S: f64 = 1_798_812_000.0;

/// A minute in which process 7 is busy at line 1 of `/app.py`, which has this text.
fn minute(at: f64, text: &str) -> Profile {
    let mut builder = ProfileBuilder::new(Profile {
        is_continuous: true,
        started_unix_s: Some(START_S + 60.0 * at),
        wall_s: Some(60.0),
        cpu_s: Some(60.0),
        measured: [Metric::Cpu].into_iter().collect(),
        processes: vec![Process { pid: Some(7), cpu_s: Some(60.0), ..Process::default() }],
        tracks: vec![Track { tid: Some(7), ..Track::default() }],
        sources: [("/app.py".into(), [(1, text.into())].into())].into(),
        ..Profile::default()
    });
    let function = builder.function(Function { file: Some("/app.py".into()), ..Function::default() });
    let site =
        builder.site(Site { function, line: Some(1), expression: Some(text.into()), ..Site::default() });
    let (stack, cost) = (builder.stack([site]), Cost::of(Metric::Cpu, 60_000_000_000));
    builder.add_at(Activity { stack, cost, ..Activity::default() }, 0..60_000_000_000);
    builder.finish()
}

/// Adds the file that begins at this minute, as it ends.
fn add(archive: &mut Archive, number: u64, at: f64) -> PathBuf {
    let file = Packed::new(archive.recording, number, minute(at, "work()"));
    archive.add_at(&file, 60.0 * (number + 1) as f64, START_S + 60.0 * (at + 1.0)).unwrap()
}

fn record(
    folder: &Path,
    keep: Option<Keep>,
    minutes: impl IntoIterator<Item = i32>,
) -> (Archive, Vec<PathBuf>) {
    let mut archive = Archive::open(Some(folder), keep).unwrap();
    let files = (0..).zip(minutes).map(|(number, at)| add(&mut archive, number, at.into())).collect();
    (archive, files)
}

fn exist(files: &[PathBuf]) -> Vec<bool> {
    files.iter().map(|path| path.symlink_metadata().is_ok()).collect()
}

fn minutes(count: u64) -> Option<Keep> {
    Some(Keep::Age(Duration::from_secs(60 * count)))
}

fn window(folder: &Path, from: &str, to: &str) -> Result<Profile, Error> {
    let [from, to] = [from, to].map(|text| text.parse().ok());
    let opened = open_within(&[folder.to_owned()], Period { from, to })?;
    match (opened.saved, opened.failures.into_iter().next()) {
        (Saved::Profile(profile), None) => Ok(*profile),
        (_, failure) => Err(failure.unwrap()),
    }
}

fn codes(profile: &Profile) -> Vec<&str> {
    profile.warnings.iter().map(|warning| &*warning.code).collect()
}

#[test]
fn only_what_a_recording_made_and_left_goes() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = &scratch.path().join("log");
    let (_, ended) = record(folder, None, 0..5);
    let (_going_on, theirs) = record(folder, None, 0..1);
    let (copy, target) = (folder.join("incident.tare"), scratch.path().join("moved.tare"));
    fs::copy(&ended[0], &copy).unwrap();
    fs::rename(&ended[1], &target).unwrap();
    symlink(&target, &ended[1]).unwrap();
    fs::write(&ended[2], saved::encode(&minute(2.0, ""))).unwrap();
    fs::copy(&ended[0], &ended[3]).unwrap();

    let (_, own) = record(folder, minutes(2), 10..14);
    assert_eq!(exist(&own), [false, false, true, true]);
    assert_eq!(exist(&ended), [false, true, true, true, false]);
    assert_eq!(exist(&[copy, target, theirs[0].clone()]), [true; 3]);
    assert_eq!(own[3].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_size_is_never_exceeded_but_by_the_newest_file() {
    let scratch = tempfile::tempdir().unwrap();
    let each = record(scratch.path(), None, 0..1).1[0].metadata().unwrap().len();
    let files = record(scratch.path(), Some(Keep::Bytes(each * 7 / 2)), 1..6).1;
    assert_eq!(
        (exist(&files), files_in(scratch.path()).unwrap().len()),
        (vec![false, false, true, true, true], 3)
    );
    let files = record(scratch.path(), Some(Keep::Bytes(1)), 6..8).1;
    assert_eq!(files_in(scratch.path()).unwrap(), files[1..]);
}

#[test]
fn a_clock_that_steps_costs_no_file_and_no_time() {
    let scratch = tempfile::tempdir().unwrap();
    let files = record(&scratch.path().join("on"), minutes(5), [0, 1, 100_000, 100_001]).1;
    assert_eq!(exist(&files), [true; 4]);
    record(&scratch.path().join("back"), minutes(5), [0, 1, 0, 1]);
    let all = window(&scratch.path().join("back"), "", "").unwrap();
    assert_eq!((all.wall_s, all.cpu_s, codes(&all)), (Some(240.0), Some(240.0), vec!["clock_stepped"]));
}

#[test]
fn a_folder_that_is_removed_is_made_again() {
    let scratch = tempfile::tempdir().unwrap();
    let (mut archive, _) = record(&scratch.path().join("log"), minutes(1), 0..1);
    fs::remove_dir_all(archive.path()).unwrap();
    assert!(add(&mut archive, 1, 1.0).exists());
}

#[test]
fn a_window_opens_only_its_files_and_leaves_gaps_out() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let files = [record(folder, None, 0..3).1, record(folder, None, 5..8).1].concat();
    fs::copy(&files[2], folder.join("copy.tare")).unwrap();
    fs::write(folder.join("mine.tare"), saved::encode(&minute(2.0, ""))).unwrap();
    fs::write(&files[0], "damaged").unwrap();
    // As when `--keep` removes it between the listing and the reading.
    fs::remove_file(&files[5]).unwrap();
    symlink("gone", &files[5]).unwrap();

    for (from, to) in [("2027-01-01T14:01:30Z", "2027-01-01T15:06:15+01:00"), ("90", "-105")] {
        let part = window(folder, from, to).unwrap();
        assert_eq!((part.wall_s, part.cpu_s, part.missing_s()), (Some(165.0), Some(165.0), 120.0));
        assert_eq!(part.unix_s(), Some(START_S + 90.0..START_S + 375.0));
        assert_eq!((part.processes.len(), part.tracks.len(), codes(&part)), (1, 1, vec![]));
    }
    assert_eq!(window(folder, "300", "").unwrap().wall_s, Some(120.0));
    assert!(matches!(window(folder, "", ""), Err(Error::Decode(..))));
    let error = window(folder, "200", "250").unwrap_err().to_string();
    assert!(error.contains("nothing was recorded") && error.contains(", and 2027-01-0"), "{error}");
}

#[test]
fn what_would_mislead_in_a_join_is_said() {
    let scratch = tempfile::tempdir().unwrap();
    let (mut archive, _) = record(scratch.path(), None, 0..1);
    archive.add(&Packed::new(archive.recording, 1, minute(1.0, "rest()"))).unwrap();
    let all = window(scratch.path(), "", "").unwrap();
    assert_eq!(codes(&all), ["source_changed"]);
    assert!(all.sites.iter().all(|site| site.expression.is_none()) && all.sources["/app.py"].is_empty());
    assert_eq!(window(scratch.path(), "60", "").unwrap().sources["/app.py"][&1], "rest()");

    record(scratch.path(), None, 0..1);
    let twice = window(scratch.path(), "", "60").unwrap();
    assert_eq!((twice.wall_s, codes(&twice)), (Some(60.0), vec!["recordings_overlap"]));
}
