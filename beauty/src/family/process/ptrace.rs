//! `ptrace`.

use crate::family::signal::{Siginfo, write_long_signal};
use crate::family::sigset::{Sigset, SigsetIn};
use crate::generated::process::{PTRACE_OPTIONS, PTRACE_REQUESTS, REGISTER_SETS};
use crate::prelude::*;

scalar!(Word(u64), UnsignedLongs, |word, out| out.hex(word));

const RESUMED_WITH: Arg = &Scalar(|_, signal, out| {
    // strace drops the upper half, though the kernel does not.
    write_long_signal(
        if out.shows(Part::Strace) {
            signal & 0xffff_ffff
        } else {
            signal
        },
        out,
    );
});
/// After a failure it shows as it was given.
const FILLED_REGISTERS: Arg = &Custom {
    capture: |asm, address| in_out::<Iovec>().capture(asm, address),
    decode: |cx, address, out| {
        let when = if cx.has(When::Exit) {
            When::Exit
        } else {
            When::Entry
        };
        write_struct::<Iovec>(cx, when, address, out);
    },
};
const REGISTERS: &str = "user_regs_struct";

#[rustfmt::skip]
static REQUESTS: Commands<AbiValues> = Commands {
    on: 0,
    first: 1,
    mask: u32::MAX,
    cases: &[
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_TRACEME), &[]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_ATTACH PTRACE_KILL PTRACE_INTERRUPT PTRACE_LISTEN), &[PID]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_PEEKTEXT PTRACE_PEEKDATA PTRACE_PEEKUSER), &[PID, ADDRESS, &output::<Word>()]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_POKETEXT PTRACE_POKEDATA PTRACE_POKEUSER), &[PID, ADDRESS, &Always(HEX_LONG)]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_CONT PTRACE_SYSCALL PTRACE_SINGLESTEP PTRACE_SINGLEBLOCK PTRACE_DETACH
            PTRACE_SYSEMU PTRACE_SYSEMU_SINGLESTEP), &[PID, ADDRESS, RESUMED_WITH]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_SEIZE PTRACE_SETOPTIONS PTRACE_OLDSETOPTIONS), &[PID, ADDRESS, &flags(&PTRACE_OPTIONS).long()]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_GETREGS), &[PID, UNUSED, &Btf(When::Exit, REGISTERS)]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_SETREGS), &[PID, UNUSED, &Btf(When::Entry, REGISTERS)]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_GETFPREGS PTRACE_SETFPREGS), &[PID, UNUSED, ADDRESS]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_GETREGSET), &[PID, &one_of(&REGISTER_SETS), FILLED_REGISTERS]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_SETREGSET), &[PID, &one_of(&REGISTER_SETS), &input::<Iovec>()]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_GETEVENTMSG), &[PID, ADDRESS, &output::<Ulong>()]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_GETSIGINFO), &[PID, ADDRESS, &output::<Siginfo>()]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_SETSIGINFO), &[PID, ADDRESS, &input::<Siginfo>()]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_GETSIGMASK), &[PID, ULONG, &output::<Sigset>()]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_SETSIGMASK), &[PID, ULONG, &SigsetIn(2)]),
        (values_by_abi!(PTRACE_REQUESTS: PTRACE_GET_SYSCALL_INFO PTRACE_SET_SYSCALL_INFO PTRACE_SECCOMP_GET_FILTER
            PTRACE_SECCOMP_GET_METADATA), &[PID, ULONG, ADDRESS]),
    ],
    default: &[PID, ADDRESS, ADDRESS],
};

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("ptrace", NO_CLASS, &[&Always(&one_of_by_abi(&PTRACE_REQUESTS).long()), &Following(&REQUESTS, 1), &Following(&REQUESTS, 2), &Following(&REQUESTS, 3)])
        .partial("register sets, offsets into the user area and syscall information are not decoded"),
];
