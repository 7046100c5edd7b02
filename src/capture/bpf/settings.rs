//! The rings' sizes and the programs' settings that follow from a request.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use bytemuck::Zeroable;
use nix::unistd::{SysconfVar, sysconf};

use super::btf::{Btf, kind};
use super::control::*;
use super::cpu_rings::CpuRings;
use super::ring::Rings;
use super::{kernel, operations};
use crate::capture::cgroups::cgroup_id;
use crate::capture::{Request, Targets, clock};
use crate::select::Outcome;

const SMALLEST_RING_FOR_TALLIES: usize = 64 << 10;
const CPUS_PER_RING: usize = 4;
const MOST_RINGS_BY_DEFAULT: usize = 8;
/// Small enough to stay in a cache. What does not fit goes to a shared ring.
const CPU_RING_SIZE: usize = 512 << 10;

/// All CPUs count, not just those that rtrace itself may run on.
static CPUS: LazyLock<usize> = LazyLock::new(|| {
    let online = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten();
    online.map_or(1, |count| count.max(1) as usize)
});

impl Request {
    fn ring_count(&self) -> u32 {
        self.ring_count
            .unwrap_or((*CPUS / CPUS_PER_RING).clamp(1, MOST_RINGS_BY_DEFAULT) as u32)
    }

    fn has_companion(&self) -> bool {
        self.content.stacks || self.content.why
    }

    /// A burst has to fit while the drain thread waits for a CPU, and long calls use no CPU's own ring.
    fn ring_size(&self) -> usize {
        let is_alone = self.ring_count() == 1;
        self.ring_size
            .unwrap_or(if is_alone { 16 << 20 } else { 8 << 20 })
    }

    /// 0 if there are none. A call that has a companion's records cannot use them, only a fine clock
    /// can order them, and a small `-m` asks for little memory.
    fn cpu_ring_size(&self) -> usize {
        let shared = self.ring_count() as usize * self.ring_size();
        let size = CPU_RING_SIZE.min(shared / 2 / CPUS.next_power_of_two());
        match size >= CPU_RING_SIZE / 8 && !self.has_companion() && clock::is_fine() {
            true => 1 << size.ilog2(),
            false => 0,
        }
    }

    /// The tallies take the place of a call's arguments, and their records need room in the ring.
    fn counts_calls(&self) -> bool {
        let content = &self.content;
        let has_arguments =
            content.plans.memory || content.plans.paths || content.cgroups || content.wakers;
        self.may_count && !has_arguments && self.ring_size() >= SMALLEST_RING_FOR_TALLIES
    }

    pub(super) fn make_rings(&self) -> Result<Rings> {
        let of_cpus = match self.cpu_ring_size() {
            0 => None,
            size => Some(CpuRings::new(*CPUS, size)?),
        };
        Rings::new(self.ring_count(), self.ring_size(), of_cpus)
    }

    pub(super) fn settings(&self, types: &Btf) -> Result<Settings> {
        let content = &self.content;
        let mut settings = Settings {
            min_duration: content.min_duration,
            wake_mark: (self.ring_size() as u64 / 8).min(1 << 20),
            cpu_ring_size: self.cpu_ring_size() as u64,
            pid_ns: kernel::pid_namespace()?,
            uid: u32::MAX,
            ring_count: self.ring_count(),
            follow: if self.strace.leaves_new_threads {
                0
            } else {
                FOLLOW_THREADS
            } | if content.children {
                FOLLOW_PROCESSES
            } else {
                0
            },
            has_steps: (content.plans.memory || content.plans.paths).into(),
            describe_all: content.describe_all.into(),
            counts_calls: self.counts_calls().into(),
            names_cgroups: content.cgroups.into(),
            names_wakers: content.wakers.into(),
            sends_total_times: content.total_times.into(),
            registers_type: kernel::cast_function(types)
                .and_then(|_| types.find(kind::STRUCT, "pt_regs"))
                .unwrap_or(0),
            can_cast: kernel::cast_function(types).is_some().into(),
            leaves_running_children: self.strace.leaves_running_children.into(),
            reports_stops: self.strace.reports_stops.into(),
            measures_cpu_time: self.strace.measures_cpu_time.into(),
            completes_by_entry: operations::completes_by_entry(types).into(),
            ..Settings::zeroed()
        };
        settings.outcome = match &content.outcome {
            Outcome::Any => OUTCOME_ANY,
            Outcome::Failure => OUTCOME_FAILURE,
            Outcome::Success => OUTCOME_SUCCESS,
            Outcome::Errnos(errnos) => {
                errnos.iter().for_each(|&errno| {
                    settings.errnos[usize::from(errno) / 64] |= 1 << (errno % 64)
                });
                OUTCOME_ERRNOS
            }
        };
        if let Targets::Named(names) = &self.targets {
            settings.names = **names;
        }
        if let Targets::Everyone { uid, cgroup } = &self.targets {
            settings.everyone = 1;
            settings.adopts_at_any_call = content.events.any().into();
            settings.uid = uid.unwrap_or(u32::MAX);
            settings.cgroup = cgroup.as_deref().map(cgroup_id).transpose()?.unwrap_or(0);
        }
        for &cpu in &self.cpus {
            let count = libbpf_rs::num_possible_cpus()?.min(64 * settings.cpus.len());
            let cpu = cpu as usize;
            ensure!(
                cpu < count,
                "-C names CPU {cpu}, and the last is {}",
                count - 1
            );
            settings.cpus[cpu / 64] |= 1 << (cpu % 64);
            settings.has_cpus = 1;
        }
        Ok(settings)
    }
}
