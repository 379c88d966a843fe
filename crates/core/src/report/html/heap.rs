//! The page of a heap: its outline, with a treemap of the holders.

use std::cmp::Reverse;

use super::page::{self, Block};
use super::treemap::{Area, Tile};
use crate::analysis::heap::{Holder, Kind, Survey};
use crate::report::heap::{contents, outline, signed, title};
use crate::report::outline::Room;
use crate::wording::units::bytes;

const MOST_TILES: usize = 300;
const NAMED_TYPES: usize = 5;
/// A holder is coloured as growing if it gained this part of what it has.
const GROWTH_PART: i64 = 20;

pub fn heap(survey: &Survey, room: Room) -> String {
    let [head, holders, types, processes, remarks] = outline(survey, room);
    // The page has the title already.
    let mut blocks: Vec<Block> = head.into_iter().skip(1).chain(remarks).map(Block::from).collect();
    let colours = if survey.has_changes() { " Orange ones grew." } else { "" };
    blocks.push(Block::Treemap(tiles(survey)));
    blocks.push(Block::Paragraph(format!(
        "A tile's area is what it holds. Point at one for its types.{colours}"
    )));
    for (heading, tables) in [("Holders", holders), ("Types", types), ("Processes", processes)] {
        blocks.extend((!tables.is_empty()).then(|| Block::Heading(heading.to_owned())));
        blocks.extend(tables.into_iter().map(Block::from));
    }
    page::page(&title(survey, room), &blocks, None)
}

fn tiles(survey: &Survey) -> Vec<Tile> {
    let mut holders: Vec<&Holder> = survey.holders.iter().filter(|it| it.amounts.now().bytes > 0).collect();
    holders.sort_by_key(|it| Reverse(it.amounts.now().bytes));
    let mut figures: Vec<u64> = holders.iter().map(|it| it.amounts.now().bytes).collect();
    // The smallest keep their room, which stays empty.
    if figures.len() > MOST_TILES {
        let rest = figures.drain(MOST_TILES..).fold(0, u64::saturating_add);
        figures.push(rest);
    }
    let areas = Area::WHOLE.divided(&figures);
    holders.into_iter().zip(areas).take(MOST_TILES).map(|(holder, area)| tile(survey, holder, area)).collect()
}

fn tile(survey: &Survey, holder: &Holder, area: Area) -> Tile {
    let (held, change) = (holder.amounts.now().bytes, holder.amounts.bytes_change());
    let shown_change = survey.has_changes().then(|| format!(" ({})", signed(change, bytes)));
    let figures = format!("{}{} {}", bytes(held), shown_change.unwrap_or_default(), contents(holder));
    let mut types: Vec<_> = holder.by_type.iter().collect();
    types.sort_by_key(|it| Reverse(it.1));
    let types = types.iter().take(NAMED_TYPES).map(|(name, held)| format!(" · {} {name}", bytes(**held)));
    let has_grown = survey.has_changes() && change > i64::try_from(held).unwrap_or(i64::MAX) / GROWTH_PART;
    let class = match holder.kind {
        _ if has_grown => "grown",
        Kind::Path | Kind::Shared => "named",
        _ => "unnamed",
    };
    let detail = format!("{}: {}{}", holder.path, figures.trim_end(), types.collect::<String>());
    Tile { area, name: holder.path.clone(), figures, detail, class }
}
