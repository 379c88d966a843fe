use proptest::prelude::*;

use super::*;

fn judged(outputs: [&[u8]; 2], tolerance: Tolerance, noise: &mut Noise, is_own: bool) -> Agreement {
    let folder = tempfile::tempdir().unwrap();
    let paths = [("a", outputs[0]), ("b", outputs[1])].map(|(name, bytes)| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    });
    let mut agreement = Agreement::default();
    let judge = &mut Judge { sides: ["A", "B"], tolerance, noise, is_own, agreement: &mut agreement };
    compare_files([&paths[0], &paths[1]], "stdout", judge).unwrap();
    agreement
}

fn files(a: &[u8], b: &[u8], relative: f64) -> Agreement {
    judged([a, b], Tolerance { relative, absolute: 0.0 }, &mut Noise::default(), false)
}

#[test]
fn noise_excuses_only_its_own_place_and_size() {
    let (first, mut noise) = (b"id 4f2a\nsum 100 in 1.50 s\nok yes\n", Noise::default());
    judged([first, b"id c01d\nsum 100 in 1.52 s\nok yes\n"], Tolerance::default(), &mut noise, true);
    for (other, line) in [
        ("id 77\nsum 100 in 1.41 s\nok yes\n", None),
        ("id 77\nsum 100.01 in 1.50 s\nok yes\n", Some("line 2")),
        ("id 77\nsum 100 in 9.50 s\nok yes\n", Some("line 2")),
        ("id 77\nsum 100 in 1.51 s\nok no\n", Some("line 3")),
        ("id 77\nsum 100 in 1.51 s\n", Some("line 3")),
    ] {
        let found =
            judged([first, other.as_bytes()], Tolerance::default(), &mut noise, false).first_difference;
        assert_eq!(found.as_deref().and_then(|found| found.split(", ").nth(1)), line, "{other}");
    }
}

#[test]
fn lines_that_come_in_any_order_are_noise_and_hide_no_result() {
    let text = |names: &str, total: u32| {
        names.chars().map(|name| format!("done {name}\n")).collect::<String>() + &format!("total {total}\n")
    };
    let (first, mut noise) = (text("abcdef", 6), Noise::default());
    let mut differs = |other: String, is_own| {
        judged([first.as_bytes(), other.as_bytes()], Tolerance::default(), &mut noise, is_own)
            .first_difference
    };
    differs(text("badcef", 6), true);
    assert_eq!(differs(text("abcdfe", 6), false), None);
    assert!(differs(text("abcdfe", 7), false).unwrap().contains("line 7"));
}

#[test]
fn a_refusal_gives_the_largest_difference() {
    let said = |a: &str, b: &str| files(a.as_bytes(), b.as_bytes(), 0.0).explanation().unwrap();
    assert!(
        said("1\n200\n", "1.1\n203\n")
            .ends_with("is 3, at stdout, line 2; --atol 3.1 or --rtol 0.11 would pass.")
    );
    assert!(said("0", "2.55e-9").ends_with("; --atol 2.6e-9 would pass."));
    assert!(said("1\nyes", "1.1\nno").ends_with("No tolerance would pass."));
}

#[test]
fn a_difference_is_shown_with_its_line() {
    let shown = |a: &str, b: &str| files(a.as_bytes(), b.as_bytes(), 0.0).first_difference.unwrap();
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
    let close = agreement("x=[1, -2.5e3] 0.3s\n", "x=[1.0000001, -2500.0001] 0.30000001s\n");
    assert!(close.is_close && close.first_difference.is_none());
    for (a, b) in
        [("1.0", "1.01"), ("id12345678", "id12345679"), ("1 2", "1 2 3"), ("inf", "1e308"), ("1", "-1")]
    {
        assert!(agreement(a, b).first_difference.is_some(), "{a} {b}");
    }
}

#[test]
fn a_record_with_a_negative_length_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a", "b"].map(|name| {
        std::fs::write(folder.path().join(name), format!("result\ttext\t-3\n{name}")).unwrap();
        folder.path().join(name)
    });
    let (noise, agreement) = (&mut Noise::default(), &mut Agreement::default());
    let judge =
        &mut Judge { sides: ["A", "B"], tolerance: Tolerance::default(), noise, is_own: false, agreement };
    let error = compare_values([&paths[0], &paths[1]], judge).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn only_equal_bytes_are_identical(a in "[0-9.e\n\0é-]{0,12}", b in "[0-9.e\n\0é-]{0,3}", tolerant: bool) {
        let relative = if tolerant { 1e-3 } else { 0.0 };
        let longer = a.clone() + &b;
        prop_assert_eq!(files(a.as_bytes(), longer.as_bytes(), relative) == Agreement::default(), b.is_empty());
    }

    #[test]
    fn random_names_are_noise_and_hide_no_other_line(names in prop::array::uniform8("[0-9a-f]{8}-[0-9a-f]{4}")) {
        let [first, others @ .., last] = names.map(|name| format!("{name} began\nanswer 42\n"));
        let mut noise = Noise::default();
        let mut judge = |other: &str, is_own| judged([first.as_bytes(), other.as_bytes()], Tolerance::default(), &mut noise, is_own);
        others.iter().for_each(|other| _ = judge(other, true));
        prop_assert_eq!(judge(&last, false).first_difference, None);
        prop_assert!(judge(&last.replace("answer 42", "answer 43"), false).first_difference.is_some());
    }

    #[test]
    fn each_tolerance_that_is_named_passes_and_a_tenth_less_does_not(
        pairs in prop::collection::vec((-1e3..1e3f64, -9.0..3.0f64), 1..9),
    ) {
        let a: String = pairs.iter().map(|(number, _)| format!("{number}\n")).collect();
        let b: String = pairs.iter().map(|(number, power)| format!("{}\n", number + 10f64.powf(*power))).collect();
        let refusal = |tolerance| judged([a.as_bytes(), b.as_bytes()], tolerance, &mut Noise::default(), false).explanation();
        let said = refusal(Tolerance::default()).unwrap();
        let named = |option| said.split(' ').skip_while(|&word| word != option).nth(1).unwrap().parse::<f64>().unwrap();
        for (factor, passes) in [(1.0, true), (0.9, false)] {
            prop_assert_eq!(refusal(Tolerance { relative: factor * named("--rtol"), absolute: 0.0 }).is_none(), passes);
            prop_assert_eq!(refusal(Tolerance { relative: 0.0, absolute: factor * named("--atol") }).is_none(), passes);
        }
    }
}
