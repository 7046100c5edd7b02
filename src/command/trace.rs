//! One live trace: records from a source, through the companions, to a report or a recording.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use super::as_strace::{Ending, announce_attach, exit_of};
use super::consumer::{Consumer, Prepared};
use super::excerpt::Excerpting;
use super::loss::report_loss;
use crate::capture::{Companion, Popped, Progress, Source, Targets, open_source};
use crate::cli::Live;
use crate::notice::notice;
use crate::output::{Destination, is_broken_pipe, is_pipe, reader_has_gone};
use crate::process::{
    Child, Job, OWN_FAILURE, Role, WholeProcess, Witness, ctrl_c_reaches_rtrace, signals,
};
use crate::report::Flow;
use crate::stacks::Stacks;
use crate::why::Why;
use crate::wire::records;

const IDLE: Duration = Duration::from_millis(100);

/// Returns the status to exit with.
pub fn run(live: Live, verbose: bool, mut whole_process: Option<WholeProcess>) -> Result<u8> {
    let Live {
        mut request,
        command,
        destination,
        mut report,
        excerpt,
        stacks,
        why,
        as_strace,
    } = live;
    // A recording may come from another machine, so only a live trace names interfaces.
    if let Some(report) = &mut report {
        report.spelling.interface_name = Some(|index| {
            Some(nix::net::if_::if_indextoname(index).ok()?.into_bytes())
                .filter(|name| !name.is_empty())
        });
    }
    let mut companions: Vec<Box<dyn Companion>> = Vec::new();
    if let Some(options) = stacks {
        companions.push(Box::new(Stacks::new(options, &request.content)));
    }
    if let Some(options) = why {
        companions.push(Box::new(Why::new(options, &request.content, verbose)));
    }
    let child = command.as_ref().map(Child::fork).transpose()?.map(Arc::new);
    let role = match request.targets {
        Targets::Attach { .. } if !request.strace.traces_command => Role::Timer,
        _ => Role::Target,
    };
    let records_at_terminal = report.is_none() && ctrl_c_reaches_rtrace();
    let witness = (child.is_some() || records_at_terminal)
        .then(|| Witness::fork(child.as_ref().map(|child| child.pid())))
        .transpose()?;
    let witness_pid = witness.as_ref().map(|it| it.pid().as_raw() as u32);
    request.filtered_pids.extend(witness_pid);

    let targets = request.targets.clone();
    let may_lose_command = request.strace.leaves_new_threads;
    let mut source = open_source(request, child.clone())?;
    let replaces_file = matches!(&destination, Destination::File(path) if path.is_file());
    let mut output = destination.open()?;
    let reader = output.take_reader();
    let watched = output.as_fd().try_clone_to_owned()?;
    let shield_reader = records_at_terminal && is_pipe(watched.as_fd());
    let holds_back = excerpt.as_ref().is_some_and(|it| it.options.last.is_some());
    if holds_back {
        signals::keep_sigusr1();
    }
    // Only now, so that Ctrl-C still ends the wait for a FIFO's reader.
    let job = Job::start(child.clone(), role, witness, shield_reader)?;
    if let Some(process) = whole_process.as_mut().filter(|_| child.is_some()) {
        process.leave_descriptors_to_command();
    }
    let shows_lines = report
        .as_ref()
        .is_some_and(|report| report.shows_calls() && report.min_duration == 0);
    let show_blocked = shows_lines && !holds_back && nix::unistd::isatty(&watched).unwrap_or(false);
    source.attach(watched.as_fd(), show_blocked, &mut companions)?;
    let info = source.stream_info();
    let excerpting = excerpt
        .map(|asked| Excerpting::new(&asked, report.as_ref(), &info, &destination, &output))
        .transpose()?;
    let prepared = Prepared::new(report.as_ref(), info, output)?;
    let consumer = if let Some(child) = child.as_ref().filter(|_| replaces_file) {
        source.start()?;
        // A trace of a failed execve is not worth what the file holds.
        child.await_exec()?;
        prepared.begin()
    } else {
        let consumer = prepared.begin()?;
        source.start()?;
        Ok(consumer)
    };

    let mut leave_target = false;
    let finished = consumer.and_then(|mut consumer| {
        if let Some(excerpting) = excerpting {
            consumer = excerpting.before(consumer);
        }
        if verbose {
            notice("tracing");
        }
        if as_strace.is_some_and(|strace| strace.announces_attach) {
            announce_attach(&targets);
        }
        let progress = pump(
            &*source,
            &mut companions,
            &mut consumer,
            watched.as_fd(),
            as_strace.is_some(),
        )?;
        leave_target = progress == Progress::LeaveTarget;
        let loss = source.detach()?;
        let is_over = !leave_target && signals::forced_status().is_none();
        if let Some(child) = child.as_ref().filter(|_| may_lose_command && is_over) {
            consumer.flush()?;
            consumer.push(&exit_of(child))?;
        }
        consumer.finish(loss, watched.as_fd())
    });
    // After a failure it is still attached, and that failure is the one to report.
    let _ = source.detach();
    companions
        .iter_mut()
        .for_each(|companion| companion.finish());
    let failed = match finished {
        Ok(loss) => {
            report_loss(&loss, source.spool().write_error());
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
    drop((watched, companions, source));
    if let Some(mut reader) = reader {
        // Like strace, rtrace has no use for its status.
        let _ = reader.wait();
    }

    if let Some(status) = signals::forced_status() {
        return Ok(status);
    }
    let child = child.filter(|_| !leave_target);
    if as_strace.is_some() {
        let ending = Ending::after(child.as_deref(), failed)?;
        drop(job);
        return Ok(ending.carry_out(whole_process.is_some()));
    }
    let Some(child) = child else {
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

fn pump(
    source: &dyn Source,
    companions: &mut [Box<dyn Companion>],
    consumer: &mut Consumer,
    output: BorrowedFd,
    as_strace: bool,
) -> Result<Progress> {
    let (mut batch, mut rewritten) = (Vec::new(), Vec::new());
    let (mut timeout, mut mentions_descendants) = (IDLE, !as_strace);
    // At its limit of calls, strace does not wait for the command.
    let at_limit = if as_strace {
        Progress::LeaveTarget
    } else {
        Progress::Done
    };
    loop {
        let popped = source.spool().pop(&mut batch, timeout);
        match popped.context("cannot read the spool's file")? {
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
                    if matches!(consumer, Consumer::Excerpt(it) if it.has_stopped_target()) {
                        return Ok(Progress::LeaveTarget);
                    }
                    return Ok(progress(companions).max(at_limit));
                }
                timeout = Duration::ZERO;
            }
        }
        if progress(companions) != Progress::Tracing {
            return Ok(progress(companions));
        }
        if let Consumer::Excerpt(excerpt) = consumer {
            excerpt.answer_signal()?;
        }
        if mentions_descendants && source.only_descendants_left() {
            consumer.flush()?;
            notice(
                "the command has ended, but its descendants still run; following them until Ctrl-C",
            );
            mentions_descendants = false;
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
