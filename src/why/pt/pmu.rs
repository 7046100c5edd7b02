//! Configures Intel PT from the kernel's description of it in sysfs.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use perf_event_open_sys::bindings as perf;
use perf_event_open_sys::bindings::perf_event_attr;

const SYSFS: &str = "/sys/bus/event_source/devices/intel_pt";

pub(in crate::why) struct Pmu {
    kind: u32,
    config: u64,
}

impl Pmu {
    pub fn of_running_kernel() -> Result<Self> {
        Self::read(Path::new(SYSFS))
    }

    pub(super) fn read(directory: &Path) -> Result<Self> {
        ensure!(directory.exists(), "no Intel PT on this CPU");
        let read = |name: &str| {
            let path = directory.join(name);
            let text = std::fs::read_to_string(&path);
            text.map(|text| text.trim().to_owned())
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let set = |field: &str| lowest_bit(&read(&format!("format/{field}"))?);
        // With return compression, a return could only be followed if its call were in the window.
        // The PSB period stays 0, the shortest, so that decoding can start early in the window.
        let config = set("pt")? | set("branch")? | set("noretcomp")?;
        ensure!(
            read("caps/topa_multiple_entries")? == "1",
            "this CPU's Intel PT cannot overwrite its buffer (it needs Skylake, Goldmont or later)"
        );
        Ok(Self {
            kind: read("type")?
                .parse()
                .context("Intel PT's type is not a number")?,
            config,
        })
    }

    /// The event that traces the kernel's branches. It starts disabled, until its buffer is mapped.
    pub(super) fn tracer(&self) -> perf_event_attr {
        let mut attr = attributes(self.kind, self.config);
        attr.set_disabled(1);
        attr.set_exclude_user(1);
        attr.set_exclude_hv(1);
        attr
    }
}

/// The event that BPF writes to. Each sample takes along the last `size` bytes of the trace.
pub(super) fn sampler(size: u32) -> perf_event_attr {
    let mut attr = attributes(
        perf::PERF_TYPE_SOFTWARE,
        perf::PERF_COUNT_SW_BPF_OUTPUT.into(),
    );
    attr.sample_type = (perf::PERF_SAMPLE_RAW | perf::PERF_SAMPLE_AUX).into();
    attr.aux_sample_size = size;
    attr
}

fn attributes(kind: u32, config: u64) -> perf_event_attr {
    let size = size_of::<perf_event_attr>() as u32;
    let mut attr = perf_event_attr {
        type_: kind,
        size,
        config,
        ..Default::default()
    };
    attr.sample_period = 1;
    attr
}

/// The value 1 in a field described as `config:11` or `config:24-27`.
fn lowest_bit(format: &str) -> Result<u64> {
    let bit = format
        .strip_prefix("config:")
        .and_then(|bits| bits.split(['-', ',']).next()?.parse().ok());
    match bit.and_then(|bit| 1u64.checked_shl(bit)) {
        Some(value) => Ok(value),
        None => bail!("Intel PT has a field of the unknown format {format:?}"),
    }
}
