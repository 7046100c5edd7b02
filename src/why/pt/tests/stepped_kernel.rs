//! End to end on a synthetic trace of a real kernel: QEMU steps through failing syscalls, and the
//! instructions that it ran are encoded as a CPU would have.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::cannot_run;
use super::encoder::{USER, evidence, report, synthesize};
use super::gdb_client::Debugger;
use crate::explain::pt::decode::Step;
use crate::explain::pt::execution;
use crate::report::write::why::Form;
use crate::why::kernel::parse_kallsyms;
use crate::wire::evidence::{Body, Evidence, Slices, Symbols};

const ORIGINS: &str = include_str!(concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/why_origins.txt"
));
/// A step takes a millisecond, and these have two thirds of all the steps.
const LONG_CASES: [&str; 5] = [
    "full_directory",
    "existing_directory",
    "not_a_socket",
    "bad_mount_option",
    "not_a_mount",
];
const SCRIPT: &str = "./fixture prepare && cat /proc/kallsyms >kallsyms && : >ready && \
                      until [ -e go ]; do sleep 0.1; done && ./fixture \"$@\"";

struct Guest(Child);

impl Drop for Guest {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).unwrap();
            self.0.wait().unwrap();
        }
    }
}

/// Boots a guest that waits for the file `go` before it runs `cases`.
fn boot<'a>(directory: &Path, cases: impl Iterator<Item = &'a str>) -> Guest {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut gcc = Command::new("gcc");
    gcc.arg(repository.join("tests/fixtures/why_failures.c"))
        .args(["-static", "-o", "fixture"]);
    assert!(gcc.current_dir(directory).status().unwrap().success());

    let mut command = Command::new(repository.join("scripts/guest"));
    // With retpolines and return thunks, as most real machines run.
    command.args([
        "6.12",
        "--cpus",
        "1",
        "--append",
        "mitigations=auto spectre_v2=retpoline retbleed=unret,force",
    ]);
    command
        .arg("--gdb")
        .arg(directory.join("gdb"))
        .arg("--share")
        .arg(directory);
    command
        .args(["--", "sh", "-c", SCRIPT, "sh"])
        .args(cases)
        .current_dir(directory);
    let mut guest = Guest(command.spawn().unwrap());
    while !directory.join("ready").exists() {
        assert!(guest.0.try_wait().unwrap().is_none(), "the guest has ended");
        std::thread::sleep(Duration::from_millis(100));
    }
    guest
}

/// The addresses that the fixture's next failing call runs, up to where the trigger would fire.
fn step_through_call(debugger: &Debugger, symbols: &Symbols) -> Vec<u64> {
    let address = |name| {
        symbols
            .all()
            .iter()
            .find(|symbol| symbol.name == name)
            .unwrap()
            .address
    };
    debugger.run_to(address("__x64_sys_sched_get_priority_max"));
    let (start, end) = (
        address("entry_SYSCALL_64"),
        address("syscall_exit_to_user_mode"),
    );
    debugger.run_to(start);
    let mut path = vec![USER, start];
    while path.last() != Some(&end) {
        assert!(path.len() < 200_000, "the call does not end");
        path.push(debugger.step());
    }
    // Each round of a string instruction is a step, but PT sees one instruction.
    path.dedup();
    path
}

fn decoded(evidence: &[u8]) -> Vec<u64> {
    let Body::Pt(snapshot) = Evidence::decode(evidence).unwrap().body else {
        unreachable!()
    };
    let address = |step| match step {
        Step::Ran(address) => Some(address),
        Step::Interrupt => None,
        other => panic!("{other:?} in the trace"),
    };
    execution(&snapshot)
        .steps
        .into_iter()
        .filter_map(address)
        .collect()
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "it steps an x86-64 guest")]
fn a_synthetic_trace_of_a_real_kernel_gives_its_instructions_and_the_origins_of_the_probes() {
    if Command::new("qemu-system-x86_64")
        .arg("--version")
        .output()
        .is_err()
    {
        return cannot_run("QEMU is not installed");
    }
    let rows = ORIGINS.lines().filter(|line| !line.starts_with('#'));
    let mut cases: Vec<Vec<&str>> = rows.map(|line| line.split_whitespace().collect()).collect();
    cases.retain(|case| !LONG_CASES.contains(&case[0]));
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let mut guest = boot(directory, cases.iter().map(|case| case[0]));
    let symbols = parse_kallsyms(&fs::read_to_string(directory.join("kallsyms")).unwrap());
    let debugger = Debugger::connect(&directory.join("gdb"));
    fs::write(directory.join("go"), "").unwrap();

    let mut wrong = Vec::new();
    for case in &cases {
        let trace = synthesize(&step_through_call(&debugger, &symbols), &debugger, 256);
        let in_thunk = |&address: &u64| symbols.at(address).unwrap().name.contains("thunk");
        assert!(
            trace.executed.iter().any(in_thunk),
            "the guest runs without thunks"
        );
        let errno = rtrace_beauty::errno_by_name(case[2]).unwrap();
        let whole = evidence(&trace.bytes, Slices::default(), &debugger, &symbols);
        assert!(
            decoded(&whole) == trace.executed,
            "{}: other instructions came back",
            case[0]
        );
        let text = report(&whole, -i64::from(errno), Form::default());
        println!(
            "{}: {} instructions in {} bytes\n{text}",
            case[0],
            trace.executed.len(),
            trace.bytes.len()
        );
        let origin = text
            .lines()
            .next()
            .unwrap()
            .trim_end_matches(" (inferred)")
            .split('.')
            .next()
            .unwrap();
        if origin != format!("  origin: {}", case[3])
            || text.contains("partial")
            || text.contains("thunk")
        {
            wrong.push(case[0]);
        }

        // A window that starts inside a packet of the call before.
        let twice = trace.bytes.repeat(2);
        let late = evidence(
            &twice[trace.mid_packet[0]..],
            Slices::default(),
            &debugger,
            &symbols,
        );
        let instructions = decoded(&late);
        assert!(
            instructions.ends_with(&trace.executed)
                && trace.executed.repeat(2).ends_with(&instructions)
        );
        assert_eq!(report(&late, -i64::from(errno), Form::default()), text);
    }
    debugger.detach();
    assert!(wrong.is_empty(), "wrong reports for {wrong:?}");
    assert!(guest.0.wait().unwrap().success());
}
