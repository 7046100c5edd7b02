//! Runs Intel PT beside the trigger, and makes a snapshot of each wanted failure.

use std::mem::offset_of;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use libbpf_rs::MapHandle;

use super::perf_events::CpuTracers;
use super::pmu::Pmu;
use crate::capture::bpf::twins::{c, same_layout};
use crate::capture::bpf::{Link, set_word};
use crate::explain::pt::make_snapshot;
use crate::why::MAX_SNAPSHOT_SIZE;
use crate::why::kernel::{Kcore, read_symbols};
use crate::why::trigger::{Failure, RunningEngine, Trigger, Variant, Wanted, flag};
use crate::wire::evidence::codec::Reader;
use crate::wire::evidence::{Body, Slices};

const MAX_SLICES: usize = c::why_number::MAX_SLICES.0 as usize;

/// A ring of `[cpu, number]`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PastSlices {
    count: u64,
    latest: [[u32; 2]; MAX_SLICES],
}

same_layout!(PastSlices = past_slices { count, latest });
const _: () = assert!(offset_of!(c::slice, cpu) == 0 && offset_of!(c::slice, number) == 4);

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
    /// The kernel empties this map when the descriptor that filled it is closed.
    _samplers: MapHandle,
}

impl IntelPt {
    /// Prepares for a snapshot of `size` bytes at each wanted failure.
    pub fn start(wanted: Wanted, size: u32) -> Result<(Self, Trigger)> {
        let pmu = Pmu::of_running_kernel()?;
        let text = Kcore::open()?;
        read_symbols()?;
        // Attaching patches the kernel's text, which must not change under a trace.
        let (trigger, (switch, samplers)) =
            Trigger::load(wanted, Variant::Pt, |skeleton, programs| {
                let samplers = MapHandle::try_from(&skeleton.maps.pt_samplers)?;
                Ok((programs.take(&skeleton.progs.pt_switch)?, samplers))
            })?;
        let switches = switch.attach()?;
        let tracers =
            CpuTracers::start(&pmu, size.min(MAX_SNAPSHOT_SIZE), wanted.occurrences.len())?;
        for (cpu, sampler) in tracers.samplers() {
            set_word(&samplers, cpu, sampler as u32)?;
        }
        Ok((
            Self {
                tracers,
                text,
                _switches: switches,
                _samplers: samplers,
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
