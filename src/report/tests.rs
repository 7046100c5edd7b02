//! Reports of a made-up stream, whose every figure is known.

use std::io::{Read, Seek};

use bytemuck::bytes_of;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rtrace_beauty::Layouts;
use serde_json::{Value, json};

use super::*;
use crate::wire::frames::{Frame, FrameKind};
use crate::wire::{
    CallBody, ExecBody, ExitBody, Head, TaskBody, flag, kind, push_blob, push_record,
};

const CLOSE: i32 = 3;
const GETPID: i32 = 39;
const EXIT_GROUP: i32 = 231;
const MS: u64 = 1_000_000;

#[derive(Default)]
struct Stream {
    bytes: Vec<u8>,
    seq: u32,
}

impl Stream {
    fn head(&self, kind: u16, pid: u32, time: u64) -> Head {
        let comm = *b"a;\x1b\0............";
        Head {
            kind,
            pid,
            tid: pid,
            time,
            seq: self.seq,
            comm,
            ..Head::default()
        }
    }

    fn push(&mut self, kind: u16, flags: u16, pid: u32, time: u64, pieces: &[&[u8]]) {
        let head = Head {
            flags,
            ..self.head(kind, pid, time)
        };
        push_record(&mut self.bytes, head, pieces);
    }

    fn call(&mut self, kind: u16, flags: u16, nr: i32, ret: i64, [entry_time, end]: [u64; 2]) {
        let body = CallBody {
            entry_time,
            ret,
            nr,
            args: [9, 0, 0, 0, 0, 0],
            ..CallBody::default()
        };
        self.push(kind, flags, 7, end, &[bytes_of(&body)]);
        self.seq += u32::from(kind == kind::CALL);
    }

    fn frames(&mut self, offset: u64) {
        let inner = Frame {
            module: b"/lib/c.so",
            offset: 0x1f,
            ..Frame::unknown(FrameKind::Native)
        };
        let outer = Frame {
            kind: FrameKind::Python,
            function: b"f",
            file: b"x.py",
            line: 3,
            offset,
            ..inner
        };
        let mut blob = Vec::new();
        [inner, outer]
            .iter()
            .for_each(|frame| frame.push(&mut blob));
        let head = self.head(kind::FRAMES, 7, 0);
        push_blob(&mut self.bytes, head, kind::FRAMES, &blob);
    }

    fn process(&mut self, pid: u32, parent_pid: u32, time: u64, argv: &[u8]) {
        let task = TaskBody {
            parent_pid,
            ..TaskBody::default()
        };
        self.push(kind::TASK, 0, pid, time, &[bytes_of(&task)]);
        let exec = ExecBody {
            old_tid: pid,
            argc: 2,
            argv_size: argv.len() as u16,
            ..ExecBody::default()
        };
        self.push(kind::EXEC, 0, pid, time, &[bytes_of(&exec), argv]);
    }

    fn exit(&mut self, pid: u32, time: u64, status: i32) {
        let body = ExitBody {
            status,
            group_status: -1,
            ..ExitBody::default()
        };
        self.push(kind::EXIT, flag::LAST_THREAD, pid, time, &[bytes_of(&body)]);
    }
}

fn stream() -> Vec<u8> {
    let mut stream = Stream::default();
    stream.process(7, 1, MS, b"sh\0a b\0");
    stream.call(kind::CALL, flag::NO_ENTRY, GETPID, 7, [0, MS]);
    stream.push(kind::START, 0, 0, 2 * MS, &[]);
    stream.frames(1);
    stream.call(kind::CALL, 0, CLOSE, 0, [2 * MS, 3 * MS]);
    stream.process(8, 7, 3 * MS, b"cc\0-cut");
    stream.exit(8, 4 * MS, libc::SIGSEGV | 0x80);
    stream.call(kind::PENDING, 0, CLOSE, 0, [4 * MS, 5 * MS]);
    stream.frames(2);
    stream.call(kind::CALL, 0, CLOSE, -9, [4 * MS, 7 * MS]);
    stream.push(
        kind::LOST,
        0,
        0,
        0,
        &[bytes_of(&Loss {
            calls: 12,
            tasks: 1,
            ..Loss::default()
        })],
    );
    stream.call(kind::CALL, flag::NO_RETURN, EXIT_GROUP, 0, [8 * MS, 9 * MS]);
    stream.exit(7, 9 * MS, 9 << 8);
    stream.bytes
}

