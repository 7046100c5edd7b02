//! Reading a target's files changes nothing for the target.

use std::fs::{self, File, FileTimes};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::native::{assert_three, build, split_debug_file};
use super::{FLAGS, by_mark, in_container, pass_gate, pass_gate_unwatched, send_byte, stacks};
use crate::support::{Running, Trace, Tracer, as_user, cannot_run, scratch, under_both};

const LEASE_NOTICE: &str = "has a write lease";

/// Runs `lease.c` on `file`. It passes its gate only when rtrace has dealt with all earlier steps.
#[track_caller]
fn trace_steps(file: &Path, steps: &[&str]) -> Trace {
    let program = build("lease.c", &[]);
    let command = [&[program.to_str().unwrap(), file.to_str().unwrap()], steps].concat();
    finish_after_gate(Tracer::launch(&FLAGS, &command))
}

#[track_caller]
fn finish_after_gate(mut tracer: Tracer) -> Trace {
    pass_gate(&mut tracer, 1);
    let trace = tracer.finish();
    assert_eq!(trace.outcome.status, 0, "{}", trace.outcome);
    trace
}

under_both!(a_lease_on_a_mapped_file_is_not_broken);
fn a_lease_on_a_mapped_file_is_not_broken() {
    for open in ["open-rw", "open-ro"] {
        let trace = trace_steps(
            "code".as_ref(),
            &["create", open, "lease", "map", "call", "gate"],
        );
        assert_eq!(
            trace.outcome.stderr.matches(LEASE_NOTICE).count(),
            1,
            "{}",
            trace.outcome
        );
        assert_eq!(
            by_mark(&trace)["mark"].functions_within("lease.c").last(),
            Some(&"main")
        );
    }
}

under_both!(a_lease_can_be_taken_on_a_file_that_is_already_mapped);
fn a_lease_can_be_taken_on_a_file_that_is_already_mapped() {
    for steps in [
        &["create", "open-rw", "map", "lease", "call", "gate"][..],
        &["create", "open-ro", "map", "gate", "lease"],
        &["create", "open-ro", "map", "call", "gate", "lease"],
    ] {
        trace_steps("code".as_ref(), steps);
    }
}

under_both!(attaching_does_not_break_a_lease);
fn attaching_does_not_break_a_lease() {
    let directory = scratch();
    let steps = [
        "code",
        "create",
        "open-ro",
        "lease",
        "map",
        "echo ready",
        "gate",
    ];
    let mut target = Running::start(
        as_user(build("lease.c", &[]))
            .args(steps)
            .current_dir(&directory),
    );
    target.wait_for("ready");
    let tracer = Tracer::attach(&[&FLAGS[..], &["-p", &target.pid().to_string()]].concat());
    send_byte(&target);
    target.finish().success();
    tracer.finish();
}

under_both!(a_lease_on_a_debug_file_is_not_broken);
fn a_lease_on_a_debug_file_is_not_broken() {
    let directory = scratch();
    let (program, debug_file) = split_debug_file(directory.path());
    let trace = trace_steps(
        &debug_file,
        &["open-ro", "lease", program.to_str().unwrap(), "gate"],
    );
    assert!(
        trace.outcome.stderr.contains(LEASE_NOTICE),
        "{}",
        trace.outcome
    );
}

under_both!(a_perf_map_can_be_leased_before_or_after_it_is_read);
fn a_perf_map_can_be_leased_before_or_after_it_is_read() {
    for (steps, name) in [("lease call gate", ""), ("call gate lease", "compiled")] {
        let script = format!("exec ./copy /tmp/perf-1.map open-rw compile {steps}");
        let command = in_container(&build("lease.c", &[]), &script);
        let trace = finish_after_gate(Tracer::launch(&FLAGS, &command));
        assert_eq!(
            by_mark(&trace)["mark"]
                .of_kind("jit")
                .next()
                .unwrap()
                .function,
            name
        );
    }
}

under_both!(a_perf_map_does_not_keep_its_file_system_busy);
fn a_perf_map_does_not_keep_its_file_system_busy() {
    // The inner shell names the map after itself, and then becomes the program.
    let script = r#"sh -c 'exec ./copy /tmp/perf-$$.map open-rw compile call gate' &&
        cd / && exec 3<&- && umount /tmp; echo "ended $?""#;
    let mut tracer = Tracer::launch(&FLAGS, &in_container(&build("lease.c", &[]), script));
    pass_gate_unwatched(&mut tracer, 1);
    let trace = tracer.finish();
    assert_eq!(trace.outcome.stdout, "ended 0\n", "{}", trace.outcome);
    assert_eq!(
        by_mark(&trace)["mark"]
            .of_kind("jit")
            .next()
            .unwrap()
            .function,
        "compiled"
    );
}

under_both!(the_access_time_of_a_file_stays_as_it_was);
fn the_access_time_of_a_file_stays_as_it_was() {
    let directory = scratch();
    let (program, debug_file) = split_debug_file(directory.path());
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
    let times = FileTimes::new().set_accessed(long_ago);
    File::open(&debug_file).unwrap().set_times(times).unwrap();
    let accessed = || fs::metadata(&debug_file).unwrap().accessed().unwrap();

    assert_three(&stacks(&[], &[program])["mark"]);
    assert_eq!(accessed(), long_ago);
    fs::read(&debug_file).unwrap();
    if accessed() == long_ago {
        cannot_run("the temporary directory keeps no access times");
    }
}
