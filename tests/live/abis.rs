//! A machine's 64-bit and 32-bit programs together, and recordings from another kind of machine.

use crate::support::*;

/// Traces a 64-bit program that crosses to 32 bits and back, first by `execve`, then by `execveat`.
fn crossings(selection: &str) -> String {
    let [narrow, wide] = programs();
    let command = [
        &*wide, "execve", &narrow, "execve", &wide, "execveat", &narrow, "execveat", &wide,
    ];
    trace(&["-e", selection], &command).text
}

fn programs() -> [String; 2] {
    let source = repository().join("tests/fixtures/crossing.c");
    ["-m32", "-m64"].map(|width| compile(&source, &[width]).to_str().unwrap().to_owned())
}

under_both!(an_exec_into_the_other_abi_returns);
fn an_exec_into_the_other_abi_returns() {
    if !runs_32_bit_programs() {
        return;
    }
    for (name, count) in [("execve", 3), ("execveat", 2)] {
        let text = crossings(name);
        let returned = matching_lines(&text, &format!("{name}(`*`) = 0"));
        assert_eq!(returned.len(), count, "{text}");
    }
}

under_both!(an_exec_is_not_taken_for_the_call_that_has_its_number_in_the_other_abi);
fn an_exec_is_not_taken_for_the_call_that_has_its_number_in_the_other_abi() {
    if !runs_32_bit_programs() {
        return;
    }
    let text = crossings("fcntl64,socket,listxattr,387,oldolduname,timerfd_create");
    assert!(matching_lines(&text, "`.*\\) +=.*`").is_empty(), "{text}");
    assert_line(&text, "+++ exited with 0 +++");
}

under_both!(a_call_that_seccomp_traps_has_no_result);
fn a_call_that_seccomp_traps_has_no_result() {
    if !runs_32_bit_programs() {
        return;
    }
    for program in programs() {
        let text = trace(&["-e", "chdir"], &[program]).text;
        let signal = "--- SIGSYS `*`.si_syscall: chdir, `*`";
        assert_lines_in_order(&text, &[r#"chdir(filename: "trapped") = ?"#, signal]);
    }
}

#[cfg(target_arch = "aarch64")]
under_both!(a_private_call_of_32_bit_arm_is_selected_by_its_name);
#[cfg(target_arch = "aarch64")]
fn a_private_call_of_32_bit_arm_is_selected_by_its_name() {
    if !runs_32_bit_programs() {
        return;
    }
    let [narrow, _] = programs();
    let text = trace(&["--json", "-e", "set_tls"], &[&narrow]).text;
    let mut calls = json_lines(&text);
    calls.retain(|event| event["type"] == "syscall");
    assert_eq!(calls.len(), 1, "{text}");
    assert!(calls[0]["name"] == "set_tls" && calls[0]["abi"] == "arm");
    let text = trace(&["-e", "cacheflush"], &[&narrow]).text;
    assert!(!text.contains("set_tls"), "{text}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_name_that_only_arm_has_is_for_recordings_alone() {
    for flags in [
        &["-e", "read,recv", "true"][..],
        &["--inject", "recv:error=EIO", "true"],
        &["--list", "recv"],
    ] {
        let outcome = run(rtrace().args(flags)).exits_with(2);
        assert_line(
            &outcome.stderr,
            "no syscall matches 'recv'; did you mean 'recv`.+`'?",
        );
    }
    let file = repository().join("tests/recordings/2-arm64.rtrace");
    let outcome = run(rtrace().args(["-e", "set_tls", "-i"]).arg(file)).success();
    assert_line(&outcome.stdout, "set_tls(`*`) = 0");
}

#[cfg(target_arch = "aarch64")]
#[test]
fn a_worker_of_the_kernel_is_in_no_call() {
    let program = fixture("vhost_owner");
    if !in_guest("6.12", &[]) {
        return;
    }
    run(std::process::Command::new("modprobe").arg("vhost_vsock")).success();
    let mut owner = Running::start(&mut std::process::Command::new(program));
    owner.wait_for("ready");
    let pid = owner.pid().to_string();
    wait_until("both threads sleep", || {
        let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        let states =
            tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("stat")).unwrap());
        states.filter(|state| state.contains(") S ")).count() == 2
    });
    let text = Tracer::attach(&["-p", &pid]).interrupt().text;
    assert_line(&text, "read(fd: 0, `*`) ...");
    assert!(!text.contains("io_setup"), "{text}");
    owner.finish().success();
}

#[cfg(target_arch = "aarch64")]
#[test]
fn a_buffer_behind_a_tagged_pointer_is_dumped() {
    let program = compile(&repository().join("tests/fixtures/tagged_write.c"), &[]);
    let flags = ["--strace", "-e", "writev", "-e", "write=1"];
    let outcome = run(rtrace().args(flags).arg(program)).success();
    assert_line(&outcome.stderr, " | 00000  61 62 63 `*` abc `*`|");
}

#[test]
fn a_recording_from_arm64_prints_as_it_did_there() {
    crate::recording::assert_replays_as_in_its_transcript("2-arm64");
}

#[test]
fn a_list_is_of_the_machine_that_made_the_recording() {
    for (recording, name) in [("2-arm64", "openat("), ("1-plain", "clone(")] {
        let file = repository().join(format!("tests/recordings/{recording}.rtrace"));
        let list = run(rtrace().args(["--list", "56", "-i"]).arg(file)).success();
        assert!(list.stdout.starts_with(name), "{}", list.stdout);
    }
}
