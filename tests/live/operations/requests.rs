//! Each way of using io_uring. The expected values are those that the fixture asks for.

use std::process::Command;

use nix::sys::signal::Signal;
use regex::Regex;

use super::{assert_operations, trace_case};
use crate::support::{
    Backend, Running, Tracer, compile, fixture, json_lines, repository, runs_32_bit_programs,
    scratch, trace, unpadded,
};

#[test]
fn requests_on_files_read_like_their_syscalls() {
    assert_operations(
        &trace_case(&[], "files"),
        &[
            r#"openat(dfd: CWD, filename: "f", flags: RDWR|CREAT, mode: 0600) = 4<DIR/f>"#,
            r#"write(fd: 4<DIR/f>, buf: "hello", count: 5, pos: 8) = 5"#,
            r#"read(fd: 4<DIR/f>, buf: "ello", count: 100, pos: 9) = 4"#,
            r#"readv(fd: 4<DIR/f>, vec: [{ .iov_base: "he", .iov_len: 2 }, { .iov_base: "llo", .iov_len: 3 }], vlen: 2, pos: 8) = 5"#,
            "fsync(fd: 4<DIR/f>) = 0",
            "fdatasync(fd: 4<DIR/f>) = 0",
            r#"statx(dfd: CWD, filename: "f", mask: SIZE, buffer: { `*`.stx_size: 13, ... }) = 0"#,
            r#"renameat2(olddfd: CWD, oldname: "f", newdfd: CWD, newname: "g") = 0"#,
            "close(fd: 4<DIR/g>) = 0",
            r#"unlinkat(dfd: CWD, pathname: "f") = -1 ENOENT (No such file or directory)"#,
            "nop() = 0",
            "opcode_200(len: 3) = -1 EINVAL (Invalid argument)",
        ],
    );
}

#[test]
fn polling_threads_workers_and_wide_entries_change_nothing() {
    for case in ["polled", "workers", "deferred", "wide"] {
        let text = trace_case(&["-e", "read"], case);
        assert_operations(
            &text,
            &[
                r#"read(fd: 4<DIR/f>, buf: "hello", count: 100) = 5"#,
                r#"read(fd: 4<DIR/f>, buf: "ello", count: 100, pos: 1) = 4"#,
                r#"read(fd: 4<DIR/f>, buf: "llo", count: 100, pos: 2) = 3"#,
            ],
        );
        assert_eq!(text.contains(" iou-sqp-"), case == "polled", "{text}");
    }
}

#[test]
fn a_ring_that_polls_for_completions_is_followed() {
    let command = [fixture("operations"), "polled_for_completion".into()];
    let trace = trace(&["--strsize", "2"], &command);
    let read = match trace.outcome.stdout.as_str() {
        "4096" => r#"read(fd: 4<DIR/f>, buf: "\0\0"..., count: 4096) = 4096"#,
        _ => "read(fd: 4<DIR/f>, buf: `#`, count: 4096) = -1 EOPNOTSUPP `*`",
    };
    assert_operations(&trace.text, &["nop() = 0", read]);
}

#[test]
fn each_opcode_reads_like_the_syscall_that_does_the_same() {
    let varying = Regex::new(r"^.*?opcodes/\d+ |0x[0-9a-f]{8,}|port: \d+|</[^>]*/").unwrap();
    let [calls, requests] = ["calls", "requests"].map(|way| {
        let flags = ["-qq", "-e", "!io_uring_*"];
        let text = trace(&flags, &[fixture("opcodes"), way.into()]).text;
        let lines = text.lines().skip_while(|line| !line.contains("openat2("));
        Vec::from_iter(lines.map(|line| varying.replace_all(&unpadded(line), "").into_owned()))
    });
    let plain = requests.iter().map(|line| line.replace("[io_uring] ", ""));
    assert_eq!(Vec::from_iter(plain).join("\n"), calls.join("\n"));
    // Linux 6.1 has this many of them.
    let through_ring = requests.iter().filter(|it| it.starts_with("[io_uring] "));
    assert!(through_ring.count() >= 20, "{requests:#?}");
}

#[test]
fn the_requests_of_a_32_bit_program_show_their_raw_fields() {
    if !runs_32_bit_programs() {
        return;
    }
    let source = repository().join("tests/fixtures/operations.c");
    let command = [compile(&source, &["-m32"]), "workers".into()];
    assert_operations(
        &trace(&[], &command).text,
        &[
            "read(fd: 4, addr: `#`, len: 100) = 5",
            "read(fd: 4, off: 1, addr: `#`, len: 100) = 4",
            "read(fd: 4, off: 2, addr: `#`, len: 100) = 3",
        ],
    );
}

