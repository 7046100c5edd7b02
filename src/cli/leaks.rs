//! Which flags go with `--leaks`.

use anyhow::{Result, bail, ensure};
use rtrace_beauty::abi::Abi;

use super::flags::Flags;
use crate::notice::notice;
use crate::report::{Format, Options};
use crate::select::Outcome;

pub(super) fn check(flags: &Flags, options: &Options) -> Result<()> {
    ensure!(
        matches!(options.format, Format::Perf | Format::Json),
        "--leaks comes as text or with --json, and in no other format"
    );
    let hiding = [
        (!flags.target.cpu.is_empty(), "-C"),
        (flags.cause.why, "--why"),
    ];
    if let Some((_, flag)) = hiding.iter().find(|(is_given, _)| *is_given) {
        bail!("--leaks must see every call that opens or closes, and {flag} would hide some");
    }
    // The answer would be that nothing leaks, whatever the program did.
    let mut selected = Abi::ALL
        .iter()
        .flat_map(|&abi| options.selection.syscalls(abi));
    ensure!(
        matches!(options.outcome, Outcome::Any | Outcome::Success)
            && selected.any(|it| it.changes_fds() && !it.name().starts_with("close")),
        "the filters choose which openings --leaks lists, and these leave none"
    );
    if !flags.target.tid.is_empty() {
        notice("with -t, what another thread closes will show as a leak; use -p");
    }
    Ok(())
}
