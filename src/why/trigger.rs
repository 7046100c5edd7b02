//! The BPF object that both engines load, and the record that it sends for a wanted failure.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};
use libbpf_rs::OpenObject;

use crate::capture::{BpfObject, Core, Link, skipped_runs};
use crate::wire::evidence::Body;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/why.bpf.o"));

/// `RECORD_WHY_FIRST` of `wire.h`.
pub(super) const FAILURE_RECORD: u16 = 48;

/// Bits of [`Failure::flags`].
pub(super) mod flag {
    pub const STOP: u32 = 1;
    pub const STOPPED: u32 = 2;
    pub const NO_LOG: u32 = 4;
    pub const THINNED: u32 = 8;
    pub const OVERFLOWED: u32 = 16;
    pub const ENTRY_SKIPPED: u32 = 32;
    pub const UNWATCHED_SLICE: u32 = 64;
    pub const PREEMPTED: u32 = 128;
    pub const STOP_MAY_BE_LATE: u32 = 256;
}

/// The body of `struct failure_record` in `why/trigger.h`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Failure {
    pub occurrence: u32,
    pub flags: u32,
    pub cpu: u32,
    pub count: u32,
}

impl Failure {
    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

/// What an engine does once it has started.
pub(super) trait RunningEngine {
    /// Makes evidence of a failure's record, of which `rest` is the engine's own part.
    fn evidence(&mut self, failure: &Failure, rest: &[u8]) -> Result<Body>;
}

pub(super) struct Trigger {
    _links: Vec<Link>,
    pub object: BpfObject,
}

impl Trigger {
    /// Loads the programs whose names start with one of `prefixes`, and attaches that of sys_exit.
    pub fn load(
        core: &Core,
        prefixes: &[&str],
        wanted: &BTreeSet<u32>,
        stop: bool,
    ) -> Result<Self> {
        let object = core
            .load(OBJECT, |object| configure(object, prefixes, wanted.len()))
            .context("cannot load the BPF programs")?;
        let trigger = Self {
            _links: core.attach_syscall_programs(&object)?,
            object,
        };
        for occurrence in wanted {
            let flags = if stop && wanted.last() == Some(occurrence) {
                flag::STOP
            } else {
                0
            };
            trigger.object.set_word("occurrences", *occurrence, flags)?;
        }
        Ok(trigger)
    }

    /// How often the kernel did not run the program that counts failures, for any task.
    pub fn skipped_runs(&self) -> u64 {
        let at_exit = self
            .object
            .programs
            .iter()
            .filter(|program| program.section.ends_with("sys_exit"));
        let copies = at_exit.filter_map(|program| program.as_fd().try_clone_to_owned().ok());
        skipped_runs(&Vec::from_iter(copies))
    }

    /// How many selected calls have failed.
    pub fn failures(&self) -> Option<u64> {
        self.object.get("failures", 0)
    }
}

fn configure(object: &mut OpenObject, prefixes: &[&str], occurrences: usize) -> Result<()> {
    let chosen =
        |name: &OsStr, prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
    for mut program in object.progs_mut() {
        program.set_autoload(prefixes.iter().any(|prefix| chosen(program.name(), prefix)));
    }
    for mut map in object.maps_mut() {
        let mut others = ["probes_", "pt_"]
            .into_iter()
            .filter(|prefix| !prefixes.contains(prefix));
        if others.any(|prefix| chosen(map.name(), prefix)) {
            map.set_autocreate(false)?;
        } else if map.name() == "occurrences" {
            map.set_max_entries(occurrences as u32)?;
        }
    }
    Ok(())
}
