//! Runs Intel PT beside the trigger, and makes a snapshot of each wanted failure.

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::perf_events::CpuTracers;
use super::pmu::Pmu;
use crate::capture::Link;
use crate::explain::pt::make_snapshot;
use crate::why::MAX_SNAPSHOT_SIZE;
use crate::why::kernel::{Kcore, read_symbols};
use crate::why::trigger::{Failure, RunningEngine, Trigger, flag};
use crate::wire::evidence::codec::Reader;
use crate::wire::evidence::{Body, Slices};

const MAX_SLICES: usize = 24;

/// `struct past_slices` of `why/pt.h`: a ring of `[cpu, number]`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PastSlices {
    count: u64,
    latest: [[u32; 2]; MAX_SLICES],
}

impl PastSlices {
    fn before(&self, cpu: u32, current: u32) -> Slices {
        let latest_first = (0..self.count as usize)
            .rev()
            .take(MAX_SLICES)
            .map(|at| self.latest[at % MAX_SLICES]);
        let here = latest_first
            .clone()
            .take_while(|&[ran_on, _]| ran_on == cpu);
        let earlier: Vec<u32> = here
            .map(|[_, number]| current.wrapping_sub(number))
            .collect();
        Slices {
            migrated: earlier.len() < latest_first.len(),
            earlier,
        }
    }
}

pub(in crate::why) fn check() -> Result<String> {
    let pmu = Pmu::of_running_kernel()?;
    Kcore::open()?;
    read_symbols()?;
    CpuTracers::start(&pmu, MAX_SNAPSHOT_SIZE, 1)?;
    Ok("Intel PT".into())
}

pub(in crate::why) struct IntelPt {
    tracers: CpuTracers,
    text: Kcore,
    _switches: Link,
}

impl IntelPt {
    /// Prepares for `count` snapshots of `size` bytes. `load` loads the programs with the given prefixes.
    pub fn start(
        load: impl FnOnce(&[&str]) -> Result<Trigger>,
        size: u32,
        count: usize,
    ) -> Result<(Self, Trigger)> {
        let pmu = Pmu::of_running_kernel()?;
        let text = Kcore::open()?;
        read_symbols()?;
        // Attaching patches the kernel's text, which must not change under a trace.
        let trigger = load(&["pt_"])?;
        let switches = trigger.object.program("pt_switch")?.attach()?;
        let tracers = CpuTracers::start(&pmu, size.min(MAX_SNAPSHOT_SIZE), count)?;
        for (cpu, sampler) in tracers.samplers() {
            trigger
                .object
                .set_word("pt_samplers", cpu, sampler as u32)?;
        }
        Ok((
            Self {
                tracers,
                text,
                _switches: switches,
            },
            trigger,
        ))
    }
}

impl RunningEngine for IntelPt {
    fn evidence(&mut self, failure: &Failure, rest: &[u8]) -> Result<Body> {
        let slices = Reader(rest)
            .pod::<PastSlices>()?
            .before(failure.cpu, failure.count);
        let trace = self.tracers.take_trace(failure.cpu, failure.occurrence)?;
        ensure!(
            !failure.has(flag::PREEMPTED),
            "the thread was preempted while its trace was being copied"
        );
        // Read now, since the call may have loaded a module.
        let symbols = read_symbols()?;
        Ok(Body::Pt(make_snapshot(trace, slices, &self.text, &symbols)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_count_back_from_the_current_one_as_far_as_a_migration() {
        let mut past = PastSlices::zeroed();
        past.latest[..3].copy_from_slice(&[[0, 7], [1, u32::MAX], [1, 2]]);
        past.count = 3;
        let slices = past.before(1, 5);
        assert_eq!((slices.earlier, slices.migrated), (vec![3, 6], true));
        past.count = 1;
        let slices = past.before(0, 9);
        assert_eq!((slices.earlier, slices.migrated), (vec![2], false));
    }
}
