//! Writes a call, its result, or a signal in the dialect of a [`Style`].

use crate::abi::{Abi, Call};
use crate::call::{self, NothingCaptured};
use crate::context::{Context, padded};
use crate::descriptor::Descriptor;
use crate::errno;
use crate::family::signal::{write_siginfo, write_signal_number};
use crate::json::{Object, Value};
use crate::kind::{Arg, LONG, Presence};
use crate::registry::{Argument, Syscall, UNNAMED, syscall};
use crate::sink::append::push_short;
use crate::sink::json::{JsonSink, Mentioned};
use crate::sink::numbers::NumberSink;
use crate::sink::perf::{self, ERROR_COLOR, NAME_COLOR, PerfSink, paint};
use crate::sink::strace::{self, StraceSink};
use crate::sink::{Group, Leaf, Part, Sink, descriptor, push_decimal, push_hex};
use crate::style::{AnyStyle, Constants, Dialect, Style, StyleRef};

#[inline(always)]
fn context<'a>(call: &'a Call, style: &'a StyleRef) -> Context<'a> {
    Context::new(*call, style.strsize, &style.layouts, style.spelling)
}

#[inline]
fn with_sink(call: &Call, style: &StyleRef, out: &mut Vec<u8>, write: impl FnOnce(&mut dyn Sink)) {
    match style.dialect {
        Dialect::Perf => write(&mut PerfSink::new(call.snapshot, style, out)),
        Dialect::Strace => {
            let mut sink = StraceSink::new(call.snapshot, style, out);
            match style.spelling.constants {
                Constants::Names => write(&mut sink),
                constants => write(&mut NumberSink::new(sink, constants)),
            }
        }
        Dialect::Json => write(&mut JsonSink::new(
            call.snapshot,
            style,
            &mut Mentioned::new(),
            out,
        )),
    }
}

fn colored(style: &Style) -> bool {
    style.color && style.dialect == Dialect::Perf
}

/// `name(args)`; in JSON, the members `name`, `args`, `fds` and, if it names a task, `pids`.
pub fn write_call(
    call: &call::Call<impl Copy + Into<Abi>>,
    style: &impl AnyStyle,
    out: &mut Vec<u8>,
) {
    let style = &style.spelled();
    let call = call.under_any_abi();
    let (cx, syscall) = (&context(&call, style), call.syscall());
    match style.dialect {
        Dialect::Perf => {
            if style.color {
                paint(out, true, NAME_COLOR, |out| write_name(cx, syscall, out));
            } else {
                write_name(cx, syscall, out);
            }
            write_arguments(cx, syscall, &mut PerfSink::new(call.snapshot, style, out));
        }
        Dialect::Strace => {
            write_name(cx, syscall, out);
            let mut sink = StraceSink::new(call.snapshot, style, out);
            match style.spelling.constants {
                Constants::Names => write_arguments(cx, syscall, &mut sink),
                constants => write_arguments(cx, syscall, &mut NumberSink::new(sink, constants)),
            }
        }
        Dialect::Json => write_call_members(cx, syscall, style, out),
    }
}

#[inline(always)]
fn write_name(cx: &Context, syscall: Option<&Syscall>, out: &mut Vec<u8>) {
    match syscall {
        Some(syscall) => push_short(out, syscall.name().as_bytes()),
        None => {
            out.extend_from_slice(b"syscall_");
            push_hex(out, (cx.call.nr as u32).into());
        }
    }
}

#[inline(never)]
fn write_call_members(
    cx: &Context,
    syscall: Option<&Syscall>,
    style: &StyleRef,
    out: &mut Vec<u8>,
) {
    let snapshot = cx.call.snapshot;
    let (mut object, mut mentioned) = (Object::bare(out), Mentioned::new());
    object
        .member("name")
        .word(|out| write_name(cx, syscall, out));
    object.member("args").with(|out| {
        let mut sink = JsonSink::new(snapshot, style, &mut mentioned, out);
        write_arguments(cx, syscall, &mut sink);
        let kind = result_kind(syscall);
        if let Some(result) = cx.result().filter(|_| !kind.is_long()) {
            sink.note(|out| kind.decode(cx, result, out));
        }
    });
    mentioned.write(snapshot, style.spelling.fd_wording, &mut object);
}

/// It knows its sink's type, so that the punctuation of every call needs no virtual call.
#[inline]
pub(crate) fn write_arguments(cx: &Context, syscall: Option<&Syscall>, out: &mut impl Sink) {
    let outer = out.open(Group::Arguments);
    match syscall {
        None => write_unnamed_arguments(cx, out),
        Some(syscall) if out.shows(Part::Strace) && !syscall.row.strace.is_empty() => {
            for &(index, label) in syscall.row.strace {
                if let Some(argument) = syscall.arguments.get(usize::from(index)) {
                    write_argument(cx, argument, label, out);
                }
            }
        }
        Some(syscall) => {
            for argument in &syscall.arguments {
                write_argument(cx, argument, "", out);
            }
        }
    }
    out.close(outer);
}

#[cold]
fn write_unnamed_arguments(cx: &Context, out: &mut dyn Sink) {
    for (name, value) in UNNAMED.into_iter().zip(cx.call.args) {
        out.field((name, "")).hex(value);
    }
}

