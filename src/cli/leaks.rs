//! Which flags go with `--leaks`.

use anyhow::{Result, bail, ensure};

use super::flags::Flags;
use crate::notice::notice;
use crate::report::Format;

/// Returns whether leaks are asked for.
pub(super) fn checked(flags: &Flags, format: Format) -> Result<bool> {
    if !flags.report.leaks {
        return Ok(false);
    }
    ensure!(
        !matches!(format, Format::Perfetto | Format::Folded),
        "--leaks comes as text or with --json, not in the perfetto or folded format"
    );
    let hiding = [
        (!flags.target.cpu.is_empty(), "-C"),
        (flags.cause.why, "--why"),
    ];
    if let Some((_, flag)) = hiding.iter().find(|(is_given, _)| *is_given) {
        bail!("--leaks must see every call that opens or closes, and {flag} would hide some");
    }
    if !flags.target.tid.is_empty() {
        notice("with -t, what another thread closes will show as a leak; use -p");
    }
    Ok(true)
}
