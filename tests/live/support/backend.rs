//! Which backend a test uses, and as whom.
//!
//! It belongs to the test's thread, and `rtrace`, `trace`, `Tracer`, `shell` and `Terminal` all
//! follow it. A plain `#[test]` uses BPF, by name, so that it cannot pass by falling back.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{panic, thread};

use super::reach::open_the_way;

/// The user and group of an ordinary user.
pub const NOBODY: u32 = 65534;
pub(super) const VARIABLE: &str = "RTRACE_BACKEND";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Bpf,
    /// As an ordinary user.
    Ptrace,
    PtraceAsRoot,
}

thread_local!(static CURRENT: Cell<Backend> = const { Cell::new(Backend::Bpf) });

impl Backend {
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// As `--backend` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bpf => "bpf",
            Self::Ptrace | Self::PtraceAsRoot => "ptrace",
        }
    }

    /// The ordinary user that runs rtrace and its targets, if there is one.
    pub fn user(self) -> Option<u32> {
        (self == Self::Ptrace).then_some(NOBODY)
    }

    /// Runs `test` under this backend, on a thread of its own. Threads that it starts use BPF.
    pub fn run<T: Send>(self, test: impl FnOnce() -> T + Send) -> T {
        let name = thread::current().name().unwrap_or_default().to_owned();
        let body = || {
            CURRENT.set(self);
            if self != Self::Bpf {
                open_the_way();
            }
            test()
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().name(name).spawn_scoped(scope, body);
            let result = thread.unwrap().join();
            result.unwrap_or_else(|failure| panic::resume_unwind(failure))
        })
    }
}

/// A command that runs as the current backend's user, as a target of `-p` has to.
pub fn as_user(program: impl AsRef<OsStr>) -> Command {
    let backend = Backend::current();
    let mut command = Command::new(program);
    command.env(VARIABLE, backend.name());
    if let Some(user) = backend.user() {
        command.uid(user).gid(user);
    }
    command
}

/// In place of `#[test]`: makes the tests `NAME::bpf` and `NAME::ptrace` of the function `NAME`.
/// ptrace runs as an ordinary user, unless `PtraceAsRoot` follows the name.
macro_rules! under_both {
    ($test:ident) => {
        $crate::support::under_both!($test, Ptrace);
    };
    ($test:ident, $ptrace:ident) => {
        mod $test {
            #[test]
            fn bpf() {
                super::$test();
            }

            #[test]
            fn ptrace() {
                $crate::support::Backend::$ptrace.run(super::$test);
            }
        }
    };
}

/// The same, for a test of ptrace alone.
macro_rules! under_ptrace {
    ($test:ident) => {
        $crate::support::under_ptrace!($test, Ptrace);
    };
    ($test:ident, $ptrace:ident) => {
        mod $test {
            #[test]
            fn ptrace() {
                $crate::support::Backend::$ptrace.run(super::$test);
            }
        }
    };
}

pub(crate) use {under_both, under_ptrace};
