//! Loading the core's BPF object, with its rings and plans.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::OnceLock;
use std::thread;

use anyhow::{Context, Result, anyhow};
use libbpf_rs::MapHandle;
use libbpf_rs::skel::OpenSkel;
use rtrace_beauty::Layouts;

use super::btf::{BtfFile, KERNEL};
use super::kernel::{self, Preemption, Trial};
use super::object::{self, Programs, fill_array};
use super::operations::{self, Hooks};
use super::parallel_load::Refused;
use super::probes::{self, Probes};
use super::program::Program;
use super::ring::Rings;
use super::shared::{Core, SharedMaps, keep_one_form};
use super::shared_memory::fill_mapped_array;
use super::skeletons::core::{CoreSkelBuilder, OpenCoreProgs};
use super::{Attachment, AttachmentChoice, follower, layouts};
use crate::capture::plans::Plans;
use crate::capture::{Request, Targets};
use crate::notice::notice;
use crate::worker::Worker;

/// For a command or `-p`. The table for a whole machine is twice as large, and its memory can take ten
/// times as long to get.
const MOST_TASKS_OF_TREES: u32 = 64 * 1024;

/// The core's skeleton, loaded and not attached.
pub struct Loaded {
    pub core: Core,
    pub pids_filtered: MapHandle,
    pub attach_roots: MapHandle,
    pub pending_operations: Vec<MapHandle>,
    _followers: Vec<MapHandle>,
    pub sweep_calls: Program,
    /// A launched command alone does not need these.
    pub for_running_tasks: Option<RunningTaskPrograms>,
    /// They are attached already, since only that tells whether they work. `evades_probes` in
    /// `targets.h` also relies on their coming before any target.
    pub probes: Option<Arc<Probes>>,
    /// Those that attach to tracepoints.
    pub programs: Programs,
    pub layouts: Layouts,
    /// Until the other programs are attached.
    pub trial: Option<Trial>,
}

pub struct RunningTaskPrograms {
    pub adopt_targets: Program,
    pub snapshot_targets: Program,
    /// Only beside probes.
    pub count_unprobed: Option<Program>,
}

/// This user or this kernel cannot run the programs, for the reason that it holds.
#[derive(Debug, thiserror::Error)]
#[error("cannot load BPF programs: {0}.")]
pub struct Unavailable(pub String);

/// The rings that were asked for could not be made, which is no reason to try another backend.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct NoRings(anyhow::Error);

fn unavailable(reason: anyhow::Error) -> anyhow::Error {
    Unavailable(format!("{reason:#}")).into()
}

pub fn load(request: &Request) -> Result<(Loaded, Rings)> {
    kernel::check_capabilities()
        .or_else(|_| kernel::check_privilege())
        .map_err(unavailable)?;
    let loaded = try_to_load(request, true).or_else(|error| {
        if !refuses_operations(&error) {
            return Err(error);
        }
        try_to_load(request, false).inspect(|_| {
            notice(format_args!(
                "{error}, so io_uring's requests and the outcomes of connects cannot be shown"
            ))
        })
    });
    if request.attachment == AttachmentChoice::Auto
        && loaded.as_ref().is_err_and(probes::are_refused)
    {
        return load(&Request {
            attachment: AttachmentChoice::Tracepoints,
            ..request.clone()
        });
    }
    loaded.map_err(|error| {
        let obstacle = kernel::check_privilege().and_then(|()| kernel::check_lockdown());
        obstacle.map_or_else(unavailable, |()| error)
    })
}

/// The programs for operations read io_uring's own structs, which a new kernel is free to change.
fn refuses_operations(error: &anyhow::Error) -> bool {
    (error.downcast_ref::<Refused>()).is_some_and(|Refused { section, .. }| {
        operations::owns(section) || follower::has_section(section)
    })
}

