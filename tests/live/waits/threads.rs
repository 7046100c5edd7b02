//! Mutexes, joins and stacks.

use super::{assert_block, checked_json, look, program};
use crate::support::{json_lines, runs_32_bit_programs};

#[test]
fn each_kind_of_mutex_has_its_owner_and_no_other_futex_has_one() {
    for container in ["", "unshare --pid --fork --mount-proc"] {
        let (futexes, json) = (
            program("futexes", &["-O1"]),
            checked_json("-p $(pgrep owner)"),
        );
        let output = look(&format!("{container} {futexes:?} & settle; {json}"));
        let mut found = Vec::from_iter(json_lines(&output).iter().map(|line| {
            let (object, holder) = (&line["object"], &line["holders"][0]);
            assert!(holder["guessed"].is_null(), "{line}");
            let words = [
                &line["comm"],
                &object["kind"],
                &object["symbol"],
                &holder["comm"],
            ];
            words.map(|word| word.as_str().unwrap_or("-")).join(" ")
        }));
        found.sort();
        let expected = [
            "abandoned mutex abandoned -",
            "heap mutex - owner",
            "id other id -",
            "inheriting mutex inheriting owner",
            "lookalike other lookalike -",
            "member mutex whole+0x10 owner",
            "owner thread - timed",
            "recursive mutex recursive owner",
            "robust mutex robust owner",
            "semaphore other semaphore -",
            "shared mutex - owner",
            "timed mutex timed owner",
        ];
        assert_eq!(found, expected, "{output}");
    }
}

#[test]
fn a_deadlock_in_a_container_is_named_from_its_own_files() {
    let bank = program("bank", &["-O2"]);
    let text = look(&format!(
        "mkdir inside
        unshare --pid --fork --mount-proc sh -c 'mount -t tmpfs none inside; cp {bank:?} inside; exec inside/bank' &
        settle; rtrace --waits -k -p $!"
    ));
    assert_block(
        &text,
        &[
            "DEADLOCK",
            "bank/`#` in debit bank.c:12 wants the mutex 'ledger', held by `#`",
        ],
    );
}

#[test]
fn a_deadlock_of_32_bit_threads() {
    if runs_32_bit_programs() {
        let text = look(&format!(
            "{:?} & settle; rtrace --waits -p $!",
            program("bank", &["-m32"])
        ));
        assert_block(&text, &["bank/`#` wants the mutex 'accounts', held by `#`"]);
    }
}

#[test]
fn the_owner_is_a_guess_where_the_library_may_not_be_glibc() {
    let text = look(&format!(
        "{:?} & settle; rtrace --waits -p $!",
        program("bank", &["-static"])
    ));
    assert_block(
        &text,
        &[
            "DEADLOCK (a guess)",
            "bank/`#` wants the mutex 'ledger', held by `#`",
        ],
    );
}

#[test]
fn a_ring_of_a_thousand_threads_is_one_deadlock_and_none_of_them_is_woken() {
    let script = format!(
        "{:?} 1000 & settle
        switches() {{ grep ctxt_switches /proc/$!/task/*/status; }}
        before=$(switches); rtrace --waits --json -k -p $!; [[ $(switches) == \"$before\" ]]",
        program("ring", &["-O1"])
    );
    let lines = json_lines(&look(&script));
    assert_eq!(lines.len(), 1002);
    assert_eq!(lines[1001]["tids"].as_array().unwrap().len(), 1000);
    for (line, next) in lines[1..1000].iter().zip(&lines[2..]) {
        assert_eq!(line["holders"][0]["tid"], next["tid"]);
    }
}

#[test]
fn python_threads_have_their_own_frames_and_like_threads_share_a_line() {
    let text = look(
        r#"scene "
lock = threading.Lock(); lock.acquire()
def work(): lock.acquire()
def idle(): signal.pause()
for _ in range(6): threading.Thread(target=work).start()
ready(); idle()"
        rtrace --waits --frames own -p $!"#,
    );
    assert_block(
        &text,
        &[
            "`python3/\\d+` is in `pause|ppoll`",
            "`.* frames? in .*`",
            "idle <string>:`#`",
        ],
    );
    assert_block(
        &text,
        &[
            "python3/`#` and 2 more are in futex",
            "`.* frames? in .*`",
            "work <string>:`#`",
        ],
    );
}
