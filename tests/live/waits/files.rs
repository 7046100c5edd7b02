//! Pipes, file locks, children, and the calls that wait for many descriptors.

use super::{assert_block, checked_json, look};
use crate::support::{assert_line, json_lines};

#[test]
fn full_pipes_fifos_and_stopped_holders() {
    let text = look(
        r#"mkfifo unopened
        cat unopened & opener=$!
        sh -c 'yes | sleep 3000' &
        settle; kill -STOP $(pgrep -x sleep); settle
        rtrace --waits -p $opener,$(pgrep yes)"#,
    );
    assert_block(
        &text,
        &[
            r#"cat/`#` is in openat("unopened")"#,
            "nobody has opened the FIFO's write end",
        ],
    );
    assert_block(
        &text,
        &[
            "yes/`#` is in write(1<pipe:[`#`]>)",
            "the read end is held by sleep/`#` (sleep 3000), as fd 0",
            "which is stopped by a signal",
        ],
    );
}

#[test]
fn a_polled_fifo_that_nobody_writes_to_has_no_holder() {
    let text = look(
        r#"mkfifo unopened; scene "
fifo = os.open('unopened', os.O_RDONLY | os.O_NONBLOCK)
ready(); select.select([fifo], [], [])"
        rtrace --waits -p $!"#,
    );
    assert_line(
        &text,
        "/unopened>: rtrace sees no process that has the write end",
    );
}

#[test]
fn a_flock_is_held_by_those_who_share_the_open_file() {
    // The process that took the lock has ended, and the one that merely has the file open is no holder.
    let text = look(
        r#"touch lock; (flock 9; exec sleep 3000) 9>lock &
        sleep 3001 <lock &
        settle; flock -s lock true & settle
        rtrace --waits -p $!"#,
    );
    assert_block(
        &text,
        &[
            "flock/`#` is in flock(3<`*`/lock>)",
            "it wants a shared flock, and the file is locked by sleep/`#` (sleep 3000), as fd 9",
        ],
    );
    assert_eq!(text.lines().count(), 3, "{text}");
}

#[test]
fn only_the_locks_that_are_in_the_way_count() {
    let text = look(
        r#"scene "
def lock(fd, command, kind, start, length, whence=0):
    fcntl.fcntl(fd, command, struct.pack('hhqqi4x', kind, whence, start, length, 0))
def new(): return os.open('data', os.O_RDWR | os.O_CREAT)
def holder(text, *request):
    done, tell = os.pipe()
    task(text, lambda: (lock(new(), *request), os.write(tell, b'x'))); os.read(done, 1)
holder('posix', fcntl.F_SETLK, fcntl.F_WRLCK, 10, 5)
holder('ofd', fcntl.F_OFD_SETLK, fcntl.F_RDLCK, 15, 5)
holder('beside', fcntl.F_SETLK, fcntl.F_WRLCK, 30, 0)
fd = new(); fcntl.flock(fd, fcntl.LOCK_EX); lock(fd, fcntl.F_OFD_SETLK, fcntl.F_WRLCK, 20, 5)
os.lseek(fd, 30, 0)
task('wanting', lambda: lock(fd, fcntl.F_OFD_SETLKW, fcntl.F_WRLCK, 0, -16, os.SEEK_CUR))
ready(); signal.pause()"
        rtrace --waits -p $(pgrep wanting)"#,
    );
    assert_line(
        &text,
        "an exclusive OFD lock of bytes 14-29, and the file is locked by posix/`*`",
    );
    assert_line(&text, "and by ofd/`*`");
    assert_eq!(text.matches(" by ").count(), 2, "{text}");
}

