//! Picks the report for a kind of result and a format.

use std::fmt;
use std::str::FromStr;

use super::outline::{self, Block, Room};
use super::{Layout, Style, comparison, export, heap, html, json, markdown, scale, suite, text};
use crate::analysis::heap::Survey;
use crate::analysis::opened::Opened;
use crate::analysis::scale::Outlook;
use crate::analysis::{Measure, Part, Summary, diff, prepare, select};
use crate::model::comparison::Comparisons;
use crate::model::heap::Heap;
use crate::model::saved::{self, Kind, Saved};
use crate::model::scale::Scale;
use crate::model::suite::Suite;
use crate::model::{Note, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Markdown,
    Json,
    Html,
    Pstats,
    Speedscope,
    Firefox,
    Pprof,
    Folded,
    /// The saved file, for keeping what was merged or imported.
    Tare,
}

/// Each format with its name and the endings that imply it. The first ending that fits wins.
const FORMATS: [(Format, &str, &[&str]); 10] = [
    (Format::Text, "text", &[".txt"]),
    (Format::Markdown, "markdown", &[".md", ".markdown"]),
    (Format::Html, "html", &[".html", ".htm"]),
    (Format::Speedscope, "speedscope", &[".speedscope", ".speedscope.json"]),
    (Format::Firefox, "firefox", &[".firefox", ".firefox.json"]),
    (Format::Json, "json", &[".json"]),
    (Format::Pstats, "pstats", &[".pstats", ".prof"]),
    (Format::Pprof, "pprof", &[".pprof", ".pb.gz"]),
    (Format::Folded, "folded", &[".folded", ".collapsed"]),
    (Format::Tare, "tare", &[".tare"]),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("{0:?} is not a format; use one of {names}", names = Format::names().collect::<Vec<_>>().join(", "))]
    Unknown(String),
    #[error("{0} has no {1} format; use text, markdown, json or html")]
    Unfit(&'static str, Format),
}

