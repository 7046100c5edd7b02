//! Loading `wakers.bpf.c`, and telling it where the kernel says what a CPU is doing.

use std::mem::MaybeUninit;

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::btf::{Btf, BtfFile, KERNEL, kind};
use super::object::Programs;
use super::shared::{Core, share_core};
use super::skeletons::wakers::WakersSkelBuilder;
use super::twins::{same_layout, same_values};
use crate::wire::arguments::source;
use crate::wire::waker::{WakerDescription, waker_kind};

/// The bits of the preempt count that hard interrupts and NMIs set.
const HARDIRQ_BITS: u64 = 0x00ff_0000;
/// The same on a kernel that counts in those bits how often interrupts were turned off.
const MOVED_HARDIRQ_BITS: u64 = 0x7f00_0000;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WakerSettings {
    preempt_count: i64,
    hrtimer_bases: i64,
    hardirq_bits: u64,
}

same_layout!(
    WakerSettings = waker_settings {
        preempt_count,
        hrtimer_bases,
        hardirq_bits
    }
);
same_layout!(
    WakerDescription = waker_description {
        time,
        pid,
        tid,
        comm,
        nr,
        abi,
        kind,
        wakeups,
        reserved
    }
);
same_values!(source_tag { source::WAKER => SOURCE_WAKER });
same_values!(waker_kind {
    waker_kind::TASK => WAKER_TASK,
    waker_kind::EXITING_TASK => WAKER_EXITING_TASK,
    waker_kind::KERNEL_THREAD => WAKER_KERNEL_THREAD,
    waker_kind::TIMER => WAKER_TIMER,
    waker_kind::INTERRUPT => WAKER_INTERRUPT,
    waker_kind::NETWORK => WAKER_NETWORK,
    waker_kind::BLOCK => WAKER_BLOCK,
});

impl WakerSettings {
    fn of(types: &Btf) -> Result<WakerSettings> {
        let queue = types.find(kind::STRUCT, "cfs_rq").map(|id| types.get(id));
        ensure!(
            queue.is_some_and(|of| of.members().any(|member| types.name(member.name) == b"rq")),
            "this kernel was built without CONFIG_FAIR_GROUP_SCHED"
        );
        let variables = per_cpu_variables(types);
        let offset = |name: &str| {
            let found = variables.iter().find(|it| it.0 == name.as_bytes());
            (found.map(|it| i64::from(it.1)))
                .with_context(|| format!("this kernel's BTF lacks the per-CPU variable {name}"))
        };
        let queue = offset("runqueues")?;
        Ok(WakerSettings {
            // arm64 keeps it in the task.
            preempt_count: match cfg!(target_arch = "aarch64") {
                true => 0,
                false => offset("pcpu_hot").or_else(|_| offset("__preempt_count"))? - queue,
            },
            hrtimer_bases: offset("hrtimer_bases")? - queue,
            // Should the bits move unnoticed, a task is taken for an interrupt, and not the reverse.
            hardirq_bits: match offset("local_interrupt_disable_state") {
                Ok(_) => MOVED_HARDIRQ_BITS,
                Err(_) => MOVED_HARDIRQ_BITS | HARDIRQ_BITS,
            },
        })
    }
}

/// The name of each, and its offset in a CPU's area.
fn per_cpu_variables<'a>(types: &Btf<'a>) -> Vec<(&'a [u8], u32)> {
    let section = types.find(kind::DATASEC, ".data..percpu");
    let entries = section.map_or(&[][..], |id| types.get(id).extra);
    let named = |&[id, offset, _size]: &[u32; 3]| (types.name(types.get(id).name), offset);
    entries.as_chunks().0.iter().map(named).collect()
}

/// The programs, loaded and not attached.
pub(super) fn load(core: &Core) -> Result<Programs> {
    let settings = WakerSettings::of(&BtfFile::open(KERNEL)?.parse(None)?)
        .context("--wakers cannot tell a task from an interrupt")?;
    let mut storage = MaybeUninit::uninit();
    let (_, programs) = core
        .load(WakersSkelBuilder::default(), &mut storage, |open| {
            share_core!(core, open);
            let settings = bytemuck::bytes_of(&settings);
            Ok(open.maps.rodata_per_cpu.set_initial_value(settings)?)
        })
        .context("cannot load the BPF programs for --wakers")?;
    Ok(programs)
}
