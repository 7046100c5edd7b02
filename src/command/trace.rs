//! One live trace: records from a source, through the companions, to a report or a recording.

use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::as_strace::{Ending, announce_attach, exit_of};
use super::consumer::Prepared;
use super::excerpt::Excerpting;
use super::loss::report_loss;
use super::pump::Pump;
use crate::capture::{Companion, Progress, Targets, open_source};
use crate::cli::Live;
use crate::notice::notice;
use crate::output::{Destination, is_broken_pipe, is_pipe};
use crate::process::{
    Child, Job, OWN_FAILURE, Role, WholeProcess, Witness, ctrl_c_reaches_rtrace, signals,
};
use crate::stacks::Stacks;
use crate::why::Why;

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
    let report_file = (report.is_some() && excerpt.is_none() && output.is_regular_file())
        .then(|| output.duplicate())
        .transpose()?;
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
        let mut pump = Pump {
            source: &*source,
            companions: &mut companions,
            output: watched.as_fd(),
            report_file,
            // At its limit of calls, strace does not wait for the command.
            at_limit: as_strace.map_or(Progress::Done, |_| Progress::LeaveTarget),
            mentions_descendants: as_strace.is_none(),
        };
        let progress = pump.run(&mut consumer)?;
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
