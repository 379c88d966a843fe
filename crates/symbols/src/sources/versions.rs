//! The texts that each source file has had, as far as tare has seen them.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use md5::{Digest, Md5};
use rustc_hash::FxHashMap;

use super::{Source, files};

const MOST_VERSIONS: usize = 8;

/// The device, the inode, its time of change and the length.
type Stamp = (u64, u64, SystemTime, u64);

pub struct Version {
    pub source: Arc<Source>,
    /// When the text was first written, which a copy may keep and `touch` may set.
    pub written: SystemTime,
    rewritten: SystemTime,
    /// Since when the file's name has led to it.
    placed: SystemTime,
}

impl Version {
    pub fn is_older(&self, moment: Option<SystemTime>) -> bool {
        moment.is_some_and(|moment| self.placed < moment)
    }

    /// `seconds` are since 1970, and as exact as a float is.
    pub fn was_written_at(&self, seconds: f64) -> bool {
        let times =
            [self.written, self.rewritten].map(|time| time.duration_since(UNIX_EPOCH).unwrap_or_default());
        times.iter().any(|time| (time.as_secs_f64() - seconds).abs() < 1e-6)
    }

    pub fn checksum(&self) -> [u8; 16] {
        Md5::digest(&self.source.text).into()
    }
}

#[derive(Default)]
struct History {
    last_read: Option<Stamp>,
    /// Oldest first.
    versions: Vec<Version>,
}

#[derive(Default)]
pub struct Versions(FxHashMap<String, History>);

impl Versions {
    /// Those that the file has had since a moment, oldest first. One that is deleted keeps its last.
    pub fn since(&mut self, root: &str, file: &str, moment: Option<SystemTime>) -> &[Version] {
        let history = self.0.entry(file.to_owned()).or_default();
        history.refresh(root, file);
        let first = history.versions.iter().rposition(|version| version.is_older(moment));
        &history.versions[first.unwrap_or(0)..]
    }

    pub fn forget_unquoted(&mut self) {
        self.0.retain(|_, history| history.versions.iter().any(|it| Arc::strong_count(&it.source) > 1));
    }

    pub fn newest(&self) -> impl Iterator<Item = (&String, &Source)> {
        self.0.iter().filter_map(|(file, history)| Some((file, &*history.versions.last()?.source)))
    }
}

impl History {
    fn refresh(&mut self, root: &str, file: &str) -> Option<()> {
        let (path, _) = files::locate(root, file)?;
        let stamp = |found: &Metadata| (found.dev(), found.ino(), changed(found), found.len());
        let before = Some(stamp(&path.metadata().ok()?));
        if std::mem::replace(&mut self.last_read, before) == before {
            return None;
        }
        let text = files::read(root, file)?;
        // After the reading, so that a write meanwhile makes the text seem new.
        let found = path.metadata().ok()?;
        let written = found.modified().ok()?;
        match self.versions.last_mut().filter(|last| last.source.text == text) {
            Some(same) => same.rewritten = written,
            None => {
                let way = path.ancestors().take_while(|&part| part != Path::new(root));
                let placed = way.filter_map(moved).fold(changed(&found), SystemTime::max);
                self.versions.drain(..self.versions.len().saturating_sub(MOST_VERSIONS - 1));
                self.versions.push(Version {
                    source: Arc::new(Source::new(text)),
                    written,
                    rewritten: written,
                    placed,
                });
            }
        }
        Some(())
    }
}

fn changed(found: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32)
}

/// A deployment may point a link, or move a folder, to files that are old. A folder whose entries change has both its
/// times set.
fn moved(part: &Path) -> Option<SystemTime> {
    let found = part.symlink_metadata().ok()?;
    Some(changed(&found)).filter(|&time| found.is_symlink() || found.modified().ok() != Some(time))
}
