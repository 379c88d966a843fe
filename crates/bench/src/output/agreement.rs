//! When two outputs agree, and how a difference is told.

use std::io;

use tare_core::secrets::{MASK, is_secret_name, mask};

use super::noise::{Noise, Part};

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

    fn admits(self, a: f64, b: f64) -> bool {
        let is_near = a.is_finite() && (a - b).abs() <= self.absolute + self.relative * a.abs();
        !self.is_exact() && (is_near || a == b)
    }
}

/// What comparing has found so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Agreement {
    /// Where, and what each side has there.
    pub first_difference: Option<String>,
    /// Some numbers are equal only within the tolerance.
    pub is_close: bool,
    /// Something differs that no tolerance would admit.
    is_unlike: bool,
    largest: f64,
    largest_place: String,
    /// Either part would admit every difference, beside the other part of the tolerance that was given.
    needed: Tolerance,
}

impl Agreement {
    /// The sentences of a refusal.
    pub fn explanation(&self) -> Option<String> {
        let first = format!("First difference: {}.", self.first_difference.as_ref()?);
        let Self { largest, largest_place, needed, .. } = self;
        let options = [("--atol", needed.absolute), ("--rtol", needed.relative)];
        let options = options.iter().filter(|option| option.1.is_finite());
        let options: Vec<_> = options.map(|(name, least)| format!("{name} {}", rounded_up(*least))).collect();
        Some(match () {
            _ if self.is_unlike || options.is_empty() => format!("{first} No tolerance would pass."),
            _ if *largest == 0.0 => {
                format!("{first} Any tolerance would pass, such as --rtol 1e-15.")
            }
            _ => format!(
                "{first} The largest difference is {}, at {largest_place}; {} would pass.",
                two_digits(*largest),
                options.join(" or ")
            ),
        })
    }
}

fn two_digits(number: f64) -> String {
    let rounded: f64 = format!("{number:.1e}").parse().unwrap_or(number);
    if (1e-3..1e6).contains(&rounded) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// With room for the rounding of the test itself.
fn rounded_up(least: f64) -> String {
    let least = (least * (1.0 + 1e-9)).max(1e-300);
    let unit = 10f64.powf(least.log10().floor() - 1.0);
    two_digits((least / unit).ceil() * unit)
}

/// How two outputs are compared, and what was found.
pub(crate) struct Judge<'a> {
    pub sides: [&'a str; 2],
    pub tolerance: Tolerance,
    pub noise: &'a mut Noise,
    /// Both outputs are A's, so their differences add to the noise. Otherwise the noise excuses differences.
    pub is_own: bool,
    pub agreement: &'a mut Agreement,
}

/// The places in one text or array that have to be put into words, which is too slow to do for each.
pub(super) struct Places<P> {
    first: Option<P>,
    largest: Option<P>,
}

impl<P> Default for Places<P> {
    fn default() -> Self {
        Self { first: None, largest: None }
    }
}

impl Judge<'_> {
    /// Whether the rest cannot change what will be said.
    pub(super) fn is_done(&self) -> bool {
        self.agreement.is_unlike && !self.is_own
    }

    /// Whether A has differed from itself there in more than numbers.
    pub(super) fn may_be_anything(&self, part: Part) -> bool {
        !self.is_own && self.noise.excuses(part, f64::INFINITY)
    }

    fn is_excused(&mut self, part: Part, gap: f64) -> bool {
        if self.is_own {
            self.noise.add(part, gap);
        }
        !self.is_own && self.noise.excuses(part, gap)
    }

    /// Takes two numbers that are not written alike.
    pub(super) fn numbers<P: Copy>(
        &mut self,
        part: Part,
        [a, b]: [f64; 2],
        place: P,
        places: &mut Places<P>,
    ) {
        let (gap, given) = (if a == b { 0.0 } else { (a - b).abs() }, self.tolerance);
        if !gap.is_finite() {
            return self.unlike(part, place, places);
        }
        let is_excused = self.is_excused(part, gap);
        if given.admits(a, b) {
            self.agreement.is_close = true;
        } else if !is_excused {
            let Agreement { needed, largest, .. } = self.agreement;
            needed.absolute = needed.absolute.max(gap - given.relative * a.abs());
            needed.relative = needed.relative.max((gap - given.absolute) / a.abs());
            places.first.get_or_insert(place);
            if gap > *largest {
                (*largest, places.largest) = (gap, Some(place));
            }
        }
    }

    /// Takes a difference that is not one of numbers.
    pub(super) fn unlike<P>(&mut self, part: Part, place: P, places: &mut Places<P>) {
        if !self.is_excused(part, f64::INFINITY) {
            self.agreement.is_unlike = true;
            places.first.get_or_insert(place);
        }
    }

    /// `spell` gives what follows the name, as `[3]` or `, line 2`, and each side's value there.
    pub(super) fn tell<P>(
        &mut self,
        name: &str,
        places: Places<P>,
        spell: impl Fn(P) -> io::Result<(String, [String; 2])>,
    ) -> io::Result<()> {
        if let Some(place) = places.first.filter(|_| self.agreement.first_difference.is_none()) {
            let (place, values) = spell(place)?;
            self.agreement.first_difference = Some(self.sentence(name, &place, values));
        }
        if let Some(place) = places.largest {
            self.agreement.largest_place = shortened(name) + &spell(place)?.0;
        }
        Ok(())
    }

    pub(super) fn sentence(&self, name: &str, place: &str, values: [String; 2]) -> String {
        let [a, b] = if is_secret_name(name) { [MASK; 2].map(String::from) } else { values };
        let [first, second] = self.sides;
        let hint = if a == b && a.contains(MASK) { ", which differ in the secret" } else { "" };
        format!("at {}{place}, {first} has {a} and {second} has {b}{hint}", shortened(name))
    }

    /// For two outputs that cannot be compared any further.
    pub fn part_ways(&mut self, difference: String) {
        if !self.is_excused(Part::SHAPE, f64::INFINITY) {
            self.agreement.is_unlike = true;
            self.agreement.first_difference.get_or_insert(difference);
        }
    }
}

pub(super) fn shortened(text: &str) -> String {
    tare_core::wording::shorten_middle(&mask(text), 120)
}
