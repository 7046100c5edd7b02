//! Targets by name: `--name`, and `-G` with a unit or a container. Each test has its own namespaces.

use std::process::Command;

use crate::support::{Running, assert_line, cannot_run, fixture, marks, run, scratch, shell};

#[test]
fn present_and_future_processes_with_their_children() {
    let script = r#"
        mkfifo go; exec 3<>go
        for name in server other a-name-of-over-15-bytes a-name-of-over-15-too; do
            printf '#!/bin/sh\necho >$0.up; [ $1 = future ] || read line <go; "$MARK" ${0#./}.$1; exit' >$name
            chmod +x $name; ./$name present & wait_for '' $name.up; all+=" $!"
        done
        start_tracing --name $' serv[a-f]?, none\na-name-of-over-15-bytes\n' -e chdir
        printf '\n\n\n\n' >&3; wait $all
        for name in server other a-name-of-over-15-bytes a-name-of-over-15-too; do ./$name future; done
        stop_tracing"#;
    assert_eq!(
        marks(&shell(script).success().stdout),
        [
            "a-name-of-over-15-bytes.future",
            "a-name-of-over-15-bytes.present",
            "server.future",
            "server.present"
        ]
    );
}

#[test]
fn no_call_after_the_exec_is_missed() {
    let script = r#"
        rtrace -o launched --json "$MARK" x
        rtrace --name mark -o named --json sh -c '"$MARK" x; exit'
        names() { jq -r 'select(.type == "syscall") | .name' $1 | xargs; }
        names launched; echo execve $(names named)
        rtrace --name mark -k -e chdir -o - "$MARK" x >&2
        rtrace --name mark --tree -o - "$MARK" argument >&2"#;
    let outcome = shell(script).success();
    let (launched, named) = outcome.stdout.trim().split_once('\n').unwrap();
    assert_eq!(launched, named);
    assert_line(&outcome.stderr, "rtrace: no process has that name yet`*`");
    assert_line(&outcome.stderr, " main `*`");
    assert_line(&outcome.stderr, "mark argument");
}

#[test]
fn neither_rtrace_nor_its_reader_is_taken() {
    // rtrace looks for its readers once, so the reader has to be there by then.
    let script = r#"
        mkfifo up
        { read <up; rtrace --name '*' -o - "$MARK" seen; } | { echo >up; exec cat; }"#;
    let trace = shell(script).success().stdout;
    assert_eq!(marks(&trace), ["seen"]);
    assert!(
        !trace.contains(": rtrace") && !trace.contains(": cat/"),
        "{trace}"
    );
}

#[test]
fn a_process_outside_the_namespace_is_not_taken() {
    let directory = scratch();
    let outsider =
        r#"cp "$0" twin; until [ -e done ]; do ./twin outside; touch ran; sleep 0.02; done"#;
    let mut command = Command::new("sh");
    command.args(["-c", outsider]).arg(fixture("mark"));
    let _outsider = Running::start(command.current_dir(&directory));
    let script = r#"
        start_tracing --name twin
        for _ in 1 2; do rm -f $there/ran; until [ -e $there/ran ]; do sleep 0.02; done; done
        $there/twin inside; stop_tracing"#;
    let outcome = shell(&format!("there={:?}{script}", directory.path())).success();
    assert_eq!(marks(&outcome.stdout), ["inside"]);
}

#[test]
fn waits_looks_at_the_processes_of_that_name() {
    let script = r#"
        cp "$(command -v sleep)" napper; sleep 1000 & ./napper 1000 &
        until rtrace --waits --name 'nap*' >out 2>&1 && grep -q nanosleep out; do sleep 0.02; done; cat out"#;
    let text = shell(script).success().stdout;
    assert!(
        text.starts_with("napper/") && !text.contains("sleep/"),
        "{text}"
    );
}

#[test]
fn bad_names_are_refused() {
    for (flags, cause) in [
        ("--name ''", "empty"),
        ("--name 'a['", "has no ]"),
        ("--name '{a,b}'", "braces"),
        ("--name /bin/sh", "without its directory"),
        ("--name target/debug/app", "without its directory"),
        ("--name a -p 1", "--pid"),
        ("--name a --backend ptrace", "--name needs BPF"),
    ] {
        let said = shell(&format!("rtrace {flags} true")).exits_with(2).stderr;
        assert!(said.contains(cause), "{said}");
    }
}

/// rtrace sees only the test's own cgroup, which is mounted as the root of the hierarchy.
#[test]
fn a_cgroup_by_unit_or_container() {
    let mount = run(Command::new("findmnt").args(["-nf", "-t", "cgroup2", "-o", "TARGET"]));
    let mount = mount.stdout.trim();
    if mount.is_empty() {
        return cannot_run("cgroup v2 is not mounted");
    }
    let Ok(group) = tempfile::Builder::new()
        .prefix("rtrace-test")
        .tempdir_in(mount)
    else {
        return cannot_run("cannot create a cgroup");
    };
    let script = r#"
        mkdir own; mount --bind $group own
        trap 'find own -mindepth 1 -depth -type d -delete' EXIT
        for other in $(findmnt -n -t cgroup2 -o TARGET | grep -v /own$); do umount -l $other; done
        tail=$(printf %060d 0)
        web=system.slice/web.service docker=system.slice/docker-ab12$tail.scope podman=machine.slice/libpod-ab34$tail.scope
        mkdir -p own/{$web/below,$docker,$podman,machine.slice/libpod-conmon-ab34$tail.scope,system.slice/web2.service}
        for name in web web.service ab12 ' AB3 '; do
            rtrace -G "$name" -e chdir -o - sh -c 'for group; do
                (echo 0 >own/$group/cgroup.procs; exec "$MARK" $(basename $group | cut -c1-11)); done' - $web/below $docker $podman |
                sed -n 's/.*filename: "\(.*\)".*/\1/p'
        done
        rtrace -G ab true || rtrace -G we true || true"#;
    let outcome = shell(&format!("group={:?}{script}", group.path()));
    // A `TempDir` would try to remove the cgroup's files first, and fail.
    let _ = std::fs::remove_dir(&group);
    let outcome = outcome.success();
    assert_eq!(outcome.stdout, "below\nbelow\ndocker-ab12\nlibpod-ab34\n");
    for line in [
        "'ab' matches 2 cgroups; `*`/libpod-ab34`0+`.scope, `*`/docker-ab12`0+`.scope",
        "no such cgroup: `*`nor is 'we' a running unit`*`",
    ] {
        assert_line(&outcome.stderr, line);
    }
}
