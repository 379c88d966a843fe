//! `/tmp/perf-PID.map`, in which JIT compilers list their functions: a start and a length in hexadecimal, and a name.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use tare_core::model::{Function, Home};

use super::{JIT_FILE, home};

const LONGEST_LINE: u64 = 1 << 16;
const MOST_FUNCTIONS: usize = 1 << 20;

#[derive(Default)]
pub struct PerfMap {
    path: String,
    /// An older file is that of an earlier process with the same id.
    not_before: Option<SystemTime>,
    /// The inode of the file, and how much of it has been read.
    read: Option<(u64, u64)>,
    /// The start of a line whose end is yet to be written.
    line: Vec<u8>,
    /// By start, the end and the name.
    functions: BTreeMap<u64, (u64, String)>,
}

impl PerfMap {
    /// `root` goes before the path, and `pid` is what the process takes its id to be.
    pub fn new(root: &str, pid: u32, not_before: Option<SystemTime>) -> Self {
        Self { path: format!("{root}/tmp/perf-{pid}.map"), not_before, ..Self::default() }
    }

    pub fn exists(&self) -> bool {
        self.read.is_some()
    }

    /// Reads what was added since the last call.
    pub fn poll(&mut self) {
        let Some((mut file, found)) = self.open() else { return };
        let is_same = |&(inode, offset): &(u64, u64)| inode == found.ino() && offset <= found.len();
        let mut offset = self.read.filter(is_same).map_or(0, |(_, offset)| offset);
        if offset == 0 {
            self.line.clear();
        }
        let has_more = offset < found.len() && file.seek(SeekFrom::Start(offset)).is_ok();
        let mut file = BufReader::new(file);
        while has_more
            && let Ok(length @ 1..) = (&mut file).take(LONGEST_LINE).read_until(b'\n', &mut self.line)
        {
            offset += length as u64;
            if self.line.ends_with(b"\n") || self.line.len() as u64 >= LONGEST_LINE {
                self.end_line();
            }
        }
        self.read = Some((found.ino(), offset));
    }

    /// Once the process has ended, its last line is whole with or without a line break.
    pub fn finish(&mut self) {
        self.poll();
        self.end_line();
    }

    fn open(&self) -> Option<(File, Metadata)> {
        // Anyone may put a file of that name there.
        let file = crate::foreign::open(&self.path)?;
        let found = file.metadata().ok()?;
        let user = rustix::process::geteuid();
        let is_trusted = user.is_root() || [0, user.as_raw()].contains(&found.uid());
        (is_trusted && found.modified().ok() >= self.not_before).then_some((file, found))
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        self.add(&String::from_utf8_lossy(&line));
    }

    /// A later function replaces those whose place it takes.
    fn add(&mut self, line: &str) -> Option<()> {
        let mut rest = line.trim_start_matches('\u{feff}').trim();
        let mut number = || {
            let (field, after) = rest.split_once([' ', '\t'])?;
            rest = after.trim_start();
            u64::from_str_radix(field.trim_start_matches("0x"), 16).ok()
        };
        let (start, length) = (number()?, number()?);
        let end =
            start.checked_add(length).filter(|&end| end > start && self.functions.len() < MOST_FUNCTIONS)?;
        while let Some((&other, _)) =
            self.functions.range(..end).next_back().filter(|(_, other)| other.0 > start)
        {
            self.functions.remove(&other);
        }
        self.functions.insert(start, (end, rest.to_owned()));
        Some(())
    }

    pub fn find(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }
}

/// `None` for CPython's trampolines, whose functions are on the stack already.
pub fn function(entry: &str, is_java: bool) -> Option<Function> {
    let plain =
        || Function { name: entry.to_owned(), file: Some(JIT_FILE.to_owned()), ..Function::default() };
    match is_java {
        true => Some(java(entry, plain()).unwrap_or_else(|| Function { home: Home::Standard, ..plain() })),
        false => (!entry.starts_with("py::")).then(|| v8(entry, plain()).unwrap_or_else(plain)),
    }
}

