//! The output destroys no file, belongs to the user, and keeps its lines whole.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::support::{Running, assert_line, rtrace, scratch, shell};

/// Requires each command to be refused for the reason beside it, and to leave `F` as it was.
#[track_caller]
fn assert_spared(setup: &str, cases: &[(&str, &str)]) {
    for (command, reason) in cases {
        let script = format!(
            "{setup}\ncp F before; status=0; {command} || status=$?; cmp F before; exit $status"
        );
        let outcome = shell(&script);
        assert!(outcome.status == 2, "{command}: {outcome}");
        assert_line(&outcome.stderr, &format!("would overwrite {reason}`*`"));
    }
}

#[test]
fn a_replay_spares_its_recording() {
    let commands = [
        "rtrace -i - -o F <F",
        "rtrace -i F >>F",
        "rtrace -i - <F 1<>F",
        "rtrace -i F -o /dev/stdout >>F",
        "ln F hard; rtrace -i /dev/stdin -o hard <F",
    ];
    let setup = "rtrace --record F -e none true";
    assert_spared(setup, &commands.map(|command| (command, "the recording")));
}

#[test]
fn the_command_is_spared() {
    let (program, interpreter) = ("the command's program", "the command's interpreter");
    let setup = r#"cp /bin/true F; ln -s F soft; ln F hard; PATH=$PWD:$PATH
        script() { echo '#!'"$2" >$1; chmod +x $1; }"#;
    assert_spared(
        setup,
        &[
            ("rtrace -o ./F ./F", program),
            ("rtrace --record F F", program),
            ("rtrace -o soft ./hard", program),
            ("rtrace -o - ./F >>F", program),
            (
                "script a $PWD/F; script b $PWD/a; rtrace -o F ./b",
                interpreter,
            ),
            ("script a '/usr/bin/env F'; rtrace -o F ./a", interpreter),
            (
                "rtrace -o F timeout 9 ./F",
                "a program that the command names",
            ),
        ],
    );
}

#[test]
fn what_the_command_reads_is_spared() {
    assert_spared(
        "echo 'exit 0' >F; chmod 644 F",
        &[
            ("rtrace -o F cat <F", "the command's standard input"),
            ("rtrace -o F env A=1 bash -eu F", "the command's script"),
            ("rtrace -o F sort ./F", "a file that the command names"),
            ("rtrace --record F dd if=F", "a file that the command names"),
        ],
    );
    assert_spared(
        "cp $(ldd /bin/true | grep -o '/.*/libc.so.6') libc.so.6; ln libc.so.6 F",
        &[("LD_LIBRARY_PATH=. rtrace -o F true", "a program or library")],
    );
}

#[test]
fn what_a_running_target_needs_is_spared() {
    let library = "cp $(ldd /bin/sleep | grep -o '/.*/libc.so.6') libc.so.6; ln libc.so.6 F";
    for (start, reason) in [
        ("cp /bin/sh F; ./F job &".to_owned(), "the program that"),
        ("cp job F; sh F &".to_owned(), "the script that"),
        (
            format!("{library}; LD_LIBRARY_PATH=. sh job &"),
            "a file that",
        ),
    ] {
        let setup = format!("echo 'echo up >ready; sleep 600; :' >job; {start} wait_for up ready");
        assert_spared(&setup, &[("rtrace -o F -p $! true", reason)]);
    }
}

#[test]
fn an_earlier_trace_is_overwritten_even_if_an_argument_has_its_name() {
    let script = "for _ in 1 2; do rtrace -o test -e execve true test; done; grep -c execve test
        rtrace -o /dev/null cat </dev/null";
    assert_eq!(shell(script).success().stdout, "1\n");
}

