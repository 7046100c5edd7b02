//! Signals.

use crate::generated::signal::SIGNALS;
use crate::prelude::*;

pub static ROWS: &[Row] = &[];

pub fn signal_name(number: i32) -> Option<&'static str> {
    SIGNALS.name(u64::try_from(number).ok()?)
}

/// With its `SIG` in every dialect.
pub fn write_signal_number(number: i32, out: &mut dyn Sink) {
    match signal_name(number) {
        Some(name) => out.symbol(name),
        None => out.int(number),
    }
}

/// An x86-64 `kernel_siginfo`.
pub fn write_siginfo(_: &Context, siginfo: &[u8; 48], out: &mut dyn Sink) {
    let [number, _, code]: [i32; 3] = padded(siginfo);
    out.record(|out| {
        write_signal_number(number, out.field("si_signo"));
        out.field("si_code").int(code);
    });
}
