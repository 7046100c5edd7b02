//! The phrases that the text is made of.

use std::fmt::Display;

use rtrace_beauty::{Style, write_text};

use super::model::{
    Direction, FarEnd, Holder, Lock, LockKind, Object, Place, Snapshot, State, Thread, Wait,
};

const MAX_COMMAND: usize = 60;
const MAX_LISTED: usize = 4;
pub const GUESS: &str = " (a guess)";

/// A target's bytes, made safe to print.
pub fn safe(bytes: &[u8]) -> String {
    let mut text = Vec::new();
    write_text(bytes, &Style::default(), &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

pub fn guess_mark(is_guess: bool) -> &'static str {
    if is_guess { GUESS } else { "" }
}

/// As in `1, 2, 3, 4 and 96 more`.
pub fn listed(items: impl ExactSizeIterator<Item = impl Display>) -> String {
    let count = items.len();
    let mut words: Vec<_> = items
        .take(MAX_LISTED)
        .map(|item| item.to_string())
        .collect();
    if count > MAX_LISTED {
        words.push(format!("{} more", count - MAX_LISTED));
    }
    let last = words.pop().unwrap_or_default();
    match words.is_empty() {
        true => last,
        false => format!("{} and {last}", words.join(", ")),
    }
}

pub fn thread_name(thread: &Thread) -> String {
    format!("{}/{}", safe(&thread.seen.stat.comm), thread.seen.task.tid)
}

/// As in `sleep/9480 (sleep 30), as fd 1`.
pub fn holder(snapshot: &Snapshot, holder: &Holder, with_command: bool) -> String {
    let name = snapshot.name_of(holder);
    let mut text = format!("{}/{}", safe(name), holder.id());
    let process = snapshot
        .processes
        .get(&holder.pid)
        .filter(|_| with_command && holder.tid.is_none());
    if let Some(process) = process.filter(|it| !it.command.is_empty() && it.command != name) {
        let command = safe(&process.command);
        let kept = &command[..command.floor_char_boundary(MAX_COMMAND)];
        text += &format!(" ({kept}{})", if kept == command { "" } else { "..." });
    }
    match holder.fds.len() {
        0 => {}
        1 => text += &format!(", as fd {}", holder.fds[0]),
        _ => text += &format!(", as fds {}", listed(holder.fds.iter())),
    }
    text + guess_mark(holder.is_guess)
}

/// As in `0<pipe:[84903]>`, or a quoted path. It is empty if the wait is not for a file.
pub fn file(wait: &Wait) -> String {
    match (wait.fd, &wait.file[..]) {
        (Some(fd), []) => fd.to_string(),
        (Some(fd), name) => format!("{fd}<{}>", safe(name)),
        (None, []) => String::new(),
        (None, name) => format!("\"{}\"", safe(name)),
    }
}

/// What follows the name of one thread or of several, as in `has been in read(0<pipe:[7]>) for over 3 s`.
pub fn activity(thread: &Thread, seconds: Option<u64>, are_several: bool) -> String {
    let (is, has) = if are_several {
        ("are", "have")
    } else {
        ("is", "has")
    };
    let place = match (thread.seen.stat.state, &thread.call_name) {
        (State::Running, _) => return format!("{is} running"),
        (State::Exited, _) => return format!("{has} exited, and {has} not been collected"),
        (State::Stopped, _) => "stopped by a signal".to_owned(),
        (State::Traced, _) => "stopped by a tracer".to_owned(),
        (_, Some(name)) => match &thread.blocked.waits[..] {
            [wait] if !thread.blocked.is_polling && !file(wait).is_empty() => {
                format!("in {name}({})", file(wait))
            }
            _ => format!("in {name}"),
        },
        (_, None) => "asleep".to_owned(),
    };
    let mut text = match seconds {
        Some(seconds @ 1..) => format!("{has} been {place} for over {}", duration(seconds)),
        _ => format!("{is} {place}"),
    };
    if thread.seen.stat.state == State::Uninterruptible {
        text += ", uninterruptibly";
    }
    if let Some(function) = &thread.kernel_function {
        text += &format!(", in the kernel's {}", safe(function.as_bytes()));
    }
    let is_sleep = thread
        .call_name
        .as_ref()
        .is_none_or(|name| name.contains("sleep"));
    if thread.blocked.has_timeout && !is_sleep {
        text += ", with a timeout";
    }
    text
}

fn duration(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

fn other_end(direction: Direction) -> &'static str {
    match direction {
        Direction::Read => "write",
        Direction::Write => "read",
    }
}

fn named(noun: &str, place: &Place) -> String {
    match &place.symbol {
        Some(symbol) => format!("the {noun} `{}`", safe(symbol.as_bytes())),
        None => format!("the {noun} at {:#x}", place.address),
    }
}

fn lock(lock: &Lock) -> String {
    let mode = if lock.is_exclusive {
        "an exclusive"
    } else {
        "a shared"
    };
    let kind = match lock.kind {
        LockKind::Flock => "flock",
        LockKind::Posix => "POSIX lock",
        LockKind::Ofd => "OFD lock",
    };
    match (lock.first, lock.last) {
        (0, None) => format!("{mode} {kind}"),
        (first, None) => format!("{mode} {kind} from byte {first}"),
        (first, Some(last)) => format!("{mode} {kind} of bytes {first}-{last}"),
    }
}

/// The words that a holder's name completes.
pub fn before_holder(wait: &Wait) -> String {
    match &wait.object {
        Object::Pipe(direction) => format!("the {} end is held by", other_end(*direction)),
        Object::FileLock(wanted) => format!("it wants {}, and the file is locked by", lock(wanted)),
        Object::Mutex { place, .. } => format!("{} is held by", named("mutex", place)),
        Object::Thread => "it waits for the end of thread".to_owned(),
        Object::Child => "it waits for".to_owned(),
        Object::Socket(_, FarEnd::NotAccepted) => {
            "the connection has not been accepted by".to_owned()
        }
        _ => "the other end is held by".to_owned(),
    }
}

/// What there is to say of a wait that has no holder.
pub fn without_holder(wait: &Wait, is_polled: bool) -> Option<String> {
    Some(match &wait.object {
        // A read or write would have ended without a holder, but a poll may go on.
        Object::Pipe(direction) if is_polled => {
            format!(
                "rtrace sees no process that has the {} end",
                other_end(*direction)
            )
        }
        Object::Fifo(direction) => {
            format!("nobody has opened the FIFO's {} end", other_end(*direction))
        }
        Object::Mutex {
            place,
            lost_owner: Some(id),
        } => format!(
            "{} seems to be held by thread {id}, which is not there: it may have exited, or been left behind by a fork",
            named("mutex", place)
        ),
        Object::Futex(place) if place.symbol.is_some() => {
            format!("{} has no known owner", named("futex in", place))
        }
        Object::Socket(_, FarEnd::Listening) => "it waits for a connection".to_owned(),
        Object::Socket(_, FarEnd::Unconnected) => {
            "it is not connected, so anybody may send to it".to_owned()
        }
        Object::Socket(_, FarEnd::Unknown) => "the other end is not known".to_owned(),
        Object::Futex(_) | Object::Timer | Object::Other => return None,
        _ => format!("{} a process that rtrace cannot see", before_holder(wait)),
    })
}

/// As in ``wants the mutex `ledger`, held by 9477``.
pub fn in_deadlock(wait: &Wait) -> String {
    let holders = listed(wait.holders.iter().map(Holder::id));
    let wanted = match &wait.object {
        Object::Mutex { place, .. } => named("mutex", place),
        Object::FileLock(wanted) => format!("{} on {}", lock(wanted), file(wait)),
        Object::Thread => return format!("waits for the end of thread {holders}"),
        Object::Child => return format!("waits for the end of {holders}"),
        Object::Socket(_, FarEnd::NotAccepted) => {
            return format!("waits for {holders} to accept {}", file(wait));
        }
        Object::Pipe(Direction::Write) | Object::Socket(Direction::Write, _) => {
            return format!(
                "wants to write to {}, whose other end is held by {holders}",
                file(wait)
            );
        }
        _ => {
            return format!(
                "wants to read {}, whose other end is held by {holders}",
                file(wait)
            );
        }
    };
    format!("wants {wanted}, held by {holders}")
}
