//! A call's name, its text and its members in JSON.

use rtrace_beauty::abi::Call;
use rtrace_beauty::json::Object;
use rtrace_beauty::{SpelledStyle, errno_name, write_call, write_result};

use super::stack::Stack;
use super::text::Append;
use super::waker::{write_waker, write_wakeup_members};
use super::why::write_why_member;
use crate::report::Options;
use crate::timeline::{CallEvent, Stamp, Via};

pub fn syscall_name(call: &Call, out: &mut Vec<u8>) {
    match call.syscall() {
        Some(syscall) => out.text(syscall.name()),
        None => out.text("syscall_").hex((call.nr as u32).into()),
    };
}

/// Its `type` in JSON.
#[inline]
pub fn json_type(event: &CallEvent) -> &'static str {
    if event.operation.is_some() {
        "operation"
    } else if event.in_progress {
        "in_progress"
    } else {
        "syscall"
    }
}

/// The name of its row in a summary, such as `read` or `io_uring:read`.
#[inline]
pub fn row_name(event: &CallEvent, out: &mut Vec<u8>) {
    if let Some(operation) = event.operation {
        out.text(operation.via.name()).text(":");
    }
    syscall_name(&event.call, out);
}

/// What stands before the name of an operation.
#[inline]
pub fn write_via(event: &CallEvent, out: &mut Vec<u8>) {
    if let Some(operation) = event.operation {
        out.text("[").text(operation.via.name()).text("] ");
    }
}

/// Its name, or its number if it has none.
pub fn errno_word(errno: u16, out: &mut Vec<u8>) {
    match errno_name(errno) {
        Some(name) => out.text(name),
        None => out.number(errno),
    };
}

/// `name(args) = result`, with no padding.
pub fn whole_call(event: &CallEvent, style: &SpelledStyle, out: &mut Vec<u8>) {
    write_via(event, out);
    write_call(&event.call, style, out);
    write_result(&event.call, style, out.text(" = "));
    write_injection(event, out);
    write_waker(event, style, out);
}

/// What ends the line of a call that `--inject` chose, or of an operation on a registered file.
#[inline]
pub fn write_injection(event: &CallEvent, out: &mut Vec<u8>) {
    if event.is_injected {
        out.text(" (INJECTED)");
    }
    if event.is_delayed {
        out.text(" (DELAYED)");
    }
    if event.operation.is_some_and(|it| it.has_registered_file) {
        out.text(" (registered file)");
    }
}

/// The members `pid`, `tid` and `comm`.
#[inline]
pub fn write_task_members(stamp: &Stamp, object: &mut Object) {
    object.member("pid").number(stamp.pid);
    object.member("tid").number(stamp.tid);
    object.member("comm").bytes(stamp.comm);
}

/// All that is known of a call but its times and its task.
pub fn write_call_members(
    event: &CallEvent,
    options: &Options,
    style: &SpelledStyle,
    object: &mut Object,
) {
    let call = &event.call;
    object.members(|out| write_call(call, style, out));
    object.members(|out| write_result(call, style, out));
    if event.is_injected || event.is_delayed {
        object.member("injected").boolean(true);
    }
    if event.is_delayed {
        object.member("delayed").boolean(true);
    }
    if let Some(operation) = event.operation {
        object.member("via").text(operation.via.name());
        if operation.via == Via::IoUring {
            object.member("user_data").number(operation.user_data);
        }
        if operation.has_registered_file {
            object.member("registered_file").boolean(true);
        }
        if event.in_progress {
            object.member("unfinished").boolean(true);
        }
    }
    if let Some(wakeup) = event.wakeup {
        (object.member("woken_by")).object(|by| write_wakeup_members(wakeup, by));
    }
    if !call.abi.is_native() {
        object.member("abi").text(call.abi.name());
    }
    if let Some(stack) = Stack::of(event, options.stack_limit()) {
        stack.write_members(options.frames, object);
    }
    write_why_member(event, options, object);
}
