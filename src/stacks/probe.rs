//! Loads the BPF programs of `-k`, and runs the thread that watches address spaces.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use libbpf_rs::{MapHandle, OpenObject, RingBufferBuilder};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;

use super::records::StackSettings;
use super::spaces::{Update, Watcher};
use super::{Options, Unwind};
use crate::capture::{Core, Link, TaskWalk};

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stacks.bpf.o"));

/// How soon the watcher notices that it is no longer wanted.
const IDLE_CHECK: Duration = Duration::from_millis(500);

pub(super) struct Probe {
    _links: Vec<Link>,
    pub blocked_lister: TaskWalk,
    /// The watcher runs while this lives.
    _wanted: Arc<()>,
}

impl Probe {
    pub(super) fn attach(core: &Core, options: Options, updates: Sender<Update>) -> Result<Self> {
        ensure!(
            cfg!(target_arch = "x86_64"),
            "stacks are supported on x86-64 only"
        );
        let object = core
            .load(OBJECT, |object| configure(object, options))
            .context("cannot load the BPF programs for stacks")?;
        let mut links = core.attach_syscall_programs(&object)?;
        links.extend(core.attach_lifecycle_programs(&object)?);
        object.program("adopt_spaces")?.task_walk()?.run()?;

        // Every mapped file is held open. A launched command has been forked, and keeps its own limit.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let watcher = Watcher::new(updates, MapHandle::try_from(&object.map("interpreters")?)?);
        let wanted = watch(MapHandle::try_from(&object.map("space_changes")?)?, watcher)
            .context("cannot watch address spaces")?;
        Ok(Self {
            _links: links,
            blocked_lister: object.program("list_blocked")?.task_walk()?,
            _wanted: wanted,
        })
    }
}

fn configure(object: &mut OpenObject, options: Options) -> Result<()> {
    let settings = StackSettings {
        frame_pointers: (options.unwind == Unwind::FramePointer).into(),
        max_frames: options.max_stack.try_into().unwrap_or(u32::MAX),
    };
    for mut map in object.maps_mut() {
        if map.name() == ".rodata.stacks" {
            map.set_initial_value(bytemuck::bytes_of(&settings))?;
        } else if map.name() == "stack_scratch" {
            map.set_max_entries(libbpf_rs::num_possible_cpus()?.try_into()?)?;
        }
    }
    Ok(())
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