/// `JS:*name /file.js:3:14`, where the mark before the name tells the tier.
fn v8(entry: &str, plain: Function) -> Option<Function> {
    const WRITTEN: [&str; 6] = ["JS", "LazyCompile", "Function", "Script", "Eval", "InterpretedFunction"];
    const OWN: [&str; 5] = ["Builtin", "BytecodeHandler", "Stub", "Handler", "RegExp"];
    let (kind, rest) = entry.split_once(':')?;
    if !WRITTEN.contains(&kind) {
        return OWN.contains(&kind).then(|| Function {
            name: rest.to_owned(),
            home: Home::Standard,
            ..plain
        });
    }
    let rest = rest.trim_start_matches(['*', '~', '^', '+', '\'']);
    // Both names and paths may hold spaces.
    let place = [" /", " file://", " node:"].iter().find_map(|start| rest.find(start)).or(rest.rfind(' '));
    let (name, place) = rest.split_at(place.unwrap_or(rest.len()));
    let mut parts = place.trim_start().trim_start_matches("file://").rsplitn(3, ':').skip(1);
    let (line, file) = (parts.next().and_then(|line| line.parse().ok()), parts.next());
    let home = match file {
        Some(file) if file.starts_with("node:") => Home::Standard,
        Some(file) => home::of_source(file).unwrap_or_default(),
        None => Home::Generated,
    };
    let name = if name.is_empty() { "(anonymous)" } else { name }.to_owned();
    Some(Function { name, file: file.map(str::to_owned).or(plain.file), line, home, ..plain })
}

/// `int java.util.List.size()`. The machine's own code has neither a result nor parameters.
fn java(entry: &str, plain: Function) -> Option<Function> {
    const LIBRARY: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
    let (_, name) = entry.strip_suffix(')')?.split_once('(')?.0.split_once(' ')?;
    let is_standard = LIBRARY.iter().any(|start| name.starts_with(start));
    let home = if is_standard { Home::Standard } else { Home::Program };
    (name.contains('.') && !name.contains(' ')).then(|| Function { name: name.to_owned(), home, ..plain })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_function_replaces_those_that_it_overlaps() {
        let mut map = PerfMap::default();
        for line in ["1000 100 old one\n", "0x1100 0x10 kept\r\n", "nonsense", "f00\t180  new"] {
            map.add(line);
        }
        let found = [0xeff, 0xf00, 0x107f, 0x1080, 0x110f, 0x1110].map(|address| map.find(address));
        assert_eq!(found, [None, Some("new"), Some("new"), None, Some("kept"), None]);
    }

    #[test]
    fn entries_read_as_their_functions() {
        for (entry, name, file, line, home) in [
            ("JS:*get size /my app/a.js:3:14", "get size", "/my app/a.js", Some(3), Home::Program),
            ("JS:~ node:fs:10:1", "(anonymous)", "node:fs", Some(10), Home::Standard),
            (
                "JS:+f file:///node_modules/x/i.mjs:1:1",
                "f",
                "/node_modules/x/i.mjs",
                Some(1),
                Home::Package("x".into()),
            ),
            ("long app.Pool.work(int, long)", "app.Pool.work", JIT_FILE, None, Home::Program),
            ("int java.util.List.size()", "java.util.List.size", JIT_FILE, None, Home::Standard),
            ("StubRoutines (1)", "StubRoutines (1)", JIT_FILE, None, Home::Standard),
            ("kernel: blur", "kernel: blur", JIT_FILE, None, Home::Program),
        ] {
            let found = function(entry, entry.ends_with(')')).unwrap();
            assert_eq!(
                (&*found.name, found.file.as_deref(), found.line, found.home),
                (name, Some(file), line, home)
            );
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_line_makes_a_panic(line in "[0-9a-fx]{0,17} [0-9a-f]{0,17} (JS:|int )?[*a-zé/:. ()1]{0,20}") {
            let mut map = PerfMap::default();
            map.add(&line);
            for (&start, (_, name)) in &map.functions {
                proptest::prop_assert_eq!(map.find(start), Some(&**name));
                proptest::prop_assert!(function(name, true).and(function(name, false)).is_some());
            }
        }
    }
}
