//! The kinds of member that several commands of `bpf` share.

pub use crate::family::network::address::INTERFACE;
use crate::generated::bpf::*;
use crate::prelude::*;

pub const ATTACH: Arg = &flags(&ATTACH_FLAGS);
pub const ATTACH_TYPE: Arg = &one_of(&ATTACH_TYPES);

/// Flags of which strace names only those in the mask, since the command takes no others.
pub struct SomeFlags(pub &'static Table, pub u64);

impl Kind for SomeFlags {
    fn capture(&self, _: &mut Asm, _: Reg) {}

    fn decode(&self, _: &Context, value: u64, out: &mut dyn Sink) {
        let SomeFlags(table, mask) = *self;
        if value & !mask == 0 || !out.shows(Part::Strace) {
            return out.flags(table, value);
        }
        out.group(Group::Flags, |out| {
            match out.bits(table, value & mask) | value & !mask {
                rest if rest == value => out.leaf(Leaf::Unknown(rest, table.prefix)),
                rest => out.hex(rest),
            }
        });
    }
}

/// A member that the call fills.
pub const fn answer(name: &'static str, size: usize, kind: Arg) -> Field {
    field(name, size, kind).in_strace_at(When::Exit)
}

fn write_log(cx: &Context, when: When, log: u64, out: &mut dyn Sink) {
    match cx.string(when, log) {
        Some((text, cut)) => {
            let shown = &text[..text.len().min(cx.text_size)];
            out.string(shown, cut || shown.len() < text.len());
        }
        None => out.address(log),
    }
}

fn capture_log(asm: &mut Asm, log: Reg) {
    asm.string(log, asm.options.strsize);
}

/// What the verifier wrote, which matters most when the call failed. strace shows what the buffer
/// held before.
pub const LOG: Arg = &Custom {
    capture: |asm, log| {
        asm.before_overwrite(|asm| capture_log(asm, log));
        asm.at_exit(|asm| capture_log(asm, log));
    },
    decode: |cx, log, out| match out.shows(Part::Strace) {
        true => write_log(cx, When::Entry, log, out),
        false => write_log(cx, When::Exit, log, out),
    },
};

/// The same, but strace shows its address.
pub const BTF_LOG: Arg = &Custom {
    capture: |asm, log| asm.at_exit(|asm| capture_log(asm, log)),
    decode: |cx, log, out| match out.shows(Part::Strace) {
        true => out.address(log),
        false => write_log(cx, When::Exit, log, out),
    },
};

pub const PROBE_NAME: Arg = &Custom {
    capture: |asm, name| asm.on_success(|asm| capture_log(asm, name)),
    decode: |cx, name, out| write_log(cx, When::Exit, name, out),
};

pub const DIRECTORY: Arg = &Custom {
    capture: |asm, fd| OPTIONAL_FD.capture(asm, fd),
    decode: |cx, fd, out| match fd as i32 {
        AT_FDCWD => DIRFD.decode(cx, fd, out),
        _ => OPTIONAL_FD.decode(cx, fd, out),
    },
};

pub const TEXT: Elements = Elements {
    when: When::Entry,
    capture: |asm, address, length| asm.buffer(address, length),
    write: |cx, when, address, length, out| {
        write_buffer(cx, when, address, length, Form::Quoted, out)
    },
};

pub const BINARY: Elements = Elements {
    write: |cx, when, address, length, out| {
        write_buffer(cx, when, address, length, Form::Binary, out)
    },
    ..TEXT
};

scalar!(AttachFlags(u32), Same, |value, out| out
    .flags(&ATTACH_FLAGS, value));

pub const IDS: Elements = elements_of::<Uint>(When::Exit);
pub const ATTACH_WORDS: Elements = elements_of::<AttachFlags>(When::Exit);

/// What a program is attached to: an interface, or else `descriptor`.
pub const fn target(type_offset: usize, descriptor: &'static [Field]) -> Choice {
    #[rustfmt::skip]
    const CASES: &[(&[u64], &[Field])] = &[(
        values!(ATTACH_TYPES: BPF_XDP BPF_TCX_INGRESS BPF_TCX_EGRESS BPF_NETKIT_PRIMARY BPF_NETKIT_PEER),
        &[field("target_ifindex", 4, INTERFACE).formerly("target_fd")],
    )];
    Choice {
        offset: type_offset,
        mask: u32::MAX,
        cases: CASES,
        default: descriptor,
    }
}

/// The program before or after which another is attached. A flag says how it is named.
pub const RELATIVE: Choice = Choice {
    offset: 12,
    mask: value!(ATTACH_FLAGS: BPF_F_ID) as u32,
    cases: &[(&[0], &[field("relative_fd", 4, OPTIONAL_FD)])],
    default: &[field("relative_id", 4, UINT).formerly("relative_fd")],
};
