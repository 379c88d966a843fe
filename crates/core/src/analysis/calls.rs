//! A source line, and the function that a stack goes on to from it.

use super::Origin;
use super::billing::is_wrapper;
use crate::model::{Function, FunctionId, Language, Profile, SiteId};

/// Sites with the same key are on one source line. Without a line, it is one function.
pub type Key<'a> = Result<(&'a str, u32), FunctionId>;

pub fn key(profile: &Profile, site: SiteId) -> Key<'_> {
    let row = &profile.sites[site as usize];
    profile.function_of(site).file.as_deref().zip(row.line).ok_or(row.function)
}

#[derive(Clone, Copy)]
pub struct Call {
    pub site: SiteId,
    pub callee: Option<FunctionId>,
    pub is_open: bool,
    /// The last frame was the callee, and a built-in.
    is_in_built_in: bool,
}

impl Call {
    pub fn at(site: SiteId) -> Self {
        Self { site, callee: None, is_open: true, is_in_built_in: false }
    }

    /// A decorator's inner function gives way to the one that it calls, and a built-in such as `list` to the Python
    /// code that it drives.
    pub fn then(self, id: FunctionId, function: &Function) -> Self {
        let is_driven = self.is_in_built_in && function.language == Language::Python;
        match (self.is_open, function.origin()) {
            (true, Origin::Marker) => Self { is_open: false, ..self },
            (true, _) if is_wrapper(function) => Self { callee: self.callee.or(Some(id)), ..self },
            (true, _) => {
                Self { callee: Some(id), is_open: false, is_in_built_in: function.is_built_in(), ..self }
            }
            (false, _) if is_driven => Self::at(self.site).then(id, function),
            (false, _) => Self { is_in_built_in: false, ..self },
        }
    }
}
