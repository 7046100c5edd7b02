//! Loading the follower of `src/bpf/core/follower.h`, the one program that runs plans.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::Result;
use libbpf_rs::MapHandle;

use super::Attachment;
use super::object::{Programs, set_word};
use super::skeletons::core::{CoreSkel, OpenCoreProgs};

/// Keeps a follower for each form of the programs that call one.
pub fn keep(progs: &mut OpenCoreProgs, callers: [Option<Attachment>; 2]) {
    let is_called = |form| callers.contains(&Some(form));
    progs.follower_raw.set_autoload(is_called(Attachment::Btf));
    (progs.follower_classic).set_autoload(is_called(Attachment::Classic));
}

pub fn has_section(section: &str) -> bool {
    section.ends_with("/follower")
}

/// Puts the followers where their callers find them. The kernel forgets them when the returned maps
/// are closed.
pub fn install(skeleton: &CoreSkel, programs: &mut Programs) -> Result<Vec<MapHandle>> {
    let (maps, progs) = (&skeleton.maps, &skeleton.progs);
    let mut kept = Vec::new();
    for (map, program) in [
        (&maps.raw_follower, &progs.follower_raw),
        (&maps.classic_follower, &progs.follower_classic),
    ] {
        if let Ok(follower) = programs.take(program) {
            set_word(map, 0, follower.as_fd().as_raw_fd() as u32)?;
            kept.push(MapHandle::try_from(map)?);
        }
    }
    Ok(kept)
}
