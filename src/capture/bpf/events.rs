//! Tracepoints, page faults and run times: the perf events that their programs attach to, and the
//! object `events.bpf.c`.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{Pod, Zeroable};
use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_PAGE_FAULTS_MAJ, PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_SAMPLE_ADDR,
    PERF_TYPE_SOFTWARE, perf_event_attr,
};
use rtrace_beauty::tracepoint::{NAMED_TASKS, Tracepoint};

use super::attachment::{open_perf_event, open_tracepoint};
use super::object::Programs;
use super::program::{Link, Program};
use super::shared::{Core, share_core};
use super::shared_memory::fill_mapped_array;
use super::skeletons::events::EventsSkelBuilder;
use super::tracefs::Tracefs;
use super::twins::{same_layout, same_values};
use crate::select::TracepointPatterns;
use crate::wire::kernel_events::{
    Faults, KernelEvents, MAX_TRACEPOINTS, TracepointBody, fault_flag,
};
use crate::wire::{Head, kind};

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct EntryLayout {
    fixed_size: u16,
    last_locator: u16,
    locator_base: u16,
    reserved: u16,
    pids: [u16; NAMED_TASKS],
}

same_layout!(
    EntryLayout = entry_layout {
        fixed_size,
        last_locator,
        locator_base,
        reserved,
        pids
    }
);
same_layout!(TracepointBody = tracepoint_record after Head { index, entry_size, frames_size, task_names });
same_values!(record_kind {
    kind::TRACEPOINT => RECORD_TRACEPOINT,
    kind::RUN_TIME => RECORD_RUN_TIME,
    kind::TOTAL_TIME => RECORD_TOTAL_TIME,
});
same_values!(fault_flag {
    fault_flag::MAJOR => FAULT_MAJOR,
    fault_flag::IN_KERNEL => FAULT_IN_KERNEL,
    fault_flag::OF_CODE => FAULT_OF_CODE,
    fault_flag::OF_FILE => FAULT_OF_FILE,
});

impl EntryLayout {
    fn of(tracepoint: &Tracepoint) -> EntryLayout {
        let (last_locator, locator_base) = tracepoint.last_locator().unwrap_or_default();
        let mut pids = tracepoint.pid_offsets();
        EntryLayout {
            fixed_size: tracepoint.fixed_size(),
            last_locator,
            locator_base,
            reserved: 0,
            pids: std::array::from_fn(|_| pids.next().unwrap_or(0)),
        }
    }
}

/// The running kernel's descriptions of the tracepoints that `patterns` name.
pub fn describe_tracepoints(patterns: &TracepointPatterns) -> Result<Vec<Tracepoint>> {
    if !patterns.names_any() {
        return Ok(Vec::new());
    }
    let tracefs = Tracefs::open().context("tracepoints need tracefs")?;
    let names = tracefs.tracepoint_names()?;
    let known = || names.iter().map(String::as_str);
    patterns.check(known())?;
    let chosen = known().filter(|name| patterns.matches(name));
    chosen.map(|name| tracefs.describe(name)).collect()
}

/// Refuses the tracepoints that one trace cannot take.
pub fn check_tracepoints(tracepoints: &[Tracepoint]) -> Result<()> {
    ensure!(
        tracepoints.len() <= MAX_TRACEPOINTS,
        "-e selects {} tracepoints, and a trace takes at most {MAX_TRACEPOINTS}",
        tracepoints.len()
    );
    // A program that wrote to the ring from inside the ring's own lock would hang its CPU.
    if let Some(unsafe_one) = tracepoints.iter().find(|it| it.name().starts_with("lock:")) {
        bail!(
            "{} can fire inside the lock of rtrace's own ring, so it cannot be traced; leave it out with -e '!lock:*'",
            unsafe_one.name()
        );
    }
    Ok(())
}

