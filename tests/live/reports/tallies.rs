//! Summaries whose calls the kernel counts.

use std::collections::BTreeMap;
use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::objects;
use crate::support::{Running, Tracer, as_user, fixture, json_lines};

fn rows_of_work(flags: &[&str]) -> Vec<Value> {
    let program = fixture("tallied");
    let flags = [flags, &["-e", "!futex"]].concat();
    objects("summary", &flags, &[program.to_str().unwrap(), "work"])
}

/// The rows of each thread, or else of the whole, without their ids and times.
fn counts(flags: &[&str]) -> Vec<Vec<String>> {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for row in rows_of_work(flags) {
        let members = ["comm", "name", "errno", "calls", "errors", "errnos"];
        let text = members.map(|member| row[member].to_string()).join(" ");
        let is_timed = !row["min_ns"].is_null();
        let table = tables.entry(row["tid"].as_u64()).or_default();
        table.push(format!("{text} {is_timed}"));
    }
    let mut tables = Vec::from_iter(tables.into_values());
    tables.iter_mut().for_each(|rows| rows.sort());
    tables.sort();
    tables
}

/// `-S` prints the calls, so each of them is sent.
#[test]
fn counted_calls_give_the_rows_of_sent_ones() {
    for flags in [
        &["--by", "thread"][..],
        &["--by", "thread", "--failure"],
        &["--by", "syscall"],
        &["--by", "errno"],
    ] {
        let counted = counts(flags);
        assert_eq!(counted, counts(&[flags, &["-S"]].concat()), "{flags:?}");
        if flags[1] == "thread" {
            for name in ["thread", "killed", "execing", "execed"] {
                let chdir = format!(r#""{name}" "chdir" null "#);
                let mut rows = counted.iter().flatten();
                let row = rows.find(|row| row.starts_with(&chdir)).unwrap();
                assert!(row.contains(r#"500 {"ENOENT":333,"ENOTDIR":167}"#), "{row}");
            }
        }
    }
}

/// The shortest and the longest of two calls fix every other figure.
#[test]
fn the_times_of_counted_calls_add_up() {
    let mut rows = rows_of_work(&["--by", "syscall"]);
    rows.retain(|row| row["calls"] == 2 && row["errnos"]["ENOSYS"] == 2);
    assert_eq!(rows.len(), 380);
    for row in rows {
        let [min, max, total, deviation, median] =
            ["min_ns", "max_ns", "total_ns", "stddev_ns", "p50_ns"]
                .map(|name| row[name].as_u64().unwrap());
        assert_eq!(total, min + max, "{row}");
        let exact = (max - min) as f64 / 2_f64.sqrt();
        assert!((deviation as f64 - exact).abs() <= 1.0, "{row}");
        assert!(median.abs_diff(min) <= min / 32, "{row}");
    }
}

/// The ring would hold neither the calls, nor the tallies of the threads that still run at the end.
#[test]
fn nothing_is_lost_while_rtrace_is_stopped_or_when_it_leaves() {
    let mut target = Running::start(as_user(fixture("tallied")).args(["wait", "100"]));
    target.wait_for("ready");
    let pid = target.pid().to_string();
    let tracer = Tracer::attach(&["--json", "--by=syscall", "-m256K", "--rings=1", "-p", &pid]);
    tracer.process.signal(Signal::SIGSTOP);
    writeln!(target.child.stdin.as_mut().unwrap()).unwrap();
    target.wait_for("done");
    tracer.process.signal(Signal::SIGCONT);
    let rows = json_lines(&tracer.interrupt().text);
    let calls = |name: &str| &rows.iter().find(|row| row["name"] == name).unwrap()["calls"];
    assert_eq!(calls("getppid"), 20000);
    for nr in 600..750 {
        assert_eq!(calls(&format!("syscall_{nr:#x}")), 100);
    }
    let total = rows.last().unwrap();
    assert!(
        total["lost_calls"] == 0 && total["possible_loss"] == false,
        "{total}"
    );
}
