//! How a trace starts and ends under strace's command line.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use anyhow::Result;

use crate::capture::{Targets, clock};
use crate::cli::strace::FAILURE;
use crate::notice::notice;
use crate::process::{Child, signals};
use crate::wire::{ExitBody, Head, flag, kind, push_record};

/// Programs wait for these lines, so they come only once calls are being traced.
pub fn announce_attach(targets: &Targets) {
    let Targets::Attach { processes, threads } = targets else {
        return;
    };
    for pid in processes {
        match fs::read_dir(format!("/proc/{pid}/task")).map_or(1, Iterator::count) {
            ..=1 => notice(format_args!("Process {pid} attached")),
            count => notice(format_args!("Process {pid} attached with {count} threads")),
        }
    }
    for tid in threads {
        notice(format_args!("Process {tid} attached"));
    }
}

/// Without `-f`, the exec of a thread that is not traced takes the command out of the trace, and no
/// source sees it end. This waits for the command, and returns a record of its exit.
pub fn exit_of(command: &Child) -> Vec<u8> {
    let mut record = Vec::new();
    if let Some(status) = command.wait() {
        let head = Head {
            kind: kind::EXIT,
            flags: flag::LAST_THREAD,
            pid: command.pid(),
            tid: command.pid(),
            time: clock::now(),
            ..Head::default()
        };
        let body = ExitBody {
            status: status.into_raw(),
            group_status: status.into_raw(),
            ..ExitBody::default()
        };
        push_record(&mut record, head, &[bytemuck::bytes_of(&body)]);
    }
    record
}

/// How strace ends: as its command did, or else by the signal that ended the trace.
pub enum Ending {
    Status(u8),
    Signal(i32),
}

impl Ending {
    /// Waits for `command`, which is `None` if there is none or it is left to run.
    pub fn after(command: Option<&Child>, has_failed: bool) -> Result<Ending> {
        let Some(command) = command else {
            return Ok(match signals::ending_signal() {
                _ if has_failed => Ending::Status(FAILURE),
                Some(signal) => Ending::Signal(signal),
                None => Ending::Status(0),
            });
        };
        command.await_exec()?;
        let status = command.wait().filter(|_| !has_failed);
        Ok(
            match status.map(|status| (status.code(), status.signal())) {
                Some((Some(code), _)) => Ending::Status(code as u8),
                Some((_, Some(signal))) => Ending::Signal(signal),
                _ => Ending::Status(FAILURE),
            },
        )
    }

    /// Returns the status to exit with, unless rtrace `may_die` and does.
    pub fn carry_out(self, may_die: bool) -> u8 {
        match self {
            Ending::Status(status) => status,
            Ending::Signal(signal) => {
                if may_die {
                    signals::die_by(signal);
                }
                128 + signal as u8
            }
        }
    }
}
