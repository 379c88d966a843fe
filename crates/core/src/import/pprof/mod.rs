//! pprof's protocol buffer, gzipped or not.

mod columns;
mod message;

pub use message::recognises;
use std::collections::BTreeMap;

use prost::Message;
use rustc_hash::FxHashMap;

use self::columns::Columns;
use super::frames::{self, Owner, Tables};
use super::{Fault, MAX_BYTES, damaged, within};
use crate::model::{Activity, Cost, Function, Home, Note, Profile, SiteId, StackId, Usage};
use crate::report::export::NO_STACK;
use crate::report::export::pprof::wire;
use crate::wording::shorten;

/// Over all samples. A location can stand for any number of them.
const MAX_FRAMES: usize = 100_000_000;
const MOST_COMMENTS: usize = 20;

pub fn read(file: &[u8]) -> Result<Profile, Fault> {
    let bytes = message::unpack(file)?;
    let (message, samples) = message::decode(&bytes)?;
    let mut reader = Reader {
        strings: Strings { table: &message.string_table, bytes_used: 0 },
        functions: message.function.iter().map(|row| (row.id, row)).collect(),
        mappings: message.mapping.iter().map(|row| (row.id, row)).collect(),
        locations: message.location.iter().map(|row| (row.id, row)).collect(),
        go_library: go_library(&message.string_table),
        tables: Tables::default(),
        sites: FxHashMap::default(),
        frames: 0,
    };
    let columns = Columns::of(&message, &mut reader.strings)?;
    let mut all = Cost::default();
    for sample in samples {
        let sample = wire::Sample::decode(sample).map_err(message::undecodable)?;
        let [timed, counted] = columns.costs(&sample.value)?;
        [&timed, &counted].into_iter().for_each(|cost| all += cost);
        reader.add(&sample, timed, counted)?;
    }
    if all.iter().any(|(_, total)| total >= 1 << 62) {
        return damaged("its values add up to more than is possible");
    }

    let Reader { mut tables, mut strings, .. } = reader;
    let profile = &mut tables.builder.profile;
    (profile.measured, profile.warnings) = (columns.measured, columns.notes);
    for &comment in message.comment.iter().take(MOST_COMMENTS) {
        profile.warnings.push(Note::new("pprof_comment", shorten(strings.get(comment)?, 1000)));
    }
    let program = message.mapping.first().map_or(Ok(""), |mapping| strings.get(mapping.filename))?;
    profile.command.extend((!program.is_empty()).then(|| program.to_owned()));
    let seconds = |time_ns: i64| (time_ns > 0).then(|| time_ns as f64 / 1e9);
    (profile.started_unix_s, profile.wall_s) = (seconds(message.time_nanos), seconds(message.duration_nanos));
    Ok(tables.finish())
}

/// The folder of Go's standard library, which its runtime's files give away.
fn go_library(strings: &[String]) -> Option<&str> {
    let runtime = |file: &&String| file.ends_with(".go") && file.contains("/src/runtime/");
    let file = strings.iter().find(runtime)?;
    Some(&file[..file.rfind("runtime/")?]).filter(|folder| folder.ends_with("/src/"))
}

struct Strings<'a> {
    table: &'a [String],
    /// A file can name one long string any number of times.
    bytes_used: usize,
}

impl<'a> Strings<'a> {
    fn get(&mut self, index: i64) -> Result<&'a str, Fault> {
        let Some(text) = usize::try_from(index).ok().and_then(|index| self.table.get(index)) else {
            return damaged(format!("string {index} does not exist"));
        };
        self.bytes_used += text.len();
        within(self.bytes_used >> 20, MAX_BYTES >> 20, "MiB of names")?;
        Ok(text)
    }
}

