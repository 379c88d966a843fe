//! Names the functions and regions that are billed to their callers. What they call keeps its own rows.

use wildmatch::WildMatch;

use crate::model::Profile;

/// Patterns for whole names, in which `*` stands for any text and `?` for any character.
pub struct Globs(Vec<WildMatch>);

impl Globs {
    pub fn new(globs: &[String]) -> Self {
        Self(globs.iter().map(|glob| WildMatch::new(glob)).collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.matches(name))
    }

    pub fn matches_any_in(&self, profile: &Profile) -> bool {
        let functions = profile.functions.iter().map(|function| &function.name);
        functions.chain(profile.regions.iter().map(|region| &region.name)).any(|name| self.matches(name))
    }
}
