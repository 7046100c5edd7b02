//! `--wakers`, on waits whose cause is known.

mod causes;
mod formats;
mod postgres;

use serde_json::Value;

use crate::support::{fixture, json_lines, trace};

/// The trace of a case of `woken.c`.
fn trace_case(flags: &[&str], case: &str) -> String {
    let command = [fixture("woken").into_os_string(), case.into()];
    trace(&[&["--wakers"], flags].concat(), &command).text
}

/// The main thread's last call before its mark.
fn woken_call(objects: &[Value]) -> &Value {
    let is_mark = |call: &&Value| call["args"]["filename"] == "woken";
    let mark = objects.iter().find(is_mark).expect("no mark");
    let before = objects.iter().take_while(|call| !is_mark(call));
    let own = before.filter(|call| call["tid"] == mark["tid"] && call["type"] == "syscall");
    own.filter(|call| call["name"] != "rt_sigreturn")
        .last()
        .unwrap()
}

fn objects_of(case: &str) -> Vec<Value> {
    json_lines(&trace_case(&["--json"], case))
}
