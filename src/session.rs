//! One live trace: records from the tracer, through the companions, to a report or a recording.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::capture::{Child, Companion, OWN_FAILURE, Popped, Progress, Tracer, signals};
use crate::cli::Live;
use crate::notice::notice;
use crate::output::{Output, is_broken_pipe, reader_has_gone};
use crate::report::{Flow, Report};
use crate::stacks::Stacks;
use crate::why::Why;
use crate::wire::{Loss, recording, records};

const IDLE: Duration = Duration::from_millis(100);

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
    fn finish(self, captured_loss: Loss) -> Result<Loss> {
        match self {
            Consumer::Report(report) => report.finish(),
            Consumer::Recording(writer) => Ok(writer.finish().map(|()| captured_loss)?),
        }
    }
}

/// Returns the status to exit with.
pub fn run(live: Live, verbose: bool) -> Result<u8> {
    let Live {
        request,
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
    let own_session = command.is_some_and(|command| command.own_session);

    let mut tracer = Tracer::load(request, child.clone())?;
    let mut output = destination.open()?;
    // Only now, so that Ctrl-C still ends the wait for a FIFO's reader.
    signals::install(child.as_ref().map(|child| child.pidfd()), own_session)?;
    let watched = output.as_fd().try_clone_to_owned()?;
    let shows_lines = report
        .as_ref()
        .is_some_and(|report| report.shows_calls() && report.min_duration == 0);
    let show_blocked = shows_lines && nix::unistd::isatty(&watched).unwrap_or(false);
    tracer.attach(watched.as_fd(), show_blocked, &mut companions)?;
    output.clear()?;
    let mut consumer = match &report {
        Some(options) => Consumer::Report(Box::new(Report::new(
            options,
            &tracer.stream_info(),
            Box::new(output),
        )?)),
        None => Consumer::Recording(recording::Writer::new(output, &tracer.stream_info())?),
    };
    tracer.start()?;
    if verbose {
        notice("tracing");
    }

    let pumped = pump(&tracer, &mut companions, &mut consumer, watched.as_fd());
    let detached = tracer.detach();
    let leave_target = matches!(pumped, Ok(Progress::LeaveTarget));
    let finished = pumped.and(detached).and_then(|loss| consumer.finish(loss));
    companions
        .iter_mut()
        .for_each(|companion| companion.finish());
    let failed = match finished {
        Ok(loss) => {
            report_loss(&loss, tracer.spool_error());
            false
        }
        Err(error) if is_broken_pipe(&error) => false,
        Err(error) => {
            notice(format_args!("{error:#}"));
            true
        }
    };
    drop((companions, tracer, watched));

    if let Some(status) = signals::forced_status() {
        return Ok(status);
    }
    let status = child
        .filter(|_| !leave_target)
        .map_or(Some(0), |child| child.wait());
    Ok(status.filter(|_| !failed).unwrap_or(OWN_FAILURE))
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
