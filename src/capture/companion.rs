//! The seam for features that bring BPF programs of their own, and cost nothing unless asked for.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use libbpf_rs::OpenObject;

use super::attachment::Attachment;
use super::kernel::Preemption;
use super::object::BpfObject;
use super::program::{Link, Program};
use crate::btf::{BtfFile, KERNEL};
use crate::wire::Record;
use crate::wire::control::Settings;

/// A feature that adds records to the stream. All methods run on the reader's thread.
pub trait Companion {
    /// Called once the targets are in `pids_to_trace`, before the core's syscall programs attach
    /// (so that a companion's run first) and before a launched command starts.
    fn attach(&mut self, core: &Core) -> Result<()>;

    /// Sees every record in order, and appends to `out` what goes on in its place: `record.bytes`,
    /// unless the record is one of its own.
    fn rewrite(&mut self, record: &Record, out: &mut Vec<u8>);

    /// Asked after each batch of records.
    fn progress(&self) -> Progress {
        Progress::Tracing
    }

    /// Called once, after the last record.
    fn finish(&mut self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Tracing,
    /// Detach, and wait for a launched command.
    Done,
    /// Detach and end now, leaving a launched command as it is.
    LeaveTarget,
}

/// What a BPF object that includes `shared.h` needs to join the trace.
pub struct Core {
    pub settings: Settings,
    pub(super) attachment: Attachment,
    pub(super) preemption: Preemption,
    pub(super) shared_maps: Vec<(&'static str, OwnedFd)>,
}

impl Core {
    /// Whether the kernel can switch tasks in the middle of its own code.
    pub fn is_preemptible(&self) -> bool {
        self.preemption != Preemption::Never
    }

    /// Loads a companion's object, once `adjust` has chosen its programs and sized its maps.
    pub fn load(
        &self,
        elf: &[u8],
        adjust: impl FnOnce(&mut OpenObject) -> Result<()>,
    ) -> Result<BpfObject> {
        BpfObject::load(elf, &BtfFile::open(KERNEL)?.parse(None)?, |object| {
            adjust(object)?;
            self.prepare(object)
        })
    }

    /// Before loading: fills in the settings, shares the core's maps, keeps one of the two forms
    /// of each `SYSCALL_PROGRAM`, and leaves spare copies out unless programs can be preempted.
    pub(super) fn prepare(&self, object: &mut OpenObject) -> Result<()> {
        for mut map in object.maps_mut() {
            if map.name() == ".rodata.settings" {
                map.set_initial_value(bytemuck::bytes_of(&self.settings))?;
            } else if let Some((name, fd)) = self
                .shared_maps
                .iter()
                .find(|(name, _)| map.name() == *name)
            {
                map.reuse_fd(fd.as_fd())
                    .with_context(|| format!("cannot share the map {name}"))?;
            }
        }
        for mut program in object.progs_mut() {
            let is_other_form = syscall_point(&program.section().to_string_lossy())
                .is_some_and(|(form, _)| form != self.attachment);
            let is_spare = program.name().as_encoded_bytes().starts_with(b"spare");
            if is_other_form || (is_spare && self.preemption == Preemption::Never) {
                program.set_autoload(false);
            }
        }
        Ok(())
    }

    /// After loading: attaches the object's `SYSCALL_PROGRAM`s.
    pub fn attach_syscall_programs(&self, object: &BpfObject) -> Result<Vec<Link>> {
        let attach = |program: &Program| {
            let (_, point) = syscall_point(&program.section)?;
            Some(self.attachment.attach(program, point))
        };
        object.programs.iter().filter_map(attach).collect()
    }

    /// After loading: attaches the programs on all other BTF tracepoints.
    pub fn attach_lifecycle_programs(&self, object: &BpfObject) -> Result<Vec<Link>> {
        let is_lifecycle = |program: &&Program| {
            program.section.starts_with("tp_btf/") && syscall_point(&program.section).is_none()
        };
        // No task may get a state before the program that frees it is there.
        let mut programs: Vec<&Program> = object.programs.iter().filter(is_lifecycle).collect();
        programs.sort_by_key(|program| !program.section.ends_with("sched_process_free"));
        let mut links = programs
            .into_iter()
            .map(Program::attach)
            .collect::<Result<Vec<_>>>()?;
        // The kernel waits for a grace period to remove the first program of a tracepoint, but not the last.
        links.reverse();
        Ok(links)
    }
}

fn syscall_point(section: &str) -> Option<(Attachment, &'static str)> {
    let point = ["sys_enter", "sys_exit"]
        .into_iter()
        .find(|point| section.ends_with(point))?;
    Some((
        if section.starts_with("tp_btf/") {
            Attachment::Btf
        } else {
            Attachment::Classic
        },
        point,
    ))
}
