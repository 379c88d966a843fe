//! Copies rows from one profile's tables into another's.

use rustc_hash::FxHashMap;
use tare_core::model::{
    Function, Origin, Profile, ProfileBuilder, Sample, Site, SiteId, Stack, StackId, StackUsage,
};

/// Copies only the rows that it is asked for, and those that they refer to. Calls are added once.
pub struct Copier<'a> {
    from: &'a Profile,
    functions: FxHashMap<u32, u32>,
    sites: FxHashMap<SiteId, SiteId>,
    stacks: FxHashMap<StackId, Option<StackId>>,
    /// For each function, whether to leave it out and bill its callers.
    folded: Vec<bool>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Profile) -> Self {
        Self {
            from,
            functions: FxHashMap::default(),
            sites: FxHashMap::default(),
            stacks: FxHashMap::default(),
            folded: vec![false; from.functions.len()],
        }
    }

    fn function(&mut self, to: &mut ProfileBuilder, id: u32) -> u32 {
        *self.functions.entry(id).or_insert_with(|| to.function(self.from.functions[id as usize].clone()))
    }

    fn site(&mut self, to: &mut ProfileBuilder, id: SiteId) -> SiteId {
        let site = &self.from.sites[id as usize];
        let function = self.function(to, site.function);
        *self.sites.entry(id).or_insert_with(|| to.site(Site { function, ..site.clone() }))
    }

    pub fn stack(&mut self, to: &mut ProfileBuilder, id: Option<StackId>) -> Option<StackId> {
        let callers = std::iter::successors(id, |&id| self.from.stacks[id as usize].0);
        let missing: Vec<StackId> = callers.take_while(|id| !self.stacks.contains_key(id)).collect();
        for &id in missing.iter().rev() {
            let Stack(caller, site) = self.from.stacks[id as usize];
            let mut copy = caller.and_then(|caller| self.stacks[&caller]);
            if !self.folded[self.from.sites[site as usize].function as usize] {
                let site = self.site(to, site);
                copy = Some(to.push(copy, site));
            }
            self.stacks.insert(id, copy);
        }
        id.and_then(|id| self.stacks[&id])
    }

    /// Every function and site that has a count of calls.
    pub fn counted(&mut self, to: &mut ProfileBuilder) {
        let from = self.from;
        for (id, function) in (0..).zip(&from.functions) {
            if function.calls.is_some() && !self.folded[id as usize] {
                self.function(to, id);
            }
        }
        for (id, site) in (0..).zip(&from.sites) {
            if site.calls.is_some() && !self.folded[site.function as usize] {
                self.site(to, id);
            }
        }
    }
}

/// A builder that has all of a profile but its functions, sites, stacks and what refers to them.
pub fn builder_like(profile: &Profile) -> ProfileBuilder {
    let mut builder = ProfileBuilder::default();
    let (functions, sites, stacks, samples, usage) = Default::default();
    builder.profile = Profile { functions, sites, stacks, samples, usage, ..profile.clone() };
    builder
}

/// Drops the rows that nothing refers to. Folded functions and rare calls inside the runtime go to their callers.
///
/// A longer run keeps finding more rare calls. Without them, a profile's size follows the user's code.
pub fn compact(profile: &Profile, is_folded: impl Fn(&Function) -> bool) -> Profile {
    /// Of all samples, or of all waiting.
    const RARE_SHARE: f64 = 0.004;
    let mut totals = vec![(0, 0); profile.stacks.len()];
    let (mut all_samples, mut all_wait_ns) = (0, 0);
    for Sample { stack, weight, .. } in &profile.samples {
        (all_samples, all_wait_ns) = (all_samples + weight.samples, all_wait_ns + weight.wait_ns);
        if let Some(total) = stack.map(|stack| &mut totals[stack as usize]) {
            *total = (total.0 + weight.samples, total.1 + weight.wait_ns);
        }
    }
    for (id, Stack(caller, _)) in profile.stacks.iter().enumerate().rev() {
        if let Some(caller) = caller.map(|caller| caller as usize) {
            totals[caller] = (totals[caller].0 + totals[id].0, totals[caller].1 + totals[id].1);
        }
    }
    let is_rare = |id: StackId| {
        let (samples, wait_ns) = totals[id as usize];
        samples as f64 <= RARE_SHARE * all_samples as f64 && wait_ns as f64 <= RARE_SHARE * all_wait_ns as f64
    };
    let is_runtime = |id: StackId| {
        matches!(profile.function_of(profile.stacks[id as usize].1), Function { origin: Origin::Runtime, .. })
    };
    // The first call into the runtime stays, since it names the callee of the user's line.
    let kept = |mut id: StackId| {
        while let Some(caller) = profile.stacks[id as usize]
            .0
            .filter(|&caller| is_runtime(id) && is_runtime(caller) && is_rare(id))
        {
            id = caller;
        }
        id
    };

    let (mut builder, mut copier) = (builder_like(profile), Copier::new(profile));
    copier.folded = profile.functions.iter().map(is_folded).collect();
    for sample in &profile.samples {
        let stack = copier.stack(&mut builder, sample.stack.map(kept));
        builder.add(Sample { stack, ..sample.clone() });
    }
    for row in &profile.usage {
        let stack = copier.stack(&mut builder, row.stack);
        builder.profile.usage.push(StackUsage { stack, ..row.clone() });
    }
    copier.counted(&mut builder);
    builder.finish()
}
