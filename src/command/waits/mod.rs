//! `--waits`: one look at what each blocked thread waits for, and at who holds that.
//!
//! Everything comes from /proc and sock_diag, so nothing is stopped and no BPF is loaded. The threads
//! run on meanwhile, which is why a deadlock or a stack counts only if its threads have not run since.

mod calls;
mod children;
mod deadlocks;
mod descriptors;
mod futexes;
mod glimpse;
mod inet_table;
mod json;
mod locks;
mod model;
mod parallel;
mod polls;
mod processes;
mod procfs;
mod selection;
mod sleep_time;
mod snapshot;
mod sockets;
mod survey;
mod text;
mod unseen_calls;
mod wording;

use std::io::{BufWriter, Write};

use anyhow::Result;

use crate::cli::Waits;
use crate::notice::notice;
use crate::process::signals;
use glimpse::Glimpse;
use model::Snapshot;
use survey::Survey;

pub fn run(request: &Waits) -> Result<()> {
    procfs::check_mounted()?;
    let mut survey = Survey::default();
    let targets = selection::threads(request, &mut survey.processes)?;
    let mut snapshot = snapshot::take(&mut survey, &targets, Glimpse::of_all(&targets));
    snapshot.deadlocks = deadlocks::confirmed(&snapshot);
    if let Some(max_stack) = request.max_stack {
        snapshot::add_stacks(&mut snapshot, max_stack);
    }

    signals::ignore_write_signals()?;
    let mut output = request.destination.open()?;
    output.clear()?;
    let mut output = BufWriter::with_capacity(64 << 10, output);
    match request.is_json {
        true => json::write(&snapshot, request, &mut output)?,
        false => text::write(&snapshot, request, &mut output)?,
    }
    output.flush()?;
    mention_gaps(&snapshot, &survey);
    Ok(())
}

fn mention_gaps(snapshot: &Snapshot, survey: &Survey) {
    let advice = match nix::unistd::geteuid().is_root() {
        true => "that needs CAP_SYS_PTRACE",
        false => "run with sudo to see them",
    };
    let threads = snapshot.threads.values();
    match threads.filter(|thread| thread.seen.is_call_hidden).count() {
        0 => {}
        1 => notice(format_args!("may not read the calls of 1 thread; {advice}")),
        count => notice(format_args!(
            "may not read the calls of {count} threads; {advice}"
        )),
    }
    let whose = match survey.descriptors.closed_processes() {
        0 if survey.descriptors.is_incomplete() => "the processes that /proc hides".to_owned(),
        0 => return,
        1 => "1 process".to_owned(),
        count => format!("{count} processes"),
    };
    notice(format_args!(
        "may not read the descriptors of {whose}, so a holder may be missing; {advice}"
    ));
}
