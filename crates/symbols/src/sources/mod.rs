//! Source text, read as soon as a file is first seen, since the program may delete or change it. A line is quoted only
//! from the version of its file that the running code was made from.

mod cython;
mod files;
mod flow;
pub mod matching;
mod text;
mod tokens;
mod versions;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use tare_core::analysis::Origin;
use tare_core::analysis::listing::{self, Hot};
use tare_core::model::{Home, Language, Note, Profile};
use tare_core::wording::units::and_more;

use self::cython::Translation;
pub use self::text::Source;
use self::text::{LONGEST_EXPRESSION, shortened};
use self::versions::Versions;
use crate::code::{Code, Contents};
use crate::native::{Binary, Location, home, names};

const LONGEST_LINE: usize = 400;
/// Lines kept of an expression that spans many.
const MOST_LINES: u32 = 8;

/// What there is to quote for some code.
#[derive(Clone)]
pub enum Quote {
    Text(Arc<Source>),
    /// The code was made from this text, and its columns mean nothing there.
    Template(Arc<Source>),
    /// The file is not known to hold what runs.
    Changed,
    /// The code was made from the file in some way that tare cannot follow back, so not even its lines hold.
    Translated,
    Missing,
}

#[derive(Default)]
pub struct Sources {
    /// What goes before the paths of the process whose event is being taken in.
    pub root: Arc<str>,
    /// When that process's program started, if that is known.
    pub started: Option<SystemTime>,
    versions: Versions,
    /// The text of files that are not on disk.
    supplied: FxHashMap<String, Arc<Source>>,
    /// By file and line.
    quotes: FxHashMap<String, FxHashMap<u32, Quote>>,
    /// By the binary and the file.
    builds: FxHashMap<u32, FxHashMap<String, Quote>>,
    /// The latest programs that were given with `-c`, whose functions may turn up in workers.
    programs: VecDeque<Arc<Source>>,
    translations: FxHashMap<String, Option<Translation>>,
}

impl Sources {
    /// A file that was written since the program started may have been so before it was imported, or with the same
    /// text. Only then is `contents` asked for.
    pub fn of_python(
        &mut self,
        file: &str,
        code: &Code,
        contents: impl FnOnce() -> Option<Contents>,
    ) -> Quote {
        let versions = self.versions.since(&self.root, file, self.started);
        let found = match (versions, &code.template) {
            ([], _) => return Quote::Missing,
            (_, Some(template)) => {
                let is_it = |version: &&versions::Version| match template.modified_s {
                    Some(seconds) => version.was_written_at(seconds),
                    None => versions.len() == 1 && version.is_older(self.started),
                };
                let found = versions.iter().find(is_it);
                return found.map_or(Quote::Changed, |version| Quote::Template(Arc::clone(&version.source)));
            }
            _ if code.is_jinjas() => return Quote::Translated,
            ([only], _) if only.is_older(self.started) => match matching::resembles(&only.source, code) {
                // Libraries compile code that they have made under their own file's name.
                false if !file.ends_with(".py") || Home::of_python_file(file) != Home::Program => {
                    return Quote::Translated;
                }
                is_alike => is_alike.then_some(only),
            },
            _ => {
                let contents = contents();
                versions.iter().find(|version| matching::is_source(&version.source, code, contents.as_ref()))
            }
        };
        found.map_or(Quote::Changed, |version| Quote::Text(Arc::clone(&version.source)))
    }

    /// For code that a JIT compiler made as the program ran.
    pub fn of_script(&mut self, file: &str) -> Quote {
        match self.versions.since(&self.root, file, self.started) {
            [] => Quote::Missing,
            [only] if only.is_older(self.started) => Quote::Text(Arc::clone(&only.source)),
            _ => Quote::Changed,
        }
    }

    /// Without a checksum in the debug information, a file is in doubt if it is newer than the binary, as it is to `make`.
    pub fn of_native(&mut self, file: &str, (binary, address): (&Binary, u64)) -> Quote {
        let find = || {
            let versions = self.versions.since(&self.root, file, None);
            let Some(newest) = versions.last() else { return Quote::Missing };
            let checksums = binary.source_checksums(address, file);
            // An installer writes a package's files in any order.
            let is_built = || {
                home::of_source(file).is_some()
                    || binary.modified().is_none_or(|built| newest.written <= built)
            };
            let found = match checksums.is_empty() {
                true => is_built().then_some(newest),
                false => versions.iter().find(|version| checksums.contains(&version.checksum())),
            };
            found.map_or(Quote::Changed, |version| Quote::Text(Arc::clone(&version.source)))
        };
        self.builds.entry(binary.id).or_default().entry(file.to_owned()).or_insert_with(find).clone()
    }

    pub fn forget(&mut self, binary: u32) {
        self.builds.remove(&binary);
    }

    /// Lets go of the text that nothing quotes any more, and of all quotes but those of a profile's native sites.
    pub fn keep_for(&mut self, profile: &Profile) {
        let earlier = std::mem::take(&mut self.quotes);
        for site in &profile.sites {
            let function = &profile.functions[site.function as usize];
            if let Some((file, line)) = function.file.as_ref().zip(site.line)
                && let Some(quote) = earlier.get(file).and_then(|lines| lines.get(&line))
                && function.language == Language::Native
            {
                self.quote(file, line, line, quote);
            }
        }
        drop(earlier);
        self.versions.forget_unquoted();
    }

