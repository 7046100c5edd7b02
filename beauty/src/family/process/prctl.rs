//! `prctl`.

mod arm64;

use crate::family::security::{CAPABILITY, FILTER};
use crate::family::signal::{write_long_signal, write_signal_number};
use crate::generated::process::*;
use crate::generated::security::SECCOMP_MODES;
use crate::prelude::*;

/// `TASK_COMM_LEN`, less the NUL.
const NAME_LENGTH: u32 = 15;
/// `ANON_VMA_NAME_MAX_LEN`.
const AREA_NAME_LENGTH: u32 = 80;

/// The kernel reads no more than a name's length, so strace cannot tell that a full name ends.
const NEW_NAME: Arg = &Custom {
    capture: |asm, address| Str(Some(NAME_LENGTH)).capture(asm, address),
    decode: |cx, address, out| match cx.string(When::Entry, address) {
        Some((name, _)) if name.len() == NAME_LENGTH as usize && out.shows(Part::Strace) => {
            out.string(name, true);
        }
        _ => Str(Some(NAME_LENGTH)).decode(cx, address, out),
    },
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Name([u8; NAME_LENGTH as usize + 1]);

impl Struct for Name {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.chars(&self.0);
    }
}

scalar!(Signal(i32), Same, |signal, out| write_signal_number(
    signal, out
));
scalar!(Unalign(u32), Same, |mode, out| out
    .flags(&UNALIGN_FLAGS, mode));
scalar!(Tsc(u32), Same, |mode, out| out.named(&TSC_MODES, mode));
scalar!(Cookie(u64), Same, |cookie, out| out.hex(cookie));

/// A setting, of which zero is a value like any other.
const SETTING: Arg = &Always(ULONG);
const RAW: Arg = HEX_LONG;

const PTRACER: Arg = &Scalar(|_, pid, out| match pid as i32 {
    -1 => out.symbol("PR_SET_PTRACER_ANY"),
    pid => out.int(pid),
});

const PID_TYPE: Arg = &Always(&Scalar(|_, scope, out| {
    let scope = u64::from(scope as u32);
    out.numbered(&PID_TYPES, scope, Leaf::Hex(scope));
}));

const fn choice(table: &'static Table) -> Names {
    one_of(table).long()
}

const FILTERING: &[u64] = values!(SECCOMP_MODES: SECCOMP_MODE_FILTER);
const STRICT: &[u64] = values!(SECCOMP_MODES: SECCOMP_MODE_STRICT);
const AFTER_FILTER: Arg = &switch(1, &[(FILTERING, UNUSED), (STRICT, UNUSED)], RAW);
const NAMING: &[u64] = values!(VMA_COMMANDS: PR_SET_VMA_ANON_NAME);
const FEATURES: &[u64] =
    values!(SPECULATION_FEATURES: PR_SPEC_STORE_BYPASS PR_SPEC_INDIRECT_BRANCH PR_SPEC_L1D_FLUSH);
const FEATURE: Arg = &Always(&choice(&SPECULATION_FEATURES));