fn print(options: Options) -> String {
    print_stream(&stream(), options)
}

fn print_stream(stream: &[u8], options: Options) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let info = StreamInfo {
        content: content(&options),
        machine: None,
        clock_offset: 0,
        layouts: Layouts::default(),
    };
    let mut report = Report::new(&options, &info, Box::new(file.try_clone().unwrap())).unwrap();
    report.push(stream).unwrap();
    report.finish().unwrap();
    let mut text = String::new();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
    text
}

fn in_format(format: Format) -> Options {
    Options {
        format,
        ..Options::default()
    }
}

fn summary(by: GroupBy, format: Format) -> Options {
    Options {
        summary: Some(SummaryOptions {
            by,
            with_trace: false,
            errnos: true,
            max_rows: None,
        }),
        ..in_format(format)
    }
}

fn objects(options: Options) -> Vec<Value> {
    print(options)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn perf_lines() {
    let expected = [
        r"         ? (         ): a;\33/7 getpid()                                                              = 7",
        r"     0.000 ( 1.000 ms): a;\33/7 close(fd: 9)                                                          = 0",
        r"     2.000 (         ): a;\33/8 +++ killed by SIGSEGV (core dumped) +++",
        r"     2.000 (         ): a;\33/7 close(fd: 9) ...",
        r"     2.000 ( 3.000 ms): a;\33/7 close(fd: 9)                                                          = -1 EBADF (Bad file descriptor)",
        r"LOST 12 calls",
        r"POSSIBLE LOSS: 1 tasks not followed",
        r"     6.000 (         ): a;\33/7 exit_group(error_code: 9)                                             = ?",
        r"     7.000 (         ): a;\33/7 +++ exited with 9 +++",
    ];
    assert_eq!(Vec::from_iter(print(Options::default()).lines()), expected);
}

#[test]
fn strace_lines_with_a_stack_that_is_cut() {
    let text = print(Options {
        stacks: true,
        max_stack: 1,
        ..in_format(Format::Strace)
    });
    let expected = "7     close(9)                          = 0\n > ? /lib/c.so+0x1f\n > [stack cut: --max-stack reached]\n8     +++ killed by SIGSEGV (core dumped) +++\n";
    assert!(text.contains(expected), "{text}");
}

#[test]
fn filters_go_by_what_is_known_of_outcome_and_duration() {
    let shown = |options| -> Vec<String> {
        let objects = objects(options)
            .into_iter()
            .filter(|object| object.get("pid").is_some());
        objects
            .map(|call| format!("{}={}", call["name"].as_str().unwrap(), call["ret"]))
            .collect()
    };
    let json = in_format(Format::Json);
    let with = |outcome| Options {
        outcome,
        ..json.clone()
    };
    use crate::select::Outcome::*;
    assert_eq!(shown(with(Success)), ["getpid=7", "close=0"]);
    assert_eq!(shown(with(Failure)), ["close=-1"]);
    assert!(shown(with(Errnos(vec![2]))).is_empty());
    assert_eq!(
        shown(Options {
            max_events: Some(1),
            ..with(Success)
        }),
        ["getpid=7"]
    );
    // The getpid began before tracing, so only its millisecond since then counts. The second
    // close is seen in progress after one, too.
    let lasting = |min_duration| {
        shown(Options {
            min_duration,
            ..json.clone()
        })
    };
    assert_eq!(
        lasting(MS),
        [
            "getpid=7",
            "close=0",
            "close=null",
            "close=-1",
            "exit_group=null"
        ]
    );
    assert_eq!(lasting(MS + 1), ["close=-1"]);
}

#[test]
fn a_summary_counts_each_call_once_and_tells_of_loss() {
    let text = print(summary(GroupBy::Thread, Format::Perf));
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        r"a;\33 (7), 4 calls, 100.0%",
        "close 2 1 4.000 1.000 2.000 3.000 50.00% 1.000 3.000 EBADF: 1",
        "exit_group 1 0 0.000 - - - - - -",
        "4 calls, 1 errors LOST 12 calls POSSIBLE LOSS",
    ] {
        assert!(squeezed.contains(part), "{part} in {text}");
    }
    let total = objects(summary(GroupBy::Errno, Format::Json))
        .pop()
        .unwrap();
    assert_eq!(
        total,
        json!({"type":"total","calls":4,"errors":1,"in_progress":0,"lost_calls":12,"possible_loss":true})
    );
}

