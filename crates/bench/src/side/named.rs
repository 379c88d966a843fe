//! A side in a comparison, under its name.

use tare_core::analysis::comparison::label;
use tare_core::model::comparison::{Kind, Variant};

use super::Side;
use crate::error::Result;

/// A side and what it is called.
pub struct NamedSide<'a> {
    pub(crate) inner: Box<dyn Side + 'a>,
    pub(crate) variant: Variant,
    /// What messages call it: `A`, or in a benchmark its name.
    pub(crate) label: String,
}

impl<'a> NamedSide<'a> {
    pub fn new(kind: Kind, index: usize, variant: Variant, inner: Box<dyn Side + 'a>) -> Self {
        let label = if kind == Kind::Bench { format!("`{}`", variant.name) } else { label(kind, index) };
        Self { inner, variant, label }
    }

    /// Does something with the side, and puts its name to a failure.
    pub(crate) fn act<T>(&mut self, action: impl FnOnce(&mut dyn Side) -> Result<T>) -> Result<T> {
        action(self.inner.as_mut()).map_err(|error| error.of(&self.title()).or_no_room())
    }

    /// Its label with its name.
    pub(crate) fn title(&self) -> String {
        match self.label.contains('`') {
            true => self.label.clone(),
            false => format!("{} (`{}`)", self.label, self.variant.name),
        }
    }
}
