//! `--by cgroup`.

use std::process::Command;

use crate::support::{assert_line, cannot_run, fixture, json_lines, run, shell, under_both};

/// Runs `script` with `$group`, a new cgroup that has `a` and `a/b` in it. Also returns its name.
fn in_cgroups(script: &str) -> Option<(String, String)> {
    let mount = run(Command::new("findmnt").args(["-nf", "-t", "cgroup2", "-o", "TARGET"]));
    let group = (mount.status == 0).then(|| tempfile::tempdir_in(mount.stdout.trim()));
    let Some(Ok(group)) = group else {
        cannot_run("cannot create a cgroup v2");
        return None;
    };
    let path = group.path();
    let prelude = "mkdir -p $group/a/b; trap 'rmdir $group/a/b $group/a $group' EXIT";
    let outcome = shell(&format!("export group={path:?}; {prelude}\n{script}")).success();
    Some((path.file_name()?.to_str()?.into(), outcome.stdout))
}

/// Each row as `cgroup name calls`, with the cgroup's path from `group` on.
fn rows(text: &str, group: &str) -> Vec<String> {
    let mut rows = json_lines(text);
    rows.retain(|row| row["type"] == "summary");
    let row = |row: &serde_json::Value| {
        let (_, path) = row["cgroup"].as_str().unwrap().split_once(group).unwrap();
        format!("{path} {} {}", row["name"].as_str().unwrap(), row["calls"])
    };
    rows.iter().map(row).collect()
}

under_both!(each_call_counts_where_its_thread_was, PtraceAsRoot);
fn each_call_counts_where_its_thread_was() {
    let script = r#"
        work='echo 0 >$group/a/cgroup.procs; cd .; echo 0 >$group/a/b/cgroup.procs; cd .; cd .'
        rtrace --summary-mode cgroup -e chdir --json -o - bash -c "$work"; echo ==
        rtrace --by cgroup --record r bash -c "$work"
        rtrace -i r --by cgroup -e chdir --json; echo ==
        rtrace -i r --by cgroup -e chdir"#;
    let Some((group, output)) = in_cgroups(script) else {
        return;
    };
    let parts: Vec<_> = output.split("==\n").collect();
    for part in &parts[..2] {
        assert_eq!(rows(part, &group), ["/a/b chdir 2", "/a chdir 1"]);
    }
    assert_line(
        parts[2],
        &format!(" cgroup `*`/{group}/a/b, 2 calls, 66.7%"),
    );
}

#[test]
fn an_operation_counts_where_it_was_submitted() {
    let script = format!(
        "rtrace --by cgroup --errno ECONNREFUSED --json -o - \
         sh -c 'echo 0 >$group/a/cgroup.procs; exec {} connects'",
        fixture("operations").display()
    );
    if let Some((group, output)) = in_cgroups(&script) {
        assert!(
            rows(&output, &group).contains(&"/a async:connect 1".into()),
            "{output}"
        );
    }
}

#[test]
fn a_recording_without_cgroups_says_so() {
    let outcome = shell("rtrace --record r true; rtrace -i r --by cgroup").exits_with(125);
    assert!(
        outcome.stderr.contains("record again with --by cgroup"),
        "{outcome}"
    );
}
