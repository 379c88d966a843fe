//! Leaves a recording on beside a made service, for `benches/always.py`: `replay_service MINUTES COPIES FOLDER`.
//!
//! Four workers of two threads each keep two cores busy between them, and wait for a database otherwise. One is
//! replaced every ten minutes, and a release in a new folder is deployed every day. Stacks are about 60 frames deep, among
//! 2,400 functions with source text, of which a tenth are the application's.
//!
//! One minute in 210 has all its samples. The others have few, from the same stacks, so that a week takes seconds. After the
//! last minute come COPIES of the full ones, under new times and process ids, for timing reports.
//!
//! For each full minute it prints the minute, the resident bytes, their peak so far, the file's bytes, its distinct stacks
//! and the seconds that making the file took.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::model::saved::Saved;
use tare_core::model::{Blocker, Cost, Metric, Moment, Profile};
use tare_record::event::*;
use tare_record::sink::Sink;
use tare_store::{Archive, Packed};
use tare_wire::mix;
use tare_wire::python::{Frame, Symbols, Text};

const MINUTE_NS: u64 = 60_000_000_000;
/// 2027-01-04T00:00:00Z.
const START_S: f64 = 1_799_020_800.0;
const WORKERS: u32 = 4;
const FULL_EVERY: u64 = 210;
/// For each thread and minute. A long recording samples a busy thread about every 8 ms.
const SAMPLES: [u64; 2] = [1875, 1];
const FUNCTIONS: u64 = 2400;
const IN_A_FILE: u64 = 12;
const LINES: u64 = 3;
/// The server and its middleware, which every stack begins with.
const TRUNK: u64 = 30;
const WORDS: &str = "request query field model value name self result cache context template node user session options \
                     related object compile resolve render filter cursor params column table alias default key item path";

fn words(seed: u64, count: u64) -> String {
    let all: Vec<&str> = WORDS.split_whitespace().collect();
    (0..count).map(|at| all[mix(seed + 1, at + 1) as usize % all.len()]).collect::<Vec<_>>().join("_")
}

fn name(key: u64) -> String {
    format!("{}{}", words(key, 2), key % IN_A_FILE)
}

fn statement(key: u64, line: u64) -> String {
    let seed = (key * LINES + line) << 8;
    format!("self.{}({}, {})", words(seed, 2), words(seed + 1, 1), words(seed + 2, 1))
}

fn file(release: &Path, key: u64) -> PathBuf {
    let number = key / IN_A_FILE;
    let folder = if number % 10 == 3 { "shop" } else { "lib/python3.12/site-packages/frame" };
    release.join(folder).join(format!("{}{number}.py", words(number << 20, 1)))
}

fn deploy(release: &Path) -> std::io::Result<()> {
    for first in (0..FUNCTIONS).step_by(IN_A_FILE as usize) {
        let body = |key| (0..LINES).map(|line| format!("    {}\n", statement(key, line))).collect::<String>();
        let text: String = (first..first + IN_A_FILE)
            .map(|key| format!("def {}(self):\n{}", name(key), body(key)))
            .collect();
        let path = file(release, first);
        std::fs::create_dir_all(path.parent().unwrap_or(release))?;
        // Real modules are mostly code that never runs.
        std::fs::write(path, text + &"# Something else.\n".repeat(1000))?;
    }
    Ok(())
}

/// Its name, its file and its table of positions, with one instruction on each line.
fn parts(release: &Path, key: u64) -> [Vec<u8>; 3] {
    let table = (0..LINES).flat_map(|line| [0x80 | 11 << 3, 4, 4 + statement(key, line).len() as u8]);
    [name(key).into(), file(release, key).into_os_string().into_encoded_bytes(), table.collect()]
}

fn code(key: u64, [name, file, table]: &[Vec<u8>; 3]) -> Code {
    let [name, file] = [name, file].map(|data| Text { width: 1, data: &data[..] });
    Code::new((key % IN_A_FILE * (LINES + 1) + 1) as u32, name, file, table)
}

