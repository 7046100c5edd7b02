//! Tests that are best told as a few lines of shell.

use std::process::Command;

use super::{Outcome, fixture, namespaces_as_user, namespaces_of_user, rtrace_path, run, scratch};

const PRELUDE: &str = r#"
set -eu -o pipefail
rtrace() { "$RTRACE" "$@"; }
mark() { "$MARK" "$1"; }
wait_for() { for _ in {1..1200}; do grep -qs "$1" "$2" && return; sleep 0.05; done; cat "$2" >&2; return 1; }
start_tracing() { rm -f log; env --default-signal "$RTRACE" -v "$@" 2>log & tracer=$!; wait_for 'rtrace: tracing' log; }
stop_tracing() { kill -INT $tracer; wait $tracer || [ $? = 130 ]; }
as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
"#;

/// Runs a bash script in a scratch directory, as process 1 of a PID namespace, so that `-a` sees
/// nothing else and nothing outlives it. It can use the functions of `PRELUDE`.
pub fn shell(script: &str) -> Outcome {
    run_script(namespaces_as_user(), script)
}

/// The same, for a script that mounts or chooses process ids, whoever the backend's user is.
pub fn privileged_shell(script: &str) -> Outcome {
    run_script(namespaces_of_user(), script)
}

fn run_script(mut command: Command, script: &str) -> Outcome {
    let directory = scratch();
    command
        .args(["bash", "-c", &format!("{PRELUDE}{script}\nexit")])
        .current_dir(&directory);
    run(command
        .env("RTRACE", rtrace_path())
        .env("MARK", fixture("mark")))
}
