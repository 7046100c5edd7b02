//! The perf events: their attributes for a real PT unit, and the rest on software events.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType, libbpf_sys as sys};
use perf_event_open_sys::bindings as perf;

use super::cannot_run;
use crate::why::pt::perf_events::Event;
use crate::why::pt::pmu::{self, Pmu};

/// What Linux's PT driver shows for a Skylake core, a line for each file.
const SKYLAKE: &str = "type 8
format/pt config:0
format/cyc config:1
format/pwr_evt config:4
format/fup_on_ptw config:5
format/mtc config:9
format/tsc config:10
format/noretcomp config:11
format/ptw config:12
format/branch config:13
format/event config:31
format/notnt config:55
format/mtc_period config:14-17
format/cyc_thresh config:19-22
format/psb_period config:24-27
caps/psb_cyc 1
caps/psb_periods 3f
caps/cycle_thresholds 3fff
caps/topa_output 1
caps/topa_multiple_entries 1";

fn read_pmu(description: &str) -> anyhow::Result<Pmu> {
    let directory = tempfile::tempdir().unwrap();
    for (name, value) in description.lines().filter_map(|line| line.split_once(' ')) {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{value}\n")).unwrap();
    }
    Pmu::read(directory.path())
}

#[test]
fn the_attributes_ask_for_kernel_branches_without_return_compression() {
    let tracer = read_pmu(SKYLAKE).unwrap().tracer();
    assert_eq!((tracer.type_, tracer.config), (8, 0x2801));
    assert_eq!(
        (
            tracer.exclude_user(),
            tracer.exclude_kernel(),
            tracer.inherit(),
            tracer.disabled()
        ),
        (1, 0, 0, 1)
    );
    let moved = read_pmu(&SKYLAKE.replace("config:13", "config:40-41")).unwrap();
    assert_eq!(moved.tracer().config, 1 << 40 | 0x801);

    let sampler = pmu::sampler(4096);
    assert_eq!(
        (sampler.type_, sampler.config, sampler.aux_sample_size),
        (1, 10, 4096)
    );
    assert_eq!(sampler.sample_type, 1 << 10 | 1 << 20);
}

#[test]
fn a_unit_that_cannot_serve_is_refused_with_the_reason() {
    let reason = |from, to| format!("{:#}", read_pmu(&SKYLAKE.replace(from, to)).err().unwrap());
    assert!(reason("entries 1", "entries 0").contains("cannot overwrite its buffer"));
    assert!(reason("config:11", "config1:11").contains("unknown format \"config1:11\""));
    assert!(reason("format/branch", "format/other").contains("format/branch"));
    assert_eq!(
        Pmu::read("/nonexistent".as_ref())
            .err()
            .unwrap()
            .to_string(),
        "no Intel PT on this CPU"
    );
}

/// A program that writes its first argument to the sampler of its CPU.
fn output_program(samplers: &MapHandle) -> OwnedFd {
    let instruction = |code: u8, destination: u8, source: u8, offset: i16, value: i32| {
        let mut made = sys::bpf_insn {
            code,
            off: offset,
            imm: value,
            ..Default::default()
        };
        made.set_dst_reg(destination);
        made.set_src_reg(source);
        made
    };
    let code = [
        instruction(0x79, 0, 1, 0, 0),   // r0 = ctx[0]
        instruction(0x7b, 10, 0, -8, 0), // on the stack
        instruction(0x18, 2, 1, 0, samplers.as_fd().as_raw_fd()),
        instruction(0, 0, 0, 0, 0),
        instruction(0xb4, 3, 0, 0, -1), // BPF_F_CURRENT_CPU
        instruction(0xbf, 4, 10, 0, 0),
        instruction(0x07, 4, 0, 0, -8),
        instruction(0xb7, 5, 0, 0, 4),
        instruction(0x85, 0, 0, 0, 25), // bpf_perf_event_output
        instruction(0x95, 0, 0, 0, 0),
    ];
    crate::capture::bpf::load_code(
        sys::BPF_PROG_TYPE_RAW_TRACEPOINT,
        c"sampler",
        &code,
        Default::default(),
    )
    .unwrap()
}

#[test]
fn samples_from_bpf_come_through_a_group_of_software_events() {
    if !nix::unistd::geteuid().is_root() {
        return cannot_run("it needs root");
    }
    let cpu = nix::sched::sched_getcpu().unwrap() as u32;
    let mut dummy = read_pmu(SKYLAKE).unwrap().tracer();
    (dummy.type_, dummy.config) = (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY.into());
    let leader = Event::open(dummy, cpu, None, 4096).unwrap();
    // Here software events end: they have no trace buffer, so nothing for a sample to take along.
    assert_eq!(
        leader.map_trace_buffer().unwrap_err().raw_os_error(),
        Some(libc::EOPNOTSUPP)
    );
    assert!(Event::open(pmu::sampler(4096), cpu, Some(&leader), 4096).is_err());
    let sampler = Event::open(pmu::sampler(0), cpu, Some(&leader), 4096).unwrap();
    leader.enable().unwrap();

    let opts = sys::bpf_map_create_opts {
        sz: size_of::<sys::bpf_map_create_opts>() as _,
        ..Default::default()
    };
    let samplers =
        MapHandle::create(MapType::PerfEventArray, None::<&str>, 4, 4, cpu + 1, &opts).unwrap();
    samplers
        .update(
            &cpu.to_ne_bytes(),
            &sampler.fd().to_ne_bytes(),
            MapFlags::ANY,
        )
        .unwrap();
    let program = output_program(&samplers);
    // Enough rounds for records to wrap around the ring.
    for round in 0..200u32 {
        for argument in [2 * round, 2 * round + 1].map(u64::from) {
            let mut run = sys::bpf_test_run_opts {
                sz: size_of::<sys::bpf_test_run_opts>() as _,
                ctx_in: (&raw const argument).cast(),
                ctx_size_in: 8,
                flags: sys::BPF_F_TEST_RUN_ON_CPU,
                cpu,
                ..Default::default()
            };
            // SAFETY: the context is `argument`, which outlives the call.
            let status = unsafe { sys::bpf_prog_test_run_opts(program.as_raw_fd(), &mut run) };
            assert_eq!((status, run.retval), (0, 0));
        }
        let samples = sampler.take_samples().unwrap();
        assert!(samples.iter().all(|sample| sample.trace.is_empty()));
        assert_eq!(
            samples
                .iter()
                .map(|sample| sample.occurrence)
                .collect::<Vec<_>>(),
            [2 * round, 2 * round + 1]
        );
    }
}
