//! ioctl: the names of requests, and the argument of each.

mod files;
mod interfaces;
mod terminal;

use std::sync::LazyLock;

use crate::generated::ioctl::{self as names, DIRECTIONS, FORMER_NAMES, PERF, PERF_FLAGS};
use crate::prelude::*;

/// Requests, and the kind of their argument.
type Cases = &'static [(&'static [u64], Arg)];

#[rustfmt::skip]
static TABLES: [&Table; 12] = [
    &names::TTY, &names::FILE, &names::SOCKET, &names::DRM, &names::KVM, &names::PERF, &names::ALSA_CONTROL,
    &names::ALSA_PCM, &names::USBDEVFS, &names::VHOST, &names::KERNEL_OBJECTS, &names::DEVICES,
];

/// Sorted by number. Drivers choose their numbers apart, so one may have several names.
static REQUESTS: LazyLock<Vec<(u64, &str)>> = LazyLock::new(|| {
    let mut all: Vec<_> = TABLES
        .iter()
        .flat_map(|table| table.entries)
        .copied()
        .collect();
    all.sort_unstable();
    all
});

const REQUEST: Arg = &Always(&Scalar(|_, request, out| {
    write_request(request as u32, out)
}));

fn write_request(request: u32, out: &mut dyn Sink) {
    let number = u64::from(request);
    let from = &REQUESTS[REQUESTS.partition_point(|entry| entry.0 < number)..];
    let known = from
        .iter()
        .take_while(|entry| entry.0 == number)
        .map(|entry| entry.1);
    let former = FORMER_NAMES
        .name(number)
        .filter(|_| out.shows(Part::Strace));
    let mut names = former.into_iter().chain(known).peekable();
    match (names.next(), names.peek()) {
        (None, _) => write_unknown(request, out),
        (Some(only), None) => out.symbol(only),
        (Some(first), Some(_)) => out.group(Group::Phrase, |out| {
            out.symbol(first);
            for name in names {
                out.only(Part::Text, |out| out.word(format_args!("or")));
                out.symbol(name);
            }
        }),
    }
}

fn write_unknown(request: u32, out: &mut dyn Sink) {
    out.group(Group::Macro("_IOC"), |out| {
        out.flags(&DIRECTIONS, request >> 30);
        out.hex(request >> 8 & 0xff);
        out.hex(request & 0xff);
        out.hex(request >> 16 & 0x3fff);
    });
}

#[rustfmt::skip]
const PERF_CASES: Cases = &[
    (values!(PERF: PERF_EVENT_IOC_ENABLE PERF_EVENT_IOC_DISABLE PERF_EVENT_IOC_RESET), &flags(&PERF_FLAGS).long()),
    (values!(PERF: PERF_EVENT_IOC_REFRESH), LONG),
    (values!(PERF: PERF_EVENT_IOC_PAUSE_OUTPUT), ULONG),
    (values!(PERF: PERF_EVENT_IOC_SET_OUTPUT PERF_EVENT_IOC_SET_BPF), FD),
    (values!(PERF: PERF_EVENT_IOC_SET_FILTER), STRING),
    (values!(PERF: PERF_EVENT_IOC_PERIOD), &input::<Uint64>()),
    (values!(PERF: PERF_EVENT_IOC_ID), &output::<Uint64>()),
];

const OTHER: Arg = &switch(1, PERF_CASES, OPAQUE);
const ON_INTERFACES: Arg = &switch(1, interfaces::CASES, OTHER);
const ON_FILES: Arg = &switch(1, files::CASES, ON_INTERFACES);
const ARGUMENT: Arg = &switch(1, terminal::CASES, ON_FILES);

/// What the kernel takes or gives in a request whose argument strace leaves as a number.
struct BeyondStrace(Arg);

impl Kind for BeyondStrace {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        self.0.capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let kind = if out.shows(Part::Native) {
            self.0
        } else {
            HEX_LONG
        };
        kind.decode(cx, value, out);
    }
}

pub static ROWS: &[Row] = &[row("ioctl", DESC, &[FD, REQUEST, ARGUMENT]).partial(
    "decodes requests for terminals, files, block devices, interfaces and perf; \
     others have at most a name",
)];
