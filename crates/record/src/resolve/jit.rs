//! Turns addresses that lie in no binary into sites.

use rustc_hash::FxHashMap;
use tare_core::model::{Home, Site, SiteId, Span, UNKNOWN_CODE};

use super::{MOST_FUNCTIONS, Tables};
use tare_symbols::native::perf_map::{self, PerfMap};

/// Further addresses stay unknown even if a map comes to name them.
const MOST_PENDING: usize = 1 << 14;

#[derive(Default)]
pub struct JitSites {
    pub map: PerfMap,
    pub is_java: bool,
    named: FxHashMap<String, Option<SiteId>>,
    /// The JVM writes its map as it exits, so until then each address has a site of its own.
    pending: FxHashMap<u64, SiteId>,
}

impl JitSites {
    pub fn new(map: PerfMap) -> Self {
        Self { map, ..Self::default() }
    }

    pub fn forget_sites(&mut self) {
        (self.named, self.pending) = Default::default();
    }

    pub fn site(&mut self, tables: &mut Tables, address: u64) -> Option<SiteId> {
        if self.map.find(address).is_some() {
            return self.named_site(tables, address);
        }
        let unknown = tables.builder.marker(UNKNOWN_CODE, Home::System);
        if self.pending.len() >= MOST_PENDING && !self.pending.contains_key(&address) {
            return Some(unknown);
        }
        Some(*self.pending.entry(address).or_insert_with(|| {
            // Without a line, the span only keeps it apart from all others.
            let sites = &tables.builder.profile.sites;
            let span = Some(Span { column: sites.len() as u32, ..Span::default() });
            tables.builder.site(Site { span, ..sites[unknown as usize].clone() })
        }))
    }

    fn named_site(&mut self, tables: &mut Tables, address: u64) -> Option<SiteId> {
        let entry = self.map.find(address)?;
        if let Some(&known) = self.named.get(entry) {
            return known;
        }
        let site = perf_map::function(entry, self.is_java).and_then(|function| {
            // A map tells only where the function starts.
            let line = function.line.filter(|_| function.home != Home::Standard);
            let file = function.file.clone();
            let function = tables.builder.function_within(MOST_FUNCTIONS, function)?;
            if let Some((file, line)) = file.as_deref().zip(line) {
                let quote = tables.sources.of_script(file);
                tables.sources.quote(file, line, line, &quote);
            }
            Some(tables.builder.site(Site { function, line, ..Site::default() }))
        });
        self.named.insert(entry.to_owned(), site);
        site
    }

    /// Makes each pending site a twin of its real one. Twins are joined when the profile is finished.
    pub fn settle(&mut self, tables: &mut Tables) {
        if self.pending.is_empty() {
            return;
        }
        self.map.finish();
        for (address, pending) in std::mem::take(&mut self.pending) {
            let real = self
                .named_site(tables, address)
                .unwrap_or_else(|| tables.builder.marker(UNKNOWN_CODE, Home::System));
            let sites = &mut tables.builder.profile.sites;
            sites[pending as usize] = sites[real as usize].clone();
        }
    }
}
