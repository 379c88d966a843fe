//! A Python code object, and where in the source each of its instructions comes from.

mod contents;
mod jinja;

use tare_core::model::Span;
use tare_wire::python::{CodeAddresses, Text};

pub use self::contents::{Constant, Contents};
pub use self::jinja::Template;

pub struct Code {
    pub name: String,
    pub file: String,
    pub first_line: u32,
    pub addresses: CodeAddresses,
    /// Then its lines are those of the Python that the template was turned into.
    pub template: Option<Template>,
    positions: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub line: u32,
    pub span: Option<Span>,
}

impl Code {
    pub fn new(first_line: u32, name: Text<&[u8]>, file: Text<&[u8]>, positions: &[u8]) -> Self {
        let (name, file, positions) = (decode(name), decode(file), positions.to_vec());
        Self { name, file, first_line, addresses: CodeAddresses::default(), template: None, positions }
    }

    /// One line of a template that is interpreted, as Django's are.
    pub fn of_template(file: String, line: u32) -> Self {
        let (name, template) =
            (file.rsplit('/').next().unwrap_or_default().to_owned(), Some(Template::at_line(line)));
        // One instruction, on the second line.
        let positions = vec![0x80 | 13 << 3, 2];
        Self { name, file, first_line: 1, addresses: CodeAddresses::default(), template, positions }
    }

    pub fn at(self, addresses: CodeAddresses) -> Self {
        Self { addresses, ..self }
    }

    pub fn position(&self, byte_offset: u32) -> Option<Position> {
        self.positions().find(|&(end_offset, _)| byte_offset < end_offset).map(|(_, position)| position)
    }

    /// Each run of instructions, with the offset at which it ends.
    ///
    /// Reads `co_linetable`. Each entry starts with a byte that holds its form and how many instructions it covers.
    pub fn positions(&self) -> impl Iterator<Item = (u32, Position)> {
        let mut table = Table(&self.positions);
        let (mut line, mut end_offset) = (self.first_line, 0u32);
        std::iter::from_fn(move || {
            let first = table.byte()?;
            let form = first >> 3 & 15;
            let on_one_line = |line, column, end_column| Some(Span { column, end_line: line, end_column });
            let span = match form {
                0..=9 => {
                    let second = table.byte()?;
                    let column = form << 3 | second >> 4 & 7;
                    on_one_line(line, column, column + (second & 15))
                }
                10..=12 => {
                    line = line.wrapping_add(form - 10);
                    on_one_line(line, table.byte()?, table.byte()?)
                }
                13 | 14 => {
                    line = line.wrapping_add_signed(table.signed()?);
                    if form == 14 { table.long_span(line)? } else { None }
                }
                _ => None,
            };
            end_offset = end_offset.checked_add(2 * ((first & 7) + 1))?;
            // An instruction without a place, such as a jump that the compiler added, goes with the last line.
            let span = span.filter(|span| span.end_line > line || span.end_column > span.column);
            Some((end_offset, Position { line: line.max(1), span: span.filter(|_| line > 0) }))
        })
    }
}

struct Table<'a>(&'a [u8]);

impl Table<'_> {
    fn byte(&mut self) -> Option<u32> {
        self.0.split_off_first().map(|&byte| byte.into())
    }

    /// Six bits to a byte, least significant first.
    fn unsigned(&mut self) -> Option<u32> {
        let mut value = 0;
        for shift in (0..32).step_by(6) {
            let byte = self.byte()?;
            value |= (byte & 63) << shift;
            if byte & 64 == 0 {
                return Some(value);
            }
        }
        None
    }

    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|value| if value & 1 == 0 { (value >> 1) as i32 } else { -((value >> 1) as i32) })
    }

    /// Columns are stored one too high, so that zero can mean "unknown".
    fn long_span(&mut self, line: u32) -> Option<Option<Span>> {
        let end_line = line.wrapping_add(self.unsigned()?);
        let columns = self.unsigned()?.checked_sub(1).zip(self.unsigned()?.checked_sub(1));
        Some(columns.map(|(column, end_column)| Span { column, end_line, end_column }))
    }
}

pub fn decode(text: Text<&[u8]>) -> String {
    let characters = text.data.chunks_exact(text.width.clamp(1, 4).into());
    let point = |bytes: &[u8]| bytes.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte));
    characters.map(|bytes| char::from_u32(point(bytes)).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn code(first_line: u32, table: &[u8]) -> Code {
        let text = Text { width: 1, data: &b"f"[..] };
        Code::new(first_line, text, text, table)
    }

    #[test]
    fn positions_agree_with_python_on_a_large_module() {
        let script = "import argparse, json, types
def walk(code):
    yield code.co_firstlineno, list(code.co_linetable), list(code.co_positions())
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType): yield from walk(inner)
print(json.dumps(list(walk(compile(open(argparse.__file__).read(), 'm', 'exec')))))";
        let output = Command::new("python3").args(["-c", script]).output().unwrap();
        type Known = (u32, Vec<u8>, Vec<[Option<u32>; 4]>);
        let mut checked = 0;
        for (first_line, table, positions) in serde_json::from_slice::<Vec<Known>>(&output.stdout).unwrap() {
            let code = code(first_line, &table);
            for (index, position) in positions.into_iter().enumerate() {
                if let [Some(line @ 1..), Some(end_line), Some(column), Some(end_column @ 1..)] = position
                    && (end_line, end_column) > (line, column)
                {
                    let span = Some(Span { column, end_line, end_column });
                    assert_eq!(code.position(2 * index as u32), Some(Position { line, span }));
                    checked += 1;
                }
            }
        }
        assert!(checked > 10_000);
    }

    #[test]
    fn wide_text_is_decoded() {
        assert_eq!(decode(Text { width: 1, data: &[0xe9] }), "é");
        assert_eq!(decode(Text { width: 2, data: &[0xe5, 0x65, 0x80, 0xdc] }), "日\u{fffd}");
        assert_eq!(decode(Text { width: 4, data: &[0x0d, 0xf4, 0x01, 0x00] }), "🐍");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_table_gives_a_real_line_or_none(first_line: u32, table: Vec<u8>, offset in 0..200u32) {
            proptest::prop_assert!(code(first_line, &table).position(offset).is_none_or(|position| position.line > 0));
        }
    }
}
