//! Assembles made events of a long run, for `benches/time_axis.py`: `replay SECONDS FILE`.
//!
//! Eight threads are busy throughout, in steps of 20 ms of which every fiftieth waits 200 ms more. Their stacks are 4 to 24
//! deep, among 2,000 functions, and new ones keep turning up. At 37% of the run `load` gives way to `train`. It saves ten
//! checkpoints, and prints the most memory that it had resident, in bytes.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::model::{Cost, Label, Metric, Moment, Piece, REGION, Series, saved};
use tare_record::event::*;
use tare_record::sink::{Ending, Sink};
use tare_wire::python::{Frame, Symbols, Text};

const TICK_NS: u64 = 4_000_000;
const THREADS: u32 = 8;
const FUNCTIONS: u64 = 2000;
const PHASES: [&str; 2] = ["load", "train"];

fn code(key: u64) -> ImageEvent {
    let name = PHASES.get(key as usize).map_or(format!("function_{key}"), |&name| name.to_owned());
    let folder = if key < FUNCTIONS / 2 { "/app" } else { "/usr/lib/python3.12" };
    let file = format!("{folder}/module_{}.py", key / 20);
    let [name, file] = [name.as_bytes(), file.as_bytes()].map(|data| Text { width: 1, data });
    let code = Code::new(key as u32 % 20 * 30 + 1, name, file, &[0x80 | 13 << 3, 0]);
    ImageEvent::Code(CodeEvent::Object { key, code })
}

/// Each function has a favourite callee, and calls others ever more rarely. The inner half is the standard library's.
fn place(phase: u64, random: &mut SmallRng) -> Place {
    let depth = 4 + 5 * u64::from(random.random::<u32>().trailing_zeros().min(4));
    let mut keys = vec![phase];
    for level in 1..depth {
        let choice = u64::from(random.random::<u64>().trailing_zeros() / 2);
        let within = 2 + tare_wire::mix(keys[keys.len() - 1] + 1, choice << 32) % (FUNCTIONS / 2 - 2);
        keys.push(within + if level < depth / 2 { 0 } else { FUNCTIONS / 2 });
    }
    Place {
        frames: keys.into_iter().rev().map(|key| Frame::Code { key, offset: 0 }).collect(),
        ..Place::default()
    }
}

fn progress(wall_ns: u64, entries: u64) -> Event {
    const POINTS: u32 = 4096;
    let wall_s = wall_ns as f64 / 1e9;
    let step = Label {
        calls: Some(entries),
        total_s: wall_s,
        self_s: wall_s,
        ..Label::new(REGION, "step".into(), None)
    };
    let moment = |point: u32| {
        let (time_s, anonymous_bytes) =
            (wall_s * f64::from(point) / f64::from(POINTS), u64::from(point) << 16);
        Moment { time_s, cores: THREADS.into(), anonymous_bytes, file_bytes: 1 << 25 }
    };
    let (tally, timeline) = (Tally { images: 1, ..Tally::default() }, (1..=POINTS).map(moment).collect());
    Event::Progress(Box::new(Progress {
        wall_ns,
        tally,
        regions: [(0, step)].into(),
        timeline,
        ..Progress::default()
    }))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, seconds, path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: replay SECONDS FILE".into());
    };
    let ticks = seconds.parse::<u64>()? * 1_000_000_000 / TICK_NS;
    let (mut sink, random) = (Sink::new(Default::default(), TICK_NS, None), &mut SmallRng::seed_from_u64(1));
    let send = |sink: &mut Sink, event| sink.apply(Event::Image(0, event));
    let python = Symbols { is_supported: true, ..Symbols::default() };
    send(&mut sink, ImageEvent::Began { pid: 1, after_exec: None });
    send(&mut sink, ImageEvent::Described(Box::new(Description { python, ..Description::default() })));
    (0..FUNCTIONS).for_each(|key| send(&mut sink, code(key)));
    (1..=THREADS)
        .for_each(|tid| send(&mut sink, ImageEvent::ThreadNamed { tid, name: format!("worker-{tid}") }));
    sink.apply(Event::Label(Label::new(REGION, "step".into(), None)));

    let mut entries = 0;
    for tick in 0..ticks {
        let (now, phase) = ((tick + 1) * TICK_NS, u64::from(tick * 100 >= ticks * 37));
        for tid in 1..=THREADS {
            // Fifty steps of five ticks, and fifty ticks of waiting.
            let turn = (tick + 37 * u64::from(tid)) % 300;
            let sample = if turn < 250 {
                Sample::running(
                    tid,
                    now,
                    TICK_NS,
                    Capture { place: place(phase, random), ..Capture::default() },
                )
            } else {
                let frames = [2, phase].map(|key| Frame::Code { key, offset: 0 }).to_vec();
                let place = Some(Box::new(Place { frames, ..Place::default() }));
                send(&mut sink, ImageEvent::Parked { tid, place });
                Sample::new(
                    Track::Thread(tid),
                    Stack::Parked,
                    now - TICK_NS..now,
                    Cost::of(Metric::Wait, TICK_NS),
                )
            };
            send(&mut sink, ImageEvent::Sample(Sample { labels: vec![0], ..sample }));
            if (turn < 245 && turn % 5 == 4) || turn == 299 {
                let length_ns = if turn == 299 { 55 } else { 5 } * TICK_NS - random.random_range(0..TICK_NS);
                let when = now.saturating_sub(length_ns)..now;
                send(
                    &mut sink,
                    ImageEvent::Entry(TimedEntry {
                        tid,
                        region: 0,
                        when,
                        margin_ns: 0,
                        is_among_brief: false,
                    }),
                );
                entries += 1;
            }
        }
        for series in [Series::RegionOpen, Series::RegionOwn] {
            sink.apply(Event::RegionTime(Piece {
                series,
                row: 0,
                start_ns: now - TICK_NS,
                end_ns: now,
                amount: TICK_NS,
            }));
        }
        if (tick + 1) % ticks.div_ceil(10) == 0 {
            sink.apply(progress(now, entries));
            std::fs::write(path, saved::encode(&sink.snapshot(None)))?;
        }
    }
    sink.apply(progress(ticks * TICK_NS, entries));
    std::fs::write(path, saved::encode(&sink.finish(Ending::default())))?;

    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).ok_or("no VmHWM")?;
    println!("{}", peak.parse::<u64>()? * 1024);
    Ok(())
}
