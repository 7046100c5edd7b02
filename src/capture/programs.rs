//! Loading the core's BPF object.

use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result, anyhow, bail};
use bytemuck::Pod;
use libbpf_rs::libbpf_sys::{bpf_obj_get_info_by_fd, bpf_prog_info};
use libbpf_rs::skel::{OpenSkel, Skel, SkelBuilder};
use libbpf_rs::{ErrorKind, Iter, Link, MapCore, MapFlags, PrintLevel};

use super::companion::Core;
use super::kernel;
use super::plans::Plans;
use super::reduced_btf::ReducedBtf;
use super::ring::Rings;
use crate::btf::Btf;
pub use skeleton::CoreSkel;

#[allow(clippy::undocumented_unsafe_blocks)]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/core.skel.rs"));
}

const SHARED_MAPS: [&str; 5] = ["pids_to_trace", "beauty_map", "counters", "ring", "rings"];

/// libbpf's messages, the verifier's log among them, are shown only on request.
pub fn set_verbose(verbose: bool) {
    let print: fn(PrintLevel, String) =
        |_, message| drop(io::stderr().write_all(message.as_bytes()));
    libbpf_rs::set_print(verbose.then_some((PrintLevel::Info, print)));
}

/// Loads the programs, with the iterators for running tasks only if `attaching`.
pub fn load(
    core: &mut Core,
    kernel: &Btf,
    rings: &Rings,
    attaching: bool,
) -> Result<CoreSkel<'static>> {
    let storage = Box::leak(Box::new(MaybeUninit::uninit()));
    let mut builder = skeleton::CoreSkelBuilder::default();
    let mut types = ReducedBtf::offer_to(&mut builder.obj_builder)?;
    let mut open = builder
        .open(storage)
        .context("cannot open the BPF programs")?;
    types.fill(kernel, open.open_object())?;
    core.prepare(open.open_object_mut())?;
    open.maps
        .ring
        .reuse_fd(rings.fds().next().context("there is no ring")?)?;

    open.progs.adopt_targets.set_autoload(attaching);
    open.progs.snapshot_targets.set_autoload(attaching);
    let skeleton = open.load().map_err(explain)?;

    if core.settings.ring_count > 1 {
        let fds: Vec<_> = rings.fds().map(|fd| fd.as_raw_fd()).collect();
        fill_array(&skeleton.maps.rings, &fds)?;
    }
    for map in skeleton.object().maps() {
        if let Some(name) = SHARED_MAPS.into_iter().find(|name| map.name() == *name) {
            core.shared_maps
                .push((name, map.as_fd().try_clone_to_owned()?));
        }
    }
    Ok(skeleton)
}

pub fn install_plans(skeleton: &CoreSkel, plans: &Plans) -> Result<()> {
    fill_array(&skeleton.maps.beauty_map, &plans.slots)?;
    fill_array(&skeleton.maps.plan_steps, &plans.steps)
}

fn explain(error: libbpf_rs::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::PermissionDenied if kernel::check_privilege().is_err() => denied(),
        _ => anyhow!(
            "cannot load BPF programs: {error:#}. Run with -v for the kernel's reason, or see `rtrace --check`."
        ),
    }
}

pub fn denied() -> anyhow::Error {
    anyhow!("cannot load BPF programs: permission denied. Run with sudo, or see `rtrace --check`.")
}

fn fill_array<T: Pod>(map: &impl MapCore, values: &[T]) -> Result<()> {
    let keys: Vec<u32> = (0..values.len() as u32).collect();
    let (keys, bytes) = (bytemuck::cast_slice(&keys), bytemuck::cast_slice(values));
    map.update_batch(
        keys,
        bytes,
        values.len() as u32,
        MapFlags::ANY,
        MapFlags::ANY,
    )
    .with_context(|| format!("cannot fill the map {}", map.name().display()))
}

/// Runs an iterator program over all tasks.
pub fn run_iterator(link: &Link) -> Result<()> {
    let mut iterator = Iter::new(link).context("cannot walk the tasks")?;
    loop {
        // The kernel pauses a walk that has printed nothing for long.
        match io::copy(&mut iterator, &mut io::sink()) {
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => bail!("cannot walk the tasks: {error}"),
        }
    }
}

/// How often the kernel did not run one of these programs, because it was already running on that CPU.
pub fn skipped_runs(programs: &[OwnedFd]) -> u64 {
    let misses = |program: &OwnedFd| {
        let (mut info, mut size) = (bpf_prog_info::default(), size_of::<bpf_prog_info>() as u32);
        // SAFETY: `info` has `size` bytes and holds no pointers to fill; on failure it stays zero.
        unsafe { bpf_obj_get_info_by_fd(program.as_raw_fd(), (&raw mut info).cast(), &mut size) };
        info.recursion_misses
    };
    programs.iter().map(misses).sum()
}
