//! Requests on terminals.

use super::{BeyondStrace, Cases};
use crate::family::open::OPEN;
use crate::family::signal::write_signal_number;
use crate::generated::ioctl::TTY;
use crate::generated::terminal::*;
use crate::prelude::*;

/// Fields of `c_oflag`, each with one value.
#[rustfmt::skip]
static DELAYS: [&Table; 6] = [
    &NEWLINE_DELAYS, &RETURN_DELAYS, &TAB_DELAYS, &BACKSPACE_DELAYS, &VERTICAL_TAB_DELAYS, &FORM_FEED_DELAYS,
];
const IBSHIFT: u32 = 16;

/// The bits that a field with these values takes.
fn mask(field: &Table) -> u64 {
    field.entries.iter().fold(0, |mask, entry| mask | entry.0)
}

/// Inside [`Group::Flags`]. Where no bit is set, strace has an empty word rather than none.
fn write_modes(table: &Table, bits: u64, out: &mut dyn Sink) {
    if bits == 0 && out.shows(Part::Strace) {
        out.symbol("");
    }
    out.all_bits(table, bits);
}

fn write_output_modes(mut bits: u64, out: &mut dyn Sink) {
    for field in DELAYS {
        if bits & mask(field) != 0 || out.shows(Part::Zero) {
            out.named(field, bits & mask(field));
            out.end_number();
        }
        bits &= !mask(field);
    }
    write_modes(&OUTPUT_MODES, bits, out);
}

fn write_control_modes(bits: u64, out: &mut dyn Sink) {
    let (speed, size) = (mask(&SPEEDS), mask(&CHARACTER_SIZES));
    out.named(&SPEEDS, bits & speed);
    out.end_number();
    if let Some(name) = SPEEDS
        .name(bits >> IBSHIFT & speed)
        .filter(|&name| name != "B0")
    {
        out.word(format_args!("{name}<<IBSHIFT"));
    }
    out.named(&CHARACTER_SIZES, bits & size);
    out.end_number();
    write_modes(
        &CONTROL_MODES,
        bits & !(speed | speed << IBSHIFT | size),
        out,
    );
}

fn write_named_characters(discipline: u8, codes: &[u8], out: &mut dyn Sink) {
    out.field("c_line").named(&LINE_DISCIPLINES, discipline);
    out.field("c_cc").list(|out| {
        for (index, &code) in (0..).zip(codes) {
            out.group(Group::Joined, |out| {
                out.boxed(|out| out.named_or_int(&CONTROL_CHARACTERS, index));
                out.symbol("=");
                out.hex(code);
            });
        }
    });
}

/// `rest` is the line discipline and the control characters; `speeds` are those of a `termios2`.
fn write_termios(modes: [u32; 4], rest: &[u8], speeds: Option<[u32; 2]>, out: &mut dyn Sink) {
    let [input, output, control, local] = modes.map(u64::from);
    out.record(|out| {
        out.field("c_iflag")
            .group(Group::Flags, |out| write_modes(&INPUT_MODES, input, out));
        out.field("c_oflag")
            .group(Group::Flags, |out| write_output_modes(output, out));
        out.field("c_cflag")
            .group(Group::Flags, |out| write_control_modes(control, out));
        out.field("c_lflag")
            .group(Group::Flags, |out| write_modes(&LOCAL_MODES, local, out));
        out.abridged(|out| {
            if out.shows(Part::Strace) {
                write_named_characters(rest[0], &rest[1..], out);
            } else {
                out.field("c_line").uint(rest[0]);
                out.field("c_cc")
                    .list(|out| rest[1..].iter().for_each(|&code| out.uint(code)));
            }
            if let Some([input, output]) = speeds {
                out.field("c_ispeed").uint(input);
                out.field("c_ospeed").uint(output);
            }
        });
    });
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Termios([u32; 4], [u8; 20]);

impl Struct for Termios {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        write_termios(self.0, &self.1, None, out);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Termios2(Termios, [u32; 2]);

impl Struct for Termios2 {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        let Termios2(Termios(modes, rest), speeds) = *self;
        write_termios(modes, &rest, Some(speeds), out);
    }
}

/// Its last byte is padding.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Termio([u16; 4], [u8; 10]);

impl Struct for Termio {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        write_termios(self.0.map(u32::from), &self.1[..9], None, out);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct WindowSize([u16; 4]);

impl Struct for WindowSize {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            for (name, size) in ["ws_row", "ws_col", "ws_xpixel", "ws_ypixel"]
                .into_iter()
                .zip(self.0)
            {
                out.field(name).uint(size);
            }
        });
    }
}

scalar!(ModemLines(u32), Same, |value, out| out
    .flags(&MODEM_LINES, value));

const SIGNAL_NUMBER: Arg = &Scalar(|_, number, out| write_signal_number(number as i32, out));

#[rustfmt::skip]
pub const CASES: Cases = &[
    (values!(TTY: TCGETS TIOCGLCKTRMIOS), &output::<Termios>()),
    (values!(TTY: TCSETS TCSETSW TCSETSF TIOCSLCKTRMIOS), &input::<Termios>()),
    (values!(TTY: TCGETS2), &output::<Termios2>()),
    (values!(TTY: TCSETS2 TCSETSW2 TCSETSF2), &input::<Termios2>()),
    (values!(TTY: TCGETA), &output::<Termio>()),
    (values!(TTY: TCSETA TCSETAW TCSETAF), &input::<Termio>()),
    (values!(TTY: TIOCGWINSZ), &output::<WindowSize>()),
    (values!(TTY: TIOCSWINSZ), &input::<WindowSize>()),
    (values!(TTY: TCFLSH), &Always(&one_of(&FLUSH_QUEUES).long())),
    (values!(TTY: TCXONC), &Always(&one_of(&FLOW_ACTIONS).long())),
    (values!(TTY: TCSBRK TCSBRKP TIOCSCTTY), INT),
    (values!(TTY: TIOCMGET), &output::<ModemLines>()),
    (values!(TTY: TIOCMSET TIOCMBIS TIOCMBIC), &input::<ModemLines>()),
    (values!(TTY: TIOCGPGRP TIOCGSID TIOCGETD TIOCOUTQ TIOCGSOFTCAR TIOCGEXCL), &output::<Int>()),
    (values!(TTY: TIOCGPTN TIOCGDEV), &output::<Uint>()),
    (values!(TTY: TIOCSPGRP TIOCSETD TIOCPKT TIOCSSOFTCAR TIOCSPTLCK), &input::<Int>()),
    (values!(TTY: TIOCSTI), &buffer_in(Len::Fixed(1))),
    (values!(TTY: TIOCEXCL TIOCNXCL TIOCNOTTY TIOCCONS TIOCSBRK TIOCCBRK TIOCVHANGUP), UNUSED),
    (values!(TTY: TIOCGPTLCK TIOCGPKT), &BeyondStrace(&output::<Int>())),
    (values!(TTY: TIOCGPTPEER), &BeyondStrace(OPEN)),
    (values!(TTY: TIOCSIG), &BeyondStrace(SIGNAL_NUMBER)),
];
