//! ioctl: the names of requests, and the argument of each.

mod files;
mod interfaces;
mod terminal;

use std::sync::OnceLock;

use crate::generated::ioctl::{self as names, DIRECTIONS, FORMER_NAMES, PERF, PERF_FLAGS};
use crate::prelude::*;

/// Requests, and the kind of their argument.
type Cases = &'static [(&'static [u64], Arg)];

/// The same, for requests whose numbers differ between ABIs, as those that hold a size do.
type CasesByAbi = &'static [(&'static [AbiValues], Arg)];

macro_rules! tables {
    ($($name:ident)+) => { &[$(names::$name.for_every_abi()),+] };
}

static TABLES: &[ByAbi] = tables!(
    TTY FILE SOCKET DRM KVM PERF ALSA_CONTROL ALSA_PCM USBDEVFS VHOST KERNEL_OBJECTS DEVICES
);

/// Sorted by number. Drivers choose their numbers apart, so one may have several names.
fn requests(abi: Abi) -> &'static [(u64, &'static str)] {
    static SORTED: [OnceLock<Vec<(u64, &str)>>; Abi::ALL.len()] = [const { OnceLock::new() }; _];
    SORTED[abi as usize].get_or_init(|| {
        let own = (abi == Abi::Aarch64).then_some(&names::KVM_ARM64);
        let tables = TABLES.iter().map(|table| table.on(abi)).chain(own);
        let mut all: Vec<_> = tables.flat_map(|table| table.entries).copied().collect();
        all.sort_unstable();
        all
    })
}

const REQUEST: Arg = &Always(&Scalar(|cx, request, out| {
    write_request(cx.abi(), request as u32, out)
}));

fn write_request(abi: Abi, request: u32, out: &mut dyn Sink) {
    let (number, requests) = (u64::from(request), requests(abi));
    let from = &requests[requests.partition_point(|entry| entry.0 < number)..];
    let known = from
        .iter()
        .take_while(|entry| entry.0 == number)
        .map(|entry| entry.1);
    let former = FORMER_NAMES
        .name(number)
        .filter(|_| out.shows(Part::Strace));
    let mut names = former.into_iter().chain(known).peekable();
    out.stands_for(Leaf::Hex(number));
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
const PERF_CASES: CasesByAbi = &[
    (values_by_abi!(PERF: PERF_EVENT_IOC_ENABLE PERF_EVENT_IOC_DISABLE PERF_EVENT_IOC_RESET), &flags(&PERF_FLAGS)),
    (values_by_abi!(PERF: PERF_EVENT_IOC_REFRESH), INT),
    (values_by_abi!(PERF: PERF_EVENT_IOC_PAUSE_OUTPUT), ULONG),
    (values_by_abi!(PERF: PERF_EVENT_IOC_SET_OUTPUT PERF_EVENT_IOC_SET_BPF), FD),
    (values_by_abi!(PERF: PERF_EVENT_IOC_SET_FILTER), STRING),
    (values_by_abi!(PERF: PERF_EVENT_IOC_PERIOD), &input::<Uint64>()),
    (values_by_abi!(PERF: PERF_EVENT_IOC_ID), &output::<Uint64>()),
];

const OTHER: Arg = &switch_by_abi(1, PERF_CASES, OPAQUE);
const SIZED: Arg = &switch_by_abi(1, files::CASES_BY_ABI, OTHER);
const ON_INTERFACES: Arg = &switch(1, interfaces::CASES, SIZED);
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

pub static ROWS: &[Row] = &[row("ioctl", DESC, &[FD, REQUEST, ARGUMENT])
    .changes_fds(fd_rules::ioctl)
    .partial(
        "decodes requests for terminals, files, block devices, interfaces and perf; \
     others have at most a name",
    )];
