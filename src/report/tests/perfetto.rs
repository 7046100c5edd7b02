//! The format for Perfetto.

use super::*;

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
