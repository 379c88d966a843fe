//! The numbers that `tare scale` takes.

use anyhow::{Result, anyhow, ensure};
use tare_core::model::scale::{VALUE_COUNTS, VALUES};

pub fn number(text: &str) -> Result<f64, &'static str> {
    match text.trim().replace('_', "").parse::<f64>() {
        Ok(value) if VALUES.contains(&value) => Ok(value),
        Ok(..=0.0) => Err("give a size above 0, with no commas inside it"),
        Ok(value) if value.is_finite() => Err("give a size from 1e-9 to 1e18"),
        _ => Err("give a number, such as 2000, 1_000_000 or 1e6"),
    }
}

/// Rising and each once, with the text for the command. Few programs read `1e6` as a size, so that is written out.
pub fn all(texts: &[String]) -> Result<Vec<(f64, String)>> {
    let parse = |text: &String| {
        let value = number(text).map_err(|remedy| anyhow!("-L has the value {text:?}: {remedy}"))?;
        Ok((value, if text.contains(['e', 'E', '_']) { value.to_string() } else { text.trim().to_owned() }))
    };
    let mut values = texts.iter().map(parse).collect::<Result<Vec<_>>>()?;
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    values.dedup_by_key(|value| value.0);
    let (count, most) = (values.len(), *VALUE_COUNTS.end());
    ensure!(
        count >= *VALUE_COUNTS.start(),
        "an exponent takes three different values, and -L has {count}: give more, as in -L n 1000,2000,4000,8000"
    );
    ensure!(count <= most, "-L has {count} values: give at most {most}");
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::all;

    fn texts(list: &str) -> Option<String> {
        let values = all(&list.split(',').map(str::to_owned).collect::<Vec<_>>()).ok()?;
        Some(values.into_iter().map(|value| value.1).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn values_are_sorted_and_written_out() {
        assert_eq!(texts("1e6, 1_000,0.50,1000,007,2.5E3").unwrap(), "0.50 007 1000 2500 1000000");
        for list in
            ["1,2", "1,2,2.0", "0,1,2", "-1,1,2", "1,2,3,", "1,2,10k", "1,2,nan", "1,2,inf", "1,2,1e30"]
        {
            assert_eq!(texts(list), None, "{list}");
        }
    }
}
