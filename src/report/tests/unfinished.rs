//! Calls that are still in progress when the stream ends.

use super::*;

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
