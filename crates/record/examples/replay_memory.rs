//! Assembles made events of a long run under `--leaks`, for `benches/memory.py`: `replay_memory SECONDS FILE`.
//!
//! Two workers each hold 20,000 small blocks, of which a tenth have been replaced at each reading of the ledger. Their
//! stacks are 12 deep among 2,000 functions, and new ones turn up until the agent would shorten them. One line keeps
//! 10 KiB more each second. It saves ten checkpoints, and prints the most memory that it had resident, in bytes.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::model::{Moment, saved};
use tare_record::event::*;
use tare_record::sink::{Ending, Sink};
use tare_wire::ledger::SAMPLE_BYTES;
use tare_wire::python::{Frame, Symbols, Text};
use tare_wire::session::{COUNT_MEMORY, Session};
use tare_wire::shared::MANY_ROWS;

const WORKERS: u32 = 2;
const FUNCTIONS: u64 = 2000;
const SLOTS: u32 = 20_000;
const LEAKING_ROW: u32 = 0;
const LEAKED_BYTES_PER_S: u64 = 10 << 10;

fn code(key: u64) -> ImageEvent {
    let folder = if key < FUNCTIONS / 2 { "/app" } else { "/usr/lib/python3.12" };
    let (name, file) = (format!("function_{key}"), format!("{folder}/module_{}.py", key / 20));
    let [name, file] = [name.as_bytes(), file.as_bytes()].map(|data| Text { width: 1, data });
    let code = Code::new(key as u32 % 20 * 30 + 1, name, file, &[0x80 | 13 << 3, 0]);
    ImageEvent::Code(CodeEvent::Object { key, code })
}

/// The row's digits in base 4 choose the calls. The inner half is the standard library's.
fn subject(row: u32) -> CountEvent {
    let mut keys = vec![0];
    for level in (0..if row == LEAKING_ROW { 0 } else { 11 }).rev() {
        let choice = u64::from(row >> (2 * level) & 3);
        let within = 1 + tare_wire::mix(keys[keys.len() - 1] + 1, choice << 32) % (FUNCTIONS / 2 - 1);
        keys.push(within + if level < 4 { FUNCTIONS / 2 } else { 0 });
    }
    let frames = keys.into_iter().rev().map(|key| Frame::Code { key, offset: 0 }).collect();
    CountEvent::Row { row, subject: RowSubject::Stack { frames, addresses: Vec::new() } }
}

fn progress(wall_ns: u64) -> Event {
    const POINTS: u32 = 4096;
    let moment = |point: u32| {
        let time_s = wall_ns as f64 / 1e9 * f64::from(point) / f64::from(POINTS);
        let bytes = u64::from(SLOTS) * SAMPLE_BYTES + time_s as u64 * LEAKED_BYTES_PER_S;
        Moment {
            time_s,
            cores: WORKERS.into(),
            anonymous_bytes: u64::from(WORKERS) * bytes,
            file_bytes: 1 << 25,
        }
    };
    let tally = Tally { images: WORKERS.into(), ..Tally::default() };
    Event::Progress(Box::new(Progress {
        wall_ns,
        tally,
        timeline: (1..=POINTS).map(moment).collect(),
        ..Progress::default()
    }))
}

struct Worker {
    image: ImageId,
    rows: Vec<RowCounts>,
    is_row_known: Vec<bool>,
    leaked: u32,
}

impl Worker {
    fn reading(&mut self, sink: &mut Sink, random: &mut SmallRng, time_ns: u64, replaced: u32) {
        let leaked = (time_ns / 1_000_000_000 * LEAKED_BYTES_PER_S / SAMPLE_BYTES) as u32;
        let first = random.random_range(0..SLOTS);
        let mut changes = Vec::new();
        for slot in
            (first..first + replaced).map(|slot| slot % SLOTS).chain(SLOTS + self.leaked..SLOTS + leaked)
        {
            // Each row is as likely as one over its number.
            let row =
                if slot < SLOTS { (MANY_ROWS as f64).powf(random.random()) as u32 } else { LEAKING_ROW };
            if !std::mem::replace(&mut self.is_row_known[row as usize], true) {
                sink.apply(Event::Image(self.image, ImageEvent::Count(subject(row))));
            }
            self.rows[row as usize].amount += SAMPLE_BYTES;
            changes.push((slot, Some(Block { serial: 0, row, born_ns: time_ns, bytes: SAMPLE_BYTES })));
        }
        self.leaked = leaked;
        sink.apply(Event::Image(self.image, ImageEvent::Count(CountEvent::Blocks { time_ns, changes })));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, seconds, path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: replay_memory SECONDS FILE".into());
    };
    let end_ns = seconds.parse::<u64>()? * 1_000_000_000;
    let mut sink = Sink::new(Session { flags: COUNT_MEMORY, ..Session::default() }, 4_000_000, None);
    let (mut workers, random) = (Vec::new(), &mut SmallRng::seed_from_u64(1));
    for image in 0..WORKERS {
        let python = Symbols { is_supported: true, ..Symbols::default() };
        let described = ImageEvent::Described(Box::new(Description { python, ..Description::default() }));
        let events = [ImageEvent::Began { pid: image + 1, after_exec: None }, described].into_iter();
        events.chain((0..FUNCTIONS).map(code)).for_each(|event| sink.apply(Event::Image(image, event)));
        let (rows, is_row_known) = (vec![RowCounts::default(); MANY_ROWS], vec![false; MANY_ROWS]);
        workers.push(Worker { image, rows, is_row_known, leaked: 0 });
    }

    let mut now_ns = 0;
    for checkpoint in 1..=10 {
        while now_ns < end_ns / 10 * checkpoint {
            let replaced = if now_ns == 0 { SLOTS } else { SLOTS / 10 };
            // As the reader spaces its readings.
            now_ns += (now_ns / 2000).max(16_000_000);
            workers.iter_mut().for_each(|worker| worker.reading(&mut sink, random, now_ns, replaced));
        }
        for worker in &workers {
            let counts = Box::new(Counts { rows: worker.rows.clone(), ..Counts::default() });
            sink.apply(Event::Image(worker.image, ImageEvent::Count(CountEvent::Counted(counts))));
        }
        sink.apply(progress(now_ns));
        std::fs::write(path, saved::encode(&sink.snapshot(None)))?;
    }
    std::fs::write(path, saved::encode(&sink.finish(Ending::default())))?;

    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).ok_or("no VmHWM")?;
    println!("{}", peak.parse::<u64>()? * 1024);
    Ok(())
}
