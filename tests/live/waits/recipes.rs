//! The cookbook's cases, with its commands as they stand there, as root and as an ordinary user.

use std::fs;

use super::{assert_block, look, program};
use crate::support::{Backend, repository};

fn answers(scene: &str, command: &str) -> [String; 2] {
    let cookbook = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    assert!(cookbook.contains(command), "not in the cookbook: {command}");
    let answer = || look(&format!("{scene}\nsettle; {command} 2>&1"));
    [answer(), Backend::Ptrace.run(answer)]
}

#[test]
fn a_pipeline_held_open_by_a_background_child() {
    let scene = "sh -c '(sleep 3000 & echo started) | cat >/dev/null' & PID=$!";
    for text in answers(scene, "rtrace --waits -p $PID") {
        let lines = [
            "sh/`#` is in wait4",
            "  it waits for cat/`#`",
            "    which is in read(0<pipe:[`#`]>)",
            "      the write end is held by sleep/`#` (sleep 3000), as fd 1",
            "        which is in clock_nanosleep",
        ];
        assert_block(&text, &lines);
        assert_eq!(text.lines().count(), lines.len(), "{text}");
    }
}

#[test]
fn two_threads_in_a_deadlock() {
    let scene = format!("{:?} & PID=$!", program("bank", &["-O0"]));
    for text in answers(&scene, "rtrace --waits -k -p $PID") {
        assert_block(
            &text,
            &[
                "it waits for the end of thread bank/`#`",
                "which is in a deadlock, below",
            ],
        );
        assert_block(
            &text,
            &[
                "DEADLOCK",
                "bank/`#` in debit bank.c:12 wants the mutex 'ledger', held by `#`",
            ],
        );
        assert_block(
            &text,
            &["bank/`#` in credit bank.c:20 wants the mutex 'accounts', held by `#`"],
        );
        // Only the frame pointer leads to these, and /proc does not give it.
        assert_block(&text, &["debit `*`bank.c:12", "`start_thread|\\?` `*`"]);
        assert!(!text.contains("stack cut"), "{text}");
    }
}

#[test]
fn a_lock_file_as_apt_has() {
    let scene = r#"scene "
def lock(): fcntl.lockf(os.open('lock-frontend', os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
name('upgrader'); lock(); task('installer', lock); ready(); time.sleep(3000)"
        PID=$(pgrep installer)"#;
    for text in answers(scene, "rtrace --waits -p $PID") {
        assert_block(
            &text,
            &[
                "installer/`#` is in fcntl(4<`*`/lock-frontend>)",
                "  it wants an exclusive POSIX lock, and the file is locked by upgrader/`#` (`*`), as fd 3",
                "    which is in `clock_nanosleep|p?select6?`",
            ],
        );
    }
}
