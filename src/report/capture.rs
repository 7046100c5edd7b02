//! What must be captured to produce an output.

use rtrace_beauty::plan;

use super::{Format, GroupBy, Options};
use crate::wire::Content;

/// The least that serves `options`.
pub fn content(options: &Options) -> Content {
    let memory = options.shows_calls() || options.grep.is_some();
    let resolves_paths = !options.paths.is_empty() || options.groups_by(GroupBy::Path);
    let describe_all = options.describe_fds && (memory || options.groups_by(GroupBy::Path));
    let mut selection = options.selection.clone();
    let counts_calls = options.summary.is_some() || options.max_events.is_some();
    if !options.shows_calls() && !counts_calls && options.format != Format::Folded {
        // The tree alone is made of forks, execs and exits, which always come.
        selection.bits = Default::default();
    }
    Content {
        selection,
        outcome: options.outcome.clone(),
        min_duration: options.min_duration,
        plans: plan::Options {
            strsize: if memory { options.strsize() } else { 0 },
            memory,
            paths: resolves_paths,
            cwd: resolves_paths || describe_all,
            fd_arrays: describe_all,
        },
        describe_all,
        stacks: options.needs_stacks(),
        why: options.why.is_some(),
        children: options.children,
    }
}

/// Enough for any later filter, format or report of the calls that `options` select.
pub fn content_for_recording(options: &Options) -> Content {
    Content {
        selection: options.selection.clone(),
        plans: plan::Options {
            strsize: options.strsize(),
            memory: true,
            paths: true,
            cwd: true,
            fd_arrays: true,
        },
        describe_all: true,
        ..content(options)
    }
}
