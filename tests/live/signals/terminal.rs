//! Ctrl-C, Ctrl-Z and `fg`, typed at a terminal.

use std::fs;

use crate::support::{
    CTRL_C, CTRL_Z, Terminal, assert_line, fixture, program, under_both, wait_until,
};

/// Says when it is ready, and answers each line. Its words differ from the echo of what is typed.
const ANSWERER: &str =
    r#"sh -c 'echo re""ady >&2; while read line; do echo "got $line" >&2; done'"#;

fn replay(terminal: &mut Terminal) -> String {
    let said = terminal.run(r#"gzip -d <f | "$RTRACE" -i - >lines; echo "status $?""#);
    assert!(said.contains("status 0"), "{said}");
    fs::read_to_string(terminal.path("lines")).unwrap()
}

#[track_caller]
fn assert_answers(terminal: &mut Terminal, word: &str) {
    terminal.enter(word).expect(&format!("got {word}"));
}

#[track_caller]
fn suspend_and_resume(terminal: &mut Terminal) {
    let said = terminal.press(CTRL_Z).expect_prompt();
    assert!(said.contains("Stopped"), "{said}");
    terminal.enter("fg").expect("RTRACE");
}

under_both!(ctrl_c_at_a_python_prompt_ends_nothing);
fn ctrl_c_at_a_python_prompt_ends_nothing() {
    let Some(_) = program("/usr/bin/python3") else {
        return;
    };
    let mut terminal = Terminal::open();
    terminal.enter(r#""$RTRACE" -o trace /usr/bin/python3 -q"#);
    terminal.expect(">>> ");
    for _ in 0..3 {
        // Python notices the key only once it waits for one, and rtrace takes two quick ones for one.
        std::thread::sleep(std::time::Duration::from_millis(400));
        terminal.press(CTRL_C).enter("").expect("KeyboardInterrupt");
    }
    terminal.enter("import os; os.access('still traced', 0); exit(3)");
    let said = terminal.expect_prompt();
    assert!(!said.contains("rtrace:"), "{said}");
    assert!(terminal.run("echo status $?").contains("status 3"));
    let trace = fs::read_to_string(terminal.path("trace")).unwrap();
    assert_line(&trace, r#""still traced"`*`"#);
}

under_both!(ctrl_c_stops_a_shell_loop);
fn ctrl_c_stops_a_shell_loop() {
    let mut terminal = Terminal::open();
    let body = format!(r#""$RTRACE" -o /dev/null {ANSWERER}; echo we""nt on"#);
    fs::write(
        terminal.path("loop"),
        format!("for i in 1; do {body}; done"),
    )
    .unwrap();
    terminal.enter("bash loop").expect("ready");
    let said = terminal.press(CTRL_C).expect_prompt();
    assert!(!said.contains("went on"), "{said}");
}

under_both!(ctrl_z_and_fg_work_in_whichever_group_the_command_is);
fn ctrl_z_and_fg_work_in_whichever_group_the_command_is() {
    // perl's group has no claim to the terminal, though without rtrace it would be the job's.
    for regroup in ["", "perl -e 'setpgrp; exec @ARGV'"] {
        let mut terminal = Terminal::open();
        terminal.enter(&format!(r#""$RTRACE" -o /dev/null {regroup} {ANSWERER}"#));
        terminal.expect("ready");
        for word in ["one", "two"] {
            assert_answers(&mut terminal, word);
            suspend_and_resume(&mut terminal);
        }
        assert_answers(&mut terminal, "three");
        terminal.press(CTRL_C).expect_prompt();
        assert!(terminal.run("echo status $?").contains("status 130"));
    }
}

under_both!(command_that_does_not_stop_at_ctrl_z_keeps_the_terminal);
fn command_that_does_not_stop_at_ctrl_z_keeps_the_terminal() {
    let mut terminal = Terminal::open();
    let receiver = fixture("receiver");
    terminal.enter(&format!(r#""$RTRACE" -o /dev/null {receiver:?}"#));
    terminal.expect("ready");
    terminal.press(CTRL_Z).expect(&libc::SIGTSTP.to_string());
    let said = terminal.enter("echo status $?").expect_prompt();
    assert!(!said.contains("Stopped"), "{said}");
    terminal.expect("status 0");
}

under_both!(command_that_stops_itself_stops_the_job_until_either_is_continued);
fn command_that_stops_itself_stops_the_job_until_either_is_continued() {
    for (signal, resume) in [
        ("STOP", "fg"),
        ("TSTP", "fg"),
        ("STOP", "kill -CONT $(<pid)"),
    ] {
        let mut terminal = Terminal::open();
        let command = format!("echo $$ >pid; kill -{signal} $$; exit 4");
        let said = terminal.run(&format!(r#""$RTRACE" -o trace sh -c '{command}'"#));
        assert!(said.contains("Stopped"), "{said}");
        terminal.run(resume);
        wait_until("the trace is whole", || {
            let trace = fs::read_to_string(terminal.path("trace")).unwrap();
            trace.contains("exit_group(error_code: 4)")
        });
    }
}

under_both!(recording_through_gzip_survives_ctrl_z_and_ctrl_c);
fn recording_through_gzip_survives_ctrl_z_and_ctrl_c() {
    let mut terminal = Terminal::open();
    terminal.enter(&format!(r#""$RTRACE" --record - {ANSWERER} | gzip >f"#));
    terminal.expect("ready");
    assert_answers(&mut terminal, "one");
    suspend_and_resume(&mut terminal);
    assert_answers(&mut terminal, "two");
    terminal.press(CTRL_C).expect_prompt();
    let lines = replay(&mut terminal);
    assert_line(&lines, r#""got two\n"`*`"#);
    assert_line(&lines, "+++ killed by SIGINT +++");
}

under_both!(recording_of_a_running_process_through_gzip_survives_ctrl_c);
fn recording_of_a_running_process_through_gzip_survives_ctrl_c() {
    for timer in ["", "sleep 1000"] {
        let mut terminal = Terminal::open();
        // The script's own shell reads the terminal afterwards, so it must have been given back.
        let script = format!(
            r#"setsid sleep 1000 &
            until grep -qs '^{} ' /proc/$!/syscall; do sleep 0.01; done
            "$RTRACE" -v --record - -p $! {timer} | gzip >f
            echo ended; read line; echo "got $line""#,
            libc::SYS_clock_nanosleep
        );
        fs::write(terminal.path("script"), script).unwrap();
        terminal.enter("sh script").expect("rtrace: tracing");
        terminal.press(CTRL_C).expect("ended");
        assert_answers(&mut terminal, "one");
        terminal.expect_prompt();
        assert_line(&replay(&mut terminal), "nanosleep(`*` ...");
    }
}

under_both!(reader_of_a_recording_can_have_the_terminal);
fn reader_of_a_recording_can_have_the_terminal() {
    let mut terminal = Terminal::open();
    let reader = r#"{ head -c1; read word </dev/tty; echo "got $word" >&2; cat; } | gzip >f"#;
    let command = "sh -c 'until [ -e enough ]; do sleep 0.05; done'";
    terminal.enter(&format!(r#""$RTRACE" -v --record - {command} | {reader}"#));
    terminal.expect("rtrace: tracing");
    assert_answers(&mut terminal, "password");
    fs::write(terminal.path("enough"), "").unwrap();
    terminal.expect_prompt();
    assert_line(&replay(&mut terminal), "+++ exited with 0 +++");
}

under_both!(command_that_ends_at_ctrl_z_does_not_stop_the_job);
fn command_that_ends_at_ctrl_z_does_not_stop_the_job() {
    // The child keeps rtrace running after the command's end.
    let command = r#"$| = 1; $SIG{TSTP} = "IGNORE"; fork or sleep 1, exit;
        $SIG{TSTP} = sub { exit 6 }; print "ready"; sleep 1 while 1"#;
    let mut terminal = Terminal::open();
    fs::write(terminal.path("command"), command).unwrap();
    terminal.enter(r#""$RTRACE" -o /dev/null perl command; echo status $?"#);
    terminal.expect("ready");
    let said = terminal.press(CTRL_Z).expect_prompt();
    assert!(said.contains("status 6"), "{said}");
}
