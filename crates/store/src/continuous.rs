//! Reads the files of continuous recordings that a window needs.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use tare_core::analysis::merge::Joiner;
use tare_core::model::Profile;
use tare_core::model::saved::{self, Segment};
use tare_core::report::units::counted;
use tare_core::secrets::Mask;

use super::ahead::open_each;
use super::period::{self, Period, PeriodError};
use super::{Error, read};

/// Less than this between two files is no gap to speak of, and a window that has less of a file does not need it.
const SEAM_S: f64 = 0.005;

/// A copy of a file has the same header, and counts once.
#[derive(Default)]
pub struct Files(BTreeMap<Segment, Listed>);

struct Listed {
    path: PathBuf,
    /// It was found in a folder, from which `--keep` may remove it at any moment.
    may_vanish: bool,
}

impl Files {
    pub fn add(&mut self, segment: Segment, path: PathBuf, may_vanish: bool) {
        self.0.entry(segment).or_insert(Listed { path, may_vanish });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Joins what lies within the period. Files that cannot be read leave gaps, and go to `failures`.
    pub fn open(
        &self,
        name: &Path,
        period: Period,
        zone: &TimeZone,
        failures: &mut Vec<Error>,
    ) -> Result<Option<Profile>, Error> {
        let unfit = |error| Error::Period(name.to_owned(), error);
        let stretches = self.stretches();
        let Some((first, last)) = stretches.first().zip(stretches.last()) else { return Ok(None) };
        let window = period.resolve(&(first.start..last.end), zone).map_err(unfit)?;
        let is_needed = |segment: &Segment| {
            period.is_all()
                || segment.unix_s().end > window.start + SEAM_S
                    && segment.unix_s().start < window.end - SEAM_S
        };
        let needed: Vec<Segment> = self.0.keys().copied().filter(is_needed).collect();
        let origin_s = period.counts_from_the_start().then_some(first.start);
        let mut joiner = Joiner::new(&needed, origin_s, (!period.is_all()).then(|| window.clone()));
        let failed_before = failures.len();
        let decode = |segment: &Segment| {
            let path = &self.0[segment].path;
            let bytes = read(path)?;
            let profile =
                saved::decode_segment(&bytes).map_err(|error| Error::Decode(path.clone(), error))?;
            let is_it = saved::segment(&bytes[..]) == Some(*segment);
            is_it.then_some(profile).ok_or_else(|| Error::Misnamed(path.clone()))
        };
        open_each(&joiner.order(), decode, |segment, opened| {
            match opened {
                Ok(profile) => joiner.add(segment, profile),
                Err(Error::Read(_, error))
                    if error.kind() == ErrorKind::NotFound && self.0[segment].may_vanish => {}
                Err(error) => failures.push(error),
            }
            Ok(())
        })?;
        let mut joined = joiner.finish().map_err(|error| Error::Merge(name.to_owned(), error))?;
        if joined.is_none() && failures.len() == failed_before {
            return Err(unfit(PeriodError::Outside(coverage(&stretches, zone))));
        }
        joined.mask();
        Ok(joined.map(|joined| Profile { zone: Some(zone.clone()), ..joined }))
    }

    /// What the files cover without a gap, earliest first.
    fn stretches(&self) -> Vec<Range<f64>> {
        let mut spans: Vec<Range<f64>> = self.0.keys().map(Segment::unix_s).collect();
        spans.sort_by(|left, right| left.start.total_cmp(&right.start));
        spans.dedup_by(|later, kept| {
            let joins = later.start <= kept.end + SEAM_S;
            kept.end = if joins { kept.end.max(later.end) } else { kept.end };
            joins
        });
        spans
    }
}

fn coverage(stretches: &[Range<f64>], zone: &TimeZone) -> String {
    match stretches {
        [first, _, _, _, .., last] => {
            let gaps = counted(stretches.len() as u64 - 1, "gap");
            format!("{}, with {gaps}", period::shown(&(first.start..last.end), zone))
        }
        few => few.iter().map(|stretch| period::shown(stretch, zone)).collect::<Vec<_>>().join(", and "),
    }
}
