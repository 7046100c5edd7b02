//! Joins a trace: starts an engine, and turns the failures that it sends into evidence.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::trigger::{FAILURE_RECORD, Failure, RunningEngine, Trigger, Wanted, flag};
use super::{Engine, Options, probes, pt};
use crate::arch;
use crate::capture::bpf::Core;
use crate::capture::{Companion, Progress};
use crate::notice::notice;
use crate::select::Outcome;
use crate::wire::evidence::{Body, Evidence};
use crate::wire::{Content, Head, Record, kind, push_blob};

/// How long to wait for the record of the last failed call, which a full ring may have dropped.
const PATIENCE: Duration = Duration::from_secs(2);

/// For each engine, what it would use on this machine, or why it cannot run.
pub(crate) fn check() -> Vec<(&'static str, Result<String, String>)> {
    let outcome = |check: fn() -> Result<String>| check().map_err(|error| format!("{error:#}"));
    vec![
        ("pt", outcome(pt::check)),
        ("probes", outcome(probes::check)),
    ]
}

fn report_stop(Head { pid, tid, .. }: Head, failure: Failure) {
    if !failure.has(flag::STOPPED) {
        return notice(format_args!("the kernel refused to stop process {pid}"));
    }
    let state = if failure.has(flag::STOP_MAY_BE_LATE) {
        format!(
            "was sent SIGSTOP, but its thread {tid} has real-time priority and may have run on past the failed call"
        )
    } else {
        format!("is stopped where the call of its thread {tid} failed")
    };
    notice(format_args!(
        "process {pid} {state}. Resume it with `kill -CONT {pid}`, or debug it with `gdb -p {pid}`."
    ));
}

pub(crate) struct Why {
    options: Options,
    syscalls: Vec<&'static str>,
    /// Empty for any.
    errnos: Vec<u16>,
    verbose: bool,
    running: Option<(Box<dyn RunningEngine>, Trigger)>,
    /// The occurrences that are still to come.
    wanted: BTreeSet<u32>,
    /// Failures whose calls' own records are still to come.
    awaited: Vec<(Head, Instant)>,
    /// The failure at which a stop was asked for.
    stop: Option<(Head, Failure)>,
}

impl Why {
    pub fn new(options: Options, content: &Content, verbose: bool) -> Self {
        let selected = arch::ABIS
            .iter()
            .flat_map(|&abi| content.selection.syscalls(abi));
        let names: BTreeSet<&str> = selected.map(|syscall| syscall.name()).collect();
        let syscalls = Vec::from_iter(names);
        let errnos = match &content.outcome {
            Outcome::Errnos(errnos) => errnos.clone(),
            _ => Vec::new(),
        };
        let mut wanted: BTreeSet<u32> = options.occurrences.iter().copied().collect();
        if wanted.is_empty() {
            wanted.insert(1);
        }
        Self {
            options,
            syscalls,
            errnos,
            verbose,
            running: None,
            wanted,
            awaited: Vec::new(),
            stop: None,
        }
    }

    fn start(&self, engine: Engine, core: &Core) -> Result<(Box<dyn RunningEngine>, Trigger)> {
        let wanted = Wanted {
            core,
            occurrences: &self.wanted,
            stop: self.options.stop,
        };
        if engine == Engine::Pt {
            let (tracing, trigger) = pt::IntelPt::start(wanted, self.options.snapshot_size)?;
            return Ok((Box::new(tracing), trigger));
        }
        let (probes, trigger) =
            probes::Probes::attach(wanted, &self.syscalls, &self.errnos, self.verbose)?;
        Ok((Box::new(probes), trigger))
    }

    fn evidence(&mut self, record: &Record) -> Option<Evidence> {
        let (failure, rest) = record.body::<Failure>()?;
        let (engine, _) = self.running.as_mut()?;
        let body = engine
            .evidence(&failure, rest)
            .unwrap_or_else(|error| Body::Missing(format!("{error:#}")));
        self.wanted.remove(&failure.occurrence);
        self.awaited.push((record.head, Instant::now()));
        if failure.has(flag::STOP) {
            self.stop = Some((record.head, failure));
        }
        Some(Evidence {
            occurrence: failure.occurrence,
            body,
        })
    }
}

impl Companion for Why {
    fn attach(&mut self, core: &Core) -> Result<()> {
        let mut reasons = Vec::new();
        for (engine, name) in [(Engine::Pt, "pt"), (Engine::Probes, "probes")] {
            if ![engine, Engine::Auto].contains(&self.options.engine) {
                continue;
            }
            match self.start(engine, core) {
                Ok(running) => {
                    self.running = Some(running);
                    return Ok(());
                }
                Err(error) => reasons.push(format!("{name}: {error:#}")),
            }
        }
        bail!(
            "--why has no engine that can run here. {}",
            reasons.join("; ")
        )
    }

    fn rewrite(&mut self, record: &Record, out: &mut Vec<u8>) {
        let head = record.head;
        if head.kind != FAILURE_RECORD {
            if head.kind == kind::CALL {
                self.awaited
                    .retain(|(failed, _)| (failed.tid, failed.seq) != (head.tid, head.seq));
            }
            out.extend_from_slice(record.bytes);
        } else if let Some(evidence) = self.evidence(record) {
            push_blob(out, head, kind::WHY, &evidence.encode());
        }
    }

    fn progress(&self) -> Progress {
        if !self.wanted.is_empty()
            || self
                .awaited
                .iter()
                .any(|(_, since)| since.elapsed() < PATIENCE)
        {
            Progress::Tracing
        } else if self
            .stop
            .is_some_and(|(_, failure)| failure.has(flag::STOPPED))
        {
            Progress::LeaveTarget
        } else {
            Progress::Done
        }
    }

    fn finish(&mut self) {
        // The engine is kept until the notices are out, since detaching can take seconds.
        let Some((_engine, trigger)) = self.running.take() else {
            return;
        };
        if let Some((head, failure)) = self.stop {
            report_stop(head, failure);
        }
        if trigger.skipped_runs() != 0 {
            notice(
                "the kernel skipped the program that counts failures for --why, so some may not have been counted",
            );
        }
        let Some(&missing) = self.wanted.first() else {
            return;
        };
        match trigger.failures().unwrap_or(0) {
            0 => notice("nothing to explain: no selected call failed"),
            count if count < missing.into() => {
                notice(format_args!(
                    "occurrence {missing} never came: {count} of the selected calls failed"
                ));
            }
            _ => notice(format_args!(
                "occurrence {missing} was lost, as the ring was full; raise -m"
            )),
        }
    }
}
