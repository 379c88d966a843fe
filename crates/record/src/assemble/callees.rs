//! Remembers which native frames each Python site had below it, for the samples that have only Python frames.
//!
//! From outside, the two kinds are read microseconds apart, and may be of two different calls. Leaving the native ones out
//! then would hide short calls, so the site gets those that it was last seen with. Over a run that gives each its share.

use rustc_hash::FxHashMap;
use tare_core::model::{FunctionId, ProfileBuilder, SiteId, StackId};

/// The Python site above a run of native frames, and the Python function below it.
type Between = (Option<SiteId>, Option<FunctionId>);

#[derive(Default)]
pub struct Callees(FxHashMap<Between, Vec<SiteId>>);

/// Outermost first, each Python site with the gap above it, and then the gap below the last.
fn gaps(builder: &ProfileBuilder, python: StackId) -> Vec<(Between, Option<SiteId>)> {
    let mut sites: Vec<_> = builder.profile.frames(Some(python)).map(Some).chain([None]).collect();
    sites.reverse();
    sites.push(None);
    let function = |site: SiteId| builder.profile.sites[site as usize].function;
    sites.windows(2).map(|pair| ((pair[0], pair[1].map(function)), pair[1])).collect()
}

impl Callees {
    /// `python` has the Python frames of `whole`.
    pub fn learn(&mut self, builder: &ProfileBuilder, python: StackId, whole: StackId) {
        let sites: Vec<_> = builder.profile.frames(Some(whole)).collect();
        let mut sites = sites.into_iter().rev();
        for (between, below) in gaps(builder, python) {
            let run: Vec<_> = sites.by_ref().take_while(|&site| Some(site) != below).collect();
            if run.is_empty() {
                self.0.remove(&between)
            } else {
                self.0.insert(between, run)
            };
        }
    }

    pub fn fill(&self, builder: &mut ProfileBuilder, python: StackId) -> Option<StackId> {
        let run = |between| self.0.get(&between).into_iter().flatten().copied();
        let sites = gaps(builder, python).into_iter().flat_map(|(between, below)| run(between).chain(below));
        builder.stack(sites)
    }
}
