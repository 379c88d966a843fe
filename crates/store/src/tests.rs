mod continuous;

use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use tare_core::model::{Process, Profile};

use super::*;

#[test]
fn a_folder_gets_unique_files_and_lists_the_newest_first() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("a/ranks/");
    let saved = [5, 9, 1].map(|age| {
        let destination = Destination::resolve(Some(&folder), Kind::Profile).unwrap();
        destination.save(&Profile::default()).unwrap();
        let file = File::open(destination.path()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        destination.path().to_owned()
    });
    assert_eq!(newest(&folder).unwrap(), [2, 0, 1].map(|i| saved[i].clone()));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    assert_eq!(kind(&saved[0]).unwrap(), Kind::Profile);
    assert!(matches!(load(&saved[0]), Ok(Saved::Profile(_))));
}

#[test]
fn a_missing_folder_is_found_before_any_work() {
    let scratch = tempfile::tempdir().unwrap();
    let error = Destination::file(&scratch.path().join("no/out.tare")).unwrap_err().to_string();
    assert!(error.ends_with("no/out.tare: No such file or directory; choose another place"), "{error}");
}

#[test]
fn a_link_and_the_mode_of_its_target_survive() {
    let scratch = tempfile::tempdir().unwrap();
    let (link, target) = (scratch.path().join("link"), scratch.path().join("target"));
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("target", &link).unwrap();
    Destination::file(&link).unwrap().write(b"new").unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read(&target).unwrap(), b"new");
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_pipe_is_written_to_and_not_replaced() {
    let scratch = tempfile::tempdir().unwrap();
    let pipe = scratch.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, 0o600.into()).unwrap();
    let destination = Destination::file(&pipe).unwrap();
    assert!(destination.is_stream());
    std::thread::scope(|scope| {
        scope.spawn(|| destination.write(b"bytes").unwrap());
        assert_eq!(read(&pipe).unwrap(), b"bytes");
    });
    assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
}

#[test]
fn an_oversized_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_BYTES + 1).unwrap();
    assert!(matches!(read(file.path()), Err(Error::Decode(_, saved::Error::TooLarge))));
}

#[test]
fn many_files_are_merged_in_order_past_those_that_are_damaged() {
    let scratch = tempfile::tempdir().unwrap();
    let is_whole = |rank: &u32| rank % 7 != 3;
    for rank in 0..40 {
        let processes = vec![Process { rank: Some(rank), ..Process::default() }];
        let mut bytes = saved::encode(&Profile { processes, ..Profile::default() });
        bytes.truncate(if is_whole(&rank) { usize::MAX } else { 30 });
        fs::write(scratch.path().join(format!("{rank:02}.tare")), bytes).unwrap();
    }
    let Opened { saved: Saved::Profile(merged), failures, .. } = open(&[scratch.path().into()]).unwrap()
    else {
        panic!("not a profile");
    };
    assert!(merged.processes.iter().map(|process| process.rank.unwrap()).eq((0..40).filter(is_whole)));
    assert_eq!(failures.len(), 6);
}