#[test]
fn a_link_shows_the_file_and_the_data_that_each_request_really_had() {
    assert_operations(
        &trace_case(&[], "linked"),
        &[
            r#"openat(dfd: CWD, filename: "original", flags: RDONLY) = 0 (registered file)"#,
            r#"read(fd: 0<DIR/original>, buf: "right", count: 5) = 5 (registered file)"#,
            r#"write(fd: 5<DIR/copy>, buf: "right", count: 5) = 5"#,
            "close(fd: 0) = 0 (registered file)",
        ],
    );
}

#[test]
fn a_multishot_request_has_a_line_for_each_completion() {
    assert_operations(
        &trace_case(&["-e", "accept4,recvfrom"], "multishot"),
        &[
            "accept4(fd: 4) = 6",
            "accept4(fd: 4) = 8",
            r#"recvfrom(fd: 8, ubuf: "one", size: 3) = 3"#,
            r#"recvfrom(fd: 8, ubuf: "three", size: 5) = 5"#,
            "recvfrom(fd: 8) = 0",
            "accept4(fd: 4) ...",
        ],
    );
}

#[test]
fn a_buffer_that_the_kernel_chose_is_shown() {
    let text = trace_case(&["-e", "read"], "provided");
    assert_operations(
        &text,
        &[r#"read(fd: 4<DIR/f>, buf: "file", count: 16) = 4"#],
    );
}

#[test]
fn a_skipped_completion_has_no_result_unless_it_fails() {
    let text = trace_case(&["-e", "write"], "skipped");
    let mut lines: Vec<&str> = text.lines().collect();
    // The first is known to have ended only when the kernel uses its memory again.
    lines.sort_by_key(|line| line.contains("loud"));
    assert_operations(
        &lines.join("\n"),
        &[
            r#"write(fd: 5, buf: "quiet", count: 5) = ?"#,
            r#"write(fd: 99, buf: "loud", count: 4) = -1 EBADF (Bad file descriptor)"#,
        ],
    );
}

#[test]
fn an_overflowed_completion_has_its_result() {
    assert_operations(
        &trace_case(&["-e", "read"], "overflowed"),
        &[
            r#"read(fd: 4, buf: "a", count: 1) = 1"#,
            r#"read(fd: 4, buf: "bb", count: 2) = 2"#,
            "read(fd: 4, buf: `#`, count: 3) = 3",
            "read(fd: 4, buf: `#`, count: 4) = 4",
            "read(fd: 4, buf: `#`, count: 5) = 5",
        ],
    );
}

#[test]
fn a_request_that_outlives_its_ring_is_unfinished() {
    let text = trace_case(&[], "pending");
    assert_operations(&text, &["read(fd: 4, buf: `#`, count: 11) ..."]);
}

#[test]
fn a_link_that_is_refused_has_one_line_for_each_request() {
    assert_operations(
        &trace_case(&[], "bad_link"),
        &[
            "read(fd: 4<DIR/f>, buf: `#`, count: 1) = -1 ECANCELED (Operation canceled)",
            "readv(fd: 4`*`, vec: 0xbad0, vlen: 1) = -1 EFAULT (Bad address)",
        ],
    );
}

#[test]
fn a_vector_that_was_used_again_is_not_followed() {
    let text = trace_case(&[], "reused_vector");
    let readv = "readv(fd: 4, vec: `#`, vlen: 2, pos: -1) = 5";
    assert_operations(&text, &[readv, readv, "recvmsg(fd: 4, `*`) = 5"]);
    assert!(!text.contains("\"wro"), "{text}");
}

#[test]
fn a_completion_that_two_requests_could_own_is_counted_and_not_guessed() {
    let text = trace_case(&["-e", "recvfrom"], "namesakes");
    assert_operations(
        &text,
        &[
            "recvfrom(fd: 4`*`) = 0",
            r#"recvfrom(fd: 6, ubuf: "sure", `*`) = 4"#,
            "recvfrom(fd: 6`*`) ...",
        ],
    );
    assert!(text.contains("LOST 1 operation"), "{text}");
}

#[test]
fn a_ring_that_is_older_than_the_trace_is_followed() {
    let directory = scratch();
    let mut command = Command::new(fixture("operations"));
    let mut target = Running::start(command.arg("on_input").current_dir(&directory));
    target.wait_for("ready");
    let tracer = Tracer::attach(&["-p", &target.pid().to_string()]);
    target.finish().success();
    let expected = r#"read(fd: 4<DIR/f>, buf: "hello", count: 100) = 5"#;
    assert_operations(&tracer.finish().text, &[expected]);
}

#[test]
fn a_trace_of_one_thread_says_that_it_leaves_a_polling_thread_out() {
    for (selection, is_selected) in [("read", true), ("openat", false)] {
        let (directory, mut command) = (scratch(), Command::new(fixture("operations")));
        let mut target = Running::start(command.arg("polled_on_input").current_dir(&directory));
        target.wait_for("ready");
        let tracer = Tracer::attach(&["-e", selection, "-t", &target.pid().to_string()]);
        target.finish().success();
        let trace = tracer.finish();
        assert_operations(&trace.text, &[]);
        let notice = "-t left out 3 of io_uring's requests";
        let is_told = trace.outcome.stderr.contains(notice);
        assert_eq!(is_told, is_selected, "{}", trace.outcome);
    }
}

#[test]
fn each_request_has_the_path_that_its_descriptor_has_then() {
    let files = ["4<DIR/d/f>", "4<DIR/e/f>", "4<DIR/g>", "20<DIR/g>"];
    let lines = files.map(|file| format!("fsync(fd: {file}) = 0"));
    let twice = lines.iter().flat_map(|line| [line.as_str(); 2]);
    assert_operations(&trace_case(&[], "changing_file"), &Vec::from_iter(twice));
}

#[test]
fn thousands_can_be_pending_at_once() {
    let (shown, lost) = shown_and_lost(&trace_case(&["--json", "-e", "read"], "crowd"));
    assert!(shown.iter().all(|line| line["ret"] == 0));
    assert_eq!((shown.len(), lost), (5000, 0));
}

#[test]
fn the_ring_of_a_stranger_is_not_shown() {
    let tracer = Tracer::launch(&[], &["sh", "-c", "echo ready >&2; exec cat"]);
    let (mut tracer, directory) = (tracer, scratch());
    tracer.process.wait_for("ready");
    for case in ["files", "polled", "multishot", "overflowed"] {
        let mut command = Command::new(fixture("operations"));
        crate::support::run(command.arg(case).current_dir(&directory)).success();
    }
    assert_operations(&tracer.finish().text, &[]);
}

#[test]
fn each_request_is_shown_or_counted_when_the_ring_is_too_small() {
    let flags = ["--json", "-e", "read", "-m", "1", "--spool-limit", "0"];
    for stacks in [&[][..], &["-k"]] {
        let (shown, lost) = shown_and_lost(&trace_case(&[&flags, stacks].concat(), "flood"));
        assert!(shown.iter().all(|line| line["ret"] == 5));
        assert!((shown.iter()).all(|line| line["stack"].is_null() == stacks.is_empty()));
        assert!(lost > 0);
        assert_eq!(shown.len() as u64 + lost, 50_000);
    }
}

#[test]
fn each_completion_counts_if_a_multishot_submission_is_lost() {
    let (directory, mut command) = (scratch(), Command::new(fixture("operations")));
    command.arg("flood_before_multishot");
    let mut target = Running::start(command.current_dir(&directory));
    target.wait_for("ready");
    let flags = ["--json", "-m", "1", "-e", "pread64,accept4,recvfrom", "-p"];
    let tracer = Tracer::attach(&[&flags[..], &[&target.pid().to_string()]].concat());
    tracer.process.signal(Signal::SIGSTOP);
    target.finish().success();
    tracer.process.signal(Signal::SIGCONT);
    let (shown, lost) = shown_and_lost(&tracer.finish().text);
    assert_eq!(shown.len() as u64 + lost, 500 + 6);
}

fn shown_and_lost(text: &str) -> (Vec<serde_json::Value>, u64) {
    let mut lines = json_lines(text);
    let lost = lines.iter().filter_map(|line| line["operations"].as_u64());
    let lost = lost.sum();
    lines.retain(|line| line["type"] == "operation");
    (lines, lost)
}

#[test]
fn ptrace_says_once_that_it_cannot_see_them() {
    let cases = [
        ("-e all", "files", 1),
        ("--seccomp-bpf -e read", "files", 1),
        ("-e connect", "refused", 1),
        ("-e read", "refused", 0),
        ("--format strace", "files", 0),
    ];
    for (flags, case, expected) in cases {
        let command = [fixture("operations"), case.into()];
        let trace = Backend::Ptrace.run(|| trace(&Vec::from_iter(flags.split(' ')), &command));
        let notices = trace
            .outcome
            .stderr
            .matches("ptrace cannot see io_uring's requests");
        assert_eq!(notices.count(), expected, "{flags}: {}", trace.outcome);
    }
}
