//! One live trace: records from the tracer, through the companions, to a report or a recording.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::capture::{Companion, Popped, Progress, Targets, Tracer};
use crate::cli::Live;
use crate::notice::notice;
use crate::output::{Destination, Output, is_broken_pipe, reader_has_gone};
use crate::process::{
    Child, Job, OWN_FAILURE, Role, WholeProcess, Witness, ctrl_c_reaches_rtrace, signals,
};
use crate::report::{Flow, Report};
use crate::stacks::Stacks;
use crate::why::Why;
use crate::wire::{Loss, StreamInfo, recording, records};

const IDLE: Duration = Duration::from_millis(100);
/// How long a recording's reader gets to die of a signal that it shared with rtrace.
const READERS_END: Duration = Duration::from_millis(50);

/// A consumer that has not touched the output yet.
enum Prepared {
    Report(Box<Report>),
    Recording(Output, StreamInfo),
}

impl Prepared {
    /// Empties a file that was there before.
    fn begin(self) -> Result<Consumer> {
        let mut consumer = match self {
            Prepared::Report(report) => Consumer::Report(report),
            Prepared::Recording(mut output, info) => {
                output.clear()?;
                Consumer::Recording(recording::Writer::new(output, &info)?)
            }
        };
        consumer.flush().map(|()| consumer)
    }
}

enum Consumer {
    Report(Box<Report>),
    Recording(recording::Writer<Output>),
}

impl Consumer {
    fn push(&mut self, batch: &[u8]) -> Result<Flow> {
        match self {
            Consumer::Report(report) => report.push(batch),
            Consumer::Recording(writer) => Ok(writer.push(batch).map(|()| Flow::More)?),
        }
    }

    fn flush(&mut self) -> Result<()> {
        match self {
            Consumer::Report(report) => report.flush(),
            Consumer::Recording(writer) => Ok(writer.flush()?),
        }
    }

    /// Returns the loss that matters to the output: a report may have ended before the stream.
    fn finish(self, captured_loss: Loss, output: BorrowedFd) -> Result<Loss> {
        match self {
            Consumer::Report(report) => report.finish(),
            Consumer::Recording(mut writer) => {
                writer.flush()?;
                // The last write would succeed if it came just before the reader's death.
                if signals::asked_to_end() && is_pipe(output) {
                    std::thread::sleep(READERS_END);
                }
                Ok(writer.finish().map(|()| captured_loss)?)
            }
        }
    }
}

/// Returns the status to exit with.
pub fn run(live: Live, verbose: bool, mut whole_process: Option<WholeProcess>) -> Result<u8> {
    let Live {
        mut request,
        command,
        destination,
        report,
        stacks,
        why,
    } = live;
    let mut companions: Vec<Box<dyn Companion>> = Vec::new();
    if let Some(options) = stacks {
        companions.push(Box::new(Stacks::new(options)));
    }
    if let Some(options) = why {
        companions.push(Box::new(Why::new(options, &request.content, verbose)));
    }
    let child = command.as_ref().map(Child::fork).transpose()?.map(Arc::new);
    let role = match request.targets {
        Targets::Attach { .. } => Role::Timer,
        _ => Role::Target,
    };
    let records_at_terminal = report.is_none() && ctrl_c_reaches_rtrace();
    let witness = (child.is_some() || records_at_terminal)
        .then(|| Witness::fork(child.as_ref().map(|child| child.pid())))
        .transpose()?;
    let witness_pid = witness.as_ref().map(|it| it.pid().as_raw() as u32);
    request.filtered_pids.extend(witness_pid);

    let mut tracer = Tracer::load(request, child.clone())?;
    let replaces_file = matches!(&destination, Destination::File(path) if path.is_file());
    let output = destination.open()?;
    let watched = output.as_fd().try_clone_to_owned()?;
    let shield_reader = records_at_terminal && is_pipe(watched.as_fd());
    // Only now, so that Ctrl-C still ends the wait for a FIFO's reader.
    let job = Job::start(child.clone(), role, witness, shield_reader)?;
    if let Some(process) = whole_process.as_mut().filter(|_| child.is_some()) {
        process.leave_descriptors_to_command();
    }
    let shows_lines = report
        .as_ref()
        .is_some_and(|report| report.shows_calls() && report.min_duration == 0);
    let show_blocked = shows_lines && nix::unistd::isatty(&watched).unwrap_or(false);
    tracer.attach(watched.as_fd(), show_blocked, &mut companions)?;
    let info = tracer.stream_info();
    let prepared = match &report {
        Some(options) => Prepared::Report(Box::new(Report::new(options, &info, Box::new(output))?)),
        None => Prepared::Recording(output, info),
    };
    let consumer = if let Some(child) = child.as_ref().filter(|_| replaces_file) {
        tracer.start()?;
        // A trace of a failed execve is not worth what the file holds.
        child.await_exec()?;
        prepared.begin()
    } else {
        let consumer = prepared.begin()?;
        tracer.start()?;
        Ok(consumer)
    };

    let mut leave_target = false;
    let finished = consumer.and_then(|mut consumer| {
        if verbose {
            notice("tracing");
        }
        let progress = pump(&tracer, &mut companions, &mut consumer, watched.as_fd())?;
        leave_target = progress == Progress::LeaveTarget;
        consumer.finish(tracer.detach()?, watched.as_fd())
    });
    // After a failure it is still attached, and that failure is the one to report.
    let _ = tracer.detach();
    companions
        .iter_mut()
        .for_each(|companion| companion.finish());
    let failed = match finished {
        Ok(loss) => {
            report_loss(&loss, tracer.spool_error());
            false
        }
        Err(error) if is_broken_pipe(&error) && (report.is_some() || !signals::asked_to_end()) => {
            false
        }
        Err(error) if is_broken_pipe(&error) => {
            notice(
                "the recording is incomplete, because the signal ended its reader too; \
                 record to a file, or start the reader with `setsid`",
            );
            true
        }
        Err(error) => {
            notice(format_args!("{error:#}"));
            true
        }
    };
    drop((companions, tracer, watched));

    if let Some(status) = signals::forced_status() {
        return Ok(status);
    }
    let Some(child) = child.filter(|_| !leave_target) else {
        return Ok(if failed { OWN_FAILURE } else { 0 });
    };
    child.await_exec()?;
    let status = child.wait();
    drop(job);
    let fatal_signal = status.and_then(|status| status.signal());
    // A shell leaves its loop only for a child that died by SIGINT, and not for a status of 130.
    if fatal_signal == Some(libc::SIGINT) && whole_process.is_some() {
        signals::take_default_action(Signal::SIGINT);
    }
    let code = status.and_then(|status| status.code().or(fatal_signal.map(|signal| 128 + signal)));
    Ok(code
        .filter(|_| !failed)
        .map_or(OWN_FAILURE, |code| code as u8))
}

