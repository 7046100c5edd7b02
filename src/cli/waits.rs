//! What the flags mean beside `--waits`.

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};

use super::flags::Flags;
use super::overwrite;
use super::report_options::report_options;
use super::targets::targets;
use super::unheeded::unheeded_flag;
use super::values::joined;
use crate::capture::Targets;
use crate::output::Destination;
use crate::report::{Format, Frames};

/// The fields of [`Flags`] that a snapshot heeds, or that ask for what it does anyway.
const HEEDED: &str = "waits pid tid name all uid cgroup no_inherit follow filter_pids output format json \
                      color describe_fds stacks max_stack frames backend verbose";

pub struct Waits {
    pub targets: Targets,
    pub has_descendants: bool,
    pub filtered_pids: Vec<u32>,
    pub destination: Destination,
    pub is_json: bool,
    /// `None` without stacks.
    pub max_stack: Option<usize>,
    pub frames: Frames,
}

/// Any other flag would silently do nothing.
pub(super) fn check_flags(words: &[OsString]) -> Result<()> {
    match unheeded_flag(words, &Vec::from_iter(HEEDED.split(' ')))?.as_deref() {
        None => Ok(()),
        Some("a command") => {
            bail!("--waits looks at running processes, and starts no command; give -p PID")
        }
        Some(name) => {
            bail!("--waits takes one look at running processes, so {name} does not apply")
        }
    }
}

pub(super) fn of(flags: &Flags) -> Result<Waits> {
    let target = &flags.target;
    let has_ids = !target.pid.is_empty() || !target.tid.is_empty();
    ensure!(
        has_ids
            || !target.name.is_empty()
            || target.all
            || target.uid.is_some()
            || target.cgroup.is_some(),
        "--waits needs something to look at: give one of -p, -t, --name, -a, -u and -G"
    );
    ensure!(
        matches!(
            flags.output.format,
            None | Some(Format::Perf | Format::Json)
        ),
        "--waits prints text or JSON, and no other format"
    );
    let targets = targets(target)?;
    let destination = Destination::new(flags.output.output.as_deref(), false);
    overwrite::check_live(&destination, &[], &targets)?;
    let report = report_options(flags, &destination)?;
    Ok(Waits {
        targets,
        has_descendants: report.children,
        filtered_pids: joined(&target.filter_pids),
        destination,
        is_json: report.format == Format::Json,
        max_stack: report.stacks.then_some(report.max_stack),
        frames: report.frames,
    })
}
