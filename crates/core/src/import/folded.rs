//! Folded stacks: one stack to a line, root first, as `main;load;parse 12`.

use rustc_hash::FxHashMap;

use super::frames::{self, Owner, Tables};
use super::{Fault, damaged};
use crate::model::{Activity, Cost, GARBAGE_COLLECTION, Language, Metric, Note, Profile, SiteId, TRUNCATED};

const MAX_DECIMALS: usize = 9;

pub fn recognises(text: &str) -> bool {
    let first: Vec<_> = lines(text).take(5).map(|(_, line)| line).collect();
    let is_stack = |line: &str| split(line).is_some_and(|(stack, _)| !stack.is_empty());
    let is_deep = |line: &&str| line.contains(';') && is_stack(line);
    // A first line too long to have been seen whole gives itself away by its many separators.
    let is_huge = |line: &str| line.len() > 1 << 20 && line.matches(';').count() > 1000;
    let is_json = first.first().is_some_and(|line| line.starts_with("{\""));
    !is_json
        && !text.contains('\0')
        && (first.first().is_some_and(|l| is_stack(l) || is_huge(l)) || first.iter().any(is_deep))
}

pub fn read(text: &str) -> Result<Profile, Fault> {
    let decimals = lines(text).filter_map(|(_, line)| split(line)).map(|(_, count)| count.fraction.len());
    let decimals = decimals.max().unwrap_or(0).min(MAX_DECIMALS);
    let (mut stacks, mut total) = (Stacks::default(), 0u64);
    for (number, line) in lines(text) {
        let Some((names, count)) = split(line) else {
            return damaged(format!("line {number} does not end in a space and a count of zero or more"));
        };
        let Some(samples) = count.scaled(decimals).filter(|&samples| total.checked_add(samples).is_some())
        else {
            return damaged(format!("the count on line {number} is too large"));
        };
        total += samples;
        stacks.add(Owner::default(), names, Cost::of(Metric::Samples, samples))?;
    }
    let profile = &mut stacks.tables.builder.profile;
    profile.measured.set([Metric::Samples], true);
    if decimals > 0 {
        let message = format!(
            "The file's counts have fractions, so they were multiplied by {}. Shares hold, but sampling \
             margins do not. Export whole sample counts to get margins.",
            10u64.pow(decimals as u32)
        );
        profile.warnings.push(Note::new("counts_scaled", message));
    }
    Ok(stacks.tables.finish())
}

#[derive(Default)]
pub struct Stacks<'a> {
    pub tables: Tables,
    sites: FxHashMap<&'a str, SiteId>,
}

impl<'a> Stacks<'a> {
    pub fn add(&mut self, mut owner: Owner, names: &'a str, cost: Cost) -> Result<(), Fault> {
        let mut stack = None;
        for name in names.split(';').map(str::trim).filter(|name| !name.is_empty()) {
            if stack.is_none() && owner.absorb(name) {
                continue;
            }
            let site = match self.sites.get(name) {
                Some(&site) => site,
                None => {
                    let (function, file, line) = parts(name);
                    let site = self.tables.site(frames::function(function, file, None), line)?;
                    *self.sites.entry(name).or_insert(site)
                }
            };
            stack = Some(self.tables.push(stack, site)?);
        }
        let thread = self.tables.thread(owner)?;
        self.tables.builder.add(Activity { track: thread, stack, labels: None, cost });
        Ok(())
    }
}

/// The numbered lines that are neither blank nor comments.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    // Joining files with `cat` leaves byte order marks in the middle.
    let trimmed = text.split(end).map(|line| line.trim_start_matches('\u{feff}').trim());
    let is_comment = |line: &str| line.starts_with("# ") || (line.starts_with('#') && split(line).is_none());
    (1..).zip(trimmed).filter(move |(_, line)| !line.is_empty() && !is_comment(line))
}

struct Count<'a> {
    whole: &'a str,
    fraction: &'a str,
}

impl Count<'_> {
    fn scaled(&self, decimals: usize) -> Option<u64> {
        let fraction = self.fraction.bytes().chain(std::iter::repeat(b'0')).take(decimals);
        let mut digits = self.whole.bytes().chain(fraction);
        digits.try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add(u64::from(digit - b'0')))
    }
}

/// The stack and the count. py-spy writes a bare count for samples without a stack.
fn split(line: &str) -> Option<(&str, Count<'_>)> {
    let (stack, count) = line.rsplit_once(char::is_whitespace).unwrap_or(("", line));
    let (whole, fraction) = count.split_once('.').unwrap_or((count, ""));
    let valid = !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    valid.then(|| (stack, Count { whole, fraction: fraction.trim_end_matches('0') }))
}

/// The function, file and line of `train (s.py:3)`, `train (s.py)`, `s.py:train:3`, Austin's markers or a bare name.
fn parts(frame: &str) -> (&str, Option<&str>, Option<u32>) {
    fn without_line(place: &str) -> (&str, Option<u32>) {
        let split = place.rsplit_once(':').and_then(|(file, line)| Some((file, Some(line.parse().ok()?))));
        split.unwrap_or((place, None))
    }
    if let Some((name, place)) = bracketed(frame) {
        let (file, line) = without_line(place);
        // `operator() (int, char)` has arguments where the others have a file.
        let is_file = Language::of_file(file) == Language::Python
            || (file.contains(['.', '/']) && !file.contains("..."));
        if line.is_some() || is_file {
            return (name, Some(file), line);
        }
    }
    if let (rest, Some(line)) = without_line(frame)
        && let Some((file, name)) = rest.rsplit_once(':')
        && Language::of_file(file) == Language::Python
    {
        return (name, Some(file), Some(line));
    }
    match frame {
        ":GC:" => (GARBAGE_COLLECTION, None, None),
        ":INVALID:" => (TRUNCATED, None, None),
        _ => (frame, None, None),
    }
}

/// Splits `name (place)`, where the place may hold brackets of its own, as in `Program Files (x86)`.
fn bracketed(frame: &str) -> Option<(&str, &str)> {
    let inner = frame.strip_suffix(')')?;
    let mut depth = 1;
    let (open, _) = inner.rmatch_indices(['(', ')']).find(|&(_, bracket)| {
        depth += if bracket == ")" { 1 } else { -1 };
        depth == 0
    })?;
    Some((inner[..open].strip_suffix(' ')?, &inner[open + 1..]))
}
