use proptest::prelude::*;

use super::*;

fn files(a: &[u8], b: &[u8], relative: f64) -> Agreement {
    let folder = tempfile::tempdir().unwrap();
    let paths = [("a", a), ("b", b)].map(|(name, bytes)| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    });
    compare_files([&paths[0], &paths[1]], "stdout", ["A", "B"], Tolerance { relative, absolute: 0.0 })
        .unwrap()
}

#[test]
fn a_difference_is_shown_with_its_line() {
    let shown = |a: &str, b: &str| files(a.as_bytes(), b.as_bytes(), 0.0).difference().unwrap();
    assert_eq!(
        shown("x\none 1\ny\n", "x\none 2\ny\n"),
        r#"at stdout, line 2, A has "one 1" and B has "one 2""#
    );
    assert_eq!(shown("x\n", "x\ny\n"), r#"at stdout, line 2, A has nothing and B has "y""#);
    assert_eq!(shown("x\n", "x"), r#"at stdout, line 1, A has "x\n" and B has "x""#);
    assert_eq!(shown("\0\x01", "\0\x02"), "at stdout, byte 1, A has 0x01 and B has 0x02");
    assert!(shown("token=abc", "token=abd").ends_with(r#""token=***", which differ in the secret"#));
    let long = "line\n".repeat(50_000);
    assert!(shown(&(long.clone() + "a"), &(long + "b")).contains("line 50001,"));
}

#[test]
fn tolerance_applies_to_numbers_and_not_to_names() {
    let agreement = |a: &str, b: &str| files(a.as_bytes(), b.as_bytes(), 1e-6);
    assert_eq!(
        agreement("x=[1, -2.5e3] 0.3s\n", "x=[1.0000001, -2500.0001] 0.30000001s\n"),
        Agreement::Close
    );
    for (a, b) in
        [("1.0", "1.01"), ("id12345678", "id12345679"), ("1 2", "1 2 3"), ("inf", "1e308"), ("1", "-1")]
    {
        assert!(agreement(a, b).difference().is_some(), "{a} {b}");
    }
}

#[test]
fn a_record_with_a_negative_length_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a", "b"].map(|name| {
        std::fs::write(folder.path().join(name), format!("result\ttext\t-3\n{name}")).unwrap();
        folder.path().join(name)
    });
    let error = compare_values([&paths[0], &paths[1]], ["A", "B"], Tolerance::default()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn only_equal_bytes_are_identical(a in "[0-9.e\n\0é-]{0,12}", b in "[0-9.e\n\0é-]{0,3}", tolerant: bool) {
        let relative = if tolerant { 1e-3 } else { 0.0 };
        let longer = a.clone() + &b;
        prop_assert_eq!(files(a.as_bytes(), longer.as_bytes(), relative) == Agreement::Identical, b.is_empty());
    }
}
