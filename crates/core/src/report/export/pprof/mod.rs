//! pprof's gzipped protocol buffer, with a column for everything that was measured.

pub(crate) mod wire;

use flate2::Compression;
use prost::Message;
use rustc_hash::FxHashMap;

use super::NO_STACK;
use crate::gzip;
use crate::model::{Cost, Metric, ProcessId, Profile, StackId, Unit};
use crate::report::safe;

/// The metric's name and unit, as pprof's own profiles spell them.
pub(crate) fn value_type(metric: Metric) -> (&'static str, &'static str) {
    let name = match metric {
        Metric::Allocated => "alloc_space",
        Metric::PeakResident => "peak_resident",
        Metric::Copied => "copied",
        _ => metric.name().trim_end_matches("_ns"),
    };
    match metric.unit() {
        Unit::Count => (name, "count"),
        Unit::Nanoseconds => (name, "nanoseconds"),
        Unit::Bytes => (name, "bytes"),
    }
}

pub fn pprof(profile: &Profile) -> Vec<u8> {
    let mut columns: Vec<_> = profile.measured.iter().collect();
    if columns.is_empty() {
        columns.push(Metric::Samples);
    }
    let mut writer =
        Writer { profile, columns, message: wire::Profile::default(), strings: FxHashMap::default() };
    writer.string("");
    writer.header();
    writer.code();
    for sample in &profile.activities {
        let thread = &profile.tracks[sample.track as usize];
        let mut labels = vec![("thread", thread.name.clone())];
        labels.extend(thread.tid.map(|tid| ("tid", tid.to_string())));
        let own = profile.labels_in(sample.labels).iter().map(|&id| &profile.labels[id as usize]);
        labels.extend(own.map(|label| (label.key.as_str(), label.name.clone())));
        writer.sample(Some(thread.process), sample.stack, labels, &sample.cost);
    }
    for row in &profile.usage {
        writer.sample(row.process, row.stack, Vec::new(), &row.cost);
    }
    gzip::pack(&writer.message.encode_to_vec(), Compression::default())
}

struct Writer<'a> {
    profile: &'a Profile,
    columns: Vec<Metric>,
    message: wire::Profile,
    strings: FxHashMap<String, i64>,
}

impl Writer<'_> {
    fn string(&mut self, text: &str) -> i64 {
        let table = &mut self.message.string_table;
        *self.strings.entry(safe::terminal(text).into()).or_insert_with_key(|text| {
            table.push(text.clone());
            table.len() as i64 - 1
        })
    }

    fn header(&mut self) {
        let profile = self.profile;
        for (name, unit) in self.columns.clone().into_iter().map(value_type) {
            let column = wire::ValueType { kind: self.string(name), unit: self.string(unit) };
            self.message.sample_type.push(column);
        }
        self.message.default_sample_type = self.string(if profile.measured.has(Metric::Cpu) {
            "cpu"
        } else {
            value_type(self.columns[0]).0
        });
        self.message.time_nanos =
            profile.started_unix_s.map_or(0, |start_s| ((start_s + profile.span().from_s) * 1e9) as i64);
        self.message.duration_nanos = (profile.wall_s.unwrap_or(0.0) * 1e9) as i64;
        self.message.comment = profile.warnings.iter().map(|warning| self.string(&warning.message)).collect();
        // A mapping that claims its symbols keeps pprof from looking for the binary.
        let filename = self.string(profile.command.first().map_or("", String::as_str));
        let mapping = wire::Mapping {
            id: 1,
            filename,
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
        };
        self.message.mapping.push(mapping);
    }

    /// Functions, and a location for each site. Ids are indices plus one; the last is [`NO_STACK`].
    fn code(&mut self) {
        let profile = self.profile;
        let functions = profile.functions.iter().map(|f| (f.name.as_str(), f.file.as_deref(), f.line));
        for (id, (name, file, line)) in (1..).zip(functions.chain([(NO_STACK, None, None)])) {
            // Without a system name pprof shows the name as it is, and does not strip `<module>` as a template.
            let (name, filename) = (self.string(name), self.string(file.unwrap_or_default()));
            self.message.function.push(wire::Function {
                id,
                name,
                filename,
                start_line: line.unwrap_or(0).into(),
            });
        }
        let sites = profile.sites.iter().map(|site| (u64::from(site.function), site.line));
        for (id, (function, line)) in (1..).zip(sites.chain([(profile.functions.len() as u64, None)])) {
            let line = vec![wire::Line { function_id: function + 1, line: line.unwrap_or(0).into() }];
            self.message.location.push(wire::Location { id, mapping_id: 1, address: 0, line });
        }
    }

    fn sample(
        &mut self,
        process: Option<ProcessId>,
        stack: Option<StackId>,
        mut labels: Vec<(&str, String)>,
        cost: &Cost,
    ) {
        let profile = self.profile;
        if let Some(process) = process.map(|process| &profile.processes[process as usize]) {
            labels.extend(process.host.clone().map(|host| ("host", host)));
            labels.extend(process.pid.map(|pid| ("pid", pid.to_string())));
            labels.extend(process.rank.map(|rank| ("rank", rank.to_string())));
        }
        labels.retain(|(_, text)| !text.is_empty());
        let sites = profile.frames(stack).chain(stack.is_none().then_some(profile.sites.len() as u32));
        let sample = wire::Sample {
            location_id: sites.map(|site| u64::from(site) + 1).collect(),
            value: self.columns.iter().map(|&metric| cost[metric].try_into().unwrap_or(i64::MAX)).collect(),
            label: labels
                .iter()
                .map(|(key, text)| wire::Label { key: self.string(key), text: self.string(text) })
                .collect(),
        };
        self.message.sample.push(sample);
    }
}
