//! The memory that Linux control groups leave to this process.
//!
//! A limit may be set on the process's own group or on any ancestor. sysinfo reads only the root of the hierarchy,
//! and so misses the limit of a systemd unit or of a container that shares the host's cgroup namespace.

use std::path::Path;

/// The mount point below `/sys/fs/cgroup`, the limit file, and the key of anonymous memory in `memory.stat`.
const VERSION_1: [&str; 3] = ["memory", "memory.limit_in_bytes", "total_rss "];
const VERSION_2: [&str; 3] = ["", "memory.max", "anon "];

/// The lowest difference between a group's limit and its anonymous memory, or `None` if no group has a limit.
pub fn read_available_bytes() -> Option<u64> {
    find_available_bytes(&std::fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// `membership` has the format of `/proc/self/cgroup`.
fn find_available_bytes(membership: &str, root: &Path) -> Option<u64> {
    let read_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let [mount, limit_file, usage_key] = match controllers {
            "" => VERSION_2,
            _ if controllers.split(',').any(|controller| controller == "memory") => VERSION_1,
            _ => return None,
        };
        let read_group = |group: &Path| {
            let read = |file| std::fs::read_to_string(root.join(mount).join(group).join(file)).ok();
            let limit: u64 = read(limit_file)?.trim().parse().ok()?;
            let statistics = read("memory.stat")?;
            let usage = statistics.lines().find_map(|line| line.strip_prefix(usage_key))?;
            Some(limit.saturating_sub(usage.parse().ok()?))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read_group).min()
    };
    membership.lines().filter_map(read_hierarchy).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_of_any_ancestor_applies_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        let write_group = |group: &str, limit_file: &str, limit: &str, statistics: &str| {
            let directory = root.path().join(group);
            std::fs::create_dir_all(&directory).unwrap();
            std::fs::write(directory.join(limit_file), limit).unwrap();
            std::fs::write(directory.join("memory.stat"), statistics).unwrap();
        };
        write_group("pod", "memory.max", "1000\n", "anon 300\nfile 500\nanon_thp 0\n");
        write_group("pod/job", "memory.max", "max\n", "anon 100\n");
        write_group("unlimited", "memory.max", "max\n", "anon 100\n");
        write_group("memory", "memory.limit_in_bytes", "500\n", "rss 1\ntotal_rss 50\n");
        assert_eq!(find_available_bytes("0::/pod/job\n", root.path()), Some(700));
        assert_eq!(find_available_bytes("0::/unlimited\n", root.path()), None);
        // A container sees the host's path, but only its own group is mounted.
        assert_eq!(find_available_bytes("5:cpu:/a\n4:memory:/docker/id\n", root.path()), Some(450));
    }
}
