//! Puts a Python value into a few words, without its secrets.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tare_core::secrets::{self, MASK};
use tare_core::wording::shorten;
use tare_core::wording::units::counted;
use tare_sys::memory::Still;
use tare_wire::memory::Memory;
use tare_wire::python::requests::Objects;

use crate::observe::frames::lineage;
use crate::observe::names::objects::text;

/// More is read than is shown, since a cut could part a secret from what marks it.
const MOST_READ: u64 = 2048;
const LONGEST_TEXT: usize = 80;
/// A container takes no further item once it is this wide, and one within it half of that.
const WIDTH: usize = 80;
const LONGEST_VALUE: usize = 250;
const DEEPEST: u8 = 2;
/// Of a table that may be mostly empty.
const MOST_SLOTS: u64 = 4096;
/// A shorter secret would be found in all sorts of text.
const SHORTEST_SECRET: usize = 4;
const MOST_SECRETS: usize = 1024;
const UNREADABLE: &str = "<unreadable>";

pub struct Describer<'a> {
    pub objects: Objects<'a>,
    pub memory: Still,
    classes: FxHashMap<u64, Rc<[String]>>,
    /// The texts that were found under a secret's name.
    secrets: BTreeSet<String>,
}

impl<'a> Describer<'a> {
    pub fn new(objects: Objects<'a>, pid: u32) -> Self {
        Self { objects, memory: Still::new(pid), classes: FxHashMap::default(), secrets: BTreeSet::new() }
    }

    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty()
    }

    pub fn variable(&mut self, name: &str, object: u64) -> String {
        shorten(&self.named(Some(name), object, 0), LONGEST_VALUE)
    }

    fn named(&mut self, name: Option<&str>, object: u64, depth: u8) -> String {
        // A collection of secrets goes by their name too.
        let is_secret = |name: &str| {
            secrets::is_secret_name(name) || name.strip_suffix('s').is_some_and(secrets::is_secret_name)
        };
        let is_number = |names: Rc<[String]>| matches!(names[0].as_str(), "int" | "float" | "bool");
        match name {
            // `tokens = 512` is a count.
            Some(name)
                if is_secret(name)
                    && (secrets::is_secret_name(name) || !self.class(object).is_some_and(is_number)) =>
            {
                let found = self.content(object).filter(|it| it.len() >= SHORTEST_SECRET);
                self.secrets.extend(found.filter(|_| self.secrets.len() < MOST_SECRETS));
                MASK.to_owned()
            }
            _ => self.value(object, depth).unwrap_or_else(|| UNREADABLE.to_owned()),
        }
    }

    /// Its name and those of its bases.
    fn class(&mut self, object: u64) -> Option<Rc<[String]>> {
        let python = *self.objects.python;
        let class = python.type_of(&mut self.memory, object)?;
        let names =
            self.classes.entry(class).or_insert_with(|| lineage(python, &mut self.memory, class).into());
        // What does not derive from that is no object.
        (names.last()? == "object").then(|| Rc::clone(names))
    }

    /// The start of a string or of bytes.
    fn content(&mut self, object: u64) -> Option<String> {
        let (python, names) = (*self.objects.python, self.class(object)?);
        if !matches!(names[0].as_str(), "bytes" | "bytearray") {
            return text(python, &mut self.memory, object);
        }
        let extent = python.bytes(&mut self.memory, object, names[0] == "bytearray", MOST_READ)?;
        Some(self.memory.live.bytes(extent)?.into_iter().map(char::from).collect())
    }

    fn value(&mut self, object: u64, depth: u8) -> Option<String> {
        let (python, names) = (*self.objects.python, self.class(object)?);
        let (name, memory) = (names[0].as_str(), &mut self.memory);
        Some(match name {
            "NoneType" => "None".to_owned(),
            "bool" => if python.integer(memory, object)? == Ok(0) { "False" } else { "True" }.to_owned(),
            "int" => python
                .integer(memory, object)?
                .map_or_else(|bits| format!("<int of {bits} bits>"), |it| it.to_string()),
            "float" | "numpy.float64" => {
                format!("{:?}", python.float_part(memory, object, 0)?).to_lowercase()
            }
            "complex" => format!(
                "({}{:+}j)",
                python.float_part(memory, object, 0)?,
                python.float_part(memory, object, 1)?
            ),
            "str" => self.quoted(object, "", "character")?,
            "bytes" | "bytearray" => self.quoted(object, "b", "byte")?,
            "collections.deque" => format!("<{name} of {}>", counted(python.length(memory, object)?, "item")),
            _ if names.iter().any(|it| it == "numpy.ndarray") => self.array(name, object)?,
            _ => match names
                .iter()
                .find(|it| matches!(it.as_str(), "list" | "tuple" | "dict" | "set" | "frozenset"))
            {
                Some(base) if base == name && name != "frozenset" => self.container(base, object, depth)?,
                Some(base) => format!("{name}({})", self.container_of_class(base, object, depth)?),
                None => format!("<{name}>"),
            },
        })
    }

    fn quoted(&mut self, object: u64, prefix: &str, unit: &str) -> Option<String> {
        let (mut content, length) =
            (self.content(object)?, self.objects.python.length(&mut self.memory, object)?);
        // One that begins with another sorts after it, and must go first.
        for secret in self.secrets.iter().rev() {
            content = content.replace(secret, MASK);
        }
        let content = secrets::mask(&content);
        let escaped = |letter: char| match letter {
            '"' => letter.to_string(),
            '\n' | '\r' | '\t' | '\'' | '\\' => letter.escape_default().to_string(),
            _ if letter.is_control() || !prefix.is_empty() && !letter.is_ascii() => {
                format!("\\x{:02x}", u32::from(letter))
            }
            _ => letter.to_string(),
        };
        let shown: String = content.chars().take(LONGEST_TEXT).map(escaped).collect();
        Some(match content.chars().count() > LONGEST_TEXT || length > MOST_READ {
            true => format!("{prefix}'{shown}…' ({})", counted(length, unit)),
            false => format!("{prefix}'{shown}'"),
        })
    }

    fn array(&mut self, name: &str, object: u64) -> Option<String> {
        let python = *self.objects.python;
        let (shape, rank, element) = python.array(&mut self.memory, object)?;
        let shape: Option<Vec<_>> =
            (0..rank).map(|at| Some(self.memory.field(shape, 8 * at)?.to_string())).collect();
        let element = lineage(python, &mut self.memory, element).into_iter().next()?;
        let comma = if rank == 1 { "," } else { "" };
        Some(format!("<{name} ({}{comma}) {}>", shape?.join(", "), element.trim_start_matches("numpy.")))
    }

    /// A named tuple's fields have names that may mark a secret, and only its class knows them.
    fn container_of_class(&mut self, base: &str, object: u64, depth: u8) -> Option<String> {
        self.container(base, object, if base == "tuple" { DEEPEST } else { depth })
    }

    fn container(&mut self, base: &str, object: u64, depth: u8) -> Option<String> {
        let (python, memory) = (*self.objects.python, &mut self.memory);
        let is_set = base.ends_with("set");
        let length =
            if is_set { python.set_length(memory, object)? } else { python.length(memory, object)? };
        // Each has a key, or none, and a value.
        let items: Vec<(Option<u64>, u64)> = match base {
            _ if depth >= DEEPEST => Vec::new(),
            "dict" => {
                let table = python.dict(memory, object)?;
                let entries = (0..table.length.min(MOST_SLOTS)).filter_map(|at| table.entry(memory, at));
                entries.map(|(key, value)| (Some(key), value)).take(WIDTH).collect()
            }
            _ if is_set => {
                let (table, slots) = python.set_table(memory, object)?;
                let entries = memory.live.words(table, 2 * slots.min(MOST_SLOTS) as usize);
                let used = entries.as_chunks().0.iter().filter(|&&[key, hash]| key != 0 && hash != u64::MAX);
                used.map(|&[key, _]| (None, key)).take(WIDTH).collect()
            }
            _ => {
                (0..WIDTH as u64).map_while(|at| Some((None, python.element(memory, object, at)?))).collect()
            }
        };
        let (mut shown, mut width, mut before) = (Vec::new(), 0, None);
        for (key, value) in items {
            if width >= WIDTH >> depth {
                break;
            }
            // Headers come in pairs, and an option's value follows it.
            let name =
                key.or(before).and_then(|it| self.content(it)).filter(|it| key.is_some() || is_name(it));
            let label = key.map(|key| self.named(None, key, DEEPEST) + ": ").unwrap_or_default();
            shown.push(label + &self.named(name.as_deref(), value, depth + 1));
            width += shown.last().map_or(0, |item| item.chars().count() + 2);
            before = (!is_set).then_some(value);
        }
        if (shown.len() as u64) < length {
            shown.push(format!("… {}", counted(length, "item")));
        }
        Some(match (base, shown.join(", ")) {
            ("list", items) => format!("[{items}]"),
            ("tuple", items) if length == 1 && depth < DEEPEST => format!("({items},)"),
            ("tuple", items) => format!("({items})"),
            ("set", _) if length == 0 => "set()".to_owned(),
            (_, items) => format!("{{{items}}}"),
        })
    }
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
