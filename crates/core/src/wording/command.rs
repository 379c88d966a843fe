//! Commands as a shell would take them.

use crate::secrets::MASK;

/// Nothing for no words.
pub fn command_line(words: &[String]) -> Option<String> {
    let quoted = |word: &String| {
        let is_plain = !word.is_empty()
            && word.replace(MASK, "").chars().all(|c| c.is_alphanumeric() || "_-+=:,./@%".contains(c));
        if is_plain { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    (!words.is_empty()).then(|| words.iter().map(quoted).collect::<Vec<_>>().join(" "))
}

/// The same, without the folders of absolute paths.
pub fn without_folders(words: &[String]) -> Option<String> {
    let name = |word: &String| match word.rsplit_once('/') {
        Some((_, name)) if word.starts_with('/') && !name.is_empty() => name.to_owned(),
        _ => word.clone(),
    };
    command_line(&words.iter().map(name).collect::<Vec<_>>())
}
