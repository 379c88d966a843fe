//! How much memory the program may have.

use std::fs::read_to_string;
use std::path::Path;

/// The machine's memory, or the lowest limit of a process's cgroups.
pub fn memory_bytes(pid: u32) -> Option<u64> {
    let machine = rustix::system::sysinfo();
    let groups = read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let limits = cgroup_limit(Path::new("/sys/fs/cgroup"), &groups);
    limits.into_iter().chain([machine.totalram * u64::from(machine.mem_unit)]).min()
}

fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (hierarchy, file) = match controllers {
            "" => ("", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (controllers, "memory.limit_in_bytes")
            }
            _ => return None,
        };
        // A container may see its own group as the root, and not by its path.
        let folders = Path::new(group.trim_start_matches('/')).ancestors();
        folders
            .filter_map(|folder| {
                read_to_string(root.join(hierarchy).join(folder).join(file)).ok()?.trim().parse().ok()
            })
            .min()
    };
    groups.lines().filter_map(limit).min()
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
        ];
        for (file, text) in files {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), text).unwrap();
        }
        assert_eq!(cgroup_limit(root.path(), "0::/a/b\n"), Some(700));
        assert_eq!(cgroup_limit(root.path(), "4:memory:/docker/x\n3:cpu:/a\n0::/\n"), Some(300));
        assert_eq!(cgroup_limit(root.path(), "0::/other\n"), None);
    }
}