/// Most functions always call the same one. The others have a favourite, and call further ones ever more rarely.
fn place(random: &mut SmallRng) -> Place {
    let mut frames: Vec<Frame> = (0..TRUNK).map(|key| Frame::Code { key, offset: 0 }).collect();
    let mut key = TRUNK + u64::from(random.random::<u8>().trailing_zeros());
    for level in 0..40 {
        let choice = if mix(key, 7).is_multiple_of(10) {
            u64::from(random.random::<u32>().trailing_zeros())
        } else {
            0
        };
        let is_last = level >= 20 && random.random_ratio(1, 10) && mix(key, 9).is_multiple_of(2);
        let line = if is_last { random.random_range(0..LINES) } else { choice % LINES };
        frames.push(Frame::Code { key, offset: 2 * line as u32 });
        if is_last {
            break;
        }
        key = TRUNK + mix(key + 1, choice + 1) % (FUNCTIONS - TRUNK);
    }
    frames.reverse();
    Place { frames, ..Place::default() }
}

struct Service {
    sink: Sink,
    random: SmallRng,
    codes: Vec<[Vec<u8>; 3]>,
    images: Vec<ImageId>,
    next_image: ImageId,
}

impl Service {
    fn send(&mut self, image: ImageId, event: ImageEvent) {
        self.sink.apply(Event::Image(image, event));
    }

    fn start(&mut self) -> ImageId {
        let (image, python) = (self.next_image, Symbols { is_supported: true, ..Symbols::default() });
        self.next_image += 1;
        self.send(image, ImageEvent::Began { pid: pid(image), after_exec: None });
        let command = ["gunicorn", "shop:app"].map(String::from).into();
        self.send(
            image,
            ImageEvent::Described(Box::new(Description { command, python, ..Description::default() })),
        );
        self.send(image, ImageEvent::Parent(if image == 0 { 1 } else { pid(0) }));
        self.send(
            image,
            ImageEvent::Code(CodeEvent::Started(SystemTime::now() + std::time::Duration::from_secs(1))),
        );
        for key in 0..FUNCTIONS {
            self.send(
                image,
                ImageEvent::Code(CodeEvent::Object { key, code: code(key, &self.codes[key as usize]) }),
            );
        }
        for tid in pid(image)..pid(image) + 2 {
            self.send(image, ImageEvent::ThreadNamed { tid, name: format!("worker_{}", tid % 2) });
        }
        image
    }

    fn serve(&mut self, minute: u64, samples: u64) {
        let (step_ns, images) = (MINUTE_NS / samples, self.images.clone());
        for start_ns in (0..samples).map(|step| minute * MINUTE_NS + step * step_ns) {
            for (image, tid) in
                images.iter().flat_map(|&image| [(image, pid(image)), (image, pid(image) + 1)])
            {
                let cpu_ns = self.random.random_range(step_ns / 5..step_ns * 3 / 10);
                let capture = Capture { place: place(&mut self.random), ..Capture::default() };
                self.send(
                    image,
                    ImageEvent::Sample(Sample::running(tid, start_ns + cpu_ns, cpu_ns, capture)),
                );
                let query = [self.random.random_range(100..140), 36].into_iter().chain((0..TRUNK).rev());
                let place = Place {
                    frames: query.map(|key| Frame::Code { key, offset: 0 }).collect(),
                    ..Place::default()
                };
                self.send(image, ImageEvent::Parked { tid, place: Some(Box::new(place)) });
                let (track, when) = (Track::Thread(tid), start_ns + cpu_ns..start_ns + step_ns);
                self.send(
                    image,
                    ImageEvent::Blocked { track: track.clone(), stack: Stack::Parked, on: Blocker::Other },
                );
                let cost = Cost::of(Metric::Wait, step_ns - cpu_ns);
                self.send(image, ImageEvent::Sample(Sample::new(track, Stack::Parked, when, cost)));
            }
        }
        let points = samples.min(1000);
        let moment = |point: u64| Moment {
            time_s: 60.0 * (minute as f64 + point as f64 / points as f64),
            cores: 1.9 + (mix(minute, point) % 20) as f64 / 100.0,
            anonymous_bytes: (80_000 + mix(point, minute) % 500) << 12,
            file_bytes: 1 << 25,
        };
        let (tally, timeline) = (Tally { images: 1, ..Tally::default() }, (1..=points).map(moment).collect());
        let progress = Progress { wall_ns: (minute + 1) * MINUTE_NS, tally, timeline, ..Progress::default() };
        self.sink.apply(Event::Progress(Box::new(progress)));
    }
}

