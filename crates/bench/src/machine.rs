//! The record of the machine.

use std::fs;
use std::hint::black_box;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use procfs::{CpuInfo, Current, LoadAverage, Meminfo};
use tare_core::model::comparison::Machine;

/// The time, in seconds of Unix, and the machine as it is now.
pub fn begin() -> (Option<f64>, Machine) {
    let system = rustix::system::uname();
    let governor = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor").ok();
    let machine = Machine {
        host: Some(system.nodename().to_string_lossy().into_owned()),
        cpu: CpuInfo::current().ok().and_then(|cpus| cpus.model_name(0).map(str::to_owned)),
        cores: std::thread::available_parallelism().ok().map(|cores| cores.get() as u64),
        memory_bytes: Meminfo::current().ok().map(|memory| memory.mem_total),
        kernel: Some(format!(
            "{} {}",
            system.sysname().to_string_lossy(),
            system.release().to_string_lossy()
        )),
        governor: governor.map(|name| name.trim().to_owned()),
        load_before: load(),
        fixed_work_before_s: Some(fixed_work_s()),
        ..Machine::default()
    };
    let started_unix_s = SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs_f64());
    (started_unix_s, machine)
}

/// Adds the machine's state after the comparisons.
pub fn finish(machine: &mut Machine) {
    machine.load_after = load();
    machine.fixed_work_after_s = Some(fixed_work_s());
}

/// To the kernel's two decimals.
fn load() -> Option<f64> {
    LoadAverage::current().ok().map(|load| (f64::from(load.one) * 100.0).round() / 100.0)
}

/// The median time to hash 16 MiB with BLAKE3, whose assembly does not vary with the compiler.
fn fixed_work_s() -> f64 {
    let data = vec![1u8; 1 << 16];
    let mut times = [0.0; 5].map(|_| {
        let start = Instant::now();
        for _ in 0..256 {
            black_box(blake3::hash(black_box(&data)));
        }
        start.elapsed().as_secs_f64()
    });
    times.sort_by(f64::total_cmp);
    times[2]
}
