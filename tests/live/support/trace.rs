//! Running rtrace itself.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Outcome, Running, as_user, scratch};

/// The rtrace under test: `RTRACE_BINARY`, or the one that was built with these tests.
pub fn rtrace_path() -> PathBuf {
    env::var_os("RTRACE_BINARY").map_or_else(
        || {
            env::current_exe()
                .unwrap()
                .parent()
                .unwrap()
                .with_file_name("rtrace")
        },
        PathBuf::from,
    )
}

pub fn rtrace() -> Command {
    as_user(rtrace_path())
}

/// Traces `command` to its end, in a scratch directory, and requires it to succeed.
#[track_caller]
pub fn trace(flags: &[&str], command: &[impl AsRef<OsStr>]) -> Trace {
    let trace = Tracer::launch(flags, command).finish();
    assert!(trace.outcome.status == 0, "{}", trace.outcome);
    trace
}

pub fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{e}: {line}"));
    text.lines().map(parse).collect()
}

pub struct Trace {
    /// What rtrace wrote to its `-o` file.
    pub text: String,
    pub outcome: Outcome,
}

/// An rtrace that runs in a scratch directory and writes to a file.
pub struct Tracer {
    pub process: Running,
    pub directory: TempDir,
}

impl Tracer {
    pub const OUTPUT: &str = "rtrace.out";

    pub fn launch(flags: &[&str], command: &[impl AsRef<OsStr>]) -> Self {
        Self::start(|rtrace| rtrace.args(flags).arg("--").args(command))
    }

    /// Starts it on the targets that `flags` name, and waits until it is tracing them.
    #[track_caller]
    pub fn attach(flags: &[&str]) -> Self {
        let mut tracer = Self::start(|rtrace| rtrace.arg("-v").args(flags));
        tracer.process.wait_for("rtrace: tracing");
        tracer
    }

    fn start(arguments: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let directory = scratch();
        let mut command = rtrace();
        command.current_dir(&directory).args(["-o", Self::OUTPUT]);
        Self {
            process: Running::start(arguments(&mut command)),
            directory,
        }
    }

    /// The trace so far.
    pub fn text(&self) -> String {
        Self::read(&self.directory)
    }

    fn read(directory: &TempDir) -> String {
        let bytes = fs::read(directory.path().join(Self::OUTPUT)).unwrap_or_default();
        String::from_utf8(bytes).expect("the trace is not UTF-8")
    }

    /// Ends an attached trace as Ctrl-C does.
    #[track_caller]
    pub fn interrupt(self) -> Trace {
        self.process.signal(Signal::SIGINT);
        self.finish()
    }

    #[track_caller]
    pub fn finish(self) -> Trace {
        let outcome = self.process.finish();
        Trace {
            text: Self::read(&self.directory),
            outcome,
        }
    }
}