impl Format {
    pub fn names() -> impl Iterator<Item = &'static str> {
        FORMATS.iter().map(|&(_, name, _)| name)
    }

    pub fn implied_by(file_name: &str) -> Option<Self> {
        let file_name = file_name.to_lowercase();
        let fits = |endings: &[&str]| endings.iter().any(|ending| file_name.ends_with(ending));
        FORMATS.iter().find(|(_, _, endings)| fits(endings)).map(|&(format, ..)| format)
    }

    /// Whether results of this kind can be rendered so.
    pub fn fit(self, kind: Kind) -> Result<(), FormatError> {
        match (self, kind) {
            (Self::Text | Self::Markdown | Self::Json | Self::Html | Self::Tare, _) | (_, Kind::Profile) => {
                Ok(())
            }
            (_, Kind::Comparisons) => Err(FormatError::Unfit("a comparison", self)),
            (_, Kind::Suite) => Err(FormatError::Unfit("a check or a search", self)),
            (_, Kind::Scale) => Err(FormatError::Unfit("a result of `tare scale`", self)),
            (_, Kind::Heap) => Err(FormatError::Unfit("a heap", self)),
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Pstats | Self::Pprof | Self::Tare)
    }

    pub fn render(self, saved: &Saved, style: Style) -> Result<Vec<u8>, FormatError> {
        match saved {
            Saved::Profile(profile) => Ok(self.profile(profile, style)),
            Saved::Comparisons(results) => self.comparisons(results, style),
            Saved::Suite(result) => self.suite(result, style),
            Saved::Scale(result) => self.scale(result, style),
            Saved::Heap(heap) if self == Self::Tare => Ok(saved::encode(&**heap)),
            Saved::Heap(heap) => self.heap(&Survey::of(heap), style).map(Vec::from),
        }
    }

    /// What the reader must know, and this format has no place for.
    pub fn notes(self, part: Part) -> Vec<Note> {
        match self {
            Self::Pstats => part.recorded().map_or(Vec::new(), |part| export::pstats_notes(&prepare(&part))),
            Self::Firefox => export::firefox_notes(part.whole),
            _ => Vec::new(),
        }
    }

    pub fn diff(self, old: &Profile, new: &Profile, style: Style) -> Result<String, FormatError> {
        let diff = diff::between(old, new);
        match self {
            Self::Text | Self::Markdown => Ok(self.lay_out(style, |room| outline::diff(&diff, room))),
            Self::Json => Ok(json::diff(&diff)),
            Self::Html => Ok(html::diff(&diff, old, new, style.layout)),
            _ => Err(FormatError::Unfit("a diff", self)),
        }
    }

    pub fn profile(self, whole: &Profile, style: Style) -> Vec<u8> {
        let part = Part::all_of(whole);
        self.of_part(part, style, || part.billed()).expect("only a selection can fail")
    }

    /// It also fails where the part lacks the place or the measure that is asked for.
    pub fn part(self, part: Part, style: Style) -> Result<Vec<u8>, select::Error> {
        self.of_part(part, style, || shown(part, style.layout))
    }

    fn of_part(
        self,
        part: Part,
        style: Style,
        billed: impl Fn() -> Result<Profile, select::Error>,
    ) -> Result<Vec<u8>, select::Error> {
        Ok(match self {
            Self::Text | Self::Markdown => {
                let billed = billed()?;
                self.lay_out(style, |room| outline::profile(&billed, room)).into()
            }
            Self::Html => html::profile(&billed()?, style.layout).into(),
            Self::Json => json::profile(&prepare(&*part.recorded()?), &billed()?).into(),
            Self::Pstats => export::pstats(&prepare(&*part.recorded()?)),
            Self::Speedscope => export::speedscope(&prepare(&*part.recorded()?)).into(),
            Self::Firefox => export::firefox(&prepare(&*part.recorded()?)).into(),
            Self::Pprof => export::pprof(&prepare(&*part.recorded()?)),
            Self::Folded => export::folded(&prepare(&*part.recorded()?)).into(),
            Self::Tare => saved::encode(&*part.recorded()?),
        })
    }

    fn lay_out(self, style: Style, outline: impl Fn(Room) -> Vec<Vec<Block>>) -> String {
        match self {
            Self::Markdown => markdown::render(&outline(Room::DOCUMENT.with(style.layout))),
            _ => text::render(&outline(Room::screen(style.width).with(style.layout)), style),
        }
    }

    fn suite(self, result: &Suite, style: Style) -> Result<Vec<u8>, FormatError> {
        match self {
            Self::Text => Ok(text::render(&suite::outline(result, false, style.width), style).into()),
            Self::Markdown => Ok(markdown::comment(&suite::outline(result, true, usize::MAX)).into()),
            Self::Json => Ok(suite::json(result).into()),
            Self::Html => Ok(html::suite(result).into()),
            Self::Tare => Ok(saved::encode(result)),
            _ => Err(FormatError::Unfit("a check or a search", self)),
        }
    }

    fn scale(self, result: &Scale, style: Style) -> Result<Vec<u8>, FormatError> {
        self.fit(Kind::Scale)?;
        let (outlook, document) = (|| Outlook::of(result), scale::Fit::document(style));
        Ok(match self {
            Self::Text => text::render(&scale::outline(&outlook(), scale::Fit::screen(style)), style).into(),
            Self::Markdown => markdown::render(&scale::outline(&outlook(), document)).into(),
            Self::Json => scale::json(&outlook()).into(),
            Self::Html => html::scale(&outlook(), document).into(),
            _ => saved::encode(result),
        })
    }

    pub fn heap_diff(self, old: &Heap, new: &Heap, style: Style) -> Result<String, FormatError> {
        self.heap(&Survey::between(old, new), style)
    }

    fn heap(self, survey: &Survey, style: Style) -> Result<String, FormatError> {
        match self {
            Self::Text | Self::Markdown => Ok(self.lay_out(style, |room| heap::outline(survey, room).into())),
            Self::Json => Ok(heap::json(survey)),
            Self::Html => Ok(html::heap(survey, Room { rows: 200, ..Room::DOCUMENT }.with(style.layout))),
            _ => Err(FormatError::Unfit("a heap", self)),
        }
    }

    fn comparisons(self, results: &Comparisons, style: Style) -> Result<Vec<u8>, FormatError> {
        match self {
            Self::Text => Ok(comparison::text(results, style).into()),
            Self::Markdown => Ok(comparison::markdown(results).into()),
            Self::Json => Ok(comparison::json(results).into()),
            Self::Html => Ok(html::comparison(results).into()),
            Self::Tare => Ok(saved::encode(results)),
            _ => Err(FormatError::Unfit("a comparison", self)),
        }
    }
}

/// The billed part, if it has what its report is to show.
pub fn shown(part: Part, layout: Layout) -> Result<Profile, select::Error> {
    let billed = part.billed()?;
    if let Some(lack) = layout.measure.and_then(|measure| measure.lack(&billed)) {
        return Err(select::Error::NotShown(lack.to_owned()));
    }
    if let Some(at) = &billed.at {
        Opened::find(&Summary::of(&billed), at, Measure::Cpu).map_err(select::Error::NotShown)?;
    }
    Ok(billed)
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(name: &str) -> Result<Self, FormatError> {
        let known = FORMATS.iter().find(|&&(_, known, _)| known == name);
        known.map(|&(format, ..)| format).ok_or_else(|| FormatError::Unknown(name.to_owned()))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        FORMATS.iter().filter(|(format, ..)| format == self).try_for_each(|(_, name, _)| out.write_str(name))
    }
}
