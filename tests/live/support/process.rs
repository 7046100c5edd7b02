//! Running programs so that a test neither hangs nor leaves them behind.

use std::fmt;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, fchown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigHandler, Signal, kill, killpg, signal};
use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};

use super::backend::{Backend, VARIABLE};
use super::pattern::tail;

pub(super) const DEBUGINFOD_URLS: &str = "DEBUGINFOD_URLS";

/// Long enough for a guest on a loaded machine: only a hang should reach it.
pub(super) const PATIENCE: Duration = Duration::from_secs(600);

/// A temporary directory that every user can write to, and that the backend's user owns.
pub fn scratch() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
    chown(&directory, Backend::current().user(), None).unwrap();
    directory
}

/// Polls until `condition` holds, for as long as a small step can take.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(
        poll(PATIENCE / 10, condition),
        "gave up waiting until {what}"
    );
}

pub(super) fn poll(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
    true
}

/// Runs a command to its end, with no input.
pub fn run(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

pub struct Outcome {
    /// The exit code, or minus the signal that ended the program.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits_with(0)
    }

    #[track_caller]
    pub fn exits_with(self, status: i32) -> Self {
        assert!(
            self.status == status,
            "expected status {status}, got {self}"
        );
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (stdout, stderr) = (tail(&self.stdout), tail(&self.stderr));
        write!(
            f,
            "status {}\n-- stdout\n{stdout}\n-- stderr\n{stderr}",
            self.status
        )
    }
}

/// A program in a process group of its own, which is killed if this is dropped before it ends.
pub struct Running {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Starts it with its output kept, and a pipe for input that `finish` closes.
    pub fn start(command: &mut Command) -> Self {
        Self::start_writing_to(command, None)
    }

    /// The same, with its standard output sent elsewhere.
    pub fn start_writing_to(command: &mut Command, output: Option<Stdio>) -> Self {
        // A shell's `&` and nohup leave these ignored, and the program would inherit that.
        for each in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP] {
            // SAFETY: the default action runs no code of ours.
            unsafe { signal(each, SigHandler::SigDfl) }.unwrap();
        }
        let [stdout, stderr] =
            [(); 2].map(|()| tempfile::Builder::new().append(true).tempfile().unwrap());
        let backend = Backend::current();
        for file in [&stdout, &stderr] {
            fchown(file, backend.user(), None).unwrap();
        }
        // However the command comes to run rtrace, it must not choose a backend for itself.
        if command.get_envs().all(|(name, _)| name != VARIABLE) {
            command.env(VARIABLE, backend.name());
        }
        // No test may ask the servers that this machine is set up for.
        if command.get_envs().all(|(name, _)| name != DEBUGINFOD_URLS) {
            command.env_remove(DEBUGINFOD_URLS);
        }
        let child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(output.unwrap_or_else(|| stdout.as_file().try_clone().unwrap().into()))
            .stderr(stderr.as_file().try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        // The command holds a copy of `output`, which would keep a pipe open.
        command.stdout(Stdio::null());
        Self {
            child,
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// What it has written so far.
    pub fn stdout(&self) -> String {
        read_lossy(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read_lossy(&self.stderr)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until it has written `text` to either stream.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        let said = |this: &Self| this.stdout().contains(text) || this.stderr().contains(text);
        poll(PATIENCE / 10, || self.has_ended() || said(self));
        assert!(
            said(self),
            "no '{text}' in\n{}\n{}",
            tail(&self.stdout()),
            tail(&self.stderr())
        );
    }

    /// Closes its input and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        assert!(
            poll(PATIENCE, || self.has_ended()),
            "it hangs:\n{}",
            tail(&self.stderr())
        );
        let status = self.child.wait().unwrap();
        Outcome {
            status: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

fn read_lossy(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
