//! What `--last`, `--until` and `--stop` mean together.

use anyhow::{Result, ensure};

use super::flags::Flags;
use crate::report::{Last, Options};

const DEFAULT_LIMIT: u64 = 128 << 20;
const SMALLEST_LIMIT: u64 = 1 << 20;

pub struct LiveExcerpt {
    /// They say how a call's text is spelled for `--until`, even in a recording.
    pub options: Options,
    pub stops: bool,
}

pub(super) fn last(flags: &Flags) -> Result<Option<Last>> {
    let Some(nanos) = flags.filter.last else {
        return Ok(None);
    };
    let limit = flags.filter.last_limit.unwrap_or(DEFAULT_LIMIT);
    ensure!(nanos > 0, "--last needs a time above 0, such as 10s");
    ensure!(limit >= SMALLEST_LIMIT, "--last-limit must be 1M or more");
    ensure!(
        flags.report.input.is_none() || !flags.target.no_inherit,
        "with -i, --last cannot be used with --no-inherit, which needs the start of the trace"
    );
    let limit = limit.try_into()?;
    Ok(Some(Last { nanos, limit }))
}

pub(super) fn live(flags: &Flags, options: &Options) -> Result<Option<LiveExcerpt>> {
    let stops = flags.cause.stop && options.until.is_some();
    ensure!(
        stops || flags.cause.why || !flags.cause.stop,
        "--stop needs --why or --until"
    );
    ensure!(
        !stops || !flags.other.seccomp_bpf,
        "--stop cannot be used with --seccomp-bpf, since rtrace could not let the stopped process go"
    );
    let is_asked = options.last.is_some() || options.until.is_some();
    Ok(is_asked.then(|| LiveExcerpt {
        options: options.clone(),
        stops,
    }))
}
