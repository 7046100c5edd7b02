//! A syscall tracer for Linux, built on eBPF.

mod capture;
mod cli;
mod command;
mod explain;
#[cfg(test)]
mod for_tests;
mod notice;
mod output;
mod process;
mod raw_fd;
mod report;
mod stacks;
mod why;
mod worker;

use std::ffi::OsString;

use nix::sys::signal::SigSet;
use rtrace_trace::internal::{arch, select, timeline, wire};

#[doc(hidden)]
pub use command::fuzz;
use notice::notice;
use process::{CannotRun, OWN_FAILURE, WholeProcess};

const USAGE_ERROR: u8 = 2;

/// Runs the `rtrace` command with these words, its own name first, and returns its exit status.
///
/// It forks and takes over signals, so call it once, from a process with one thread; with more, it
/// refuses to launch a command. The caller's descriptors stay open, and a launched command that dies by SIGINT gives the status 130.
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
    if let Some((name, arguments)) = cli::strace::invocation(words) {
        notice::speak_as(name);
        let status =
            cli::strace::parse(arguments).and_then(|config| command::run(config, whole_process));
        return status.unwrap_or_else(|error| {
            cli::strace::complain(&error);
            cli::strace::FAILURE
        });
    }
    let config = match cli::parse(words) {
        Ok(config) => config,
        Err(error) => {
            notice(format_args!("{error:#}"));
            return USAGE_ERROR;
        }
    };
    command::run(config, whole_process).unwrap_or_else(|error| {
        if output::is_broken_pipe(&error) {
            return 0;
        }
        notice(format_args!("{error:#}"));
        if error.is::<report::BadFilter>() {
            return USAGE_ERROR;
        }
        error.downcast_ref().map_or(OWN_FAILURE, CannotRun::status)
    })
}
