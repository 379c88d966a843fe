//! Python values, as the records that `python/tare/_worker/output.py` describes.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use tare_core::secrets::with_masks;

use super::agreement::{Agreement, Subject, Tolerance, shortened};
use super::arrays::{self, Layout};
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

    fn layout(&self) -> Option<Layout> {
        let mut words = self.text.split(' ').skip(1);
        Layout::new(words.next()?, words.filter_map(|length| length.parse().ok()).collect())
    }
}

pub(super) fn compare(files: &[File; 2], subject: Subject) -> io::Result<Agreement> {
    let [mut a, mut b] = files.each_ref().map(|file| Reader { lines: BufReader::new(file), position: 0 });
    let mut overall = Agreement::Identical;
    loop {
        let agreement = match (a.next()?, b.next()?) {
            (None, None) => return Ok(overall),
            (Some(left), Some(right)) => compare_records(&left, &right, subject)?,
            (left, right) => {
                let shown =
                    |record: Option<Record>| record.map_or(Ok("None".to_owned()), |record| record.shown());
                subject.differs("", [shown(left)?, shown(right)?])
            }
        };
        match agreement {
            Agreement::Identical => {}
            Agreement::Close => overall = agreement,
            Agreement::Differs(_) => return Ok(agreement),
        }
    }
}

fn compare_records(left: &Record, right: &Record, subject: Subject) -> io::Result<Agreement> {
    if left.path != right.path {
        return different_parts(left, right, subject);
    }
    let (subject, data) = (Subject { name: &left.path, ..subject }, [left.data, right.data]);
    let is_same = left.kind == right.kind && left.text == right.text;
    match (left.kind.as_str(), right.kind.as_str(), left.number().zip(right.number())) {
        ("text", "text", _) => text::compare(data, subject),
        ("bytes", "bytes", _) => text::compare(data, Subject { tolerance: Tolerance::default(), ..subject }),
        ("array", ..) if is_same => {
            arrays::compare(data, &left.layout().ok_or(io::ErrorKind::InvalidData)?, subject)
        }
        _ if is_same => Ok(Agreement::Identical),
        ("float", "float", Some((a, b))) if a == b => Ok(Agreement::Identical),
        (.., Some((a, b))) if subject.tolerance.admits(a, b) => Ok(Agreement::Close),
        _ => Ok(subject.differs("", [left.shown()?, right.shown()?])),
    }
}

/// One side has an item, a key or a field that the other lacks.
fn different_parts(left: &Record, right: &Record, subject: Subject) -> io::Result<Agreement> {
    let nothing = || "nothing".to_owned();
    Ok(match (left.kind.as_str(), right.kind.as_str()) {
        ("end", _) => Subject { name: &right.path, ..subject }.differs("", [nothing(), right.shown()?]),
        (_, "end") => Subject { name: &left.path, ..subject }.differs("", [left.shown()?, nothing()]),
        _ => {
            let ([first, second], [own, other]) =
                (subject.sides, [left, right].map(|record| shortened(&record.path)));
            Agreement::Differs(format!("{first} has {own} where {second} has {other}"))
        }
    })
}
