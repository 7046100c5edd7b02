//! Loading the core's BPF object, with its rings and plans.

use std::os::fd::{AsFd, AsRawFd};
use std::thread;

use anyhow::{Context, Result, anyhow};
use rtrace_beauty::Layouts;

use super::companion::Core;
use super::kernel::{self, Kernel};
use super::object::BpfObject;
use super::plans::Plans;
use super::ring::Rings;
use super::{Attachment, Request, Targets, layouts};
use crate::btf::{Btf, BtfFile, KERNEL};
use crate::notice::notice;
use crate::worker::Worker;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/core.bpf.o"));

/// What companions use besides the first ring.
const SHARED_MAPS: [&str; 4] = ["pids_to_trace", "beauty_map", "counters", "rings"];
const FOR_RUNNING_TASKS: [&str; 2] = ["adopt_targets", "snapshot_targets"];

pub struct Loaded {
    pub core: Core,
    pub object: BpfObject,
    pub rings: Rings,
    pub layouts: Layouts,
}

pub fn load(request: &Request) -> Result<Loaded> {
    let kernel = Kernel::running()?;
    kernel.check_version()?;
    kernel::check_btf()?;
    kernel::check_privilege().map_err(|_| {
        anyhow!(
            "cannot load BPF programs: permission denied. Run with sudo, or see `rtrace --check`."
        )
    })?;
    let mut core = Core {
        settings: request.settings(&kernel)?,
        attachment: request
            .attachment
            .unwrap_or_else(|| usable_attachment(&kernel)),
        shared_maps: Vec::new(),
    };
    // The rings and the plans take a while, and nothing needs them at first.
    thread::scope(|scope| {
        let rings = Worker::start(scope, || {
            Rings::new(request.ring_count(), request.ring_size())
        })?;
        let file = BtfFile::open(KERNEL)?;
        let types = file.parse(None)?;
        let layouts = if request.content.plans.memory {
            layouts::from_kernel(&types)
        } else {
            Layouts::default()
        };
        let rings = rings.join()?;
        let plans = Worker::start(scope, || Plans::compile(&request.content, layouts))?;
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

fn usable_attachment(kernel: &Kernel) -> Attachment {
    let safest = Attachment::safest(kernel);
    match safest.check() {
        Ok(()) => safest,
        Err(error) => {
            notice(format_args!(
                "{error:#}; using BTF tracepoints, which this kernel may skip under load"
            ));
            Attachment::Btf
        }
    }
}
