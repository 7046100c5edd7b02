//! Programs that run strace or read its output, unchanged. `scripts/compare-clients` has two more.

use std::env;
use std::path::Path;

use super::assert_same;
use crate::support::{cannot_run, program, under_both};

const PROJECT: &str = r#"
    printf '#include <zlib.h>\nint main(void) { return 0; }\n' >hello.c
    printf 'all:\n\tgcc -c hello.c\n\tperl -MPOSIX -e 1; sh -c "ls >/dev/null; exit 0"\n' >Makefile
"#;

#[test]
fn dpkg_depcheck_finds_the_same_packages() {
    if program("dpkg-depcheck").is_some() {
        let lines = format!("{PROJECT}dpkg-depcheck -a make -s |& sort");
        assert_same(&lines, &["  zlib1g-dev", "  perl-base"]);
    }
}

under_both!(strace_process_tree_draws_the_same_tree);
fn strace_process_tree_draws_the_same_tree() {
    let client = env::var("RTRACE_PROCESS_TREE").unwrap_or_default();
    if !Path::new(&client).is_file() {
        return cannot_run("RTRACE_PROCESS_TREE does not name strace_process_tree.py");
    }
    let lines = format!(
        r"{PROJECT}strace -f -ttt -e trace=process -s 1024 -o trace make -s
        python3 {client} trace | sed -E 's/ \[[0-9.]+s @[0-9.]+s\]/ TIMES/; s,/tmp/cc\w+,TEMPORARY,g'"
    );
    assert_same(&lines, &["<PID> make -s TIMES", "<PID> ls TIMES"]);
}
