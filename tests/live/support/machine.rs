//! What the machine has to offer, and the namespaces and guests that keep tests off the rest of it.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use super::backend::VARIABLE;
use super::{Backend, as_user, repository, run};

/// Says that the calling test cannot run here, which in CI is a failure. The caller then returns.
pub fn cannot_run(reason: &str) {
    assert!(env::var_os("CI").is_none(), "cannot run: {reason}");
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // Unlike `eprintln!`, this is not swallowed when the test passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}

/// Finds a program on PATH, or says that the test cannot run.
pub fn program(name: &str) -> Option<PathBuf> {
    let found = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|directory| directory.join(name))
        .find(|path| path.is_file());
    if found.is_none() {
        cannot_run(&format!("{name} is not installed"));
    }
    found
}

/// The strace to compare with, or else says that the test cannot run.
pub fn strace() -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os("STRACE").unwrap_or("strace".into()));
    let version = Command::new(&path).arg("-V").output();
    let version = version.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
    // rtrace gives the same first line when it stands in for strace.
    if version
        .is_ok_and(|text| text.starts_with("strace -- version 7.2") && !text.contains("rtrace"))
    {
        return Some(path);
    }
    cannot_run("STRACE does not name strace 7.2");
    None
}

/// The running kernel's major and minor version.
pub fn kernel_version() -> (u32, u32) {
    let system = nix::sys::utsname::uname().unwrap();
    let mut numbers = system.release().to_str().unwrap().split(['.', '-']);
    let mut next = || numbers.next().unwrap().parse().unwrap();
    (next(), next())
}

/// Runs its further arguments as process 1 of new PID and mount namespaces.
pub fn namespaces() -> Command {
    let mut command = Command::new("unshare");
    command
        .args(NAMESPACES)
        .env(VARIABLE, Backend::current().name());
    command
}

const NAMESPACES: [&str; 3] = ["--pid", "--kill-child", "--mount-proc"];

/// The same, as the current backend's user.
pub fn namespaces_as_user() -> Command {
    let mut command = namespaces();
    if let Some(user) = Backend::current().user() {
        command.args(["setpriv", "--pdeathsig=keep", "--clear-groups"]);
        command.args([format!("--reuid={user}"), format!("--regid={user}")]);
    }
    command
}

/// The same, but an ordinary user is root of a user namespace, and so may mount and choose ids.
pub fn namespaces_of_user() -> Command {
    let mut command = as_user("unshare");
    command.args(Backend::current().user().map(|_| "--map-root-user"));
    command.args(NAMESPACES);
    command
}

/// Runs its further arguments under Linux `series`; `options` are those of `scripts/guest`.
/// `None`, having said so, where guests cannot run.
pub fn guest(series: &str, options: &[&str]) -> Option<Command> {
    program(&format!("qemu-system-{}", env::consts::ARCH))?;
    let mut command = Command::new(repository().join("scripts/guest"));
    command.arg(series).args(options).arg("--");
    Some(command)
}

/// Moves the calling test into a guest: `if !in_guest("6.12", &[]) { return; }`.
///
/// On the host this runs the test again in the guest, requires it to pass, and returns false.
/// Fixtures that are built before the call need not be built under emulation.
pub fn in_guest(series: &str, options: &[&str]) -> bool {
    if let Ok(current) = env::var("RTRACE_GUEST") {
        return current == series;
    }
    if let Some(mut command) = guest(series, options) {
        let thread = std::thread::current();
        command.arg(env::current_exe().unwrap());
        command.args(["--exact", thread.name().unwrap(), "--nocapture"]);
        let outcome = run(&mut command).success();
        assert!(outcome.stdout.contains(" 1 passed"), "{outcome}");
        print!("{outcome}");
    }
    false
}