#[rustfmt::skip]
static OPTIONS: Commands = Commands {
    on: 0,
    first: 1,
    mask: u32::MAX,
    cases: &[
        (values!(PRCTL_OPTIONS: PR_GET_DUMPABLE PR_GET_KEEPCAPS PR_GET_TIMING PR_GET_SECCOMP PR_GET_SECUREBITS
            PR_GET_TIMERSLACK PR_TASK_PERF_EVENTS_DISABLE PR_TASK_PERF_EVENTS_ENABLE PR_GET_FP_MODE
            PR_SVE_GET_VL PR_SME_GET_VL PR_RISCV_V_GET_CONTROL), &[]),
        (values!(PRCTL_OPTIONS: PR_SET_KEEPCAPS PR_SET_FPEMU PR_SET_FPEXC PR_SET_TIMING PR_SET_ENDIAN
            PR_SET_CHILD_SUBREAPER), &[SETTING]),
        (values!(PRCTL_OPTIONS: PR_SET_NO_NEW_PRIVS PR_SET_THP_DISABLE PR_SET_IO_FLUSHER), &[SETTING, RAW, RAW, RAW]),
        (values!(PRCTL_OPTIONS: PR_GET_FPEMU PR_GET_FPEXC PR_GET_ENDIAN PR_GET_CHILD_SUBREAPER), &[&output::<Uint>()]),
        (values!(PRCTL_OPTIONS: PR_SET_NAME), &[NEW_NAME]),
        (values!(PRCTL_OPTIONS: PR_GET_NAME), &[&output::<Name>()]),
        (values!(PRCTL_OPTIONS: PR_SET_PDEATHSIG), &[&Scalar(|_, signal, out| write_long_signal(signal, out))]),
        (values!(PRCTL_OPTIONS: PR_GET_PDEATHSIG), &[&output::<Signal>()]),
        (values!(PRCTL_OPTIONS: PR_SET_DUMPABLE), &[&Always(&choice(&DUMPABLE))]),
        (values!(PRCTL_OPTIONS: PR_SET_UNALIGN), &[&flags(&UNALIGN_FLAGS)]),
        (values!(PRCTL_OPTIONS: PR_GET_UNALIGN), &[&output::<Unalign>()]),
        (values!(PRCTL_OPTIONS: PR_SET_TSC), &[&one_of(&TSC_MODES)]),
        (values!(PRCTL_OPTIONS: PR_GET_TSC), &[&output::<Tsc>()]),
        (values!(PRCTL_OPTIONS: PR_GET_TID_ADDRESS), &[&output::<Address>()]),
        (values!(PRCTL_OPTIONS: PR_SET_TIMERSLACK), &[LONG]),
        (values!(PRCTL_OPTIONS: PR_SET_PTRACER), &[PTRACER]),
        (values!(PRCTL_OPTIONS: PR_CAPBSET_READ PR_CAPBSET_DROP), &[CAPABILITY]),
        (values!(PRCTL_OPTIONS: PR_SET_SECUREBITS), &[&flags(&SECURE_BITS).long()]),
        (values!(PRCTL_OPTIONS: PR_CAP_AMBIENT), &[
            &choice(&AMBIENT_COMMANDS),
            &switch(1, &[(values!(AMBIENT_COMMANDS: PR_CAP_AMBIENT_IS_SET PR_CAP_AMBIENT_RAISE PR_CAP_AMBIENT_LOWER), CAPABILITY)], RAW),
            RAW, RAW,
        ]),
        (values!(PRCTL_OPTIONS: PR_SET_SECCOMP), &[
            &choice(&SECCOMP_MODES),
            &switch(1, &[(FILTERING, FILTER), (STRICT, UNUSED)], RAW),
            AFTER_FILTER, AFTER_FILTER,
        ]),
        (values!(PRCTL_OPTIONS: PR_MCE_KILL), &[
            &Always(&choice(&MCE_KILL_COMMANDS)),
            &switch(1, &[(values!(MCE_KILL_COMMANDS: PR_MCE_KILL_SET), &Always(&choice(&MCE_KILL_POLICIES)))], RAW),
            RAW, RAW,
        ]),
        (values!(PRCTL_OPTIONS: PR_SET_MM), &[&one_of(&MM_FIELDS), RAW, RAW, RAW]),
        (values!(PRCTL_OPTIONS: PR_SET_MDWE), &[&flags(&MDWE_FLAGS), RAW, RAW, RAW]),
        (values!(PRCTL_OPTIONS: PR_SET_VMA), &[
            &Always(&choice(&VMA_COMMANDS)),
            &switch(1, &[(NAMING, ADDRESS)], RAW),
            &switch(1, &[(NAMING, ULONG)], RAW),
            &switch(1, &[(NAMING, &Str(Some(AREA_NAME_LENGTH)))], RAW),
        ]),
        (values!(PRCTL_OPTIONS: PR_GET_SPECULATION_CTRL), &[FEATURE]),
        (values!(PRCTL_OPTIONS: PR_SET_SPECULATION_CTRL), &[FEATURE, &switch(1, &[(FEATURES, &choice(&SPECULATION_STATES))], RAW)]),
        (values!(PRCTL_OPTIONS: PR_SET_SYSCALL_USER_DISPATCH), &[&Always(&choice(&DISPATCH_MODES)), RAW, RAW, ADDRESS]),
        (values!(PRCTL_OPTIONS: PR_SCHED_CORE), &[
            &Always(&one_of(&SCHED_CORE_COMMANDS)), PID, PID_TYPE,
            &switch(1, &[(values!(SCHED_CORE_COMMANDS: PR_SCHED_CORE_GET), &output::<Cookie>())], RAW),
        ]),
        (values!(PRCTL_OPTIONS: PR_SET_TAGGED_ADDR_CTRL), &[arm64::TAGGING, RAW, RAW, RAW]),
        (values!(PRCTL_OPTIONS: PR_PAC_RESET_KEYS), &[arm64::KEYS, RAW, RAW, RAW]),
        (values!(PRCTL_OPTIONS: PR_PAC_SET_ENABLED_KEYS), &[arm64::SWITCHED_KEYS, arm64::SWITCHED_KEYS, RAW, RAW]),
        (values!(PRCTL_OPTIONS: PR_SVE_SET_VL), &[arm64::VECTOR_LENGTH]),
        (values!(PRCTL_OPTIONS: PR_SME_SET_VL), &[arm64::MATRIX_LENGTH]),
    ],
    default: &[RAW, RAW, RAW, RAW],
};

const RESULT: Arg = &Scalar(|cx, result, out| {
    let mut named = |table: &Table| {
        out.uint(result);
        out.name_aside(table, result);
    };
    match PRCTL_OPTIONS.name((cx.arg(0) as u32).into()) {
        Some("PR_GET_DUMPABLE") => named(&DUMPABLE),
        Some("PR_MCE_KILL_GET") => named(&MCE_KILL_POLICIES),
        Some("PR_GET_SECUREBITS") => out.flags_result(&SECURE_BITS, result),
        Some("PR_GET_MDWE") => out.flags_result(&MDWE_FLAGS, result),
        Some("PR_GET_SPECULATION_CTRL") => out.flags_result(&SPECULATION_STATES, result),
        Some("PR_GET_TAGGED_ADDR_CTRL") => arm64::write_tagging_result(result, out),
        Some("PR_PAC_GET_ENABLED_KEYS") => out.flags_result(&SWITCHABLE_KEYS, result),
        Some("PR_SVE_GET_VL" | "PR_SVE_SET_VL") => {
            arm64::write_length_result(&VECTOR_FLAGS, result, out)
        }
        Some("PR_SME_GET_VL" | "PR_SME_SET_VL") => {
            arm64::write_length_result(&MATRIX_FLAGS, result, out)
        }
        _ => out.uint(result),
    }
});

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("prctl", NO_CLASS, &[&one_of(&PRCTL_OPTIONS), &Following(&OPTIONS, 1), &Following(&OPTIONS, 2), &Following(&OPTIONS, 3), &Following(&OPTIONS, 4)])
        .returns(RESULT)
        .partial("options of architectures other than x86 and Arm have their arguments in hex"),
];
