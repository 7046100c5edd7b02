//! `siginfo_t`, a union that the signal and its code choose.

use super::write_signal_number;
use crate::errno::errno_name;
use crate::generated::signal::*;
use crate::prelude::*;
use crate::registry::syscall;

/// The part of the struct that the kernel uses.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Siginfo([u8; 48]);

impl Struct for Siginfo {
    layouts!(Same);

    fn decode(&self, cx: &Context, _: When, out: &mut dyn Sink) {
        write_siginfo(cx, &self.0, out);
    }
}

/// Reads the members of one arm of the union in turn, each at its alignment.
struct Arm<'a> {
    bytes: &'a [u8],
    at: usize,
    word: usize,
}

impl Arm<'_> {
    fn take(&mut self, size: usize) -> u64 {
        self.at = self.at.next_multiple_of(size) + size;
        unsigned(self.bytes.get(self.at - size..self.at).unwrap_or_default())
    }

    fn int(&mut self) -> i32 {
        self.take(4) as i32
    }

    fn long(&mut self) -> u64 {
        self.take(self.word)
    }
}

const fn signal(name: &str) -> i32 {
    SIGNALS.value(name) as i32
}

const SIGILL: i32 = signal("SIGILL");
const SIGTRAP: i32 = signal("SIGTRAP");
const SIGBUS: i32 = signal("SIGBUS");
const SIGFPE: i32 = signal("SIGFPE");
const SIGSEGV: i32 = signal("SIGSEGV");
const SIGCHLD: i32 = signal("SIGCHLD");
const SIGIO: i32 = signal("SIGIO");
const SIGSYS: i32 = signal("SIGSYS");

const SI_USER: i32 = value!(SENDERS: SI_USER) as i32;
const SI_TKILL: i32 = value!(SENDERS: SI_TKILL) as i32;
const SI_TIMER: i32 = value!(SENDERS: SI_TIMER) as i32;
const SI_SIGIO: i32 = value!(SENDERS: SI_SIGIO) as i32;

fn codes(signal: i32) -> &'static Table {
    match signal {
        SIGILL => &ILL_CODES,
        SIGTRAP => &TRAP_CODES,
        SIGBUS => &BUS_CODES,
        SIGFPE => &FPE_CODES,
        SIGSEGV => &SEGV_CODES,
        SIGCHLD => &CHILD_CODES,
        SIGIO => &POLL_CODES,
        SIGSYS => &SYS_CODES,
        _ => &SENDERS,
    }
}

/// `siginfo` has the layout of the call's ABI.
pub fn write_siginfo(cx: &Context, siginfo: &[u8; 48], out: &mut dyn Sink) {
    let [signal, error, code]: [i32; 3] = padded(siginfo);
    let word = cx.abi().word() as usize;
    let arm = &mut Arm {
        bytes: siginfo,
        at: 12usize.next_multiple_of(word),
        word,
    };
    out.record(|out| {
        if signal == 0 {
            return;
        }
        write_signal_number(signal, out.field("si_signo"));
        let key = u64::from(code as u32);
        // A signal that F_SETSIG chose has the codes and the members of SIGIO, which strace does not know.
        let is_chosen = std::ptr::eq(codes(signal), &SENDERS) && POLL_CODES.name(key).is_some();
        let signal = if is_chosen && out.shows(Part::Native) {
            SIGIO
        } else {
            signal
        };
        let name = SENDERS.name(key).or(codes(signal).name(key));
        match name {
            Some(name) => out.field("si_code").leaf(Leaf::Named(name, "", key)),
            None => out.field("si_code").hex(key),
        }
        if error != 0 {
            write_errno(error as u32, out.field("si_errno"));
        }
        match (code, signal) {
            (SI_USER | SI_TKILL, _) => write_sender(arm, out),
            (SI_TIMER, _) => {
                out.field("si_timerid").hex(arm.int() as u32);
                out.field("si_overrun").int(arm.int());
                write_value(arm.long(), out);
            }
            (SI_SIGIO, _) | (1..=6, SIGIO) => {
                out.field("si_band").int(cx.long(arm.long()));
                out.field("si_fd").int(arm.int());
            }
            (1.., SIGIO) => {}
            (1.., SIGCHLD) => write_child(code, arm, out),
            (1.., SIGILL | SIGTRAP | SIGBUS | SIGFPE | SIGSEGV) => {
                out.field("si_addr").address(arm.long());
            }
            (1.., SIGSYS) => write_denied_call(cx, arm, out),
            _ => write_queued(code, arm, out),
        }
    });
}

pub fn write_errno(error: u32, out: &mut dyn Sink) {
    match u16::try_from(error).ok().and_then(errno_name) {
        Some(name) => out.symbol_for(name, Leaf::Uint(error.into())),
        None => out.uint(error),
    }
}

fn write_sender(arm: &mut Arm, out: &mut dyn Sink) {
    out.field("si_pid").pid(arm.int());
    out.field("si_uid").id(arm.int() as u32);
}

fn write_value(value: u64, out: &mut dyn Sink) {
    out.field("si_int").int(value as i32);
    out.field("si_ptr").address(value);
}

/// A signal from the kernel has a sender only if it names one.
fn write_queued(code: i32, arm: &mut Arm, out: &mut dyn Sink) {
    if code < 0 || padded::<u64>(&arm.bytes[arm.at..]) != 0 {
        write_sender(arm, out);
    } else {
        arm.at += 8;
    }
    match arm.long() {
        0 => {}
        value => write_value(value, out),
    }
}

fn write_child(code: i32, arm: &mut Arm, out: &mut dyn Sink) {
    write_sender(arm, out);
    if code as u64 == value!(CHILD_CODES: CLD_EXITED) {
        out.field("si_status").int(arm.int());
    } else {
        write_signal_number(arm.int(), out.field("si_status"));
    }
    out.field("si_utime").ticks(arm.long());
    out.field("si_stime").ticks(arm.long());
}

fn write_denied_call(cx: &Context, arm: &mut Arm, out: &mut dyn Sink) {
    out.field("si_call_addr").address(arm.long());
    let (nr, architecture) = (arm.int(), arm.int() as u32);
    let abi = Abi::from_audit_code(architecture);
    out.field("si_syscall");
    // The name of an x32 call would stand for x86-64's number.
    let abi = abi.filter(|&abi| !crate::x32::is_x32(abi, nr));
    match abi.and_then(|abi| syscall(abi, nr)).map(|call| call.name()) {
        Some(name) if !out.shows(Part::Strace) => out.symbol(name),
        Some(name) if abi == Some(cx.abi()) => out.word(format_args!("__NR_{name}")),
        Some(name) => {
            out.uint(nr as u32);
            out.comment(format_args!("{name}"));
        }
        None => out.uint(nr as u32),
    }
    out.field("si_arch").named(&ARCHITECTURES, architecture);
}