#[test]
fn deadlocks_of_processes() {
    let scene = r#"mkfifo go
        flock a sh -c 'read line <go; exec flock b true' &
        settle; flock b flock a true &
        settle; echo >go
        scene "
unread, full = os.pipe()
task('writer', lambda: os.write(full, bytes(1 << 24)))
name('parent'); ready(); os.wait()""#;
    let output = look(&format!(
        "{scene}\nrtrace --waits -a; echo ==; {}",
        checked_json("-a")
    ));
    let (text, json) = output.split_once("==\n").unwrap();
    assert_block(
        text,
        &[
            "DEADLOCK",
            "parent/`#` waits for the end of `#`",
            "writer/`#` wants to write to 4<pipe:[`#`]>, whose other end is held by `#` and `#`",
        ],
    );
    assert_line(
        text,
        "flock/`#` wants an exclusive flock on 4<`*`/b>, held by `#` and `#`",
    );
    let lines = json_lines(json);
    let sizes = lines
        .iter()
        .filter_map(|line| Some(line["tids"].as_array()?.len()));
    assert_eq!(sizes.collect::<Vec<_>>(), [4, 2], "{json}");
}

#[test]
fn a_wait_for_one_child_names_only_that_one_in_any_namespace() {
    let text = look(
        r#"unshare --pid --fork --mount-proc /usr/bin/python3 -c "
import subprocess
children = [subprocess.Popen(['sleep', time]) for time in ('3000', '3001', '3002')]
children[1].wait()" &
        dash -c 'sleep 3003 & wait' &
        settle; rtrace --waits --no-inherit -p $(pgrep python3),$!"#,
    );
    assert_block(
        &text,
        &[
            "python3/`#` is in wait4",
            "it waits for sleep/`#` (sleep 3001)",
        ],
    );
    assert_block(
        &text,
        &[
            "dash/`#` is in rt_sigsuspend",
            "it waits for sleep/`#` (sleep 3003) (a guess)",
        ],
    );
    assert_eq!(text.matches("sleep/").count(), 2, "{text}");
}

#[test]
fn each_descriptor_of_poll_select_and_epoll_has_a_line() {
    let scene = r#"scene "
import ctypes
(pipe, write_end), (near, far) = os.pipe(), socket.socketpair()
task('holder', lambda: None)
os.close(write_end); far.close()
fds = [pipe, near.fileno(), ctypes.CDLL(None).timerfd_create(1, 0), os.eventfd(0)]
def poll(poller):
    for fd in fds: poller.register(fd, select.POLLIN)
    poller.poll()
task('poller', lambda: poll(select.poll()))
task('epoller', lambda: poll(select.epoll()))
task('selecter', lambda: select.select(fds, [], [], 3000))
ready(); signal.pause()""#;
    let json = checked_json("-p $(pgrep -d, 'poller|selecter')");
    let output = look(&format!(
        "{scene}\nrtrace --waits -p $(pgrep selecter); echo ==; {json}"
    ));
    let (text, json) = output.split_once("==\n").unwrap();
    assert_block(
        text,
        &[
            "selecter/`#` is in pselect6, with a timeout",
            "  3<pipe:[`#`]>: the write end is held by holder/`*`, as fd 4",
        ],
    );
    assert_line(text, "  4<anon_inode:[timerfd]>");
    for name in ["poller", "epoller", "selecter"] {
        let lines = json_lines(json)
            .into_iter()
            .filter(|line| line["comm"] == name);
        let mut found = Vec::from_iter(lines.map(|line| {
            let (object, holders) = (&line["object"], line["holders"].as_array().unwrap());
            let holders = Vec::from_iter(holders.iter().map(|it| it["comm"].as_str().unwrap()));
            format!(
                "{} {} {}",
                object["fd"],
                object["kind"].as_str().unwrap(),
                holders.join(",")
            )
        }));
        found.sort();
        assert_eq!(
            found,
            ["3 pipe holder", "4 timer ", "5 socket holder", "6 other "],
            "{json}"
        );
    }
}

#[test]
fn a_cycle_that_another_thread_or_a_signal_handler_can_end_is_no_deadlock() {
    let text = look(
        r#"scene "
def loop():
    poller = select.poll(); poller.register(os.pipe()[0], select.POLLIN); poller.poll()
task('loop', loop)
near, far = socket.socketpair()
task('server', lambda: (near.close(), far.recv(1)))
far.close(); name('client'); threading.Thread(target=time.sleep, args=[3000]).start()
ready(); near.recv(1)"
        rtrace --waits -p $!"#,
    );
    assert_line(
        &text,
        "which is earlier in this chain: a cycle, but not a sure deadlock",
    );
    assert_line(&text, "which is the same process");
    assert!(!text.contains("DEADLOCK"), "{text}");
}
