//! The regions' figures in a selection.

use rustc_hash::FxHashMap;

use crate::analysis::tree::seconds;
use crate::model::{Label, Metric, Piece, Profile, REGION, Series, part};

/// For each region, whether its groups hold its entries. The odd one is still open, or was missed by a late look.
pub fn all_timed(profile: &Profile, needs_threads: bool) -> Vec<bool> {
    let mut timed = vec![0; profile.labels.len()];
    for group in profile.entries.iter().filter(|group| group.thread.is_some() || !needs_threads) {
        timed[group.region as usize] += group.count;
    }
    let is_whole =
        |(region, timed): (&Label, u64)| region.calls.is_some_and(|calls| timed >= calls - calls / 100);
    profile.labels.iter().zip(timed).map(is_whole).collect()
}

pub fn count_entries(profile: &mut Profile, is_all_timed: &[bool]) {
    profile.labels.iter_mut().zip(is_all_timed).for_each(|(region, is)| region.calls = is.then_some(0));
    for group in &profile.entries {
        profile.labels[group.region as usize].calls.iter_mut().for_each(|calls| *calls += group.count);
    }
}

/// Empties the labels that are not wanted. A wanted one below them becomes the outermost.
pub fn keep(profile: &mut Profile, is_wanted: &[bool]) {
    for (id, region) in profile.labels.iter_mut().enumerate() {
        if !is_wanted[id] {
            *region = Label { calls: Some(0), ..Label::new(&region.key, region.name.clone(), None) };
        } else if region.parent.is_some_and(|parent| !is_wanted[parent as usize]) {
            region.parent = None;
        }
    }
    if let Some(slices) = &mut profile.slices {
        let is_regions = |piece: &Piece| !matches!(piece.series, Series::Activity(_) | Series::Entries);
        slices.pieces.retain(|piece| !is_regions(piece) || is_wanted[piece.row as usize]);
    }
}

/// Wall times were taken over all threads. For some of them, a region lasts as long as the one that is longest in it.
pub fn from_activities(profile: &mut Profile) {
    let mut by_thread = FxHashMap::<(u32, u32), (u64, u64)>::default();
    let mut active_ns = vec![0; profile.labels.len()];
    for (region, activity) in profile.by_label(REGION) {
        let time_ns = activity.cost[Metric::Cpu] + activity.cost[Metric::Wait] + activity.cost[Metric::Idle];
        for id in profile.around(region) {
            let (total_ns, own_ns) = by_thread.entry((id, activity.track)).or_default();
            *total_ns += time_ns;
            *own_ns += if id == region { time_ns } else { 0 };
            active_ns[id as usize] += activity.cost[Metric::Cpu];
        }
    }
    let mut longest = vec![(0, 0); profile.labels.len()];
    by_thread.into_iter().for_each(|((id, _), times)| longest[id as usize] = times.max(longest[id as usize]));
    for ((region, (total_ns, own_ns)), active_ns) in profile.labels.iter_mut().zip(longest).zip(active_ns) {
        region.samples = part(region.samples, total_ns, (region.total_s * 1e9) as u64);
        [region.total_s, region.self_s, region.active_s] = [total_ns, own_ns, active_ns].map(seconds);
    }
    if let Some(slices) = &mut profile.slices {
        slices.pieces.retain(|piece| matches!(piece.series, Series::Activity(_) | Series::Entries));
    }
}
