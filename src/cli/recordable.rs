//! Which flags go with `--record`.

use anyhow::{Result, bail, ensure};

use super::flags::Flags;
use crate::notice::notice;
use crate::output::Destination;
use crate::report::{self, GroupBy};
use crate::select::{FIRST_HIGH_NUMBER, HighNumbers};

/// The first that is given of these filters, which neither the kernel nor a recorder applies.
pub(super) fn later_filter(Flags { cause, filter, .. }: &Flags) -> Option<&'static str> {
    let filters = [
        (!filter.filter.is_empty(), "--filter"),
        (filter.delay.is_some(), "-D"),
        (filter.switch_on.is_some(), "--switch-on"),
        (filter.switch_off.is_some(), "--switch-off"),
        (cause.min_stack.is_some(), "--min-stack"),
    ];
    filters.iter().find(|(given, _)| *given).map(|it| it.1)
}

/// A flag that only shapes the printing would silently do nothing to a recording.
pub(super) fn check_recordable(
    flags: &Flags,
    options: &report::Options,
    destination: &Destination,
) -> Result<()> {
    let Flags {
        filter,
        output,
        report,
        ..
    } = flags;
    let for_printing = [
        (output.output.is_some(), "-o"),
        (output.format.is_some() || output.json, "a format"),
        // This is how a recording is asked to hold cgroups.
        (
            (options.summary.is_some() && !options.groups_by(GroupBy::Cgroup))
                || report.with_summary
                || report.errno_summary
                || report.max_summary.is_some(),
            "a summary",
        ),
        (report.tree, "--tree"),
        (report.leaks, "--leaks"),
        (output.hex, "--hex"),
        (output.sort_events.is_some(), "--sort-events"),
        (flags.cause.frames.is_some(), "--frames"),
        (!filter.path.is_empty(), "-P"),
        (filter.grep.is_some(), "--grep"),
        (filter.max_events.is_some(), "--max-events"),
        (options.signals.is_some(), "-e signal="),
        (!options.exits, "-qq"),
    ];
    let given = for_printing.iter().find(|(given, _)| *given);
    if let Some(what) = given.map(|it| it.1).or(later_filter(flags)) {
        bail!("--record prints nothing, so {what} has no effect; use it later, with -i");
    }
    ensure!(
        !destination.is_terminal(),
        "a recording is binary; send it to a file or a pipe"
    );
    if options.high_numbers != HighNumbers::default() {
        notice(format_args!(
            "a recording takes all syscall numbers from {FIRST_HIGH_NUMBER} up, or none; give the same -e with -i"
        ));
    }
    Ok(())
}
