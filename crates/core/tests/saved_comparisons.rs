//! Comparisons and checks in files of earlier and of later versions.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tare_core::model::saved::{self, Error};
use tare_core::report::{Format, Style};

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../tests/report/samples/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn packed(json: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(json.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn report(file: &[u8], format: Format) -> Vec<u8> {
    format.render(&saved::decode(file).unwrap(), Style::default()).unwrap()
}

fn parsed(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

/// The reports beside the samples were made while files had version 2.
#[test]
fn old_files_give_the_reports_that_they_gave_and_can_be_saved_again() {
    let unknown_commits = json!({"base_commit": null, "head_commit": null, "uncommitted_changes": null});
    for (name, added) in [("comparisons-v1", json!({})), ("check-v2", unknown_commits)] {
        let old = packed(&sample(&format!("{name}.json")));
        let mut expected = parsed(sample(&format!("{name}-report.json")).as_bytes());
        expected.as_object_mut().unwrap().extend(added.as_object().unwrap().clone());
        for file in [report(&old, Format::Tare), old] {
            assert_eq!(parsed(&report(&file, Format::Json)), expected);
            let text = String::from_utf8(report(&file, Format::Text)).unwrap();
            assert_eq!(text, sample(&format!("{name}-report.txt")));
        }
    }
}

#[test]
fn version_3_adds_a_checks_commits() {
    let mut expected = parsed(sample("check-v2-report.json").as_bytes());
    expected["base_commit"] = json!("1a2b3c4d5e6f708192a3b4c5d6e7f8091a2b3c4d");
    expected["head_commit"] = json!("9f8e7d6c5b4a39281706f5e4d3c2b1a098765432");
    expected["uncommitted_changes"] = json!(true);
    assert_eq!(parsed(&report(&packed(&sample("check-v3.json")), Format::Json)), expected);
}

#[test]
fn a_file_names_only_the_metrics_that_were_measured() {
    let mut json = Vec::new();
    GzDecoder::new(&*report(&packed(&sample("check-v2.json")), Format::Tare)).read_to_end(&mut json).unwrap();
    let variant = &parsed(&json)["data"]["check"]["benchmarks"][0]["comparison"]["variants"][0];
    assert_eq!(variant["resources"], json!({"disk_read_bytes": 0}));
}

#[test]
fn unknown_metrics_are_skipped_and_damaged_ones_refused() {
    let with = |seeks: &str| packed(&sample("comparisons-v1.json").replace(r#""seeks": 3"#, seeks));
    let later = with(r#""joules": [0.5], "seeks": 3, "photons": 7"#);
    assert_eq!(
        parsed(&report(&later, Format::Json)),
        parsed(sample("comparisons-v1-report.json").as_bytes())
    );
    assert!(matches!(saved::decode(&with(r#""seeks": -3"#)), Err(Error::Damaged(_))));
}
