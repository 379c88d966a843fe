//! What a report is about: a whole profile, or a part of it.

use std::borrow::Cow;

use super::billing;
use super::prepare::without_rare_calls;
use super::select::{Error, Selection, select};
use crate::model::Profile;

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub whole: &'a Profile,
    /// They apply one after another.
    pub selections: &'a [Selection],
}

impl<'a> Part<'a> {
    pub fn all_of(whole: &'a Profile) -> Self {
        Self { whole, selections: &[] }
    }

    /// The whole run says whose code a function is, and for which line a pool worked. So a part has the figures that
    /// the page of the whole run sums for it, and parts add up.
    pub fn billed(self) -> Result<Profile, Error> {
        let part = self.selections.iter().try_fold(billing::with_rare_calls(self.whole), select)?;
        Ok(without_rare_calls(&part))
    }

    /// With the stacks as they were recorded, for saving and for exports. Its waits are idle where those of the whole
    /// are, and a label keeps the work that pools did for it.
    pub fn recorded(self) -> Result<Cow<'a, Profile>, Error> {
        let mut selections = self.selections.iter().filter(|&selection| *selection != Selection::default());
        selections.try_fold(Cow::Borrowed(self.whole), |profile, selection| {
            let mut profile = profile.into_owned();
            billing::judge_waits(&mut profile);
            if !selection.labels.is_empty() {
                profile = billing::with_pools_labelled(profile);
            }
            select(profile, selection).map(Cow::Owned)
        })
    }
}
