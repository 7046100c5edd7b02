//! The last words about what a trace lacks.

use crate::notice::notice;
use crate::report::write::loss::lost_kernel_events;
use crate::wire::Loss;

/// Says what is missing from the trace, and what to change.
pub fn report_loss(loss: &Loss, spool_error: Option<&str>) {
    const ADVICE: &str =
        "raise -m or --spool-limit, select less with -e, or give the output a faster place";
    if loss.calls != 0 {
        notice(format_args!("lost {} calls: {ADVICE}", loss.calls));
    }
    if loss.operations != 0 {
        notice(format_args!(
            "lost {} operations: {ADVICE}",
            loss.operations
        ));
    }
    for (count, _, wording) in lost_kernel_events(loss) {
        notice(format_args!("lost {count} {wording}: {ADVICE}"));
    }
    if loss.events != 0 {
        notice(format_args!(
            "possible loss: {} forks, execs, exits, signals or calls in progress did not fit; {ADVICE}",
            loss.events
        ));
    }
    if loss.tasks != 0 {
        notice(format_args!(
            "possible loss: the kernel had no memory to follow a task, {} times",
            loss.tasks
        ));
    }
    if loss.skipped_runs != 0 {
        notice(format_args!(
            "possible loss: the kernel skipped {} program runs; try --attachment classic, \
             or if that is in use already, pause other programs that use BPF",
            loss.skipped_runs
        ));
    }
    if let Some(error) = spool_error.filter(|_| *loss != Loss::default()) {
        notice(format_args!(
            "the spool could not grow: {error}; set TMPDIR to a directory with room"
        ));
    }
}