#[test]
fn stacks_are_grouped_by_line_and_folded_by_function() {
    let rows = objects(summary(GroupBy::Stack, Format::Json));
    let top = rows.iter().find(|row| row["type"] == "summary").unwrap();
    assert_eq!(
        json!([top["calls"], top["name"], top["stack"][1]["line"]]),
        json!([2, "close", 3])
    );
    let expected = "a:\\33;exit_group 1000\na:\\33;f;[c.so];close 4000\na:\\33;getpid 1000\n[LOST 12 calls] 1\n";
    assert_eq!(print(in_format(Format::Folded)), expected);
}

#[test]
fn the_tree() {
    let text = print(Options {
        tree: true,
        ..Options::default()
    });
    let expected = [
        r#"      0.000       8.000        7  9         sh "a b""#,
        r#"      2.000       1.000        8  SIGSEGV     cc -cut..."#,
        r#"LOST 12 calls"#,
    ];
    assert_eq!(Vec::from_iter(text.lines().skip(2).take(3)), expected);
}

#[test]
fn a_child_that_is_found_before_its_parent_still_hangs_under_it() {
    let mut stream = Stream::default();
    for (pid, parent_pid) in [(5, 900), (900, 1)] {
        let task = TaskBody {
            parent_pid,
            ..TaskBody::default()
        };
        stream.push(kind::TASK, flag::SNAPSHOT, pid, 0, &[bytes_of(&task)]);
    }
    let text = print_stream(
        &stream.bytes,
        Options {
            tree: true,
            ..Options::default()
        },
    );
    let rows: Vec<_> = text.lines().skip(2).map(|row| &row[29..]).collect();
    assert_eq!(
        rows,
        [r"900  running   [a;\33]", r"  5  running     [a;\33]"]
    );
}

#[test]
fn perfetto_has_one_slice_for_a_call_that_was_seen_in_progress() {
    let trace: Value = serde_json::from_str(&print(in_format(Format::Perfetto))).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let closes = events.iter().filter(|event| event["name"] == "close");
    let closes: Value = closes
        .map(|slice| json!([slice["ph"], slice["ts"], slice["dur"]]))
        .collect();
    // The getpid returns a millisecond before the first entry, and starts the timeline.
    assert_eq!(
        closes,
        json!([["X", 1000.0, 1000.0], ["X", 3000.0, 3000.0]])
    );
    assert!(events.iter().any(|event| event["args"]["calls"] == 12));
}

/// A call found at attach, which is still blocked 5 ms later when tracing ends.
fn hung_stream() -> Vec<u8> {
    let mut stream = Stream::default();
    let found = flag::NO_ENTRY | flag::SNAPSHOT;
    stream.call(kind::PENDING, found, CLOSE, 0, [0, 100 * MS]);
    stream.call(kind::PENDING, found, CLOSE, 0, [100 * MS, 105 * MS]);
    stream.bytes
}

