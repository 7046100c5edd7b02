//! `--diff`, on real programs: equal runs show nothing, and a missing file comes first.

use std::fs;

use serde_json::json;

use crate::support::{
    Outcome, assert_line, assert_lines_in_order, json_lines, repository, shell, under_both,
};

/// `same CMD` records the command several times, after `before`, and compares each with the first.
/// `differ` prints the differences of `a` and `b`, and requires some.
const FUNCTIONS: &str = r#"
export HOME=$PWD; unset MAKEFLAGS XDG_CONFIG_HOME "${!GIT_@}" "${!PYTHON@}"
before() { :; }
same() {
    before; rtrace --record a "$@" >/dev/null
    for _ in $(seq "${RTRACE_DIFF_RUNS:-2}"); do before; rtrace --record b "$@" >/dev/null; rtrace --diff a b; done
}
differ() { { rtrace --diff "$@" && exit 9; [ $? = 1 ]; } | tr -s ' ' | sed "s|$(pwd -P)|.|"; }
"#;

const PROJECT: &str = r#"
mkdir include; echo '#define N 0' >include/config.h
echo 'int main(void) { return 0; }' >main.c
echo 'int one;' >one.c; printf '#include "config.h"\nint two = N;\n' >two.c
printf 'app: obj/main.o obj/one.o obj/two.o\n\t@cc -o $@ $^\nobj/%%.o: %%.c\n\t@test -d obj || mkdir -p obj\n\t@cc -Iinclude -c -o $@ $<\n' >Makefile
before() { rm -rf obj app; }
"#;

const REPOSITORY: &str = r#"
git init -q --template= repo; mkdir repo/sub; echo a >repo/a; echo b >repo/sub/b
touch -d 2020-01-01 repo/a repo/sub/b; git -C repo add .; git -C repo -c user.name=n -c user.email=e commit -qm m
"#;

fn after(setup: &str, script: &str) -> Outcome {
    shell(&format!("{FUNCTIONS}{setup}\n{script}")).success()
}

#[track_caller]
fn assert_first_line(text: &str, pattern: &str) {
    assert_line(text.lines().next().unwrap_or_default(), pattern);
}

under_both!(git_status_twice_and_with_a_file_missing);
fn git_status_twice_and_with_a_file_missing() {
    let script = "same git -C repo status
        rm repo/sub/b; rtrace --record b git -C repo status >/dev/null; differ a b";
    let outcome = after(REPOSITORY, script);
    assert_first_line(
        &outcome.stdout,
        "A: ok B: ENOENT `*`stat`*` ./repo/sub/b (git)",
    );
    assert_eq!(outcome.stderr, "");
}

under_both!(python_twice_and_with_a_module_missing);
fn python_twice_and_with_a_module_missing() {
    // Python lists the directory, so the run that fails never asks for the file.
    let script = r#"echo 'import json, tempfile; tempfile.TemporaryDirectory().cleanup()' >mine.py
        before() { rm -rf __pycache__; }
        /usr/bin/python3 -c 'import mine' # The library may not have been compiled yet.
        same /usr/bin/python3 -c 'import mine'
        before; rm mine.py; ! rtrace --record b /usr/bin/python3 -c 'import mine' 2>/dev/null
        differ a b >ab; differ b a >ba; head -qn1 ab ba"#;
    let lines = [
        "A: ok B: - `*` ./mine.py (python3)",
        "A: - B: ok `*` ./mine.py (python3)",
    ];
    assert_lines_in_order(&after("", script).stdout, &lines);
}

under_both!(parallel_make_twice_and_with_a_header_missing);
fn parallel_make_twice_and_with_a_header_missing() {
    let command = "rtrace --diff good.rtrace bad.rtrace";
    let cookbook = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    assert!(cookbook.contains(command));
    let script = format!(
        r#"same make -j3; mv a good.rtrace
        before; rm include/config.h; ! rtrace --record bad.rtrace make -j3 2>/dev/null
        differ {}"#,
        command.trim_start_matches("rtrace --diff ")
    );
    let text = after(PROJECT, &script).stdout;
    assert_first_line(&text, "A: ok B: ENOENT openat ./include/config.h (cc1)");
    assert_line(&text, "A: 0 B: 2 exit `*`/make");
}

