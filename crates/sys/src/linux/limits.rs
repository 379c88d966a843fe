//! How much memory and how many cores the program may have.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

const CGROUPS: &str = "/sys/fs/cgroup";

/// The machine's memory, or the lowest limit of a process's cgroups.
pub fn memory_bytes(pid: u32) -> Option<u64> {
    let machine = rustix::system::sysinfo();
    let limit = memory_limit(Path::new(CGROUPS), &groups(pid));
    limit.into_iter().chain([machine.totalram * u64::from(machine.mem_unit)]).min()
}

/// Those of a process's affinity, or the fewest that its cgroups' quotas fill.
pub fn cores(pid: u32) -> Option<u32> {
    let allowed = rustix::thread::sched_getaffinity(Some(Pid::from_raw(pid.try_into().ok()?)?)).ok()?.count();
    Some(core_limit(Path::new(CGROUPS), &groups(pid)).map_or(allowed, |cores| cores.min(allowed)))
}

fn groups(pid: u32) -> String {
    read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default()
}

/// The folders of the groups with a controller, and of all above them. A container may see its own as the root.
fn folders<'a>(root: &'a Path, groups: &'a str, controller: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
    let lines = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let wanted =
        lines.filter(move |(names, _)| names.is_empty() || names.split(',').any(|it| it == controller));
    wanted.flat_map(move |(hierarchy, group)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |it| root.join(hierarchy).join(it))
    })
}

fn memory_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit = |folder: PathBuf| {
        let read = |file| read_to_string(folder.join(file));
        read("memory.max").or_else(|_| read("memory.limit_in_bytes")).ok()?.trim().parse().ok()
    };
    folders(root, groups, "memory").filter_map(limit).min()
}

fn core_limit(root: &Path, groups: &str) -> Option<u32> {
    let limit = |folder: PathBuf| {
        let read = |file| read_to_string(folder.join(file)).ok();
        let text =
            read("cpu.max").or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        numbers.next()??.div_ceil(numbers.next()??.max(1)).try_into().ok()
    };
    folders(root, groups, "cpu").filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_holds() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "700\n"),
            ("memory/memory.limit_in_bytes", "300\n"),
            ("a/b/cpu.max", "max 100000\n"),
            ("a/cpu.max", "250000 100000\n"),
            ("cpu,cpuacct/cpu.cfs_quota_us", "-1\n"),
            ("cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("cpu,cpuacct/x/cpu.cfs_quota_us", "50000\n"),
            ("cpu,cpuacct/x/cpu.cfs_period_us", "100000\n"),
        ];
        for (file, text) in files {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), text).unwrap();
        }
        assert_eq!(memory_limit(root.path(), "0::/a/b\n"), Some(700));
        assert_eq!(memory_limit(root.path(), "4:memory:/docker/x\n3:cpu:/a\n0::/\n"), Some(300));
        assert_eq!(memory_limit(root.path(), "0::/other\n"), None);
        let cores =
            ["0::/a/b\n", "3:cpu,cpuacct:/x\n", "3:cpu,cpuacct:/\n"].map(|it| core_limit(root.path(), it));
        assert_eq!(cores, [Some(3), Some(1), None]);
    }
}
