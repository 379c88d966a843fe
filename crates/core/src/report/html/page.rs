//! Lays blocks out as a page or as a notebook cell. Every text passes through the templates' escaping.

use std::borrow::Cow;

use askama::Template;

use super::plot::{Mark, Plot};
use super::treemap::Tile;
use crate::analysis::Finding;
use crate::model::Note;
use crate::report::table::Subject;
use crate::report::{Align, Table, safe};

pub enum Block {
    Heading(String),
    Verdict(String),
    Paragraph(String),
    Facts(Vec<(&'static str, String)>),
    Finding(Finding),
    Warning(Note),
    /// Links to the moments of slow entries, each with its label.
    Moments(Vec<(String, String)>),
    Table(Table),
    /// The heading of figures that follow a range of time.
    RangeHeading(&'static str),
    /// The heading of figures that do not follow a range of time.
    WholeRunHeading(&'static str),
    /// Text that is left out while a range of time is selected.
    WholeRunText(String),
    Timeline,
    /// The histogram of requests' lengths, which the page's script fills.
    Latency,
    Plots(Vec<Plot>),
    Treemap(Vec<Tile>),
    Explorer(Explorer),
}

/// The flame graph with its switches and tables, which the page's script fills.
#[derive(Clone, Copy, PartialEq)]
pub enum Explorer {
    Profile,
    Diff,
}

/// The scripts are joined into one module, in which later files see the names of earlier ones.
macro_rules! scripts {
    ($($name:literal),+) => { concat!($(include_str!(concat!("script/", $name, ".js")), "\n"),+) };
}

const THEME: &str = scripts!("theme");
const FLAME: &str = scripts!("text", "search", "unpack", "tree", "boxes", "flame", "table", "address");
const PROFILE: &str = scripts!(
    "sites",
    "functions",
    "lines",
    "listing",
    "branches",
    "detail",
    "printed",
    "calls",
    "pieces",
    "regions",
    "requests",
    "track",
    "memory",
    "tracks",
    "timeline",
    "profile"
);
const DIFF: &str = scripts!("diff");
const PAGE_STYLE: &str = include_str!("style/page.css");
const EXPLORER_STYLE: &str = include_str!("style/explorer.css");
const DETAIL_STYLE: &str = include_str!("style/detail.css");
const TIMELINE_STYLE: &str = include_str!("style/timeline.css");
const TREEMAP_STYLE: &str = include_str!("style/treemap.css");

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: &'a str,
    blocks: &'a [Block],
    in_cell: bool,
    style: String,
    script: String,
    data: Option<String>,
}

#[derive(Template)]
#[template(path = "cell.html")]
struct Cell<'a> {
    blocks: &'a [Block],
    in_cell: bool,
}

/// `data` is the packed call tree, for blocks that include an explorer.
pub fn page(title: &str, blocks: &[Block], data: Option<String>) -> String {
    let explorer =
        blocks.iter().find_map(|block| if let Block::Explorer(kind) = block { Some(kind) } else { None });
    let (style, script) = match explorer {
        None if blocks.iter().any(|block| matches!(block, Block::Treemap(_))) => {
            ([PAGE_STYLE, TREEMAP_STYLE].concat(), THEME.to_owned())
        }
        None => (PAGE_STYLE.to_owned(), THEME.to_owned()),
        Some(Explorer::Profile) => (
            [PAGE_STYLE, EXPLORER_STYLE, DETAIL_STYLE, TIMELINE_STYLE].concat(),
            [THEME, FLAME, PROFILE].concat(),
        ),
        Some(Explorer::Diff) => ([PAGE_STYLE, EXPLORER_STYLE].concat(), [THEME, FLAME, DIFF].concat()),
    };
    Page { title, blocks, in_cell: false, style, script, data }.to_string() + "\n"
}

pub fn cell(blocks: &[Block]) -> String {
    Cell { blocks, in_cell: true }.to_string()
}

/// Spells out control characters, which HTML's escaping lets through.
fn text(text: &str) -> Cow<'_, str> {
    safe::terminal(text)
}

fn alignment(align: &Align, in_cell: &bool) -> &'static str {
    match (align, in_cell) {
        (Align::Left, false) => "",
        (Align::Right, false) => r#" class="number""#,
        (Align::Left, true) => r#" style="text-align: left; white-space: pre-wrap""#,
        (Align::Right, true) => r#" style="text-align: right; white-space: nowrap""#,
    }
}
