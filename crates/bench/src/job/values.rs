//! The parameters of one comparison in a sweep.

use std::path::PathBuf;

/// One value for each parameter.
#[derive(Clone, Default)]
pub(crate) struct Values<'a>(pub Vec<(&'a str, &'a str)>);

impl Values<'_> {
    /// In one pass, so that a value is never taken for a name.
    pub fn fill(&self, text: &str) -> String {
        let mut parts = text.split('{');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let named = self
                .0
                .iter()
                .find_map(|(name, value)| Some((*value, part.strip_prefix(name)?.strip_prefix('}')?)));
            filled.extend(<[&str; 2]>::from(named.unwrap_or(("{", part))));
        }
        filled
    }

    pub fn paths(&self, texts: &[String]) -> Vec<PathBuf> {
        texts.iter().map(|text| self.fill(text).into()).collect()
    }
}
