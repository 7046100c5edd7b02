//! User and group ids.

use crate::prelude::*;

scalar!(Id(u32), Same, |id, out| out.id(id));
scalar!(OldId(u16), Same, |id, out| match id {
    u16::MAX => out.id(u32::MAX),
    _ => out.id(id.into()),
});

/// Zero is root, so it is always shown.
const NEW: Arg = &Always(ID);
const OLD: Arg = &Always(OLD_ID);
const STORED: Arg = &output::<Id>();
const OLD_STORED: Arg = &output::<OldId>();

/// `NGROUPS_MAX`.
const MAX_GROUPS: u64 = 65536;

/// With no room, the call only counts the groups, and writes none.
const COUNTED: Arg = &Scalar(|cx, address, out| match cx.result() {
    Some(0) if address != 0 => out.list(|_| {}),
    _ => out.address(address),
});

const fn groups<T: Struct>() -> Switch {
    switch(0, &[(&[0], COUNTED)], const { &array_out::<T>(Len::Ret) })
}

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("getuid geteuid getgid getegid getuid32 geteuid32 getgid32 getegid32", NO_CLASS, &[]),
    row("setuid setgid setfsuid setfsgid setuid32 setgid32 setfsuid32 setfsgid32", NO_CLASS, &[NEW]),
    row("setreuid setregid setreuid32 setregid32", NO_CLASS, &[NEW, NEW]),
    row("setresuid setresgid setresuid32 setresgid32", NO_CLASS, &[NEW, NEW, NEW]),
    row("getresuid getresgid getresuid32 getresgid32", NO_CLASS, &[STORED, STORED, STORED]),
    row("getgroups getgroups32", NO_CLASS, &[INT, &groups::<Id>()]),
    row("setgroups setgroups32", NO_CLASS, &[INT, &UpTo(Len::Int(0), MAX_GROUPS, &array_in::<Id>(Len::Int(0)))]),

    row("setuid setgid setfsuid setfsgid", NO_CLASS, &[OLD]).only_on_32_bits(),
    row("setreuid setregid", NO_CLASS, &[OLD, OLD]).only_on_32_bits(),
    row("setresuid setresgid", NO_CLASS, &[OLD, OLD, OLD]).only_on_32_bits(),
    row("getresuid getresgid", NO_CLASS, &[OLD_STORED, OLD_STORED, OLD_STORED]).only_on_32_bits(),
    row("getgroups", NO_CLASS, &[INT, &groups::<OldId>()]).only_on_32_bits(),
    row("setgroups", NO_CLASS, &[INT, &UpTo(Len::Int(0), MAX_GROUPS, &array_in::<OldId>(Len::Int(0)))]).only_on_32_bits(),
];
