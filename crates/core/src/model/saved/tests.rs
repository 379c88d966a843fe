use super::*;
use crate::model::{Function, Site, Stack};

fn small() -> Profile {
    Profile {
        wall_s: Some(0.1 + 0.2),
        functions: vec![Function { name: "größe".into(), ..Function::default() }],
        sites: vec![Site::default()],
        stacks: vec![Stack(None, 0), Stack(Some(0), 0)],
        ..Profile::default()
    }
}

fn refusal(bytes: &[u8]) -> Error {
    decode(bytes).unwrap_err()
}

fn packed(json: &str) -> Vec<u8> {
    gzip::pack(json.as_bytes(), Compression::best())
}

#[test]
fn a_profile_comes_back_as_it_was() {
    let bytes = encode(&small());
    assert_eq!(kind(&bytes[..]), Ok(Kind::Profile));
    assert!(matches!(decode(&bytes), Ok(Saved::Profile(profile)) if *profile == small()));
}

#[test]
fn every_cut_is_named() {
    let bytes = encode(&small());
    assert_eq!(refusal(&[]), Error::Empty);
    for length in 1..bytes.len() {
        assert_eq!(refusal(&bytes[..length]), Error::Cut, "at {length}");
    }
}

#[test]
fn foreign_and_newer_files_are_told_apart() {
    assert_eq!(refusal(b"main;work 3\n"), Error::Foreign);
    assert_eq!(refusal(&packed(r#"{"version": 1}"#)), Error::Foreign);
    assert_eq!(refusal(&packed(r#"{"format": "tare", "version": 4, "kind": "new"}"#)), Error::Newer(4));
}

#[test]
fn a_bomb_is_refused_but_a_repetitive_profile_is_not() {
    let padding = " ".repeat(gzip::FREE_BYTES as usize);
    let bomb = format!(r#"{{"format": "tare", "version": 1, "kind": "profile", "data": {padding}{{}}}}"#);
    assert_eq!(refusal(&packed(&bomb)), Error::Bomb);
    assert!(decode(&encode(&Profile { command: vec![padding], ..small() })).is_ok());
}

#[test]
fn impossible_rows_are_refused() {
    let faults = [
        Profile { stacks: vec![Stack(Some(0), 0)], ..small() },
        Profile { functions: vec![], ..small() },
        Profile { wall_s: Some(-1.0), ..small() },
        Profile { lost_samples: Some(u64::MAX), ..small() },
    ];
    for profile in faults {
        assert!(matches!(refusal(&encode(&profile)), Error::Damaged(_)), "{profile:?}");
    }
}
