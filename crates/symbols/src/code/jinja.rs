//! Jinja turns a template into Python, and compiles that under the template's name. Its globals keep the way back.

use std::path::Path;

use tare_sys::memory::Still;
use tare_wire::python::{Interpreter, Value};

use super::{Code, Contents};

/// Loaders' checks for a newer file have two.
const MOST_CAPTURED: u64 = 4;

pub struct Template {
    /// In order: a line of the Python, and the template's line that begins there.
    lines: Vec<(u32, u32)>,
    /// When the file that was loaded had been written, in seconds since 1970.
    pub modified_s: Option<f64>,
}

impl Code {
    /// Whether it has the name of one of Jinja's functions, and a file that is no Python.
    pub fn is_jinjas(&self) -> bool {
        let outermost = self.name.split('.').next().unwrap_or_default();
        (outermost == "root" || outermost.starts_with("block_"))
            && Path::new(&self.file).extension().is_some_and(|ending| ending != "py")
    }
}

impl Template {
    /// It begins on the first line, and all else is on this one.
    pub(super) fn at_line(line: u32) -> Self {
        Self { lines: vec![(1, 1), (2, line)], modified_s: None }
    }

    pub fn read(python: Interpreter, pid: u32, key: u64, code: &Code) -> Option<Self> {
        let memory = &mut Still::new(pid);
        let globals = python.dict(memory, Some(code.addresses.globals).filter(|&address| address != 0)?)?;
        let (template, table) = (
            python.item(memory, globals, "__jinja_template__")?,
            python.item(memory, globals, "debug_info")?,
        );
        let Value::Text(table) = python.value(memory, table)? else { return None };
        let modified_s = python.attribute(memory, template, "_uptodate").and_then(|check| {
            (0..MOST_CAPTURED).find_map(|index| {
                let variable = python.captured(memory, check, index)?;
                if let Value::Float(seconds) = python.value(memory, variable)? { Some(seconds) } else { None }
            })
        });
        let table = memory.live.bytes(table.data)?;
        let mut template = Self { modified_s, ..Self::parse(str::from_utf8(&table).ok()?)? };
        // A template that extends another ends by rendering that, in a line that Jinja leaves unmarked.
        let contents =
            (code.name == "root").then(|| Contents::read(python, pid, code.addresses.code, key)).flatten();
        if contents.is_some_and(|contents| contents.variables.iter().any(|name| name == "parent_template")) {
            let last = code.positions().map(|(_, position)| position.line).max()?;
            template.lines.push((last, template.lines.first()?.1));
            template.lines.sort_by_key(|pair| pair.0);
        }
        Some(template)
    }

    /// `2=13&5=20` puts the template's line 2 at line 13 of the Python.
    fn parse(table: &str) -> Option<Self> {
        let pair = |pair: &str| {
            let (original, made) = pair.split_once('=')?;
            Some((made.parse().ok()?, original.parse().ok()?))
        };
        Some(Self { lines: table.split_terminator('&').map(pair).collect::<Option<_>>()?, modified_s: None })
    }

    pub fn line(&self, made: u32) -> u32 {
        self.lines[..self.lines.partition_point(|pair| pair.0 <= made)].last().map_or(1, |pair| pair.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_belongs_to_the_last_mark_before_it() {
        let template = Template::parse("2=13&7=20&3=24").unwrap();
        assert_eq!([12, 13, 19, 20, 99].map(|line| template.line(line)), [1, 2, 2, 7, 3]);
        assert_eq!(Template::parse("").map(|plain| plain.line(9)), Some(1));
        assert!(Template::parse("2=x").is_none());
    }
}