/// A perf event for each tracepoint. The kernel calls the users of a tracepoint in the order in
/// which they came, and those of perf come when the first of these is opened.
pub struct OpenTracepoints(Vec<(String, OwnedFd)>);

impl OpenTracepoints {
    pub fn open(tracepoints: &[Tracepoint]) -> Result<OpenTracepoints> {
        if tracepoints.is_empty() {
            return Ok(OpenTracepoints(Vec::new()));
        }
        let tracefs = Tracefs::open()?;
        let open = |tracepoint: &Tracepoint| {
            let event = open_tracepoint(&tracefs, &tracepoint.name().replace(':', "/"))?;
            Ok((tracepoint.name().to_owned(), event))
        };
        let events = tracepoints.iter().map(open).collect::<Result<_>>();
        events.map(OpenTracepoints)
    }

    /// Each tracepoint has its place in the list as its cookie.
    pub fn attach(self, program: &Program) -> Result<Vec<Link>> {
        let attach = |(index, (name, event)): (u64, (String, OwnedFd))| {
            let link = program.attach_with_cookie(event.as_fd(), index);
            link.with_context(|| format!("cannot trace {name}"))
        };
        (0..).zip(self.0).map(attach).collect()
    }
}

/// The program's cookie is 1 for a major fault, and 0 for a minor one.
pub fn attach_to_faults(program: &Program, faults: Faults) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    let configs = [PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_PAGE_FAULTS_MAJ];
    for is_major in [false, true].into_iter().filter(|&it| faults.has(it)) {
        for cpu in 0..libbpf_rs::num_possible_cpus()? {
            let mut attr = perf_event_attr {
                type_: PERF_TYPE_SOFTWARE,
                config: configs[usize::from(is_major)].into(),
                sample_type: PERF_SAMPLE_ADDR.into(),
                ..Default::default()
            };
            attr.__bindgen_anon_1.sample_period = 1;
            // The program takes any fault that was counted before its first run as a skipped one.
            attr.set_disabled(1);
            let event = match open_perf_event(attr, cpu as i32) {
                // The CPU is offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
                event => event.context("cannot watch page faults")?,
            };
            links.push(program.attach_with_cookie(event.as_fd(), is_major.into())?);
            // SAFETY: this request takes no pointer.
            let result = unsafe { perf_event_open_sys::ioctls::ENABLE(event.as_raw_fd(), 0) };
            nix::errno::Errno::result(result).context("cannot watch page faults")?;
        }
    }
    Ok(links)
}

/// The programs of `events.bpf.c` that are needed, loaded and not attached.
pub(super) struct EventPrograms {
    pub on_tracepoint: Option<Program>,
    /// Those on BTF tracepoints.
    pub others: Programs,
}

pub(super) fn load(core: &Core, events: &KernelEvents) -> Result<EventPrograms> {
    let layouts: Vec<_> = events.tracepoints.iter().map(EntryLayout::of).collect();
    let has_tracepoints = !layouts.is_empty();
    if !has_tracepoints && !events.run_times {
        return Ok(EventPrograms {
            on_tracepoint: None,
            others: Programs(Vec::new()),
        });
    }
    let mut storage = MaybeUninit::uninit();
    let (skeleton, mut others) = core
        .load(EventsSkelBuilder::default(), &mut storage, |open| {
            share_core!(core, open);
            let count = layouts.len().max(1) as u32;
            open.maps.entry_layouts.set_max_entries(count)?;
            open.progs.on_tracepoint.set_autoload(has_tracepoints);
            open.progs.on_run_time.set_autoload(events.run_times);
            Ok(())
        })
        .context("cannot load the BPF programs for tracepoints")?;
    let mut on_tracepoint = None;
    if has_tracepoints {
        fill_mapped_array(&skeleton.maps.entry_layouts, &layouts)?;
        on_tracepoint = Some(others.take(&skeleton.progs.on_tracepoint)?);
    }
    Ok(EventPrograms {
        on_tracepoint,
        others,
    })
}
