//! Filters by outcome, duration and time.

use super::*;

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
