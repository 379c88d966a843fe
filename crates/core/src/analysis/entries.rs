//! How long the entries of regions took, and which were slow.

use rustc_hash::FxHashMap;

use super::labels;
use super::owners::{self, USER_LINE};
use super::tree::seconds;
use crate::model::{Entry, EntryGroup, Label, LabelId, Metric, Profile, REGION, SiteId};

/// An entry is slow at this many times the median, not counting time queued.
pub const SLOW: u64 = 5;
/// With fewer entries, none is the usual one.
const FEWEST_ENTRIES: u64 = 10;

/// The entries of one region.
pub struct Durations<'a> {
    region: &'a Label,
    groups: Vec<&'a EntryGroup>,
}

/// The slow entries of one region.
#[derive(Clone, Copy, Debug)]
pub struct Slow {
    pub region: LabelId,
    pub count: u64,
    /// Of how many.
    pub entries: u64,
    /// The median entry. Like all times here, it is without time queued.
    pub usual_ns: u64,
    /// The usual entry was too short to time, so that is the mean of those that were.
    pub is_usual_untimed: bool,
    pub total_ns: u64,
    /// Their part of the region's time.
    pub share: f64,
}

/// One for each region.
pub fn durations(profile: &Profile) -> Vec<Durations<'_>> {
    let mut all: Vec<_> =
        profile.labels.iter().map(|region| Durations { region, groups: Vec::new() }).collect();
    for group in profile.entries.iter().filter(|group| group.count > 0) {
        all[group.region as usize].groups.push(group);
    }
    all
}

impl Durations<'_> {
    /// The entry that this share of all is no longer than. Nothing where that is too short to tell.
    pub fn quantile_s(&self, share: f64) -> Option<f64> {
        self.quantile(share, EntryGroup::mean_ns).map(seconds)
    }

    pub fn longest_s(&self) -> Option<f64> {
        self.groups.iter().map(|group| group.longest_ns).max().map(seconds)
    }

    /// In square seconds. Nothing for a single entry.
    pub fn variance_of_mean(&self) -> Option<f64> {
        let count = Some(self.timed() as f64).filter(|&count| count > 1.0)?;
        let mean_s = seconds(self.total_ns()) / count;
        let squares =
            self.groups.iter().map(|group| group.count as f64 * (seconds(group.mean_ns()) - mean_s).powi(2));
        Some(squares.sum::<f64>() / (count - 1.0) / count)
    }

    pub fn total_ns(&self) -> u64 {
        self.groups.iter().map(|group| group.total_ns).sum()
    }

    fn timed(&self) -> u64 {
        self.groups.iter().map(|group| group.count).sum()
    }

    fn quantile(&self, share: f64, length_ns: fn(&EntryGroup) -> u64) -> Option<u64> {
        let entries = self.region.calls?.max(self.timed());
        let rank = ((share * entries as f64).ceil() as u64).max(1);
        let mut shorter = Some(entries - self.timed()).filter(|&untimed| untimed < rank)?;
        let mut groups = self.groups.clone();
        groups.sort_by_key(|group| length_ns(group));
        let group = groups.into_iter().find(|group| {
            shorter += group.count;
            shorter >= rank
        });
        group.map(length_ns)
    }

    fn slow(&self, region: LabelId) -> Option<Slow> {
        let entries =
            Some(self.region.calls?.max(self.timed())).filter(|&entries| entries >= FEWEST_ENTRIES)?;
        let busy_ns = |group: &&EntryGroup| group.total_ns.saturating_sub(group.queued_ns);
        let untimed = entries - self.timed();
        let open_ns = (self.region.total_s.max(self.region.active_s) * 1e9) as u64;

        let untimed_ns = if untimed > 0 { open_ns.saturating_sub(self.total_ns()) } else { 0 };
        let median = self.quantile(0.5, EntryGroup::mean_busy_ns);
        let usual_ns = median.or(untimed_ns.checked_div(untimed)).filter(|&usual_ns| usual_ns > 0)?;
        let slow = || self.groups.iter().filter(|group| is_slow(group, usual_ns));
        let (count, total_ns) = (slow().map(|group| group.count).sum(), slow().map(busy_ns).sum::<u64>());
        let share =
            total_ns as f64 / (self.groups.iter().map(busy_ns).sum::<u64>() as f64 + untimed_ns as f64);
        let is_usual_untimed = median.is_none();
        (count > 0).then_some(Slow { region, count, entries, usual_ns, is_usual_untimed, total_ns, share })
    }
}