#[test]
fn under_sudo_a_file_made_through_a_link_is_the_users_and_no_other_is() {
    let script = "
        mkdir in; ln -s new in/last; ln -s in/last first; chown -h 54321 first
        touch old; chmod 644 old; ln -s old to_old
        ln -s planted strangers; chown -h 54329 strangers
        export SUDO_UID=54321 SUDO_GID=54322
        for name in first to_old; do rtrace -o $name -e none true; done
        stat -c '%u:%g %a' in/new old; grep -c exited in/new
        rtrace -o strangers true || test ! -e planted";
    let outcome = shell(script).success();
    assert_eq!(outcome.stdout, "54321:54322 600\n0:0 644\n1\n");
    assert_line(&outcome.stderr, "another user's link`*`");
}

const WRITES: usize = 200;

/// Perl that writes `size` bytes to /dev/null again and again. Then it prints lines of `@` for as
/// long as a slow reader needs for the trace of that.
fn chatter(size: usize) -> String {
    format!(
        r#"open NULL, ">/dev/null"; syswrite NULL, "x" x {size} for 1..{WRITES};
        for (1..600) {{ syswrite STDOUT, "\@\n" x 100; select undef, undef, undef, 0.0005 }}"#
    )
}

const FLAGS: [&str; 6] = ["-e", "write", "-P", "/dev/null", "--strsize", "65536"];

fn read_slowly(mut input: impl Read) -> String {
    let mut text = String::new();
    while input.by_ref().take(8192).read_to_string(&mut text).unwrap() > 0 {
        std::thread::sleep(Duration::from_micros(500));
    }
    text
}

#[track_caller]
fn assert_whole(text: &str, size: usize) {
    let whole = format!(r#"buf: "{}", count: {size}) = {size}"#, "x".repeat(size));
    let is_whole = |line: &&str| line.starts_with(' ') && line.ends_with(&whole);
    let (calls, others): (Vec<_>, Vec<_>) = text.lines().partition(is_whole);
    let torn = others.iter().filter(|line| **line != "@").count();
    assert_eq!((calls.len(), torn, others.len()), (WRITES, 0, 60_000));
}

fn assert_whole_in(reader: impl Read, writer: OwnedFd, size: usize) {
    let mut command = rtrace();
    command
        .args(FLAGS)
        .args(["-o", "-", "perl", "-e", &chatter(size)]);
    let tracer = Running::start_writing_to(&mut command, Some(writer.into()));
    let text = read_slowly(reader);
    tracer.finish().success();
    assert_whole(&text, size);
}

#[test]
fn long_lines_stay_whole_in_a_shared_pipe() {
    for size in [6000, 65536] {
        let (reader, writer) = std::io::pipe().unwrap();
        assert_whole_in(reader, writer.into(), size);
    }
}

#[test]
fn long_lines_stay_whole_in_a_shared_socket() {
    let (reader, writer) = UnixStream::pair().unwrap();
    assert_whole_in(reader, writer.into(), 20_000);
}

#[test]
fn lines_stay_whole_in_a_fifo_that_the_command_opens() {
    for size in [3000, 6000] {
        let directory = scratch();
        let fifo = directory.path().join("fifo");
        nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let program = format!("open STDOUT, '>fifo'; {}", chatter(size));
        let mut command = rtrace();
        command.current_dir(&directory).args(FLAGS);
        let tracer = Running::start(command.args(["-o", "fifo", "perl", "-e", &program]));
        let text = read_slowly(std::fs::File::open(fifo).unwrap());
        tracer.finish().success();
        assert_whole(&text, size);
    }
}

#[test]
fn lines_stay_whole_in_a_file_or_terminal_that_the_command_writes_to() {
    let flags = FLAGS.join(" ");
    for run in [
        format!("rtrace {flags} -o F perl job >F"),
        format!("rtrace {flags} perl job >F 2>&1"),
        format!("rtrace {flags} -o F sh -c 'perl job >>F'"),
        format!(
            r#"script -qec '"$RTRACE" --color never {flags} perl job' /dev/null | tr -d '\r' | grep -v ' \.\.\.$' >F"#
        ),
    ] {
        let script = format!("cat >job <<'END'\n{}\nEND\n{run}; cat F", chatter(6000));
        assert_whole(&shell(&script).success().stdout, 6000);
    }
}
