//! The line that answers for a request's time. It is the user's, or else the one that is nearest to the application.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::analysis::libraries::Kind;
use crate::analysis::lines::key;
use crate::analysis::tree;
use crate::model::{Function, Home, Language, Profile, SiteId, StackId};

/// How much a frame says about the application. A stack goes to the innermost of those that say most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Native,
    Standard,
    Driver,
    Framework,
    Package,
    Yours,
}

impl Rank {
    fn of(function: &Function) -> Self {
        // Where no code is the user's, billing has made a package theirs, and that may be the server.
        let home = function.file.as_deref().map(Home::of_python_file);
        match () {
            _ if function.language != Language::Python => Self::Native,
            _ if Kind::Database.has(function) => Self::Driver,
            _ if Kind::Framework.has(function) => Self::Framework,
            _ if function.is_yours() => Self::Yours,
            _ if matches!(home, Some(Home::Package(name)) if name != "tare") => Self::Package,
            _ => Self::Standard,
        }
    }

    /// A line is named before one of a framework that has up to so many times its time.
    fn weight(self) -> u64 {
        match self {
            Self::Yours => 50,
            Self::Package => 10,
            _ => 1,
        }
    }
}

#[derive(Default)]
pub struct Blame {
    /// For each stack.
    owners: Vec<(SiteId, Rank)>,
    /// For each site, the first of its source line.
    firsts: Vec<SiteId>,
}

impl Blame {
    pub fn of(profile: &Profile) -> Self {
        let facts: Vec<_> =
            profile.functions.iter().map(|it| (Rank::of(it), Kind::Dispatch.has(it))).collect();
        let owners = tree::inherit(profile, |caller: Option<(SiteId, Rank)>, _, site| {
            let (rank, dispatches) = facts[profile.function_id(site) as usize];
            // The lines that start a server, or only pass a request on, are on the stack of every request.
            caller.filter(|caller| caller.1 > rank && !dispatches).unwrap_or((site, rank))
        });
        let mut seen = FxHashMap::default();
        let firsts =
            (0..profile.sites.len() as SiteId).map(|site| *seen.entry(key(profile, site)).or_insert(site));
        Self { owners, firsts: firsts.collect() }
    }

    /// One site stands for all of a source line.
    pub fn line(&self, stack: Option<StackId>) -> Option<SiteId> {
        Some(self.line_of_site(self.owners[stack? as usize].0))
    }

    pub fn line_of_site(&self, site: SiteId) -> SiteId {
        self.firsts[site as usize]
    }
}

/// Amounts by expression, which add up by line.
#[derive(Default)]
pub struct Tally(FxHashMap<SiteId, (SiteId, Rank, u64)>);

impl Tally {
    pub fn add(&mut self, blame: &Blame, stack: Option<StackId>, amount: u64) {
        if let Some((site, rank)) = stack.filter(|_| amount > 0).map(|stack| blame.owners[stack as usize]) {
            let sum = &mut self.0.entry(site).or_insert((blame.line_of_site(site), rank, 0)).2;
            *sum = sum.saturating_add(amount);
        }
    }

    fn ranked(&self) -> Vec<(SiteId, Rank, u64)> {
        let mut sites = Vec::from_iter(&self.0);
        sites.sort_by_key(|&(&site, &(line, _, amount))| (line, Reverse(amount), site));
        let lines = sites.chunk_by(|one, next| one.1.0 == next.1.0).map(|sites| {
            (*sites[0].0, sites[0].1.1, sites.iter().map(|site| site.1.2).fold(0, u64::saturating_add))
        });
        lines.collect()
    }

    /// Each by its heaviest expression.
    pub fn lines(&self) -> Vec<(SiteId, u64)> {
        self.ranked().into_iter().map(|(site, _, amount)| (site, amount)).collect()
    }

    pub fn most_telling(&self) -> Option<SiteId> {
        let weighed = |&(_, rank, amount): &(SiteId, Rank, u64)| amount.saturating_mul(rank.weight());
        self.ranked().into_iter().rev().max_by_key(weighed).map(|line| line.0)
    }
}
