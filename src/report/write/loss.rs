//! What is missing from a trace, said where it went missing.

use rtrace_beauty::json::{self, Object};

use super::text::Append;
use crate::wire::Loss;

/// Each kind of loss that cannot be counted in calls: its count, JSON member and wording.
fn possible(loss: &Loss) -> [(u64, &'static str, &'static str); 3] {
    [
        (
            loss.events,
            "events",
            " forks, execs, exits, signals or calls in progress not reported",
        ),
        (loss.tasks, "tasks", " tasks not followed"),
        (
            loss.skipped_runs,
            "skipped_runs",
            " program runs skipped by the kernel",
        ),
    ]
}

/// The tracepoints and page faults that were lost, if any: the count, JSON member and wording of each.
pub fn lost_kernel_events(loss: &Loss) -> impl Iterator<Item = (u64, &'static str, &'static str)> {
    let kinds = [
        (loss.tracepoints, "tracepoints", "tracepoint hits"),
        (loss.page_faults, "page_faults", "page faults"),
    ];
    kinds.into_iter().filter(|kind| kind.0 > 0)
}

/// A line for each kind of loss that there was.
pub fn loss_lines(loss: &Loss, out: &mut Vec<u8>) {
    if loss.calls > 0 {
        out.text("LOST ").number(loss.calls).text(" calls\n");
    }
    if loss.operations > 0 {
        out.text("LOST ")
            .number(loss.operations)
            .text(" operations\n");
    }
    for (count, _, wording) in lost_kernel_events(loss) {
        out.text("LOST ")
            .number(count)
            .text(" ")
            .text(wording)
            .text("\n");
    }
    for (count, _, wording) in possible(loss).into_iter().filter(|kind| kind.0 > 0) {
        out.text("POSSIBLE LOSS: ")
            .number(count)
            .text(wording)
            .text("\n");
    }
}

pub fn has_possible_loss(loss: &Loss) -> bool {
    possible(loss).iter().any(|kind| kind.0 > 0)
}

/// The members that count possible loss.
pub fn write_possible_loss_members(loss: &Loss, object: &mut Object) {
    for (count, member, _) in possible(loss) {
        object.member(member).number(count);
    }
}

/// The same as [`loss_lines`], in JSON Lines.
pub fn loss_objects(loss: &Loss, out: &mut Vec<u8>) {
    if loss.calls > 0 {
        json::line(out, |object| {
            object.member("type").text("lost");
            object.member("calls").number(loss.calls);
        });
    }
    if loss.operations > 0 {
        json::line(out, |object| {
            object.member("type").text("lost_operations");
            object.member("operations").number(loss.operations);
        });
    }
    for (count, member, _) in lost_kernel_events(loss) {
        json::line(out, |object| {
            object
                .member("type")
                .word(|out| _ = out.text("lost_").text(member));
            object.member(member).number(count);
        });
    }
    if has_possible_loss(loss) {
        json::line(out, |object| {
            object.member("type").text("possible_loss");
            write_possible_loss_members(loss, object);
        });
    }
}
