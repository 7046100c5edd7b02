//! Loads the BPF programs of `-k`, and runs the thread that watches address spaces.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::{Context, Result};
use libbpf_rs::{MapHandle, RingBufferBuilder};
use nix::sys::signal::SigSet;

use super::files::{allow_many_open_files, page_size};
use super::records::StackSettings;
use super::spaces::{Update, Watcher};
use super::{Options, Wanted};
use crate::capture::bpf::skeletons::stacks::StacksSkelBuilder;
use crate::capture::bpf::{
    Core, Link, OpenTracepoints, Program, Programs, TaskWalk, attach_to_faults, share_core,
};

/// How soon the watcher notices that it is no longer wanted.
const IDLE_CHECK: Duration = Duration::from_millis(500);

pub(super) struct Probe {
    _links: Vec<Link>,
    pub blocked_lister: TaskWalk,
    /// The watcher runs while this lives.
    _wanted: Arc<()>,
}

impl Probe {
    pub(super) fn attach(
        core: &Core,
        options: Options,
        wanted: &Wanted,
        updates: Sender<Update>,
    ) -> Result<Self> {
        let loaded = load(core, options, wanted)?;
        let mut links = core.attach_syscall_programs(&loaded.programs)?;
        links.extend(core.attach_operation_programs(&loaded.programs)?);
        links.extend(core.attach_lifecycle_programs(&loaded.programs)?);
        loaded.adopt_spaces.task_walk()?.run()?;

        allow_many_open_files();
        if let Some(program) = &loaded.stack_at_tracepoint {
            links.extend(OpenTracepoints::open(&wanted.events.tracepoints)?.attach(program)?);
        }
        if let Some(program) = &loaded.on_page_fault {
            links.extend(attach_to_faults(program, wanted.events.faults)?);
        }
        let watcher = Watcher::new(updates, Some(loaded.interpreters));
        let wanted = watch(loaded.space_changes, watcher).context("cannot watch address spaces")?;
        Ok(Self {
            _links: links,
            blocked_lister: loaded.list_blocked.task_walk()?,
            _wanted: wanted,
        })
    }
}

struct Loaded {
    interpreters: MapHandle,
    space_changes: MapHandle,
    adopt_spaces: Program,
    list_blocked: Program,
    stack_at_tracepoint: Option<Program>,
    on_page_fault: Option<Program>,
    /// Those that attach to tracepoints.
    programs: Programs,
}

fn load(core: &Core, options: Options, wanted: &Wanted) -> Result<Loaded> {
    let has_tracepoints = wanted.unwinds && !wanted.events.tracepoints.is_empty();
    let has_faults = wanted.events.faults.any();
    let settings = StackSettings {
        frame_pointers: (options.unwind == super::Unwind::FramePointer).into(),
        max_frames: options.max_stack.try_into().unwrap_or(u32::MAX),
        page_size: page_size(),
        unwinds: wanted.unwinds.into(),
        has_kernel_frames: options.has_kernel_frames.into(),
    };
    let mut storage = std::mem::MaybeUninit::uninit();
    let (skeleton, mut programs) = core
        .load(StacksSkelBuilder::default(), &mut storage, |open| {
            share_core!(core, open);
            let (maps, progs) = (&mut open.maps, &mut open.progs);
            maps.rodata_stacks
                .set_initial_value(bytemuck::bytes_of(&settings))?;
            maps.stack_scratch
                .set_max_entries(libbpf_rs::num_possible_cpus()?.try_into()?)?;
            maps.opcode_plans.reuse_fd(core.maps.opcode_plans.as_fd())?;
            core.hooks.choose_form(
                &mut progs.submission_stack_raw,
                &mut progs.submission_stack_classic,
            );
            progs.stack_at_tracepoint.set_autoload(has_tracepoints);
            progs.on_page_fault.set_autoload(has_faults);
            if !wanted.unwinds {
                progs.stack_at_entry_btf.set_autoload(false);
                progs.stack_at_entry_classic.set_autoload(false);
                progs.submission_stack_raw.set_autoload(false);
                progs.submission_stack_classic.set_autoload(false);
            }
            core.choose_spares([
                &mut progs.spare1_space_on_exit,
                &mut progs.spare2_space_on_exit,
            ]);
            Ok(())
        })
        .context("cannot load the BPF programs for stacks")?;
    Ok(Loaded {
        interpreters: MapHandle::try_from(&skeleton.maps.interpreters)?,
        space_changes: MapHandle::try_from(&skeleton.maps.space_changes)?,
        adopt_spaces: programs.take(&skeleton.progs.adopt_spaces)?,
        list_blocked: programs.take(&skeleton.progs.list_blocked)?,
        stack_at_tracepoint: has_tracepoints
            .then(|| programs.take(&skeleton.progs.stack_at_tracepoint))
            .transpose()?,
        on_page_fault: has_faults
            .then(|| programs.take(&skeleton.progs.on_page_fault))
            .transpose()?,
        programs,
    })
}

/// Returns once the processes found at attach are known.
fn watch(changes: MapHandle, mut watcher: Watcher) -> Result<Arc<()>> {
    let mut builder = RingBufferBuilder::new();
    builder.add(&changes, move |record| {
        watcher.handle(record);
        0
    })?;
    let ring = builder.build()?;
    let wanted = Arc::new(());
    let still_wanted = Arc::downgrade(&wanted);
    let (caught_up, is_ready) = mpsc::channel();
    std::thread::Builder::new()
        .name("rtrace-spaces".into())
        .spawn(move || {
            // The map must outlive the ring's use of its descriptor.
            let _changes = changes;
            let first = SigSet::all()
                .thread_block()
                .map_err(anyhow::Error::from)
                .and_then(|()| Ok(ring.consume()?));
            run_before_others();
            let _ = caught_up.send(first);
            while still_wanted.strong_count() > 0 {
                // It fails only when interrupted, as by a stop and a continue.
                let _ = ring.poll(IDLE_CHECK);
            }
        })?;
    is_ready.recv()??;
    Ok(wanted)
}

/// A container can be gone a millisecond after its program starts, so the watcher must not wait
/// for a CPU. It runs only briefly, and without the right to ask this it merely runs later.
fn run_before_others() {
    // SAFETY: all zeros is a valid `sched_param`, and the call only reads it.
    unsafe {
        let mut lowest: libc::sched_param = std::mem::zeroed();
        lowest.sched_priority = 1;
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &lowest);
    }
}
