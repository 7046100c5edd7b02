//! `bpf`, whose argument is a union that the command chooses.

mod layouts;
mod links;
mod members;

use crate::generated::bpf::COMMANDS;
use crate::prelude::*;
use layouts::VARIANTS;

/// One member of `union bpf_attr`.
struct Variant {
    commands: &'static [u64],
    /// Empty if it is anonymous.
    name: &'static str,
    fields: &'static [Field],
    /// The kernel writes answers into it.
    answers: bool,
}

/// The kernel takes no more than a page.
const MAX_SIZE: u64 = 4096;

fn capture(asm: &mut Asm, attr: Reg) {
    let whole = |asm: &mut Asm| {
        Len::Int(2).with_reg(asm, |asm, size| asm.array(attr, size, 1, MAX_SIZE as u32))
    };
    asm.at_entry(whole);
    let cases = VARIANTS.iter().flat_map(|variant| {
        let commands = variant.commands.iter();
        commands.map(move |&command| (command, Some(variant)))
    });
    asm.masked(Reg::arg(0), 0, u32::MAX.into(), |asm, command| {
        asm.switch(command, cases, None, |asm, variant| {
            if let Some(variant) = variant {
                capture_fields(variant.fields, asm, attr);
                if variant.answers {
                    asm.at_exit(whole);
                }
            }
        });
    });
}

fn decode(cx: &Context, attr: u64, out: &mut dyn Sink) {
    let [command, size] = [0, 2].map(|index| u64::from(cx.arg(index) as u32));
    let mut variants = VARIANTS.iter();
    let variant = variants.find(|variant| variant.commands.contains(&command));
    let bytes = cx.bytes(When::Entry, attr, size);
    let (Some(variant), Some(bytes), 1..=MAX_SIZE) = (variant, bytes, size) else {
        return out.address(attr);
    };
    let after = cx.bytes(When::Exit, attr, size).unwrap_or_default();
    out.record(|out| {
        match variant.name {
            "" => write_fields(variant.fields, bytes, after, cx, out),
            name => out
                .field(name)
                .record(|out| write_fields(variant.fields, bytes, after, cx, out)),
        }
        let mut unknown = bytes.iter().skip(end_of_fields(variant.fields, bytes));
        if unknown.any(|&byte| byte != 0) {
            out.more();
        }
    });
}

#[rustfmt::skip]
const RESULT: Arg = &switch(0, &[
    (values!(COMMANDS: BPF_MAP_CREATE BPF_PROG_LOAD BPF_OBJ_GET BPF_PROG_GET_FD_BY_ID BPF_MAP_GET_FD_BY_ID
        BPF_RAW_TRACEPOINT_OPEN BPF_BTF_LOAD BPF_BTF_GET_FD_BY_ID BPF_LINK_CREATE BPF_LINK_GET_FD_BY_ID
        BPF_ENABLE_STATS BPF_ITER_CREATE BPF_TOKEN_CREATE), NEW_FD),
], LONG);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("bpf", DESC, &[&Always(&one_of(&COMMANDS)), &Custom { capture, decode }])
        .returns(RESULT)
        .partial("instructions and the information on an object are addresses, even under strace's `-v`")
        .changes_fds(fd_rules::result_if_fd),
];
