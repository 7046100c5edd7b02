//! The things that rtrace can be asked to do, one in each module.

mod as_strace;
mod check;
mod consumer;
mod diff;
mod excerpt;
mod fuzz;
mod list;
mod loss;
mod pump;
mod replay;
mod trace;
mod waits;

use std::io::Write;

use anyhow::Result;

use crate::cli::{Action, Config};
use crate::output::Destination;
use crate::process::{OWN_FAILURE, WholeProcess, signals};
pub use fuzz::fuzz;

/// Returns the status to exit with.
pub fn run(config: Config, whole_process: Option<WholeProcess>) -> Result<u8> {
    crate::capture::bpf::set_verbose(config.verbose);
    match config.action {
        Action::Trace(live) => return trace::run(*live, config.verbose, whole_process),
        Action::Replay {
            input,
            destination,
            report,
        } => replay::run(&input, &destination, &report)?,
        Action::List(selection, recording) => {
            print(list::list(&selection.0, &selection.1, recording.as_deref())?.as_bytes())?;
        }
        Action::Diff(diff) => return diff::run(&diff),
        Action::Waits(request) => waits::run(&request)?,
        Action::Print(text) => print(&text)?,
        Action::Check(backend, attachment, selection) => {
            let (findings, works) = check::check(backend, attachment, selection.as_deref())?;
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
