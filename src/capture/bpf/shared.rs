//! What the core shares with the BPF objects of companions: the Rust side of `src/bpf/shared.h`.

use std::mem::MaybeUninit;

use anyhow::Result;
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{MapHandle, OpenObject, OpenProgramMut};

use super::attachment::{Attachment, attach};
use super::btf::{BtfFile, KERNEL};
use super::control::Settings;
use super::kernel::Preemption;
use super::object::{self, Programs, Skeleton};
use super::operations::{self, Hooks};
use super::program::{Link, Program};

pub struct SharedMaps {
    pub pids_to_trace: MapHandle,
    pub reserve_states: MapHandle,
    pub beauty_map: MapHandle,
    pub opcode_plans: MapHandle,
    pub counters: MapHandle,
    pub ring: MapHandle,
    pub rings: MapHandle,
}

/// Gives an open skeleton the core's settings and maps. It is a macro because each skeleton has a
/// type of its own.
macro_rules! share_core {
    ($core:expr, $open:expr) => {{
        use std::os::fd::AsFd;
        let (shared, maps) = (&$core.maps, &mut $open.maps);
        let settings = bytemuck::bytes_of(&$core.settings);
        maps.rodata_settings.set_initial_value(settings)?;
        maps.pids_to_trace.reuse_fd(shared.pids_to_trace.as_fd())?;
        maps.reserve_states
            .reuse_fd(shared.reserve_states.as_fd())?;
        maps.beauty_map.reuse_fd(shared.beauty_map.as_fd())?;
        maps.data_totals.reuse_fd(shared.counters.as_fd())?;
        maps.ring.reuse_fd(shared.ring.as_fd())?;
        maps.rings.reuse_fd(shared.rings.as_fd())?;
    }};
}
pub(crate) use share_core;

/// What a BPF object that includes `shared.h` needs to join the trace.
pub struct Core {
    pub settings: Settings,
    pub maps: SharedMaps,
    pub hooks: Hooks,
    pub(super) attachment: Attachment,
    pub(super) preemption: Preemption,
}

impl Core {
    /// Whether the kernel can switch tasks in the middle of its own code.
    pub fn is_preemptible(&self) -> bool {
        self.preemption != Preemption::Never
    }

    /// Loads a companion's skeleton. `adjust` calls [`share_core!`], and chooses the programs.
    pub fn load<'obj, Builder: SkelBuilder<'obj>>(
        &self,
        builder: Builder,
        storage: &'obj mut MaybeUninit<OpenObject>,
        adjust: impl FnOnce(&mut Builder::Output) -> Result<()>,
    ) -> Result<(Skeleton<'obj, Builder>, Programs)> {
        let file = BtfFile::open(KERNEL)?;
        object::load(builder, storage, &file.parse(None)?, |open| {
            adjust(open)?;
            keep_one_form(open.open_object_mut(), self.attachment);
            Ok(())
        })
    }

    /// Leaves out the spare copies of a `PROGRAM_WITH_SPARES`, unless programs can be preempted.
    pub fn choose_spares<const N: usize>(&self, spares: [&mut OpenProgramMut; N]) {
        for spare in spares {
            spare.set_autoload(self.is_preemptible());
        }
    }

    /// Attaches the `SYSCALL_PROGRAM`s.
    pub fn attach_syscall_programs(&self, programs: &Programs) -> Result<Vec<Link>> {
        let programs = programs.0.iter();
        programs
            .filter(|program| syscall_point(&program.section).is_some())
            .map(attach)
            .collect()
    }

    /// Attaches the programs for operations, which are on raw tracepoints or on classic ones.
    pub fn attach_operation_programs(&self, programs: &Programs) -> Result<Vec<Link>> {
        let is_for_operations = |program: &&Program| operations::owns(&program.section);
        let programs = programs.0.iter().filter(is_for_operations);
        let mut links = programs.map(attach).collect::<Result<Vec<_>>>()?;
        // The kernel waits for a grace period to remove the first program of a tracepoint, but not the last.
        links.reverse();
        Ok(links)
    }

    /// Attaches the programs on all other BTF tracepoints.
    pub fn attach_lifecycle_programs(&self, programs: &Programs) -> Result<Vec<Link>> {
        let is_lifecycle = |program: &&Program| {
            program.section.starts_with("tp_btf/") && syscall_point(&program.section).is_none()
        };
        // No task may get a state before the program that frees it is there.
        let mut programs: Vec<&Program> = programs.0.iter().filter(is_lifecycle).collect();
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

/// Each `SYSCALL_PROGRAM` is compiled for both attachments.
pub(super) fn keep_one_form(object: &mut OpenObject, attachment: Attachment) {
    for mut program in object.progs_mut() {
        let point = syscall_point(&program.section().to_string_lossy());
        if point.is_some_and(|form| form != attachment) {
            program.set_autoload(false);
        }
    }
}

/// The attachment that a section is for, if it names a syscall's entry or exit.
fn syscall_point(section: &str) -> Option<Attachment> {
    let form = if section.starts_with("tracepoint/") {
        Attachment::Classic
    } else {
        Attachment::Btf
    };
    (section.ends_with("sys_enter") || section.ends_with("sys_exit")).then_some(form)
}