/// Of entries that were only counted by their length, it is not known whether they were queued or suspended.
fn is_slow(group: &EntryGroup, usual_ns: u64) -> bool {
    group.thread.is_some() && group.mean_busy_ns() / SLOW >= usual_ns
}

/// The regions that have slow entries.
pub fn slow(profile: &Profile) -> Vec<Slow> {
    let regions = (0..).zip(durations(profile)).filter(|(_, it)| it.region.is_region());
    regions.filter_map(|(id, durations)| durations.slow(id)).collect()
}

impl Slow {
    /// Those of the slow entries that the profile holds whole.
    pub fn kept<'a>(&self, profile: &'a Profile) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let Self { region, usual_ns, .. } = *self;
        profile
            .slowest
            .iter()
            .filter(move |entry| entry.region == region && entry.busy_ns() / SLOW >= usual_ns)
    }

    /// The lines on which a slow entry spends more than a usual one, each with its part of that extra time,
    /// the largest first.
    pub fn lines(&self, profile: &Profile) -> Vec<(SiteId, f64)> {
        // Entries are kept by the power of two of their length, and stand for all that share it.
        let mut octaves = [(0.0, 0.0); 64];
        let octave = |busy_ns: u64| busy_ns.max(1).ilog2() as usize;
        let groups = profile.entries.iter().filter(|group| group.region == self.region);
        for group in groups.filter(|group| is_slow(group, self.usual_ns)) {
            octaves[octave(group.mean_busy_ns())].0 += group.total_ns.saturating_sub(group.queued_ns) as f64;
        }
        self.kept(profile).for_each(|entry| octaves[octave(entry.busy_ns())].1 += entry.busy_ns() as f64);

        let owners = owners::of_stacks(profile, USER_LINE);
        let mut in_slow = FxHashMap::<SiteId, f64>::default();
        for entry in self.kept(profile) {
            let (all_ns, kept_ns) = octaves[octave(entry.busy_ns())];
            for &(stack, time_ns) in &entry.spent {
                *in_slow.entry(owners[stack as usize].site).or_default() +=
                    time_ns as f64 * (all_ns / kept_ns).max(1.0);
            }
        }
        let inside = labels::within(profile, |id, _| id == self.region);
        let mut in_all = FxHashMap::<SiteId, f64>::default();
        for (_, activity) in profile.by_label(REGION).filter(|&(id, _)| inside[id as usize]) {
            if let Some(stack) = activity.stack {
                let time_ns = activity.cost[Metric::Cpu] + activity.cost[Metric::Wait];
                *in_all.entry(owners[stack as usize].site).or_default() += time_ns as f64;
            }
        }
        let per_usual = self.count as f64 / (self.entries - self.count).max(1) as f64;
        let extra = |(site, slow_ns): (SiteId, f64)| {
            let usual_ns = (in_all.get(&site).unwrap_or(&0.0) - slow_ns).max(0.0);
            Some((site, slow_ns - usual_ns * per_usual)).filter(|line| line.1 > 0.0)
        };
        let mut lines: Vec<_> = in_slow.into_iter().filter_map(extra).collect();
        lines.sort_by(|left, right| right.1.total_cmp(&left.1).then(left.0.cmp(&right.0)));
        // Time that no sample explains is on no line.
        let measured_ns = self.total_ns.saturating_sub(self.count.saturating_mul(self.usual_ns)) as f64;
        let extra_ns = lines.iter().map(|line| line.1).sum::<f64>().max(measured_ns);
        lines.into_iter().map(|(site, time_ns)| (site, time_ns / extra_ns)).collect()
    }
}
