//! Python values, as the records that `python/tare/_worker/output.py` describes.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use tare_core::secrets::with_masks;

use super::agreement::{Judge, Places, shortened};
use super::arrays::{self, Array};
use super::noise::Part;
use super::span::Span;
use super::text;

struct Record<'a> {
    path: String,
    kind: String,
    text: String,
    data: Span<'a>,
}

struct Reader<'a> {
    lines: BufReader<&'a File>,
    position: u64,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> io::Result<Option<Record<'a>>> {
        let mut line = String::new();
        let start = self.position + self.lines.read_line(&mut line)? as u64;
        let mut fields = line.trim_end_matches('\n').splitn(3, '\t').map(str::to_owned);
        let (Some(path), Some(kind), Some(text)) = (fields.next(), fields.next(), fields.next()) else {
            return Ok(None);
        };
        let has_data = matches!(kind.as_str(), "text" | "bytes" | "array");
        let length =
            text.split(' ').next().filter(|_| has_data).and_then(|length| length.parse().ok()).unwrap_or(0);
        self.position = start + u64::try_from(length).map_err(|_| io::ErrorKind::InvalidData)?;
        self.lines.seek_relative(length)?;
        Ok(Some(Record {
            path,
            kind,
            text,
            data: Span { file: self.lines.get_ref(), start, end: self.position },
        }))
    }
}

impl Record<'_> {
    fn shown(&self) -> io::Result<String> {
        Ok(match self.kind.as_str() {
            "text" => {
                format!("the text {:?}", with_masks(&String::from_utf8_lossy(&self.data.blanked(0, 60)?)))
            }
            "bytes" => format!("{} bytes", self.text),
            "end" => "nothing".to_owned(),
            _ => shortened(&self.text),
        })
    }

    fn number(&self) -> Option<f64> {
        self.text.parse().ok().filter(|_| matches!(self.kind.as_str(), "int" | "float"))
    }

    fn array(&self) -> io::Result<Array<'_>> {
        let mut words = self.text.split(' ').skip(1);
        let code = words.next().unwrap_or_default();
        let array = Array::new(code, words.filter_map(|length| length.parse().ok()).collect(), self.data);
        Ok(array.ok_or(io::ErrorKind::InvalidData)?)
    }

    /// The words of a title that names a dtype, with one word for all float types.
    fn without_float_types(&self) -> Option<Vec<&str>> {
        const TITLES: [&str; 4] = ["an array of dtype ", "a tensor of ", "dtype ", "an Arrow scalar of "];
        const FLOATS: [&str; 5] = ["float", "Float", "bfloat", "halffloat", "double"];
        let has_type = self.kind == "value" && TITLES.iter().any(|title| self.text.starts_with(title));
        let words =
            self.text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').map(
                |word| match word {
                    _ if FLOATS.iter().any(|name| word.starts_with(name)) => "float",
                    _ if word.starts_with("complex") => "complex",
                    _ => word,
                },
            );
        has_type.then(|| words.collect())
    }
}

/// The values that are open, each with its path, its part, and whether its items count as one part.
#[derive(Default)]
struct Parents(Vec<(String, Part, bool)>);

impl Parents {
    fn enter(&mut self, record: &Record) -> Part {
        let is_parent = |path: &str| record.path.len() > path.len() && record.path.starts_with(path);
        while self.0.pop_if(|(path, ..)| !is_parent(path)).is_some() {}
        let part = match self.0.last() {
            Some((_, part, true)) => part.field("[]"),
            Some((path, part, _)) => part.field(&record.path[path.len()..]),
            None => Part::default(),
        };
        if record.kind == "value" {
            self.0.push((
                record.path.clone(),
                part,
                record.text == "a list" || record.text.starts_with("shape "),
            ));
        }
        part
    }
}

pub(super) fn compare(files: &[File; 2], judge: &mut Judge) -> io::Result<()> {
    let [mut a, mut b] = files.each_ref().map(|file| Reader { lines: BufReader::new(file), position: 0 });
    let (mut parents, mut part) = (Parents::default(), None);
    for number in 0..judge.noise.lost_at.filter(|_| !judge.is_own).unwrap_or(u64::MAX) {
        let difference = match (a.next()?, b.next()?) {
            _ if judge.is_done() => break,
            (None, None) => break,
            (Some(left), Some(right)) if left.path == right.path => {
                compare_records(&left, &right, *part.insert(parents.enter(&left)), judge)?;
                continue;
            }
            (Some(left), Some(right)) => different_parts(&left, &right, judge)?,
            (left, right) => {
                let shown =
                    |record: Option<Record>| record.map_or(Ok("None".to_owned()), |record| record.shown());
                judge.sentence("result", "", [shown(left)?, shown(right)?])
            }
        };
        if judge.is_own {
            judge.noise.lost_at = Some(judge.noise.lost_at.map_or(number, |known| known.min(number)));
        }
        // Where A may have anything, B may have a value with other parts.
        if !part.is_some_and(|part| judge.may_be_anything(part)) {
            judge.part_ways(difference);
        }
        break;
    }
    Ok(())
}

fn compare_records(left: &Record, right: &Record, part: Part, judge: &mut Judge) -> io::Result<()> {
    let (name, data, mut places) = (&left.path, [left.data, right.data], Places::default());
    match (left.kind.as_str(), right.kind.as_str(), left.number().zip(right.number())) {
        ("text", "text", _) => return text::compare(data, name, part, judge),
        ("bytes", "bytes", _) => return text::compare_exactly(data, name, part, judge),
        ("array", "array", _) if left.array()?.is_like(&right.array()?) => {
            return arrays::compare(&[left.array()?, right.array()?], name, part, judge);
        }
        _ if left.kind == right.kind && left.text == right.text => {}
        ("float", "float", Some((a, b))) if a == b => {}
        (.., Some((a, b))) => judge.numbers(part, [a, b], (), &mut places),
        _ if left.without_float_types().is_some_and(|words| Some(words) == right.without_float_types()) => {
            return arrays::float_types(name, part, [left.shown()?, right.shown()?], judge);
        }
        _ => judge.unlike(part, (), &mut places),
    }
    judge.tell(name, places, |()| Ok((String::new(), [left.shown()?, right.shown()?])))
}

/// One side has an item, a key or a field that the other lacks.
fn different_parts(left: &Record, right: &Record, judge: &Judge) -> io::Result<String> {
    let nothing = || "nothing".to_owned();
    Ok(match (left.kind.as_str(), right.kind.as_str()) {
        ("end", _) => judge.sentence(&right.path, "", [nothing(), right.shown()?]),
        (_, "end") => judge.sentence(&left.path, "", [left.shown()?, nothing()]),
        _ => {
            let ([first, second], [own, other]) =
                (judge.sides, [left, right].map(|record| shortened(&record.path)));
            format!("{first} has {own} where {second} has {other}")
        }
    })
}