#[test]
fn a_call_that_outlasts_the_trace_counts_by_its_time_so_far() {
    let print = |options| print_stream(&hung_stream(), options);
    let lasting = |min_duration| {
        print(Options {
            min_duration,
            ..Options::default()
        })
        .lines()
        .count()
    };
    assert_eq!([0, 5 * MS, 5 * MS + 1].map(lasting), [2, 1, 0]);
    assert_eq!(print(in_format(Format::Folded)), "a:\\33;close 5000\n");
    assert!(
        print(summary(GroupBy::Thread, Format::Perf))
            .ends_with(" 0 calls, 0 errors\n not counted: 1 still in progress\n")
    );
    assert!(print(summary(GroupBy::Thread, Format::Json)).contains(r#""in_progress":1,"#));
    let trace: Value = serde_json::from_str(&print(in_format(Format::Perfetto))).unwrap();
    let slice = trace["traceEvents"].as_array().unwrap().last().unwrap();
    assert_eq!(json!([slice["ph"], slice["ts"]]), json!(["B", 0.0]));
}

#[test]
fn a_call_whose_end_is_filtered_out_is_no_longer_in_progress() {
    let mut stream = Stream::default();
    stream.call(kind::PENDING, 0, CLOSE, 0, [MS, 2 * MS]);
    let print = |stream: &Stream| {
        let grep = regex::bytes::Regex::new(r"^close\(fd: 9\)($| [^=]| = \?)").ok();
        print_stream(
            &stream.bytes,
            Options {
                grep,
                ..summary(GroupBy::Thread, Format::Json)
            },
        )
    };
    assert!(print(&stream).contains(r#""calls":0,"errors":0,"in_progress":1,"#));
    stream.call(kind::CALL, 0, CLOSE, 0, [MS, 3 * MS]);
    assert!(print(&stream).contains(r#""calls":0,"errors":0,"in_progress":0,"#));
}

#[test]
fn perfetto_keeps_apart_the_exits_before_any_selected_call() {
    let mut stream = Stream::default();
    stream.exit(8, 4 * MS, 0);
    stream.exit(7, 9 * MS, 0);
    let trace: Value =
        serde_json::from_str(&print_stream(&stream.bytes, in_format(Format::Perfetto))).unwrap();
    let exits = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["name"] == "exit");
    assert_eq!(
        Value::from_iter(exits.map(|exit| exit["ts"].clone())),
        json!([0.0, 5000.0])
    );
}

/// The lines under `-e close`, from the id on.
fn lines_under_a_selection(stream: &Stream) -> Vec<String> {
    let options = Options {
        selection: crate::select::Selection::parse(&["close".into()]).unwrap(),
        ..Options::default()
    };
    let text = print_stream(&stream.bytes, options);
    let start = |line: &str| {
        let words = line.split_once('/').unwrap().1.split(' ');
        Vec::from_iter(words.take(3)).join(" ")
    };
    text.lines().map(start).collect()
}

#[test]
fn a_reused_pid_does_not_inherit_the_calls_of_its_last_owner() {
    for exit_is_lost in [false, true] {
        let mut stream = Stream::default();
        stream.process(7, 1, MS, b"a\0");
        stream.call(kind::CALL, 0, CLOSE, 0, [MS, MS]);
        let mut expected = vec!["7 close(fd: 9)"];
        if !exit_is_lost {
            stream.exit(7, MS, 0);
            expected.push("7 +++ exited");
        }
        stream.process(7, 1, MS, b"b\0");
        stream.exit(7, MS, 0);
        assert_eq!(lines_under_a_selection(&stream), expected);
    }
}

#[test]
fn a_fatal_signal_shows_once_even_if_it_comes_before_the_first_call() {
    let mut info = [0; 48];
    info[0] = libc::SIGTERM as u8;
    for signal_comes_again in [false, true] {
        let mut stream = Stream::default();
        stream.push(kind::SIGNAL, 0, 7, MS, &[&info]);
        stream.call(kind::CALL, flag::NO_RETURN, CLOSE, 0, [MS, MS]);
        if signal_comes_again {
            stream.push(kind::SIGNAL, 0, 7, MS, &[&info]);
        }
        stream.exit(7, MS, libc::SIGTERM);
        assert_eq!(
            lines_under_a_selection(&stream),
            ["7 close(fd: 9)", "7 --- SIGTERM", "7 +++ killed"]
        );
    }
}

fn assert_printable(lines: &[u8], is_json: bool) {
    let text = str::from_utf8(lines).unwrap();
    assert!(text.ends_with('\n') && !text.contains(|c: char| c.is_control() && c != '\n'));
    for line in text.lines().filter(|_| is_json) {
        assert!(serde_json::from_str::<Value>(line).is_ok(), "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_changed_stream_prints_safely(
        choices: [u8; 2],
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()], 1..=8usize), 0..6),
    ) {
        let mut data = stream();
        for (place, byte, length) in changes {
            let start = place.index(data.len() - length);
            data[start..start + length].fill(byte);
        }
        crate::fuzz(&[&choices[..], &data].concat(), assert_printable);
    }
}

/// Two calls from addresses that turn out to have one name, and a third from one that gets none.
fn stream_with_late_names() -> Vec<u8> {
    let mut stream = Stream::default();
    let push_frame = |stream: &mut Stream, kind, function: &[u8], late_id| {
        let mut blob = Vec::new();
        let frame = Frame {
            function,
            offset: 0x10,
            late_id,
            guessed: !function.is_empty(),
            ..Frame::unknown(FrameKind::Jit)
        };
        frame.push(&mut blob);
        let head = stream.head(kind, 7, 0);
        push_blob(&mut stream.bytes, head, kind, &blob);
    };
    push_frame(&mut stream, kind::LATE_NAMES, b"", 0);
    for (late_id, ret) in [(1, 0), (2, -9), (3, 0)] {
        push_frame(&mut stream, kind::FRAMES, b"", late_id);
        stream.call(
            kind::CALL,
            0,
            CLOSE,
            ret,
            [MS, MS + u64::from(late_id) * MS],
        );
    }
    for late_id in [1, 2] {
        push_frame(&mut stream, kind::LATE_NAMES, b"void A.b()", late_id);
    }
    stream.bytes
}

fn print_late(options: &Options, bytes: &[u8], can_read_again: bool) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let info = StreamInfo {
        content: content_for_recording(options),
        machine: Some(crate::arch::NATIVE),
        clock_offset: 0,
        layouts: Layouts::default(),
    };
    let mut report = Report::new(options, &info, Box::new(file.try_clone().unwrap())).unwrap();
    if can_read_again {
        let bytes = bytes.to_vec();
        report.may_read_again(Box::new(move |each| {
            records(&bytes).flatten().for_each(|record| each(&record))
        }));
    }
    // Damage ends a stream, and what came before is still printed.
    let _ = report.push(bytes);
    report.finish().unwrap();
    file.rewind().unwrap();
    std::io::read_to_string(file).unwrap()
}

fn views_of_late_names() -> [Options; 3] {
    let stacks = Options {
        stacks: true,
        ..Options::default()
    };
    let folded = Options {
        format: Format::Folded,
        ..stacks.clone()
    };
    [stacks, folded, summary(GroupBy::Stack, Format::Json)]
}

#[test]
fn late_names_reach_summaries_and_the_lines_of_a_file() {
    let (bytes, [lines, folded, by_stack]) = (stream_with_late_names(), views_of_late_names());
    let text = print_late(&lines, &bytes, true);
    let frames: Vec<_> = text.lines().skip(1).step_by(2).map(str::trim).collect();
    assert_eq!(
        frames,
        [
            "void A.b() 0x10 (guessed)",
            "void A.b() 0x10 (guessed)",
            "? 0x10"
        ]
    );
    assert_eq!(
        print_late(&folded, &bytes, false),
        "a:\\33;[unknown];close 3000\na:\\33;void A.b() (guessed);close 3000\n"
    );
    let rows = print_late(&by_stack, &bytes, false);
    assert_eq!(rows, print_late(&by_stack, &bytes, true));
    assert_eq!(rows.matches("void A.b()").count(), 1, "{rows}");
}

#[test]
fn a_damaged_byte_among_late_names_leaves_json_and_text_whole() {
    let whole = stream_with_late_names();
    for position in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[position] ^= 0xff;
        for mut options in views_of_late_names() {
            options.frames = [Frames::Own, Frames::All][position % 2];
            let text = print_late(&options, &damaged, options.shows_calls());
            assert!(
                !text.contains(|letter: char| letter.is_control() && letter != '\n'),
                "{text:?}"
            );
            for line in text.lines().filter(|_| options.format == Format::Json) {
                serde_json::from_str::<Value>(line).unwrap();
            }
        }
    }
}

#[test]
fn a_delay_counts_from_the_first_target_to_the_end_of_each_event() {
    let results = |delay| {
        let window = Window {
            delay,
            on: None,
            off: None,
            shows_switches: false,
        };
        let text = print(Options {
            window: Some(window),
            ..in_format(Format::Json)
        });
        let lines = text
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        let calls = lines.filter(|line| line["type"] == "syscall");
        Value::from_iter(calls.map(|call| call["ret"].clone()))
    };
    // The target starts at 1 ms, and its calls end at 1, 3, 7 and 9 ms.
    assert_eq!(results(2 * MS), json!([0, -1, null]));
    assert_eq!(results(2 * MS + 1), json!([-1, null]));
    assert_eq!(results(6 * MS + 1), json!([null]));
}
