//! The options of `prctl` for arm64's tags, pointer authentication and vectors.

use crate::generated::process::{
    AUTHENTICATION_KEYS, MATRIX_FLAGS, SWITCHABLE_KEYS, TAG_CHECKS, TAGGING_FLAGS, VECTOR_FLAGS,
};
use crate::prelude::*;

const LENGTH_BITS: u64 = 0xffff;
const TAG_SHIFT: u32 = 3;
const TAG_BITS: u64 = 0xffff << TAG_SHIFT;
const ENABLED: u64 = value!(TAGGING_FLAGS: PR_TAGGED_ADDR_ENABLE);
const CHECK_BITS: u64 = value!(TAG_CHECKS: PR_MTE_TCF_MASK);

pub const KEYS: Arg = &flags(&AUTHENTICATION_KEYS).long();
pub const SWITCHED_KEYS: Arg = &Always(&flags(&SWITCHABLE_KEYS).long());
pub const TAGGING: Arg = &Always(&Scalar(|_, control, out| write_tagging(control, out)));
pub const VECTOR_LENGTH: Arg = &Scalar(|_, value, out| write_length(&VECTOR_FLAGS, value, out));
pub const MATRIX_LENGTH: Arg = &Scalar(|_, value, out| write_length(&MATRIX_FLAGS, value, out));

fn write_length(flags: &Table, value: u64, out: &mut dyn Sink) {
    out.group(Group::Flags, |out| {
        out.all_bits(flags, value & !LENGTH_BITS);
        out.hex(value & LENGTH_BITS);
    });
}

fn write_tagging(control: u64, out: &mut dyn Sink) {
    let tags = (control & TAG_BITS) >> TAG_SHIFT;
    out.group(Group::Flags, |out| {
        if control & ENABLED == 0 && out.shows(Part::Strace) {
            out.symbol("!PR_TAGGED_ADDR_ENABLE");
        }
        out.all_bits(&TAGGING_FLAGS, control & ENABLED);
        out.named(&TAG_CHECKS, control & CHECK_BITS);
        if tags != 0 {
            out.word(format_args!("{tags:#x}<<PR_MTE_TAG_SHIFT"));
        }
        out.all_bits(&TAGGING_FLAGS, control & !(ENABLED | CHECK_BITS | TAG_BITS));
    });
}

pub fn write_tagging_result(control: u64, out: &mut dyn Sink) {
    out.hex(control);
    out.group(Group::Aside, |out| write_tagging(control, out));
}

pub fn write_length_result(flags: &Table, value: u64, out: &mut dyn Sink) {
    out.hex(value);
    if value & !LENGTH_BITS != 0 {
        out.group(Group::Aside, |out| write_length(flags, value, out));
    }
}
