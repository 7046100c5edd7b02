//! The snapshot as JSON: a line for each thing that a thread waits for, and one for each deadlock.

use std::io::{self, Write};

use rtrace_beauty::json::{self, Value};

use super::model::{
    Direction, FarEnd, Holder, LockKind, Object, Place, Snapshot, State, Thread, Wait,
};
use crate::cli::Waits;
use crate::report::write::stack::Stack;

/// Without a limit, many threads that wait for many holders would make the output quadratic.
const MAX_HOLDERS: usize = 256;

pub fn write(snapshot: &Snapshot, request: &Waits, output: &mut impl Write) -> io::Result<()> {
    let mut line = Vec::new();
    for thread in snapshot.order.iter().map(|tid| &snapshot.threads[tid]) {
        for wait in thread.blocked.waits.iter() {
            line.clear();
            json::line(&mut line, |object| {
                write_thread(thread, object);
                object
                    .member("object")
                    .object(|object| write_object(wait, object));
                write_holders(snapshot, wait, object);
                if let Some((blob, max_frames)) = thread.stack.as_deref().zip(request.max_stack) {
                    Stack { blob, max_frames }.write_members(request.frames, object);
                }
            });
            output.write_all(&line)?;
        }
    }
    for deadlock in &snapshot.deadlocks {
        line.clear();
        json::line(&mut line, |object| {
            object.member("type").text("deadlock");
            object
                .member("tids")
                .array(&deadlock.tids, |value, &tid| value.number(tid));
            write_flag(object, "guessed", deadlock.is_guess);
        });
        output.write_all(&line)?;
    }
    Ok(())
}

fn write_flag(object: &mut json::Object, name: &'static str, is_set: bool) {
    if is_set {
        object.member(name).boolean(true);
    }
}

fn write_thread(thread: &Thread, object: &mut json::Object) {
    object.member("type").text("wait");
    object.member("pid").number(thread.seen.task.pid);
    object.member("tid").number(thread.seen.task.tid);
    object.member("comm").bytes(&thread.seen.stat.comm);
    object
        .member("name")
        .nullable(thread.call_name.as_deref(), Value::text);
    object.member("state").text(match thread.seen.stat.state {
        State::Uninterruptible => "uninterruptible",
        State::Stopped => "stopped",
        State::Traced => "traced",
        _ => "sleeping",
    });
    object
        .member("seconds")
        .nullable(thread.seconds, Value::number);
    write_flag(object, "timeout", thread.blocked.has_timeout);
    write_flag(object, "call_hidden", thread.seen.is_call_hidden);
    if let Some(function) = &thread.kernel_function {
        object.member("kernel_function").text(function);
    }
}

fn write_object(wait: &Wait, object: &mut json::Object) {
    object.member("kind").text(match wait.object {
        Object::Pipe(_) | Object::Fifo(_) => "pipe",
        Object::FileLock(_) => "file_lock",
        Object::Mutex { .. } => "mutex",
        Object::Thread => "thread",
        Object::Child => "child",
        Object::Socket(..) => "socket",
        Object::Timer => "timer",
        Object::Futex(_) | Object::Other => "other",
    });
    if let Some(fd) = wait.fd {
        object.member("fd").number(fd);
    }
    if !wait.file.is_empty() {
        object.member("file").bytes(&wait.file);
    }
    if let Object::Pipe(direction) | Object::Fifo(direction) | Object::Socket(direction, _) =
        wait.object
    {
        object.member("direction").text(match direction {
            Direction::Read => "read",
            Direction::Write => "write",
        });
    }
    match &wait.object {
        Object::FileLock(lock) => {
            object.member("lock").text(match lock.kind {
                LockKind::Flock => "flock",
                LockKind::Posix => "posix",
                LockKind::Ofd => "ofd",
            });
            object.member("exclusive").boolean(lock.is_exclusive);
            object.member("first").number(lock.first);
            object.member("last").nullable(lock.last, Value::number);
        }
        Object::Mutex { place, lost_owner } => {
            write_place(place, object);
            if let Some(id) = *lost_owner {
                object.member("lost_owner").number(id);
            }
        }
        Object::Futex(place) => write_place(place, object),
        Object::Socket(_, far_end) => object.member("far_end").text(match far_end {
            FarEnd::Local => "local",
            FarEnd::NotAccepted => "not_accepted",
            FarEnd::Listening => "listening",
            FarEnd::Unconnected => "unconnected",
            FarEnd::Unknown => "unknown",
        }),
        _ => {}
    }
    write_flag(object, "guessed", wait.is_guess);
}

fn write_place(place: &Place, object: &mut json::Object) {
    object
        .member("address")
        .formatted(format_args!("{:#x}", place.address));
    object
        .member("symbol")
        .nullable(place.symbol.as_deref(), Value::text);
}

fn write_holders(snapshot: &Snapshot, wait: &Wait, object: &mut json::Object) {
    let write = |value: Value, holder: &Holder| {
        value.object(|object| {
            object.member("pid").number(holder.pid);
            object.member("tid").number(holder.id());
            object.member("comm").bytes(snapshot.name_of(holder));
            if !holder.fds.is_empty() {
                let fds = holder.fds.iter().take(MAX_HOLDERS);
                object
                    .member("fds")
                    .array(fds, |value, &fd| value.number(fd));
            }
            write_flag(object, "guessed", holder.is_guess);
        });
    };
    object
        .member("holders")
        .array(wait.holders.iter().take(MAX_HOLDERS), write);
    if wait.holders.len() > MAX_HOLDERS {
        object
            .member("more_holders")
            .number(wait.holders.len() - MAX_HOLDERS);
    }
    write_flag(object, "holders_incomplete", wait.may_lack_holders);
}
