//! When two outputs agree, and how a difference is told.

use tare_core::secrets::{MASK, is_secret_name, mask};

/// Two numbers are close if `|a − b| ≤ absolute + relative × |a|`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    pub(super) fn is_exact(self) -> bool {
        self == Self::default()
    }

    pub(super) fn admits(self, a: f64, b: f64) -> bool {
        let is_near = a.is_finite() && (a - b).abs() <= self.absolute + self.relative * a.abs();
        !self.is_exact() && (is_near || a == b)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Agreement {
    Identical,
    Close,
    /// Where, and what each side has there.
    Differs(String),
}

impl Agreement {
    pub fn difference(self) -> Option<String> {
        if let Self::Differs(difference) = self { Some(difference) } else { None }
    }
}

/// What is being compared, and how.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub name: &'a str,
    pub sides: [&'a str; 2],
    pub tolerance: Tolerance,
}

impl Subject<'_> {
    /// `place` follows the name, as in `[3]` or `, line 2`.
    pub(super) fn differs(&self, place: &str, values: [String; 2]) -> Agreement {
        let [a, b] = if is_secret_name(self.name) { [MASK; 2].map(String::from) } else { values };
        let [first, second] = self.sides;
        let hint = if a == b && a.contains(MASK) { ", which differ in the secret" } else { "" };
        Agreement::Differs(format!(
            "at {}{place}, {first} has {a} and {second} has {b}{hint}",
            shortened(self.name)
        ))
    }
}

pub(super) fn shortened(text: &str) -> String {
    tare_core::wording::shorten_middle(&mask(text), 120)
}