#[test]
fn an_unreadable_file_comes_first_in_another_copy_of_the_project() {
    let script = r#"mkdir -p here deep/there; touch {here,deep/there}/{one,two}
        record() { (cd $2; rtrace --run-as 65534:65534 --record "$HOME/$1" cat one two); }
        record a here; record b deep/there; rtrace --diff a b
        chmod 600 deep/there/two; ! record b deep/there 2>/dev/null; differ a b --json"#;
    let first = &json_lines(&after("", script).stdout)[0];
    let expected = json!({
        "type": "difference", "name": "openat", "path": "./deep/there/two", "a": "ok", "b": "EACCES", "comm": "cat"
    });
    assert_eq!(*first, expected);
}

#[test]
fn ids_and_temporary_names_are_no_difference_but_what_lies_beneath_them_is() {
    let script = r#"work='d=$(mktemp -d -p .); cp given/* $d; cat $d/conf /proc/$$/stat <(:) >log.$$; rm -r $d'
        mkdir given; touch given/{conf,other}; same bash -c "$work"
        mv given/conf given/renamed; rtrace --record b bash -c "$work" 2>/dev/null; differ a b"#;
    assert_line(
        &after("", script).stdout,
        "A: ok B: ENOENT openat ./tmp.`*`/conf (cat)",
    );
}

under_both!(addresses_differ_by_outcome_and_not_by_a_port_that_the_kernel_chose);
fn addresses_differ_by_outcome_and_not_by_a_port_that_the_kernel_chose() {
    let script = r#"work='import _socket, sys
server, client = _socket.socket(), _socket.socket()
server.bind(("127.0.0.1", 0))
if sys.argv[1] == "up": server.listen()
client.settimeout(600); client.connect_ex(server.getsockname())'
        same /usr/bin/python3 -ISc "$work" up
        rtrace --record b /usr/bin/python3 -ISc "$work" down; differ a b --json"#;
    let differences = json_lines(&after("", script).stdout);
    let [it] = &differences[..] else {
        panic!("{differences:?}")
    };
    assert_eq!(
        [&it["name"], &it["a"], &it["b"]],
        ["connect", "ok", "ECONNREFUSED"]
    );
    assert!(it["address"].as_str().unwrap().starts_with("127.0.0.1:"));
}

#[test]
fn a_lock_that_is_held_is_a_difference() {
    let script = "touch lock; rtrace --record a flock -n lock true
        exec 7<lock; flock 7; ! rtrace --record b flock -n lock true; differ a b";
    assert_first_line(
        &after("", script).stdout,
        "A: ok B: EAGAIN flock ./lock (flock)",
    );
}

#[test]
fn what_a_recording_lacks_is_said() {
    let script = r#"rtrace --record all true; rtrace --record opens -e openat true
        rtrace --record reads -e read true; rtrace --record failed --failure true; head -c -20 all >cut
        status() { rtrace --diff "$@" && echo 0 || echo $?; }
        for other in opens reads failed cut none; do status all $other; done; status all all -e openat; status all all -o all"#;
    let outcome = after("", script);
    assert_eq!(outcome.stdout, "0\n125\n125\n125\n125\n2\n2\n");
    let lines = [
        "rtrace: 'opens' did not capture every call that names a file or an address`*`",
        "rtrace: 'all' and 'reads' did not both capture any call that names a file`*`",
        "rtrace: 'failed' did not capture calls with every outcome`*`",
        "rtrace: 'cut' `*`",
        "rtrace: cannot open 'none'`*`",
        "rtrace: --diff compares two whole recordings, so --event has no effect",
        "rtrace: writing to all would overwrite the recording`*`",
    ];
    assert_lines_in_order(&outcome.stderr, &lines);
}
