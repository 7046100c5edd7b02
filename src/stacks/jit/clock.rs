//! The clock by which a process dates its jitdump, which a time namespace may have moved.

use std::fs;
use std::path::Path;

use crate::capture::clock::monotonic_offset;

/// How far the task's `CLOCK_MONOTONIC` is ahead of the kernel's. `task` is a directory of /proc.
pub(in crate::stacks) fn clock_offset(task: &Path) -> Option<i64> {
    let own = Path::new("/proc/self");
    let namespace = |task: &Path, name| fs::read_link(task.join("ns").join(name)).ok();
    if namespace(own, "time").is_none() {
        // This kernel has no time namespaces.
        return Some(0);
    }
    let wanted = namespace(task, "time")?;
    // The offsets in /proc are those that a task's children would get.
    [task, own].into_iter().find_map(|task| {
        let offsets = fs::read_to_string(task.join("timens_offsets")).ok()?;
        (namespace(task, "time_for_children")? == wanted).then(|| monotonic_offset(&offsets))
    })
}
