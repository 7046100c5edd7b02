//! `rtrace::run` as a library call. It forks, so this test has no harness, which would start a thread.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::sync::mpsc;
use std::thread;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

fn run_interrupted_shell() -> u8 {
    let words = [
        "rtrace",
        "--backend=bpf",
        "-o",
        "/dev/null",
        "sh",
        "-c",
        "kill -INT $$",
    ];
    rtrace::run(&words.map(OsString::from))
}

fn a_caller_with_another_thread_is_refused() {
    let (release, released) = mpsc::channel::<()>();
    let other = thread::spawn(move || released.recv());
    assert_eq!(run_interrupted_shell(), 125);
    drop(release);
    other.join().unwrap().unwrap_err();
    // A joined thread may stay in /proc for a moment.
    while std::fs::read_dir("/proc/self/task").unwrap().count() > 1 {
        thread::yield_now();
    }
}

fn the_caller_lives_on_with_its_descriptors_and_mask() {
    // A duplicate survives an exec, as an inherited descriptor does.
    let mut owned = File::from(nix::unistd::dup(File::open("/dev/zero").unwrap()).unwrap());
    let mask = SigSet::thread_get_mask().unwrap();
    assert_eq!(run_interrupted_shell(), 130);
    owned.read_exact(&mut [0]).unwrap();
    assert!(SigSet::thread_get_mask().unwrap().iter().eq(mask.iter()));
}

fn main() {
    // A shell's `&` leaves SIGINT ignored, and the command would inherit that.
    // SAFETY: the default action runs no code of ours.
    unsafe { signal(Signal::SIGINT, SigHandler::SigDfl) }.unwrap();
    a_caller_with_another_thread_is_refused();
    the_caller_lives_on_with_its_descriptors_and_mask();
}