/// Some shells join a pipeline with sockets.
fn is_pipe(output: BorrowedFd) -> bool {
    nix::sys::stat::fstat(output)
        .is_ok_and(|file| matches!(file.st_mode & libc::S_IFMT, libc::S_IFIFO | libc::S_IFSOCK))
}

fn pump(
    tracer: &Tracer,
    companions: &mut [Box<dyn Companion>],
    consumer: &mut Consumer,
    output: BorrowedFd,
) -> Result<Progress> {
    let (mut batch, mut rewritten) = (Vec::new(), Vec::new());
    let (mut timeout, mut mentioned_descendants) = (IDLE, false);
    loop {
        match tracer.next_batch(&mut batch, timeout)? {
            Popped::Closed => return Ok(progress(companions).max(Progress::Done)),
            Popped::Idle => {
                consumer.flush()?;
                if reader_has_gone(output) {
                    return Ok(Progress::Done);
                }
                timeout = IDLE;
            }
            Popped::Batch => {
                for companion in companions.iter_mut() {
                    rewritten.clear();
                    for record in records(&batch) {
                        companion.rewrite(&record?, &mut rewritten);
                    }
                    std::mem::swap(&mut batch, &mut rewritten);
                }
                if matches!(consumer.push(&batch)?, Flow::Enough) {
                    return Ok(progress(companions).max(Progress::Done));
                }
                timeout = Duration::ZERO;
            }
        }
        if progress(companions) != Progress::Tracing {
            return Ok(progress(companions));
        }
        if !mentioned_descendants && tracer.only_descendants_left() {
            consumer.flush()?;
            notice(
                "the command has ended, but its descendants still run; following them until Ctrl-C",
            );
            mentioned_descendants = true;
        }
    }
}

fn progress(companions: &[Box<dyn Companion>]) -> Progress {
    companions
        .iter()
        .map(|companion| companion.progress())
        .max()
        .unwrap_or(Progress::Tracing)
}

/// Says what is missing from the trace, and what to change.
pub fn report_loss(loss: &Loss, spool_error: Option<&str>) {
    const ADVICE: &str =
        "raise -m or --spool-limit, select less with -e, or give the output a faster place";
    if loss.calls != 0 {
        notice(format_args!("lost {} calls: {ADVICE}", loss.calls));
    }
    if loss.events != 0 {
        notice(format_args!(
            "possible loss: {} forks, execs, exits, signals or calls in progress did not fit; {ADVICE}",
            loss.events
        ));
    }
    if loss.tasks != 0 {
        notice(format_args!(
            "possible loss: the kernel had no memory to follow a task, {} times",
            loss.tasks
        ));
    }
    if loss.skipped_runs != 0 {
        notice(format_args!(
            "possible loss: the kernel skipped {} program runs; try --attachment classic",
            loss.skipped_runs
        ));
    }
    if let Some(error) = spool_error.filter(|_| *loss != Loss::default()) {
        notice(format_args!(
            "the spool could not grow: {error}; set TMPDIR to a directory with room"
        ));
    }
}