#[inline(always)]
fn write_argument(cx: &Context, argument: &Argument, label: &str, out: &mut impl Sink) {
    let value = cx.arg(argument.index);
    let presence = argument.kind.presence(cx);
    let shown = match presence {
        Presence::UnlessZero => value != 0 || out.shows(Part::Zero),
        Presence::Always => true,
        Presence::Unused => out.shows(Part::Detail),
        Presence::Merged => false,
    };
    if shown {
        out.key((argument.name, label).into());
        match presence {
            Presence::Unused if argument.is_address => out.leaf(Leaf::Address(value)),
            _ => argument.kind.decode(cx, value, out),
        }
    }
}

pub(crate) fn result_kind(syscall: Option<&Syscall>) -> Arg {
    syscall.map_or(LONG, |syscall| syscall.row.ret)
}

/// What follows `= `; in JSON, the member `ret` and, for a failure, `errno`.
pub fn write_result(
    call: &call::Call<impl Copy + Into<Abi>>,
    style: &impl AnyStyle,
    out: &mut Vec<u8>,
) {
    let (abi, style) = (call.abi.into(), style.spelled());
    // Most results are a count, which needs no decoder.
    if let Some(count @ 0..=0x7fff_ffff) = call.ret
        && call.nr >= 0
        && result_kind(syscall(abi, call.nr)).is_long()
    {
        return match style.dialect {
            Dialect::Json => Object::bare(out).member("ret").unsigned(count as u64),
            _ => push_decimal(out, count),
        };
    }
    write_any_result(&call.under_any_abi(), &style, out);
}

#[inline(never)]
fn write_any_result(call: &Call, style: &StyleRef, out: &mut Vec<u8>) {
    let decode = |ret: i64, out: &mut Vec<u8>| {
        with_sink(call, style, out, |out| {
            let kind = result_kind(call.syscall());
            kind.decode(&context(call, style), ret as u64, out);
        });
    };
    if style.dialect != Dialect::Json {
        return match (call.ret, call.errno()) {
            (None, _) => out.push(b'?'),
            (_, Some(number)) => paint(out, colored(style), ERROR_COLOR, |out| {
                write_error(number, out)
            }),
            (Some(ret), None) => decode(ret, out),
        };
    }
    let mut object = Object::bare(out);
    match (call.ret, call.errno()) {
        (None, _) => object.member("ret").null(),
        (_, Some(number)) => {
            object.member("ret").number(-1);
            object
                .member("errno")
                .word(|out| match errno::errno_name(number) {
                    Some(name) => out.extend_from_slice(name.as_bytes()),
                    None => push_decimal(out, number),
                });
        }
        (Some(ret), None) => object.member("ret").with(|out| decode(ret, out)),
    }
}

fn write_error(number: u16, out: &mut Vec<u8>) {
    let error = errno::find(number);
    let restart = error.is_some_and(|error| error.is_restart());
    out.extend_from_slice(if restart { b"? " } else { b"-1 " });
    match error {
        Some(error) => {
            for part in [error.name, " (", error.message] {
                out.extend_from_slice(part.as_bytes());
            }
        }
        None => {
            out.extend_from_slice(b"(errno ");
            push_decimal(out, number);
        }
    }
    out.push(b')');
}

/// [`write_signal_on`] for an x86-64 kernel.
pub fn write_signal(siginfo: &[u8; 48], style: &Style, out: &mut Vec<u8>) {
    write_signal_on(Abi::X86_64, siginfo, style, out);
}

/// `SIGCHLD {si_signo=…}` for the `kernel_siginfo` of a machine with this native ABI; in JSON, the
/// members `signal` and `info`.
pub fn write_signal_on(machine: Abi, siginfo: &[u8; 48], style: &impl AnyStyle, out: &mut Vec<u8>) {
    let style = &style.spelled();
    let call = Call {
        abi: machine.kernel(),
        nr: -1,
        args: [0; 6],
        ret: None,
        snapshot: &NothingCaptured,
    };
    let name = |out: &mut Vec<u8>| {
        with_sink(&call, style, out, |out| {
            write_signal_number(padded(siginfo), out)
        })
    };
    let info = |out: &mut Vec<u8>| {
        with_sink(&call, style, out, |out| {
            write_siginfo(&context(&call, style), siginfo, out)
        })
    };
    if style.dialect == Dialect::Json {
        let mut object = Object::bare(out);
        object.member("signal").with(name);
        object.member("info").with(info);
    } else {
        // strace names the signal here even where it gives numbers.
        let mut sink = StraceSink::new(call.snapshot, style, out);
        write_signal_number(padded(siginfo), &mut sink);
        out.push(b' ');
        info(out);
    }
}

/// A target's bytes, escaped and without quotes; in JSON, a whole value.
pub fn write_text(text: &[u8], style: &Style, out: &mut Vec<u8>) {
    match style.dialect {
        Dialect::Perf => perf::push_text(out, text),
        Dialect::Strace => strace::push_text(out, text),
        Dialect::Json => Value::at_end_of(out).bytes(text),
    }
}

/// What a descriptor refers to, not escaped: pass it through [`write_text`] to print it.
pub fn write_descriptor(descriptor: &Descriptor, out: &mut Vec<u8>) {
    descriptor::push(out, descriptor, Vec::extend_from_slice);
}
