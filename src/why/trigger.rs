//! The BPF object that both engines load, and the record that it sends for a wanted failure.

use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};
use libbpf_rs::MapHandle;

use crate::capture::bpf::skeletons::why::{OpenWhySkel, WhySkel, WhySkelBuilder};
use crate::capture::bpf::twins::{c, same_layout};
use crate::capture::bpf::{Core, Link, Programs, get_value, set_word, share_core, skipped_runs};
use crate::wire::Head;
use crate::wire::evidence::Body;

pub(super) const FAILURE_RECORD: u16 = c::record_kind::RECORD_WHY_FIRST.0 as u16;

/// Bits of [`Failure::flags`].
pub(super) mod flag {
    use super::c::why_flag;

    pub const STOP: u32 = why_flag::WHY_STOP.0;
    pub const STOPPED: u32 = why_flag::WHY_STOPPED.0;
    pub const NO_LOG: u32 = why_flag::WHY_NO_LOG.0;
    pub const THINNED: u32 = why_flag::WHY_THINNED.0;
    pub const OVERFLOWED: u32 = why_flag::WHY_OVERFLOWED.0;
    pub const ENTRY_SKIPPED: u32 = why_flag::WHY_ENTRY_SKIPPED.0;
    pub const UNWATCHED_SLICE: u32 = why_flag::WHY_UNWATCHED_SLICE.0;
    pub const PREEMPTED: u32 = why_flag::WHY_PREEMPTED.0;
    pub const STOP_MAY_BE_LATE: u32 = why_flag::WHY_STOP_MAY_BE_LATE.0;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Failure {
    pub occurrence: u32,
    pub flags: u32,
    pub cpu: u32,
    pub count: u32,
}

same_layout!(Failure = failure_record after Head { occurrence, flags, cpu, count });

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

/// Which of the object's programs to load.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variant {
    Pt,
    KprobeMulti,
    Fentry,
    Kprobe,
}

/// The failures to explain.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub core: &'a Core,
    pub occurrences: &'a BTreeSet<u32>,
    /// Stop the process at the last of them.
    pub stop: bool,
}

pub(super) struct Trigger {
    _links: Vec<Link>,
    /// The program at sys_exit, once the engine has taken its own.
    programs: Programs,
    failures: MapHandle,
}

impl Trigger {
    /// Loads one variant, and attaches its program at sys_exit. `take` has the skeleton while it lives.
    pub fn load<Taken>(
        Wanted {
            core,
            occurrences,
            stop,
        }: Wanted,
        variant: Variant,
        take: impl FnOnce(&WhySkel, &mut Programs) -> Result<Taken>,
    ) -> Result<(Self, Taken)> {
        let mut storage = MaybeUninit::uninit();
        let (skeleton, mut programs) = core
            .load(WhySkelBuilder::default(), &mut storage, |open| {
                share_core!(core, open);
                open.maps
                    .occurrences
                    .set_max_entries(occurrences.len() as u32)?;
                keep_variant(open, variant)
            })
            .context("cannot load the BPF programs")?;
        for occurrence in occurrences {
            let stops = stop && occurrences.last() == Some(occurrence);
            let flags = if stops { flag::STOP } else { 0 };
            set_word(&skeleton.maps.occurrences, *occurrence, flags)?;
        }
        let taken = take(&skeleton, &mut programs)?;
        let trigger = Self {
            _links: core.attach_syscall_programs(&programs)?,
            programs,
            failures: MapHandle::try_from(&skeleton.maps.failures)?,
        };
        Ok((trigger, taken))
    }

    /// How often the kernel did not run the program that counts failures, for any task.
    pub fn skipped_runs(&self) -> u64 {
        let programs = self.programs.0.iter();
        let copies = programs.filter_map(|program| program.as_fd().try_clone_to_owned().ok());
        skipped_runs(&Vec::from_iter(copies))
    }

    /// How many selected calls have failed.
    pub fn failures(&self) -> Option<u64> {
        get_value(&self.failures, 0)
    }
}

fn keep_variant(open: &mut OpenWhySkel, variant: Variant) -> Result<()> {
    let (progs, maps, is_pt) = (&mut open.progs, &mut open.maps, variant == Variant::Pt);
    for (program, is_kept) in [
        (&mut progs.pt_switch, is_pt),
        (&mut progs.pt_exit_btf, is_pt),
        (&mut progs.pt_exit_classic, is_pt),
        (&mut progs.probes_exit_btf, !is_pt),
        (&mut progs.probes_exit_classic, !is_pt),
        (&mut progs.multi_entry, variant == Variant::KprobeMulti),
        (&mut progs.multi_return, variant == Variant::KprobeMulti),
        (&mut progs.kprobe_entry, variant == Variant::Kprobe),
        (&mut progs.kprobe_return, variant == Variant::Kprobe),
        (&mut progs.fentry_entry, variant == Variant::Fentry),
        (&mut progs.fentry_return, variant == Variant::Fentry),
    ] {
        program.set_autoload(is_kept);
    }
    for (map, is_kept) in [
        (&mut maps.pt_samplers, is_pt),
        (&mut maps.pt_slice_number, is_pt),
        (&mut maps.pt_slices, is_pt),
        (&mut maps.probes_logs, !is_pt),
        (&mut maps.probes_empty_log, !is_pt),
    ] {
        map.set_autocreate(is_kept)?;
    }
    Ok(())
}
