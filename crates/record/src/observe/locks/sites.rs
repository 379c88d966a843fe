//! Decides how often the waits at a Python line are looked into. Idle pools wait all day for what nobody holds.

use rustc_hash::FxHashMap;
use tare_wire::python::Frame;

/// After so many looks in a row without a holder they grow rarer, down to one in `RAREST`.
const EAGER: u32 = 16;
const RAREST: u32 = 256;
const MOST_SITES: usize = 1 << 12;

#[derive(Default)]
pub struct Sites(FxHashMap<Frame, Site>);

#[derive(Default)]
struct Site {
    misses: u32,
    /// The poll that counted the last, so that all who wait for a lock are seen or skipped together.
    counted_ns: Option<u64>,
    /// Such a lock is often between two holders, which must not make the looks rare.
    has_had_holder: bool,
}

impl Sites {
    pub fn is_due(&mut self, site: Option<Frame>, poll_ns: u64) -> bool {
        let Some(site) = site else { return true };
        if self.0.len() > MOST_SITES {
            self.0.clear();
        }
        let site = self.0.entry(site).or_default();
        if site.counted_ns.replace(poll_ns) != Some(poll_ns) {
            site.misses = site.misses.wrapping_add(1);
        }
        let eager = if site.has_had_holder { RAREST } else { EAGER };
        site.misses <= eager || site.misses.is_power_of_two() || site.misses.is_multiple_of(RAREST)
    }

    /// The next thread that waits there counts as another look.
    pub fn note_no_lock(&mut self, site: Option<Frame>) {
        if let Some(site) = site.and_then(|site| self.0.get_mut(&site)) {
            site.counted_ns = None;
        }
    }

    pub fn note_holder(&mut self, site: Option<Frame>) {
        if let Some(site) = site.and_then(|site| self.0.get_mut(&site)) {
            (site.misses, site.has_had_holder) = (0, true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the waits of a hundred threads are looked into in a thousand polls.
    fn looks(mut note: impl FnMut(&mut Sites, Option<Frame>, u64)) -> usize {
        let (mut sites, site) = (Sites::default(), Some(Frame::Code { key: 4, offset: 0 }));
        let look = |&poll: &u64| sites.is_due(site, poll) && (note(&mut sites, site, poll), true).1;
        (0..100_000).map(|wait| wait / 100).filter(look).count()
    }

    #[test]
    fn an_idle_pool_is_hardly_looked_at() {
        assert_eq!(looks(|sites, site, _| sites.note_no_lock(site)), 22);
    }

    #[test]
    fn a_lock_that_seldom_shows_its_holder_is_always_looked_at() {
        let note = |sites: &mut Sites, site, poll: u64| {
            sites.note_holder(Option::filter(site, |_| poll.is_multiple_of(50)))
        };
        assert_eq!(looks(note), 100_000);
    }
}
