//! Compares two recordings.

use std::fs::File;
use std::io::{BufWriter, ErrorKind};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use rtrace_beauty::Class;
use rtrace_beauty::abi::Abi;

use super::replay;
use crate::cli::Diff;
use crate::notice::notice;
use crate::process::signals;
use crate::report::diff::{MOST_BYTES, Run, differences, print};
use crate::report::write::loss::has_possible_loss;
use crate::select::{Outcome, Selection};
use crate::timeline::{Event, Timeline};
use crate::wire::recording::Reader;
use crate::wire::{Content, Malformed, StreamInfo, records};

const DOUBT: &str = "the differences may be wrong";

struct Recording {
    name: String,
    reader: Reader<File>,
    info: StreamInfo,
}

/// Returns the status, which is 1 if they differ.
pub fn run(diff: &Diff) -> Result<u8> {
    signals::ignore_write_signals()?;
    let (a, b) = (
        Recording::open(&diff.inputs[0])?,
        Recording::open(&diff.inputs[1])?,
    );
    let output = diff.destination.open()?;
    let selection = shared_selection(&a, &b)?;
    let takes_requests = a.info.content.operations && b.info.content.operations;
    let mut doubts = Vec::new();
    if a.info.content.children != b.info.content.children {
        doubts.push("only one of the recordings followed child processes".to_owned());
    }
    let mut read = |recording: Recording| {
        let mut run = Run::new(selection.clone(), takes_requests);
        recording.read_into(&mut run, &mut doubts).map(|()| run)
    };
    let (a, b) = (read(a)?, read(b)?);
    if !takes_requests && (a.has_used_io_uring || b.has_used_io_uring) {
        doubts.push("the requests of io_uring are not in both recordings".to_owned());
    }
    let differences = differences([&a, &b]);
    let printed = print(
        &differences,
        diff.print,
        !doubts.is_empty(),
        &mut BufWriter::new(output),
    );
    doubts
        .iter()
        .for_each(|doubt| notice(format_args!("{DOUBT}: {doubt}")));
    match printed {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok((!differences.is_empty()).into()),
    }
}

/// The calls that both hold. Any other would seem to have been made by one run alone.
fn shared_selection(a: &Recording, b: &Recording) -> Result<Selection> {
    let mut shared = a.info.content.selection.clone();
    shared.narrow(&b.info.content.selection);
    let abi = a.info.machine.unwrap_or(Abi::X86_64);
    let is_telling =
        |call: &&rtrace_beauty::Syscall| call.in_class(Class::File) || call.name() == "connect";
    ensure!(
        shared.syscalls(abi).any(|call| is_telling(&call)),
        "{} and {} did not both capture any call that names a file or an address; record again without -e",
        a.name,
        b.name
    );
    for recording in [a, b] {
        let (abi, held) = (
            recording.info.machine.unwrap_or(abi),
            &recording.info.content.selection,
        );
        let mut telling = rtrace_beauty::syscalls(abi).filter(is_telling);
        if telling.any(|call| !held.contains(abi, call.nr() as i32)) {
            notice(format_args!(
                "{} did not capture every call that names a file or an address, so only the calls that \
                 both hold are compared; record again without -e",
                recording.name
            ));
        }
    }
    Ok(shared)
}

/// What is missing, and how to record it.
fn lack(content: &Content) -> Option<&'static str> {
    if content.outcome != Outcome::Any {
        Some(
            "calls with every outcome; record again without --failure, --success, --errno and --why",
        )
    } else if content.min_duration != 0 {
        Some("short calls; record again without --duration")
    } else {
        (!content.plans.paths).then_some("paths; record again")
    }
}

impl Recording {
    fn open(path: &Path) -> Result<Recording> {
        let (name, input) = replay::open(path)?;
        let (reader, info) = Reader::open(input).map_err(|error| anyhow!("{name} {error}"))?;
        if let Some(lack) = lack(&info.content) {
            bail!("{name} did not capture {lack}");
        }
        Ok(Recording { name, reader, info })
    }

    fn read_into(mut self, run: &mut Run, doubts: &mut Vec<String>) -> Result<()> {
        let (name, mut timeline) = (&self.name, Timeline::new(&self.info));
        let mut take = |event: &Event| {
            run.take(event);
            ensure!(
                run.size() <= MOST_BYTES,
                "{name} names too many different files to compare in {} GiB",
                MOST_BYTES >> 30
            );
            Ok(())
        };
        while let Some(batch) =
            (self.reader.next_batch()).map_err(|error| anyhow!("{name} {error}"))?
        {
            let pushed = records(batch).try_for_each(|record| timeline.push(&record?, &mut take));
            match pushed {
                Err(error) if error.is::<Malformed>() => bail!("{name} {}", self.reader.damaged()),
                pushed => pushed?,
            }
        }
        if let lost @ 1.. = run.loss.calls.saturating_add(run.loss.operations) {
            doubts.push(format!("{name} lost {lost} calls or operations"));
        }
        if has_possible_loss(&run.loss) {
            doubts.push(format!("{name} may have lost forks, execs, exits or calls"));
        }
        if self.reader.left_out() > 0 {
            doubts.push(format!(
                "{name} holds records that this rtrace does not know"
            ));
        }
        Ok(())
    }
}
