//! The values of a sweep, from `-L` and `-P`.

use anyhow::{Context, Result, ensure};
use tare_bench::limits::MAX_COMBINATIONS;

pub type Parameter = (String, Vec<String>);

/// `lists` holds a name and its values for each `-L`; `scan` is empty, or the name and both ends.
pub fn all(lists: &[String], scan: &[String], step: Option<&str>) -> Result<Vec<Parameter>> {
    let mut parameters: Vec<Parameter> = Vec::new();
    if let [name, first, last] = scan {
        ensure!(!name.is_empty(), "-P needs a name and two numbers, as in -P threads 1 8");
        parameters.push((name.clone(), range(first, last, step)?));
    }
    for [name, values] in lists.as_chunks().0 {
        let is_new = parameters.iter().all(|(other, _)| other != name);
        ensure!(is_new, "-L has {name:?} twice: list all its values in one -L");
        ensure!(!name.is_empty() && !values.is_empty(), "-L needs a name and values, as in -L size 10,1000");
        parameters.push((name.clone(), split(values)));
    }
    Ok(parameters)
}

/// As in hyperfine, a backslash keeps a comma or another backslash.
fn split(list: &str) -> Vec<String> {
    let (mut values, mut value) = (Vec::new(), String::new());
    let mut characters = list.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            ',' => values.push(std::mem::take(&mut value)),
            '\\' => value.push(characters.next_if(|next| matches!(next, ',' | '\\')).unwrap_or(c)),
            _ => value.push(c),
        }
    }
    values.push(value);
    values
}

/// Counts in whole units of the last decimal, so that 0.1 and 0.2 make 0.3.
fn range(first: &str, last: &str, step: Option<&str>) -> Result<Vec<String>> {
    let decimals_of = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let has_fraction = decimals_of(first) + decimals_of(last) > 0;
    ensure!(step.is_some() || !has_fraction, "-P with fractions needs a step: add -D");
    let step = step.unwrap_or("1");
    let decimals = decimals_of(first).max(decimals_of(step));
    let finest = decimals.max(decimals_of(last));
    let units = |text: &str| {
        let digits = text.replacen('.', "", 1) + &"0".repeat(finest - decimals_of(text));
        let number = digits
            .parse::<i64>()
            .ok()
            .filter(|_| finest <= 18 && text.contains(|c: char| c.is_ascii_digit()));
        number
            .map(i128::from)
            .with_context(|| format!("-P and -D take plain numbers of up to 18 digits, not {text:?}"))
    };
    let (start, end, stride) = (units(first)?, units(last)?, units(step)?);
    ensure!(stride > 0, "-D must be above 0");
    ensure!(start <= end, "-P has no values: give the smaller number first");
    let steps = (end - start) / stride;
    ensure!(steps < MAX_COMBINATIONS as i128, "-P asks for over {MAX_COMBINATIONS} comparisons: raise -D");
    let shown = |count: i128| {
        // As in hyperfine, the first keeps its own decimals.
        let decimals = if count == 0 { decimals_of(first) } else { decimals };
        let value = (start + count * stride) / 10i128.pow((finest - decimals) as u32);
        let digits = format!("{:0width$}", value.abs(), width = decimals + 1);
        let (whole, fraction) = digits.split_at(digits.len() - decimals);
        format!(
            "{}{whole}{}{fraction}",
            if value < 0 { "-" } else { "" },
            if decimals > 0 { "." } else { "" }
        )
    };
    Ok((0..=steps).map(shown).collect())
}

#[cfg(test)]
mod tests {
    use super::range;

    #[test]
    fn a_range_is_exact() {
        let values = |first, last, step| range(first, last, step).map(|values| values.join(" ")).ok();
        assert_eq!(values("-1", "1", None).unwrap(), "-1 0 1");
        assert_eq!(values("0.1", "0.35", Some("0.1")).unwrap(), "0.1 0.2 0.3");
        assert_eq!(values("-.5", "0", Some("0.25")).unwrap(), "-0.5 -0.25 0.00");
        for (first, last, step) in
            [("2", "1", "1"), ("1", "2", "0"), ("1", "1e3", "1"), ("", "1", "0.1"), ("0", "10000", "1")]
        {
            assert_eq!(values(first, last, Some(step)), None);
        }
    }
}