    /// Notes where some lines that have a site are to be quoted from. A line that ran in two forms is one row, which
    /// neither describes.
    pub fn quote(&mut self, file: &str, first: u32, last: u32, quote: &Quote) {
        if matches!(quote, Quote::Missing | Quote::Translated) {
            return;
        }
        let lines = self.quotes.entry(file.to_owned()).or_default();
        let known = lines.entry(first).or_insert_with(|| quote.clone());
        let is_alike = |one: &Arc<Source>, other| {
            Arc::ptr_eq(one, other) || shown_lines(first, last).all(|line| one.line(line) == other.line(line))
        };
        if !known.source().zip(quote.source()).is_some_and(|(one, other)| is_alike(one, other)) {
            *known = Quote::Changed;
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&String, &Source)> {
        self.versions.newest().chain(self.supplied.iter().map(|(file, source)| (file, &**source)))
    }

    pub fn add_program(&mut self, text: &str) -> Arc<Source> {
        const MOST_PROGRAMS: usize = 16;
        let program = Arc::new(Source::new(text.as_bytes()));
        self.programs.truncate(MOST_PROGRAMS - 1);
        self.programs.push_front(Arc::clone(&program));
        program
    }

    pub fn programs(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.programs.iter()
    }

    /// Moves a place in Cython's output to the line that it was made from. Says whether it is Cython's own code instead.
    pub fn undo_cython(&mut self, location: &mut Location) -> bool {
        let Location { symbol: Some(symbol), file: Some(file), line } = location else { return false };
        if !symbol.contains("__pyx_") {
            return false;
        }
        let translation =
            self.translations.entry(file.clone()).or_insert_with(|| Translation::read(&self.root, file));
        let Some(translation) = translation else { return false };
        let original =
            line.filter(|_| names::is_translated(symbol)).and_then(|line| translation.original(line));
        original.map(|(source, number)| (*file, *line) = (source.to_owned(), Some(number))).is_none()
    }

    /// For a file that is not on disk, such as a notebook's cell.
    pub fn supply(&mut self, file: String, text: &str) {
        self.supplied.entry(file).or_insert_with(|| Arc::new(Source::new(text.as_bytes())));
    }

    /// Gives each site its expression and flow, and the profile the lines of the user's sites and a warning of those withheld.
    pub fn fill(&self, profile: &mut Profile) {
        let mut changed = BTreeSet::new();
        for site in &mut profile.sites {
            let function = &profile.functions[site.function as usize];
            let Some((file, line)) = function.file.as_ref().zip(site.line) else { continue };
            let lines = self.quotes.get(file);
            let quote = |line| lines.and_then(|lines| lines.get(&line));
            let Some(source) = quote(line).and_then(Quote::source).or(self.supplied.get(file)) else {
                changed.extend(quote(line).map(|_| (function.home != Home::Program, file)));
                continue;
            };
            let is_by_line =
                function.language == Language::Native || matches!(quote(line), Some(Quote::Template(_)));
            site.expression = match site.span {
                Some(span) => source.expression(line, span),
                None if is_by_line => {
                    source.blanked(line, line).pop().map(|text| shortened(text.trim(), LONGEST_EXPRESSION))
                }
                None => None,
            };
            if function.origin() == Origin::User {
                site.flow = if is_by_line { None } else { flow::of(source, &function.name, line) };
                let numbers = shown_lines(line, site.span.map_or(line, |span| span.end_line));
                let lines = numbers.clone().zip(source.blanked(line, *numbers.end()));
                let lines = lines.filter(|&(number, _)| !matches!(quote(number), Some(Quote::Changed)));
                let lines = lines.map(|(number, text)| (number, shortened(&text, LONGEST_LINE)));
                profile.sources.entry(file.clone()).or_default().extend(lines);
            }
        }
        let changed: Vec<_> = changed.into_iter().map(|(_, file)| file.as_str()).collect();
        profile.warnings.extend(source_changed(&changed));
        listing::hot(profile).iter().for_each(|hot| _ = self.add_listing(profile, hot));
    }

    /// Only where all of the file that ran is of one text.
    fn add_listing(&self, profile: &mut Profile, hot: &Hot) -> Option<()> {
        let file = profile.functions[hot.function as usize].file.clone()?;
        let source = match self.quotes.get(&file) {
            Some(quotes) => {
                let Quote::Text(source) = quotes.get(hot.lines.first()?)? else { return None };
                let is_same = |quote: &Quote| quote.source().is_some_and(|other| Arc::ptr_eq(other, source));
                quotes.values().all(is_same).then_some(source)?
            }
            None => self.supplied.get(&file)?,
        };
        let passages = hot.passages(profile, |number| source.line(number));
        let (first, last) = (*passages.first()?.start(), *passages.last()?.end());
        // A passage may begin inside a secret, whose name is further up.
        let lead = profile.functions[hot.function as usize].line.unwrap_or(first).clamp(1, first);
        let lines = (lead..).zip(source.blanked(lead, last));
        let lines = lines.filter(|(number, _)| passages.iter().any(|passage| passage.contains(number)));
        let lines = lines.map(|(number, text)| (number, shortened(&text, LONGEST_LINE)));
        profile.sources.entry(file).or_default().extend(lines);
        Some(())
    }
}

impl Quote {
    fn source(&self) -> Option<&Arc<Source>> {
        if let Self::Text(source) | Self::Template(source) = self { Some(source) } else { None }
    }
}

fn source_changed(files: &[&str]) -> Option<Note> {
    let message = format!(
        "Some lines of {}{} have no text, since the file was changed after the program had loaded it or was built from it. \
         Their numbers are those of the version that ran. Restart or rebuild the program to see the text.",
        files.first()?,
        and_more(files.len() - 1)
    );
    Some(Note::new("source_changed", message))
}

fn shown_lines(first: u32, last: u32) -> std::ops::RangeInclusive<u32> {
    first..=last.min(first.saturating_add(MOST_LINES - 1))
}
