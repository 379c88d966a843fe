//! Recognises processes and threads from one file of a continuous recording to the next.

use rustc_hash::FxHashMap;

use crate::analysis::bounds::folding::{OTHER_THREADS, Renumbering};
use crate::model::{Process, ProcessId, Profile, Track, TrackId, TrackKind};

/// Further threads of a process share one track.
const MOST_TRACKS: usize = 512;

/// A thread goes by its id, and any other track by its name.
type TrackKey = (ProcessId, TrackKind, Result<u32, String>);

/// A process that the latest file of its recording had.
struct Alive {
    row: ProcessId,
    recording: u32,
    /// The end of that file.
    until_s: f64,
}

#[derive(Default)]
pub struct Rows {
    alive: FxHashMap<(Option<String>, Option<u32>), Alive>,
    tracks: FxHashMap<TrackKey, TrackId>,
    tracks_of: FxHashMap<ProcessId, usize>,
    /// A process that two recordings had at the same time.
    pub recorded_twice: Option<u32>,
}

impl Rows {
    /// Gives `all` the rows of a file that covers these seconds. Returns the row of each of its tracks.
    pub fn add(
        &mut self,
        all: &mut Profile,
        one: &Profile,
        recording: u32,
        span_s: [f64; 2],
    ) -> Vec<TrackId> {
        let mut seen = FxHashMap::default();
        let mut add_process = |process: &Process| {
            let key = (process.host.clone(), process.pid);
            let known = process.count.is_none().then(|| self.alive.remove(&key)).flatten().filter(|known| {
                known.recording == recording || all.processes[known.row as usize].command == process.command
            });
            let row = match known {
                Some(Alive { row, until_s, .. }) => {
                    self.recorded_twice =
                        self.recorded_twice.or(process.pid.filter(|_| until_s > span_s[0] + 0.1));
                    let earlier = &mut all.processes[row as usize];
                    let cpu_s = earlier.cpu_s.zip(process.cpu_s).map(|(earlier, more)| earlier + more);
                    *earlier = Process { cpu_s, parent_pid: earlier.parent_pid, ..process.clone() };
                    row
                }
                None => {
                    all.processes.push(process.clone());
                    all.processes.len() as ProcessId - 1
                }
            };
            if process.count.is_none() {
                seen.insert(key, Alive { row, recording, until_s: span_s[1] });
            }
            row
        };
        let processes: Vec<ProcessId> = one.processes.iter().map(&mut add_process).collect();
        self.alive.retain(|_, alive| alive.recording != recording);
        self.alive.extend(seen);
        let moved = |track: &Track| Track { process: processes[track.process as usize], ..track.clone() };
        one.tracks.iter().map(|track| self.add_track(all, moved(track))).collect()
    }

    fn add_track(&mut self, all: &mut Profile, mut track: Track) -> TrackId {
        let count = self.tracks_of.entry(track.process).or_default();
        if *count >= MOST_TRACKS && track.tid.is_some() && !self.tracks.contains_key(&key(&track)) {
            track = Track { tid: None, name: OTHER_THREADS.to_owned(), ..track };
        }
        let id = *self.tracks.entry(key(&track)).or_insert(all.tracks.len() as TrackId);
        match all.tracks.get_mut(id as usize) {
            Some(row) => *row = track,
            None => {
                all.tracks.push(track);
                *count += 1;
            }
        }
        id
    }

    /// For each process.
    pub fn are_alive(&self, all: &Profile) -> Vec<bool> {
        let mut are_alive = vec![false; all.processes.len()];
        self.alive.values().for_each(|alive| are_alive[alive.row as usize] = true);
        are_alive
    }

    pub fn fold(&mut self, all: &Profile, new: &Renumbering) {
        self.alive.values_mut().for_each(|alive| alive.row = new.processes[alive.row as usize]);
        self.tracks = all.tracks.iter().map(key).zip(0..).collect();
        self.tracks_of.clear();
        all.tracks.iter().for_each(|track| *self.tracks_of.entry(track.process).or_default() += 1);
    }
}

fn key(track: &Track) -> TrackKey {
    (track.process, track.kind, track.tid.ok_or_else(|| track.name.clone()))
}