fn try_to_load(request: &Request, with_operations: bool) -> Result<(Loaded, Rings)> {
    kernel::check_btf().map_err(unavailable)?;
    let file = BtfFile::open(KERNEL)?;
    let parsed = OnceLock::new();
    // The rings and the trial take a while, and nothing needs them at first.
    thread::scope(|scope| {
        let rings = Worker::start(scope, || request.make_rings())?;
        let trial = Worker::start(scope, Trial::run)?;
        let types = file.parse(None).map(|types| parsed.get_or_init(|| types))?;
        kernel::check_features(types).map_err(unavailable)?;
        let mut settings = request.settings(types)?;
        let content = &request.content;
        let mut hooks = match with_operations {
            true => Hooks::choose(content, types),
            false => Hooks::default(),
        };
        settings.follows_requests = hooks.requests.into();
        let compile = move || {
            let layouts = if content.plans.memory {
                layouts::from_kernel(types)
            } else {
                Layouts::default()
            };
            let opcodes = |plans: &mut Plans| operations::compile(content, plans);
            Plans::compile_with(content, layouts, |plans| {
                hooks.requests.then(|| opcodes(plans))
            })
        };
        let attaching = !matches!(request.targets, Targets::Command);

        let mut functions = None;
        let (mut storage, mut prepared) = (MaybeUninit::uninit(), None);
        let (skeleton, mut programs) =
            object::load(CoreSkelBuilder::default(), &mut storage, types, |open| {
                // As late as can be, since the object is opened meanwhile.
                let rings = rings.join().map_err(NoRings)?;
                let trial = trial.join();
                let preemption = Preemption::new(&trial, types);
                // Not sooner, or it would hold up the trial, whose threads cannot move to another CPU.
                let plans = Worker::start(scope, compile)?;
                functions = probes::choose(request, types, preemption)?;
                settings.needs_return_stack =
                    functions.as_ref().is_some_and(|it| !it.has_pool).into();
                let attachment = request
                    .attachment
                    .tracepoints()
                    .unwrap_or_else(|| usable_attachment(preemption));
                open.maps
                    .rodata_settings
                    .set_initial_value(bytemuck::bytes_of(&settings))?;
                open.maps
                    .ring
                    .reuse_fd(rings.fds().next().context("there is no ring")?)?;
                if let Some(fd) = rings.fd_of_cpu_rings() {
                    open.maps.cpu_rings.reuse_fd(fd)?;
                }
                choose_programs(&mut open.progs, attaching, preemption);
                open.progs.on_switch.set_autoload(content.total_times);
                probes::keep_programs(&mut open.progs, functions.is_some(), attaching);
                hooks.guard_against(preemption);
                hooks.keep_programs(&mut open.progs);
                let for_syscalls = (functions.is_none() || attaching).then_some(attachment);
                follower::keep(&mut open.progs, [for_syscalls, hooks.form()]);
                if settings.everyone == 0 {
                    open.maps
                        .pids_to_trace
                        .set_max_entries(MOST_TASKS_OF_TREES)?;
                }
                hooks.size_maps(&mut open.maps)?;
                keep_one_form(open.open_object_mut(), attachment);
                prepared = Some((rings, plans, trial, preemption, attachment));
                Ok(())
            })
            .map_err(|error| {
                if error.is::<NoRings>()
                    || with_operations && refuses_operations(&error)
                    || probes::are_refused(&error)
                {
                    return error;
                }
                unavailable(anyhow!(
                    "{error:#}. Run with -v for the kernel's reason, or see `rtrace --check`"
                ))
            })?;
        let (rings, plans, trial, preemption, attachment) =
            prepared.context("the object was not prepared")?;
        let (maps, progs) = (&skeleton.maps, &skeleton.progs);
        if settings.ring_count > 1 {
            let fds: Vec<_> = rings.fds().map(|fd| fd.as_raw_fd()).collect();
            fill_array(&maps.rings, &fds)?;
        }
        let (plans, opcode_plans) = plans.join()?;
        if let Some(opcode_plans) = opcode_plans {
            fill_mapped_array(&maps.opcode_plans, &opcode_plans)?;
        }
        fill_mapped_array(&maps.beauty_map, &plans.slots)?;
        fill_mapped_array(&maps.plan_steps, &plans.steps)?;

        let probes = functions.map(|functions| {
            let program = programs.take(&progs.on_probe)?;
            Probes::attach(program, &functions, maps.data_totals.as_fd()).map(Arc::new)
        });
        let for_running_tasks = if attaching {
            Some(RunningTaskPrograms {
                adopt_targets: programs.take(&progs.adopt_targets)?,
                snapshot_targets: programs.take(&progs.snapshot_targets)?,
                count_unprobed: programs.take(&progs.count_unprobed).ok(),
            })
        } else {
            None
        };
        let loaded = Loaded {
            core: Core {
                settings,
                maps: SharedMaps {
                    pids_to_trace: MapHandle::try_from(&maps.pids_to_trace)?,
                    reserve_states: MapHandle::try_from(&maps.reserve_states)?,
                    beauty_map: MapHandle::try_from(&maps.beauty_map)?,
                    opcode_plans: MapHandle::try_from(&maps.opcode_plans)?,
                    counters: MapHandle::try_from(&maps.data_totals)?,
                    ring: MapHandle::try_from(&maps.ring)?,
                    rings: MapHandle::try_from(&maps.rings)?,
                },
                hooks,
                attachment,
                preemption,
            },
            pids_filtered: MapHandle::try_from(&maps.pids_filtered)?,
            attach_roots: MapHandle::try_from(&maps.attach_roots)?,
            pending_operations: vec![
                MapHandle::try_from(&maps.pending_requests)?,
                MapHandle::try_from(&maps.pending_connects)?,
            ],
            _followers: follower::install(&skeleton, &mut programs)?,
            sweep_calls: programs.take(&progs.sweep_calls)?,
            for_running_tasks,
            probes: probes.transpose()?,
            programs,
            layouts: plans.layouts,
            trial: Some(trial),
        };
        Ok((loaded, rings))
    })
}

fn choose_programs(progs: &mut OpenCoreProgs, attaching: bool, preemption: Preemption) {
    progs.adopt_targets.set_autoload(attaching);
    progs.snapshot_targets.set_autoload(attaching);
    for spare in [
        &mut progs.spare1_on_exec,
        &mut progs.spare2_on_exec,
        &mut progs.spare1_on_exit,
        &mut progs.spare2_on_exit,
    ] {
        spare.set_autoload(preemption != Preemption::Never);
    }
}

fn usable_attachment(preemption: Preemption) -> Attachment {
    let safest = Attachment::safest(preemption);
    match safest.check() {
        Ok(()) => safest,
        Err(error) => {
            notice(format_args!(
                "{error:#}; using BTF tracepoints, on which this kernel may skip calls and stacks under load"
            ));
            Attachment::Btf
        }
    }
}
