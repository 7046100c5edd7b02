//! What only the ptrace backend does. Tests that hold for both backends are with their topics.

use crate::support::{privileged_shell, shell, under_ptrace};

under_ptrace!(the_tests_run_as_an_ordinary_user_who_reaches_what_they_need);
fn the_tests_run_as_an_ordinary_user_who_reaches_what_they_need() {
    let script = r#"
        id -u; id -G; grep CapEff /proc/self/status; echo $RTRACE_BACKEND
        rtrace --version >/dev/null; mark here
        IFS=:; for python in ${RTRACE_PYTHONS-}; do $python -c 'import json'; done"#;
    assert_eq!(
        shell(script).success().stdout,
        "65534\n65534\nCapEff:\t0000000000000000\nptrace\n"
    );
    let map = privileged_shell("xargs </proc/self/uid_map").success();
    assert_eq!(map.stdout, "0 65534 1\n");
}
