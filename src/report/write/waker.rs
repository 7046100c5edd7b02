//! Who woke a call, as text and as JSON.

use rtrace_beauty::Style;
use rtrace_beauty::json::{Object, Value};

use super::text::Append;
use crate::timeline::{CallEvent, Waker, Wakeup, WakingTask};

/// What ends the line of a call that slept, such as ` (woken by cat/7 in write)`.
#[inline]
pub fn write_waker(event: &CallEvent, style: &Style, out: &mut Vec<u8>) {
    if let Some(wakeup) = event.wakeup {
        write_wakeup(wakeup, style, out);
    }
}

fn write_wakeup(wakeup: &Wakeup, style: &Style, out: &mut Vec<u8>) {
    out.text(" (woken by ");
    match &wakeup.by {
        Waker::Task(task) => write_task(task, style, out),
        Waker::Timer => _ = out.text("a timer"),
        Waker::Interrupt(None) => _ = out.text("an interrupt"),
        Waker::Interrupt(Some(source)) => _ = out.text("a ").text(source).text(" interrupt"),
    }
    if wakeup.count > 1 {
        out.text("; ").number(wakeup.count).text(" wake-ups");
    }
    out.text(")");
}

fn write_task(task: &WakingTask, style: &Style, out: &mut Vec<u8>) {
    if task.is_kernel_thread {
        out.text("the kernel's ");
    }
    out.escaped(task.comm(), style).text("/");
    match task.ids {
        Some((_, tid)) => out.number(tid),
        None => out.text("?"),
    };
    match task.call {
        Some(name) => _ = out.text(" in ").text(name),
        None if task.is_exiting => _ = out.text(" as it died"),
        None => {}
    }
}

/// The members of `woken_by`.
pub fn write_wakeup_members(wakeup: &Wakeup, object: &mut Object) {
    match &wakeup.by {
        Waker::Task(task) => {
            object.member("kind").text("task");
            let (pid, tid) = task.ids.unzip();
            object.member("pid").nullable(pid, Value::number);
            object.member("tid").nullable(tid, Value::number);
            object.member("comm").bytes(task.comm());
            object.member("name").nullable(task.call, Value::text);
            if task.is_exiting {
                object.member("exiting").boolean(true);
            }
            if task.is_kernel_thread {
                object.member("kernel_thread").boolean(true);
            }
        }
        Waker::Timer => object.member("kind").text("timer"),
        Waker::Interrupt(source) => {
            object.member("kind").text("interrupt");
            if let Some(source) = source {
                object.member("source").text(source);
            }
        }
    }
    object.member("wakeups").number(wakeup.count);
}
