//! A syscall tracer for Linux, built on eBPF.

mod btf;
mod capture;
mod check;
mod cli;
mod explain;
mod list;
mod notice;
mod output;
mod process;
mod report;
mod session;
mod stacks;
mod why;
mod wire;
mod worker;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use nix::sys::signal::SigSet;
use rtrace_trace::internal::{arch, select, timeline};

use cli::{Action, Config};
use notice::notice;
use output::Destination;
use process::{CannotRun, OWN_FAILURE, WholeProcess, signals};
#[doc(hidden)]
pub use report::fuzz;

const USAGE_ERROR: u8 = 2;

/// Runs the `rtrace` command with these words, its own name first, and returns its exit status.
///
/// It forks and takes over signals, so call it once, from a process with one thread. The caller's
/// descriptors stay open, and a launched command that dies by SIGINT gives the status 130.
pub fn run(words: &[OsString]) -> u8 {
    let mask = SigSet::thread_get_mask();
    let status = run_in(None, words);
    // These fail only for a bad argument.
    let _ = mask.and_then(|mask| mask.thread_set_mask());
    status
}

/// [`run`] for the `rtrace` program. It leaves the inherited descriptors to a launched command, and
/// dies by SIGINT if that does.
///
/// # Safety
///
/// Nothing in the process may own or borrow a descriptor.
#[doc(hidden)]
pub unsafe fn run_as_program(words: &[OsString]) -> u8 {
    // SAFETY: the caller makes the same promise.
    run_in(Some(unsafe { WholeProcess::claim() }), words)
}

fn run_in(whole_process: Option<WholeProcess>, words: &[OsString]) -> u8 {
    process::occupy_closed_streams();
    let config = match cli::parse(words) {
        Ok(config) => config,
        Err(error) => {
            notice(format_args!("{error:#}"));
            return USAGE_ERROR;
        }
    };
    act(config, whole_process).unwrap_or_else(|error| {
        if output::is_broken_pipe(&error) {
            return 0;
        }
        notice(format_args!("{error:#}"));
        error.downcast_ref().map_or(OWN_FAILURE, CannotRun::status)
    })
}

fn act(config: Config, whole_process: Option<WholeProcess>) -> Result<u8> {
    capture::set_verbose(config.verbose);
    match config.action {
        Action::Trace(live) => return session::run(*live, config.verbose, whole_process),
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
