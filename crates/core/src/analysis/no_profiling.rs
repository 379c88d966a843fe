//! Bills functions and regions to their callers. What they call keeps its own rows.

use std::borrow::Cow;

use wildmatch::WildMatch;

use super::merge::Tables;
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

/// The profile without what [`Profile::no_profiling`] names. Applying it again changes nothing.
pub fn apply(profile: &Profile) -> Cow<'_, Profile> {
    let globs = Globs::new(&profile.no_profiling);
    if !globs.matches_any_in(profile) {
        return Cow::Borrowed(profile);
    }
    let mut tables = Tables::default();
    tables.add(profile, |name| globs.matches(name));
    let Profile { functions, sites, stacks, samples, usage, regions, .. } = tables.builder.finish();
    Cow::Owned(Profile { functions, sites, stacks, samples, usage, regions, ..profile.clone() })
}
