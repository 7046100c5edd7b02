//! A syscall tracer for Linux, built on eBPF.

mod arch;
mod btf;
mod capture;
mod check;
mod cli;
mod explain;
mod list;
mod notice;
mod output;
mod report;
mod select;
mod session;
mod stacks;
mod timeline;
mod why;
mod wire;
mod worker;

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::{AsRawFd, IntoRawFd};

use anyhow::Result;

use capture::{CannotRun, OWN_FAILURE, signals};
use cli::{Action, Config};
use notice::notice;
use output::Destination;
#[doc(hidden)]
pub use report::fuzz;

const USAGE_ERROR: u8 = 2;

/// Runs the `rtrace` command with these words, its own name first, and returns its exit status.
///
/// It forks and installs signal handlers, so call it once, from a process with one thread.
pub fn run(words: &[OsString]) -> u8 {
    occupy_closed_streams();
    let config = match cli::parse(words) {
        Ok(config) => config,
        Err(error) => {
            notice(format_args!("{error:#}"));
            return USAGE_ERROR;
        }
    };
    act(config).unwrap_or_else(|error| {
        if output::is_broken_pipe(&error) {
            return 0;
        }
        notice(format_args!("{error:#}"));
        error.downcast_ref().map_or(OWN_FAILURE, CannotRun::status)
    })
}

fn act(config: Config) -> Result<u8> {
    capture::set_verbose(config.verbose);
    match config.action {
        Action::Trace(live) => return session::run(*live, config.verbose),
        Action::Replay {
            input,
            destination,
            report,
        } => {
            signals::ignore_write_signals()?;
            let output = destination.open()?;
            let into_file = output.is_regular_file();
            let loss = output::write_in_background(output, |out| {
                report::replay(&input, &report, out, into_file)
            })?;
            session::report_loss(&loss, None);
        }
        Action::List(selection) => print(list::list(&selection).as_bytes())?,
        Action::Print(text) => print(&text)?,
        Action::Check(attachment) => {
            let (findings, works) = check::check(attachment)?;
            print(findings.as_bytes())?;
            return Ok(if works { 0 } else { OWN_FAILURE });
        }
    }
    Ok(0)
}

fn print(text: &[u8]) -> Result<()> {
    signals::ignore_write_signals()?;
    Ok(Destination::Stdout.open()?.write_all(text)?)
}

/// Keeps rtrace's own descriptors from being taken for standard streams. These close on exec, so
/// the command finds the streams closed, as they were.
fn occupy_closed_streams() {
    while let Ok(null) = std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/null")
        && null.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _kept_open = null.into_raw_fd();
    }
}
