use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{fixture, json_lines, repository, shell, trace, under_both};

const VALIDATE: &str = "
import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.Draft202012Validator.check_schema(schema)
validator = jsonschema.Draft202012Validator(schema)
assert not validator.is_valid({'type': 'lost', 'calls': 1, 'undocumented': 1})
for line in sys.stdin:
    validator.validate(json.loads(line))
";

#[test]
fn json_output_holds_to_its_schema() {
    let script = format!(
        r#"
        json() {{ rtrace --json -o - "$@" >>all; }}
        work='cat $(printf "\377") 2>&-; sh -c "kill -9 \$\$" 2>&-; echo more than four | cat >/dev/null'
        json -y -T --strsize 4 -S --tree sh -c "$work"
        for by in syscall path errno; do json --by $by -e openat sh -c "$work"; done
        json -k -S --by stack -e chdir "$MARK" here
        json -m 1 --spool-limit 0 -e getppid -s {busy} 2 200000 2>/dev/null
        json sh -c 'for case in linked multishot refused; do {operations} $case; done'
        json -m 1 --spool-limit 0 -e read -s {operations} flood 2>/dev/null
        sleep 1000 & target=$!
        wait_for '(sleep) S' /proc/$target/stat
        start_tracing --json -o attached -S --tree -p $target
        stop_tracing
        cat attached >>all
        /usr/bin/python3 -c "{VALIDATE}" {schema} <all
        cat all"#,
        busy = fixture("busy").display(),
        operations = fixture("operations").display(),
        schema = repository().join("docs/schema.json").display(),
    );
    let objects = json_lines(&shell(&script).success().stdout);
    let types: BTreeSet<_> = objects
        .iter()
        .map(|object| object["type"].as_str().unwrap())
        .collect();
    for kind in [
        "syscall",
        "in_progress",
        "operation",
        "lost_operations",
        "signal",
        "exit",
        "summary",
        "total",
        "process",
    ] {
        assert!(types.contains(kind), "no {kind} among {types:?}");
    }
}

under_both!(perfetto_has_a_named_track_for_each_thread_and_a_slice_for_each_call);
fn perfetto_has_a_named_track_for_each_thread_and_a_slice_for_each_call() {
    let busy = fixture("busy");
    let text = trace(
        &["--format", "perfetto"],
        &[busy.to_str().unwrap(), "3", "2", "numbered"],
    )
    .text;
    let trace: Value = serde_json::from_str(&text).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    assert_eq!(
        (named("thread_name").count(), named("lseek").count()),
        (4, 6)
    );
    for track in named("thread_name").filter(|track| track["tid"] != track["pid"]) {
        assert_eq!(track["args"]["name"], "busy");
        let slices: Vec<_> = named("lseek")
            .filter(|slice| slice["tid"] == track["tid"])
            .collect();
        let [first, second] = slices[..] else {
            panic!("{slices:?}")
        };
        assert_eq!([&first["ph"], &first["args"]["errno"]], ["X", "EBADF"]);
        assert_eq!(second["args"]["args"]["offset"], 2);
        let micros = |number: &Value| number.as_f64().unwrap();
        assert!(micros(&first["ts"]) + micros(&first["dur"]) < micros(&second["ts"]));
    }
}