fn pid(image: ImageId) -> u32 {
    100 + 2 * image
}

fn resident_bytes(field: &str) -> Result<u64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    Ok(status
        .split_whitespace()
        .skip_while(|&word| word != field)
        .nth(1)
        .ok_or("no such field")?
        .parse::<u64>()?
        * 1024)
}

/// The same minute, as if it were another with the workers of its time.
fn moved(mut profile: Profile, minute: u64) -> Profile {
    profile.started_unix_s = Some(START_S + 60.0 * minute as f64);
    for (worker, process) in profile.processes.iter_mut().enumerate().skip(1) {
        let new =
            pid(10_000 + worker as u32 + WORKERS * ((minute as u32 + 10 * worker as u32) / (10 * WORKERS)));
        let tracks = profile.tracks.iter_mut().filter(|track| track.process as usize == worker);
        tracks.for_each(|track| track.tid = track.tid.map(|tid| new + tid % 2));
        process.pid = Some(new);
    }
    profile
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, minutes, copies, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: replay_service MINUTES COPIES FOLDER".into());
    };
    let (minutes, copies, folder): (u64, u64, _) = (minutes.parse()?, copies.parse()?, Path::new(folder));
    let (releases, mut archive) = (tempfile::tempdir()?, Archive::open(Some(folder), None)?);
    let (sink, random) =
        (Sink::new(Default::default(), 8_000_000, Some(START_S)), SmallRng::seed_from_u64(1));
    let mut service = Service { sink, random, codes: Vec::new(), images: Vec::new(), next_image: 0 };
    service.sink.leave_on();
    let mut full = Vec::new();
    for minute in 0..minutes {
        let is_deployed = minute % 1440 == 0;
        if is_deployed {
            let release = releases.path().join(format!("release-{}", minute / 1440));
            deploy(&release)?;
            service.codes = (0..FUNCTIONS).map(|key| parts(&release, key)).collect();
        }
        (minute == 0).then(|| service.start());
        for _ in 0..if is_deployed { WORKERS } else { u32::from(minute % 10 == 0) } {
            if service.images.len() == WORKERS as usize {
                let oldest = service.images.remove(0);
                service.send(oldest, ImageEvent::Ended);
            }
            let image = service.start();
            service.images.push(image);
        }
        let is_full = minute % FULL_EVERY == 1;
        service.serve(minute, SAMPLES[usize::from(!is_full)]);
        let (start, unix_s) = (Instant::now(), START_S + 60.0 * (minute + 1) as f64);
        let profile = service.sink.cut(Cut { at_ns: (minute + 1) * MINUTE_NS, unix_s });
        let stacks: std::collections::HashSet<_> = profile.activities.iter().map(|row| row.stack).collect();
        let file = Packed::new(archive.recording, minute, profile);
        let (path, cut_s) = (archive.add(&file)?, start.elapsed().as_secs_f64());
        if is_full {
            let [now, peak] = [resident_bytes("VmRSS:")?, resident_bytes("VmHWM:")?];
            println!("{minute} {now} {peak} {} {} {cut_s}", path.metadata()?.len(), stacks.len());
            full.push(path);
        }
    }
    let load =
        |path: &PathBuf| if let Ok(Saved::Profile(it)) = tare_store::load(path) { Some(*it) } else { None };
    let last_day: Vec<Profile> = full.iter().rev().take(6).filter_map(load).collect();
    for (minute, profile) in (minutes..minutes + copies).zip(last_day.iter().cycle()) {
        archive.add(&Packed::new(archive.recording, minute, moved(profile.clone(), minute)))?;
    }
    Ok(())
}