struct Reader<'a> {
    strings: Strings<'a>,
    functions: FxHashMap<u64, &'a wire::Function>,
    mappings: FxHashMap<u64, &'a wire::Mapping>,
    locations: FxHashMap<u64, &'a wire::Location>,
    go_library: Option<&'a str>,
    tables: Tables,
    /// For each location that was met, its frames, outermost first.
    sites: FxHashMap<u64, Vec<SiteId>>,
    frames: usize,
}

impl Reader<'_> {
    fn add(&mut self, sample: &wire::Sample, timed: Cost, counted: Cost) -> Result<(), Fault> {
        let (stack, (owner, labels)) = (self.stack(&sample.location_id)?, self.tags(&sample.label)?);
        if !counted.is_zero() {
            let process = owner.pid.map(|_| self.tables.process(&owner)).transpose()?;
            self.tables.builder.profile.usage.push(Usage { process, stack, cost: counted });
        }
        if !timed.is_zero() {
            let (track, labels) = (self.tables.thread(owner)?, self.tables.labels(labels)?);
            self.tables.builder.add(Activity { track, stack, labels, cost: timed });
        }
        Ok(())
    }

    fn tags(&mut self, tags: &[wire::Label]) -> Result<(Owner, BTreeMap<String, String>), Fault> {
        let (mut owner, mut labels) = (Owner::default(), BTreeMap::new());
        for label in tags {
            let text = self.strings.get(label.text)?;
            match self.strings.get(label.key)? {
                "thread" => owner.thread = text.to_owned(),
                "host" => owner.host = Some(text.to_owned()),
                "tid" => owner.tid = text.parse().ok(),
                "pid" => owner.pid = text.parse().ok(),
                "rank" => owner.rank = text.parse().ok(),
                // A tag without text is a number, such as the size of an allocation.
                _ if text.is_empty() => {}
                key => _ = labels.insert(key.to_owned(), text.to_owned()),
            }
        }
        Ok((owner, labels))
    }

    fn stack(&mut self, locations: &[u64]) -> Result<Option<StackId>, Fault> {
        let mut stack = None;
        for id in locations.iter().rev() {
            if !self.sites.contains_key(id) {
                let sites = self.location(*id)?;
                self.sites.insert(*id, sites);
            }
            self.frames += self.sites[id].len();
            within(self.frames, MAX_FRAMES, "frames in its samples")?;
            for &site in &self.sites[id] {
                stack = Some(self.tables.push(stack, site)?);
            }
        }
        Ok(stack)
    }

    fn location(&mut self, id: u64) -> Result<Vec<SiteId>, Fault> {
        let Some(&location) = self.locations.get(&id) else {
            return damaged(format!("location {id} does not exist"));
        };
        if location.line.is_empty() {
            let binary =
                self.mappings.get(&location.mapping_id).map(|mapping| self.strings.get(mapping.filename));
            let function = frames::function(&format!("{:#x}", location.address), binary.transpose()?, None);
            return Ok(vec![self.tables.site(function, None)?]);
        }
        let mut sites = Vec::new();
        // Inlined functions come before the one that holds them.
        for line in location.line.iter().rev() {
            let function = self.function(line.function_id)?;
            if function.name != NO_STACK {
                sites.push(self.tables.site(function, line.line.try_into().ok())?);
            }
        }
        Ok(sites)
    }

    fn function(&mut self, id: u64) -> Result<Function, Fault> {
        let Some(&row) = self.functions.get(&id) else {
            return damaged(format!("function {id} does not exist"));
        };
        let (name, file) = (self.strings.get(row.name)?, self.strings.get(row.filename)?);
        let function = frames::function(name, Some(file), row.start_line.try_into().ok());
        let home = match file.split_once("/pkg/mod/").and_then(|(_, inside)| inside.split_once('@')) {
            _ if self.go_library.is_some_and(|folder| file.starts_with(folder)) => Home::Standard,
            Some((module, _)) => Home::Package(module.to_owned()),
            None => return Ok(function),
        };
        Ok(Function { home, ..function })
    }
}
