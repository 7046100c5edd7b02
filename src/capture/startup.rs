//! Loading the core's BPF object, with its rings and plans.

use std::os::fd::{AsFd, AsRawFd};
use std::thread;

use anyhow::{Context, Result, anyhow};
use rtrace_beauty::Layouts;

use super::companion::Core;
use super::kernel::{self, Preemption};
use super::object::BpfObject;
use super::plans::Plans;
use super::ring::Rings;
use super::{Attachment, Request, Targets, layouts};
use crate::btf::{Btf, BtfFile, KERNEL};
use crate::notice::notice;
use crate::worker::Worker;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/core.bpf.o"));

/// What companions use besides the first ring.
const SHARED_MAPS: [&str; 5] = [
    "pids_to_trace",
    "reserve_states",
    "beauty_map",
    "counters",
    "rings",
];
const FOR_RUNNING_TASKS: [&str; 2] = ["adopt_targets", "snapshot_targets"];

pub struct Loaded {
    pub core: Core,
    pub object: BpfObject,
    pub rings: Rings,
    pub layouts: Layouts,
}

pub fn load(request: &Request) -> Result<Loaded> {
    try_to_load(request).map_err(|error| {
        match kernel::check_privilege().and_then(|()| kernel::check_lockdown()) {
            Ok(()) => error,
            Err(obstacle) => anyhow!("cannot load BPF programs: {obstacle}."),
        }
    })
}

fn try_to_load(request: &Request) -> Result<Loaded> {
    kernel::check_btf()?;
    // The rings, the trial and the plans take a while, and nothing needs them at first.
    thread::scope(|scope| {
        let rings = Worker::start(scope, || {
            Rings::new(request.ring_count(), request.ring_size())
        })?;
        let trial = Worker::start(scope, Preemption::seems_possible)?;
        let file = BtfFile::open(KERNEL)?;
        let types = file.parse(None)?;
        kernel::check_features(&types)?;
        let settings = request.settings(&types)?;
        let layouts = if request.content.plans.memory {
            layouts::from_kernel(&types)
        } else {
            Layouts::default()
        };
        let plans = Worker::start(scope, || Plans::compile(&request.content, layouts))?;
        let rings = rings.join()?;
        let preemption = Preemption::new(trial.join(), &types);
        let mut core = Core {
            settings,
            attachment: request
                .attachment
                .unwrap_or_else(|| usable_attachment(preemption)),
            preemption,
            shared_maps: Vec::new(),
        };
        let attaching = !matches!(request.targets, Targets::Command);
        let object = load_object(&mut core, &types, &rings, attaching)?;
        let plans = plans.join()?;
        object.fill_array("beauty_map", &plans.slots)?;
        object.fill_array("plan_steps", &plans.steps)?;
        Ok(Loaded {
            core,
            object,
            rings,
            layouts: plans.layouts,
        })
    })
}

fn load_object(core: &mut Core, types: &Btf, rings: &Rings, attaching: bool) -> Result<BpfObject> {
    let first_ring = rings.fds().next().context("there is no ring")?;
    core.shared_maps
        .push(("ring", first_ring.try_clone_to_owned()?));
    let object = BpfObject::load(OBJECT, types, |object| {
        for mut program in object.progs_mut() {
            if FOR_RUNNING_TASKS.iter().any(|name| program.name() == *name) {
                program.set_autoload(attaching);
            }
        }
        core.prepare(object)
    })
    .map_err(|error| {
        anyhow!("cannot load BPF programs: {error:#}. Run with -v for the kernel's reason, or see `rtrace --check`.")
    })?;
    if core.settings.ring_count > 1 {
        let fds: Vec<_> = rings.fds().map(|fd| fd.as_raw_fd()).collect();
        object.fill_array("rings", &fds)?;
    }
    for name in SHARED_MAPS {
        core.shared_maps
            .push((name, object.map(name)?.as_fd().try_clone_to_owned()?));
    }
    Ok(object)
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
