//! Reads the heaps of tare's descendants now and then while they grow, so that a leak's finding can name its holder.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tare_core::analysis::heap::{Kind, Survey};
use tare_core::model::heap::{Heap, HolderGain, ProcessHeap, Reading};

use crate::process::{Limit, Process, family, resident_bytes};

/// The pause between two looks is this part of the run so far, within these bounds.
const AGE_PART: u32 = 6;
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(600)];
/// After readings, the pause is at least this many times as long as they took.
const REST_FACTOR: u32 = 20;
/// A process is read again once it has gained this much.
const GAIN_BYTES: u64 = 512 << 10;
/// tare may share the program's limit on memory, so it gives up on a larger heap.
const MOST_OBJECTS: u64 = 20_000_000;
const MOST_PROCESSES: usize = 64;
const MOST_HOLDERS: usize = 16;

#[derive(Default)]
struct Watched {
    resident_bytes: Option<u64>,
    process: Option<Process>,
    /// Those of the last two thirds of the run, and one before.
    readings: Vec<Reading>,
}

pub struct Watch {
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<BTreeMap<u32, Watched>>,
}

impl Watch {
    pub fn start() -> io::Result<Self> {
        let is_over = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_over);
        Ok(Self { is_over, thread: thread::Builder::new().spawn(move || watch(&flag))? })
    }

    /// The holders that gained the most. Their seconds count from this moment.
    pub fn finish(self, started_unix_s: f64) -> Vec<HolderGain> {
        self.is_over.store(true, Relaxed);
        self.thread.thread().unpark();
        let watched = self.thread.join().unwrap_or_default().into_iter();
        let processes = watched.filter_map(|(pid, watched)| watched.into_pair(pid, started_unix_s));
        let heap = Heap { processes: processes.collect(), ..Heap::default() };
        // The time that counts is that of the process that gained the most.
        let gain =
            |it: &&ProcessHeap| Some(it.reading.total.bytes.saturating_sub(it.earlier.as_ref()?.total.bytes));
        let Some(ProcessHeap { earlier: Some(earlier), reading, .. }) =
            heap.processes.iter().max_by_key(gain)
        else {
            return Vec::new();
        };
        let [from_s, to_s] = [earlier, reading].map(|it| it.started_unix_s - started_unix_s);
        let holders = Survey::of(&heap).holders.into_iter().filter(|it| it.kind <= Kind::Garbage);
        let gains = holders.filter_map(|it| {
            let bytes =
                u64::try_from(it.amounts.bytes_change()).ok().filter(|&bytes| bytes >= GAIN_BYTES / 4)?;
            Some(HolderGain { path: it.path, from_s, to_s, bytes })
        });
        gains.take(MOST_HOLDERS).collect()
    }
}

fn watch(is_over: &AtomicBool) -> BTreeMap<u32, Watched> {
    let (start, mut all, mut rest) = (Instant::now(), BTreeMap::<u32, Watched>::new(), Duration::ZERO);
    loop {
        thread::park_timeout((start.elapsed() / AGE_PART).clamp(PAUSES[0], PAUSES[1]).max(rest));
        if is_over.load(Relaxed) {
            return all;
        }
        let (turn, alive) = (Instant::now(), family(std::process::id()));
        all.retain(|pid, watched| watched.readings.len() > 1 || alive.contains(pid));
        for &pid in &alive[1..] {
            if all.len() < MOST_PROCESSES || all.contains_key(&pid) {
                all.entry(pid).or_default().look(pid, start.elapsed(), is_over);
            }
        }
        // A short run would otherwise end before its second reading.
        rest = (turn.elapsed() * REST_FACTOR).min(start.elapsed() / 2).max(turn.elapsed() * 2);
    }
}

impl Watched {
    fn look(&mut self, pid: u32, age: Duration, is_over: &AtomicBool) -> Option<()> {
        let now = resident_bytes(pid)?;
        (now >= *self.resident_bytes.get_or_insert(now) + GAIN_BYTES).then_some(())?;
        self.resident_bytes = Some(now);
        // One that fails is opened anew, since it may have become another program.
        let mut process = self.process.take().or_else(|| Process::open(pid, Limit::DEFAULT).ok())?;
        let reading =
            process.read_heap(&mut |objects| objects <= MOST_OBJECTS && !is_over.load(Relaxed)).ok()?;
        self.process = Some(process);
        let oldest_s = reading.started_unix_s - age.as_secs_f64() * 2.0 / 3.0;
        let old = self.readings.iter().take_while(|it| it.started_unix_s < oldest_s).count();
        self.readings.drain(..old.saturating_sub(1));
        self.readings.push(reading);
        Some(())
    }

    /// The fullest reading, since the last may have met the interpreter's shutdown, and the one nearest to half its age,
    /// which is mostly after the imports.
    fn into_pair(mut self, pid: u32, started_unix_s: f64) -> Option<ProcessHeap> {
        let fullest = (0..self.readings.len()).max_by_key(|&index| self.readings[index].total.bytes)?;
        self.readings.truncate(fullest + 1);
        let reading = self.readings.pop()?;
        let distance =
            |it: &Reading| (it.started_unix_s - started_unix_s.midpoint(reading.started_unix_s)).abs();
        let earlier =
            self.readings.into_iter().min_by(|left, right| distance(left).total_cmp(&distance(right)))?;
        Some(ProcessHeap { pid, earlier: Some(earlier), reading })
    }
}
