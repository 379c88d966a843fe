//! Fitting a list of names into a number of columns, so that those which differ still do.

use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;

use super::shorten;

/// Each as `usual` shortens it. Those that would then be equal keep the parts in which they differ instead.
pub fn shorten_apart(
    names: &[impl AsRef<str>],
    width: usize,
    usual: fn(&str, usize) -> String,
) -> Vec<String> {
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    let mut short: Vec<_> = names.iter().map(|name| usual(name, width)).collect();
    let confused = confused(&names, &short);
    if confused.is_empty() {
        return short;
    }
    let letters: Vec<Vec<char>> = confused.iter().map(|&at| names[at].chars().collect()).collect();
    for ((at, name), forks) in confused.into_iter().zip(&letters).zip(forks(&letters)) {
        short[at] = around(name, &forks, width);
    }
    // Such as long numbers that differ in their count of zeros. They get their place in the list.
    for at in self::confused(&names, &short) {
        let number = format!(" #{}", at + 1);
        short[at] = shorten(names[at], width.saturating_sub(number.len())) + &number;
    }
    short
}

/// The names that were shortened to the same text as a different one.
fn confused(names: &[&str], short: &[String]) -> Vec<usize> {
    let mut only: FxHashMap<&str, Option<&str>> = FxHashMap::default();
    for (&name, short) in names.iter().zip(short) {
        let only = only.entry(short).or_insert(Some(name));
        *only = only.filter(|&other| other == name);
    }
    (0..names.len()).filter(|&at| only[&*short[at]].is_none() && short[at] != names[at]).collect()
}

/// For each name, the places at which it parts from those that began like it.
fn forks(names: &[Vec<char>]) -> Vec<Vec<usize>> {
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|&name| &names[name]);
    let (mut forks, mut groups) = (vec![Vec::new(); names.len()], vec![&order[..]]);
    while let Some(group) = groups.pop() {
        let (first, last) = (&names[group[0]], &names[group[group.len() - 1]]);
        if first != last {
            let at = first.iter().zip(last).take_while(|(one, other)| one == other).count();
            group.iter().for_each(|&name| forks[name].push(at));
            groups.extend(group.chunk_by(|&one, &next| names[one].get(at) == names[next].get(at)));
        }
    }
    forks
}

/// The letters nearest to the forks. Those of a fork's own word come first.
fn around(name: &[char], forks: &[usize], width: usize) -> String {
    let distance = |at: usize, fork: usize| {
        let between = &name[at.min(fork)..at.max(fork)];
        (between.iter().filter(|c| !c.is_alphanumeric()).count(), between.len())
    };
    // More than this could not be kept.
    let near = |&fork: &usize| {
        (fork.saturating_sub(width)..name.len().min(fork + width)).map(move |at| (distance(at, fork), at))
    };
    let mut nearest: Vec<_> = forks.iter().flat_map(near).collect();
    nearest.sort_unstable();
    let (mut kept, mut text) = (std::collections::BTreeSet::new(), "…".to_owned());
    for (_, at) in nearest {
        kept.insert(at);
        let after_gap =
            |&at: &usize| (at > 0 && !kept.contains(&(at - 1))).then_some('…').into_iter().chain([name[at]]);
        let end = (!kept.contains(&(name.len() - 1))).then_some('…');
        let longer: String = kept.iter().flat_map(after_gap).chain(end).collect();
        if longer.width() > width {
            break;
        }
        text = longer;
    }
    text
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn what_differs_is_kept() {
        let names = [
            "data/2024/january/events.json",
            "data/2024/february/events.json",
            "short",
            "something else entirely",
        ];
        assert_eq!(shorten_apart(&names, 10, shorten), ["…january/…", "…february…", "short", "something…"]);
    }

    #[test]
    fn different_names_never_become_equal_or_too_wide() {
        let pairs = (0..12)
            .map(|at| format!("first = {0}{1}{0}, second = {0}{2}{0}", "日本".repeat(9), at / 4, at % 4));
        let zeros = (20..26).map(|zeros| format!("1{}", "0".repeat(zeros)));
        let names: Vec<_> = pairs.chain(zeros).collect();
        for width in 6..60 {
            let short = shorten_apart(&names, width, shorten);
            assert_eq!(BTreeSet::from_iter(&short).len(), names.len(), "{short:?}");
            assert!(short.iter().all(|name| name.width() <= width), "{short:?}");
        }
    }
}
