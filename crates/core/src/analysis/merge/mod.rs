//! Joins profiles into one, in time proportional to their size. Processes stay apart.

mod rows;
mod successive;
mod times;

use std::collections::BTreeMap;

pub use self::successive::Joiner;
use self::times::Part;
use super::globs::Globs;
use crate::model::saved::Document;
use crate::model::{
    FileUsage, Function, Io, Measured, Memory, Metric, Note, Omit, Profile, ProfileBuilder, Selected,
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("sample counts without times cannot be merged with times; report the files one by one")]
    UnlikeUnits,
    #[error("the merged profile is not valid: {0}")]
    Invalid(String),
}

/// Takes profiles one at a time, so that they need not all be in memory.
#[derive(Default)]
pub struct Merger {
    builder: ProfileBuilder,
    profiles: usize,
    /// What the first profile measured, and whether it has call counts.
    first: (Measured, bool),
    unlike: bool,
    lacks_calls: bool,
    lacks_times: bool,
    files: BTreeMap<String, Io>,
    parts: Vec<Part>,
    /// By code: the first message, the number of profiles that have it, and the last of them.
    warnings: BTreeMap<String, (String, usize, usize)>,
}

impl Merger {
    pub fn add(&mut self, mut profile: Profile) -> Result<(), Error> {
        // A merged profile lasts from its first moment to its last.
        if !profile.gaps.is_empty() {
            profile.wall_s = Some(profile.span().length_s());
            profile.gaps.clear();
        }
        let has_calls = profile.functions.iter().any(|function| function.calls.is_some());
        if self.profiles == 0 {
            self.first = (profile.measured, has_calls);
            self.builder.profile = profile.figures();
        } else if self.first.0.has(Metric::Cpu) == profile.measured.has(Metric::Cpu) {
            add_figures(&mut self.builder.profile, &profile);
        } else {
            return Err(Error::UnlikeUnits);
        }
        self.profiles += 1;
        self.unlike |= self.first != (profile.measured, has_calls);
        self.lacks_calls |= !has_calls;

        let before = &self.builder.profile;
        let (slowest, usage) = (before.slowest.len(), before.usage.len());
        let hidden = Globs::new(&profile.no_profiling);
        let function = &|function: &Function| hidden.hides(function);
        self.builder
            .copy(&profile, Omit { function, label: &|label| hidden.hides_region(label), ..Omit::NOTHING });
        self.lacks_times |= profile.slices.is_none();
        self.parts.push(Part {
            began: times::began(&profile),
            length_s: profile.span().to_s,
            timeline: profile.timeline,
            memory: profile.memory,
            slices: std::mem::take(self.builder.slicer()).finish(),
            holdings: self.builder.profile.holdings.take(),
            slowest: slowest..self.builder.profile.slowest.len(),
            usage: usage..self.builder.profile.usage.len(),
        });
        for file in profile.files {
            *self.files.entry(file.path).or_default() += file.io;
        }
        for (file, lines) in profile.sources {
            self.builder.profile.sources.entry(file).or_default().extend(lines);
        }
        for Note { code, message } in profile.warnings {
            let (_, count, last) = self.warnings.entry(code).or_insert((message, 0, 0));
            *count += usize::from(std::mem::replace(last, self.profiles) != self.profiles);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Profile, Error> {
        times::lay_out(self.parts, &mut self.builder);
        let mut merged = self.builder.finish();
        merged.slices.take_if(|_| self.lacks_times);
        merged.holdings.take_if(|_| !merged.measured.has(Metric::Live));
        if merged.measured.has(Metric::Reads) {
            merged.files = self.files.into_iter().map(|(path, io)| FileUsage { path, io }).collect();
        }
        // Counts of some profiles beside the times of all would give wrong costs per call.
        if self.lacks_calls {
            merged.functions.iter_mut().for_each(|function| function.calls = None);
            merged.sites.iter_mut().for_each(|site| site.calls = None);
        }
        if !merged.measured.has(Metric::Allocated) {
            merged
                .labels
                .iter_mut()
                .for_each(|region| (region.allocations, region.peak_heap_bytes) = (None, None));
        }
        for (code, (message, count, _)) in self.warnings {
            merged
                .warnings
                .push(Note::new(&code, format!("In {count} of {} profiles: {message}", self.profiles)));
        }
        if self.unlike {
            let message = "Figures that only some of these profiles measured are left out. \
                           Record them all with the same options to keep those.";
            merged.warnings.push(Note::new("profiles_differ", message));
        }
        merged.check().map_err(Error::Invalid)?;
        Ok(merged)
    }
}

fn both<T>(left: Option<T>, right: Option<T>, join: impl FnOnce(T, T) -> T) -> Option<T> {
    Some(join(left?, right?))
}

fn add_figures(all: &mut Profile, one: &Profile) {
    if all.command != one.command {
        let shared = all.command.iter().zip(&one.command).take_while(|(left, right)| left == right).count();
        all.command.truncate(shared);
    }
    all.imported_from = all.imported_from.take().or_else(|| one.imported_from.clone());
    all.started_unix_s = both(all.started_unix_s, one.started_unix_s, f64::min);
    let failure = [all.exit_code, one.exit_code].into_iter().flatten().find(|&code| code != 0);
    all.exit_code = failure.or(all.exit_code.and(one.exit_code));
    all.partial |= one.partial;
    all.wall_s = both(all.wall_s, one.wall_s, f64::max);
    let (before, added) = (all.cpu_s.unwrap_or(0.0), one.cpu_s.unwrap_or(0.0));
    let weight = if before + added > 0.0 { added / (before + added) } else { 0.5 };
    all.overhead = both(all.overhead, one.overhead, |left, right| left * (1.0 - weight) + right * weight);
    all.cpu_s = both(all.cpu_s, one.cpu_s, |left, right| left + right);
    all.recorder_cpu_s = both(all.recorder_cpu_s, one.recorder_cpu_s, |left, right| left + right);
    all.page_faults = both(all.page_faults, one.page_faults, u64::saturating_add);
    all.was_attached |= one.was_attached;
    all.is_continuous |= one.is_continuous;
    all.lost_samples = both(all.lost_samples, one.lost_samples, u64::saturating_add);
    all.measured = all.measured.iter().filter(|&metric| one.measured.has(metric)).collect();
    all.agent_loaded &= one.agent_loaded;
    all.has_rare_calls &= one.has_rare_calls;
    if all.selected != one.selected {
        all.selected = Selected::default();
    }
    all.unattributed_io = both(all.unattributed_io, one.unattributed_io, |mut left, right| {
        left += right;
        left
    });
    all.memory = Memory {
        max_rss_bytes: both(all.memory.max_rss_bytes, one.memory.max_rss_bytes, u64::max),
        limit_bytes: both(all.memory.limit_bytes, one.memory.limit_bytes, u64::min),
        ..all.memory
    };
}
