//! Waiting for children.

use super::limits::Usage;
use crate::family::signal::{Siginfo, write_signal_number};
use crate::generated::process::{PTRACE_EVENTS, WAIT_ID_TYPES, WAIT_OPTIONS};
use crate::prelude::*;

#[derive(Clone, Copy)]
enum State {
    Exited(u32),
    Killed {
        signal: u32,
        core_dumped: bool,
    },
    /// `PTRACE_O_TRACESYSGOOD` marks a stop in a syscall.
    Stopped {
        signal: u32,
        in_syscall: bool,
    },
    Continued,
}

impl State {
    /// The state, and the bits of the status's lower half that it leaves unexplained.
    fn of(status: u32) -> Option<(State, u32)> {
        let (low, high) = (status & 0xff, status >> 8 & 0xff);
        Some(match low {
            0xff if status == 0xffff => (State::Continued, 0),
            0xff => return None,
            0x7f => {
                let (signal, in_syscall) = (high & 0x7f, high > 0x7f);
                (State::Stopped { signal, in_syscall }, 0)
            }
            0 | 0x80 => (State::Exited(high), low),
            _ => {
                let (signal, core_dumped) = (low & 0x7f, low > 0x7f);
                let state = State::Killed {
                    signal,
                    core_dumped,
                };
                (state, high << 8)
            }
        })
    }

    fn write_fields(self, out: &mut dyn Sink) {
        let (name, signal, mark, marked) = match self {
            State::Exited(code) => return out.field("exited").uint(code),
            State::Continued => return out.field("continued").leaf(Leaf::Bool(true)),
            State::Killed {
                signal,
                core_dumped,
            } => ("killed", signal, "core_dumped", core_dumped),
            State::Stopped { signal, in_syscall } => ("stopped", signal, "in_syscall", in_syscall),
        };
        write_signal_number(signal as i32, out.field(name));
        out.sparse_field(mark, marked.into(), |out, _| out.leaf(Leaf::Bool(marked)));
    }

    /// The test, in C, that the status passes.
    fn write_test(self, out: &mut dyn Sink) {
        let (test, signal, mark) = match self {
            State::Exited(code) => {
                return out.word(format_args!("WIFEXITED(s) && WEXITSTATUS(s) == {code}"));
            }
            State::Continued => return out.symbol("WIFCONTINUED(s)"),
            State::Killed {
                signal,
                core_dumped,
            } => (
                "WIFSIGNALED(s) && WTERMSIG(s) ==",
                signal,
                core_dumped.then_some("&& WCOREDUMP(s)"),
            ),
            State::Stopped { signal, in_syscall } => (
                "WIFSTOPPED(s) && WSTOPSIG(s) ==",
                signal,
                in_syscall.then_some("| 0x80"),
            ),
        };
        out.group(Group::Phrase, |out| {
            out.symbol(test);
            write_signal_number(signal as i32, out);
            mark.into_iter().for_each(|mark| out.symbol(mark));
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Status(u32);

impl Struct for Status {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        let Some((state, rest)) = State::of(self.0) else {
            return out.boxed(|out| out.hex(self.0));
        };
        let event = self.0 >> 16;
        if !out.shows(Part::Strace) {
            return out.record(|out| {
                state.write_fields(out);
                if event != 0 {
                    out.field("event").named(&PTRACE_EVENTS, event);
                }
            });
        }
        out.boxed(|out| {
            out.group(Group::Flags, |out| {
                out.record(|out| state.write_test(out));
                if event != 0 {
                    out.shifted(16, |out| out.named(&PTRACE_EVENTS, event));
                }
                if rest != 0 {
                    out.hex(rest);
                }
            });
        });
    }
}

/// Under `WNOHANG`, a result of 0 means that nothing was written.
fn found_child(cx: &Context) -> bool {
    cx.result().is_some_and(|pid| pid != 0)
}

const STATUS: Arg = &output::<Status>().written_if(found_child);
const OPTIONS: Arg = &flags(&WAIT_OPTIONS).hint("W");
const CHILD: Arg = &switch(0, &[(values!(WAIT_ID_TYPES: P_PIDFD), FD)], PID);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("wait4", PROCESS, &[PID, STATUS, OPTIONS, &output::<Usage>().written_if(found_child)]).returns(RETURNED_PID),
    row("waitpid", PROCESS, &[PID, STATUS, OPTIONS]).returns(RETURNED_PID),
    row("waitid", PROCESS, &[&Always(&one_of(&WAIT_ID_TYPES)), CHILD, &output::<Siginfo>(), OPTIONS, &output::<Usage>()]),
];
