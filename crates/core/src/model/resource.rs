//! What one call of a variant takes, beside its time. To add a metric, add a row to the table: files name their
//! metrics and skip unknown ones, and every report shows all rows. A row that names a profile's metric is counted too.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Metric, Unit};

/// Those that one option asks for, and that one table shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Io,
    Memory,
}

#[derive(Clone, Copy, Debug)]
pub struct About {
    /// As saved files spell it.
    pub name: &'static str,
    pub heading: &'static str,
    pub unit: Unit,
    pub group: Group,
    /// Its total in the profile of one call.
    pub counted_as: Option<Metric>,
}

macro_rules! resources {
    ($($(#[$doc:meta])* $resource:ident: $name:literal, $heading:literal, $unit:ident, $group:ident, $counted_as:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Resource { $($(#[$doc])* $resource),* }

        /// In the order of the tables' columns.
        pub const RESOURCES: [(Resource, About); [$($name),*].len()] = [$((
            Resource::$resource,
            About { name: $name, heading: $heading, unit: Unit::$unit, group: Group::$group, counted_as: $counted_as },
        )),*];
    };
}

resources! {
    Seeks: "seeks", "seeks", Count, Io, Some(Metric::Seeks);
    Reads: "reads", "reads", Count, Io, Some(Metric::Reads);
    Writes: "writes", "writes", Count, Io, Some(Metric::Writes);
    ReadBytes: "read_bytes", "read", Bytes, Io, Some(Metric::ReadBytes);
    WrittenBytes: "written_bytes", "written", Bytes, Io, Some(Metric::WrittenBytes);
    DiskRead: "disk_read_bytes", "from disk", Bytes, Io, None;
    /// The rise in resident memory.
    Used: "used_bytes", "memory used", Bytes, Memory, None;
    MaxRss: "max_rss_bytes", "max RSS", Bytes, Memory, None;
    PeakHeap: "peak_heap_bytes", "peak heap", Bytes, Memory, None;
}

/// The amount of each that was measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>", into = "Map<String, Value>")]
pub struct Resources([Option<u64>; RESOURCES.len()]);

impl Index<Resource> for Resources {
    type Output = Option<u64>;

    fn index(&self, resource: Resource) -> &Option<u64> {
        &self.0[resource as usize]
    }
}

impl IndexMut<Resource> for Resources {
    fn index_mut(&mut self, resource: Resource) -> &mut Option<u64> {
        &mut self.0[resource as usize]
    }
}

impl TryFrom<Map<String, Value>> for Resources {
    type Error = serde_json::Error;

    /// Files before version 3 have `null` for what was not measured.
    fn try_from(mut amounts: Map<String, Value>) -> Result<Self, Self::Error> {
        let mut resources = Self::default();
        for (resource, about) in RESOURCES {
            resources[resource] = serde_json::from_value(amounts.remove(about.name).unwrap_or_default())?;
        }
        Ok(resources)
    }
}

impl From<Resources> for Map<String, Value> {
    fn from(resources: Resources) -> Self {
        let named = |&(resource, about): &(_, About)| Some((about.name.into(), resources[resource]?.into()));
        RESOURCES.iter().filter_map(named).collect()
    }
}
