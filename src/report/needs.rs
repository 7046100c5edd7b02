//! What must be captured. Each view and each filter states its needs, and live capture, `--record` and
//! the check of a recording all start from their sum.

use std::ops::BitOr;

use rtrace_beauty::plan;

use super::{Format, Options, filter, views};
use crate::select::{Outcome, Selection};
use crate::wire::Content;
use crate::wire::kernel_events::KernelEvents;

/// Forks, execs, exits and signals always come, so nothing has to ask for them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    /// The selected calls, with their registers and results.
    pub calls: bool,
    /// How many of them each thread made, with what errors and durations.
    pub counts: bool,
    /// The memory that their arguments point to.
    pub arguments: bool,
    /// All that it takes to tell which files a call touches.
    pub paths: bool,
    /// Descriptions of sockets, pipes and the like, and not only of files.
    pub all_descriptors: bool,
    /// The same, but only where a descriptor is an argument or a result by itself.
    pub sockets: bool,
    /// Every call that changes a table of descriptors, selected or not.
    pub descriptor_tables: bool,
    pub stacks: bool,
    pub cgroups: bool,
    /// Each thread's whole time on a CPU. A recording may lack it.
    pub total_times: bool,
    /// The kernel's path to a failure.
    pub why: bool,
}

impl BitOr for Needs {
    type Output = Needs;

    fn bitor(self, other: Needs) -> Needs {
        Needs {
            calls: self.calls | other.calls,
            counts: self.counts | other.counts,
            arguments: self.arguments | other.arguments,
            paths: self.paths | other.paths,
            all_descriptors: self.all_descriptors | other.all_descriptors,
            descriptor_tables: self.descriptor_tables | other.descriptor_tables,
            sockets: self.sockets | other.sockets,
            stacks: self.stacks | other.stacks,
            cgroups: self.cgroups | other.cgroups,
            total_times: self.total_times | other.total_times,
            why: self.why | other.why,
        }
    }
}

impl Needs {
    /// Those of the views and the filters that `options` choose.
    pub fn of(options: &Options) -> Needs {
        let of_views = views::chosen(options).map(|view| (view.needs)(options));
        of_views.fold(filter::needs(options), Needs::bitor)
    }

    /// Those of a view that prints each call in full.
    pub fn of_whole_calls(options: &Options) -> Needs {
        Needs {
            calls: true,
            arguments: true,
            all_descriptors: options.describe_fds,
            stacks: options.stacks,
            ..Needs::default()
        }
    }

    fn content(self, options: &Options) -> Content {
        let has_calls = self.calls || self.counts;
        Content {
            selection: if has_calls {
                options.selection.clone()
            } else {
                Selection::NONE
            },
            outcome: options.outcome.clone(),
            min_duration: options.min_duration,
            plans: plan::Options {
                strsize: if self.arguments {
                    options.captured_size()
                } else {
                    0
                },
                memory: self.arguments,
                paths: self.paths,
                cwd: self.paths || self.all_descriptors,
                fd_arrays: self.all_descriptors,
            },
            describe_all: self.sockets || self.all_descriptors,
            environment: self.arguments && options.spelling.environment,
            stacks: self.stacks,
            cgroups: self.cgroups,
            wakers: options.wakers,
            total_times: self.total_times,
            why: self.why,
            operations: self.descriptor_tables
                || (has_calls && !self.why && options.shows_operations()),
            // Only the running kernel can describe the tracepoints, so the caller adds those.
            events: KernelEvents {
                faults: options.events.faults.unwrap_or_default(),
                run_times: options.events.run_times,
                ..KernelEvents::default()
            },
            children: options.children,
        }
    }
}

/// The least that serves `options`.
pub fn content(options: &Options) -> Content {
    let needs = Needs::of(options);
    let mut content = needs.content(options);
    let changing_fds = needs.descriptor_tables.then(Selection::changing_fds);
    for calls in options.switching_calls().into_iter().chain(changing_fds) {
        content.selection.widen(&calls);
        (content.outcome, content.min_duration) = (Outcome::Any, 0);
    }
    // strace reads one byte or element beyond those that it shows, and tells if it could not.
    if options.format == Format::Strace && content.plans.memory {
        content.plans.strsize = content.plans.strsize.saturating_add(1);
    }
    content
}

/// Whether no view and no filter has to see the calls one by one.
pub fn counts_suffice(options: &Options) -> bool {
    let needs = Needs::of(options);
    let counts = Needs {
        counts: true,
        total_times: needs.total_times,
        ..Needs::default()
    };
    // These need nothing more captured, but they decide about each call.
    let picks_calls =
        options.expression.is_some() || options.window.is_some() || options.last.is_some();
    needs == counts && !picks_calls
}

/// Enough for any later filter or view of the selected calls. Stacks, cgroups and failure reports
/// cost too much to be taken unasked.
pub fn content_for_recording(options: &Options) -> Content {
    let cheap = Needs {
        total_times: true,
        calls: true,
        arguments: true,
        paths: true,
        all_descriptors: true,
        ..Needs::default()
    };
    (Needs::of(options) | cheap).content(options)
}
