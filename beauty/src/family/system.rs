//! The machine and its kernel.

pub mod aio;
pub mod quota;

use crate::generated::system::*;
use crate::prelude::*;

/// `__NEW_UTS_LEN`.
const NAME_LENGTH: usize = 64;
#[rustfmt::skip]
const NAMES: [&str; 6] = ["sysname", "nodename", "release", "version", "machine", "domainname"];

/// `struct new_utsname`, or the first `N` of its members.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Utsname<const N: usize, const SIZE: usize = { NAME_LENGTH + 1 }>([[u8; SIZE]; N]);

impl<const N: usize, const SIZE: usize> Struct for Utsname<N, SIZE> {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        let write = |out: &mut dyn Sink, range: std::ops::Range<usize>| {
            range.for_each(|index| out.field(NAMES[index]).chars(&self.0[index]));
        };
        out.record(|out| {
            write(out, 0..2);
            out.abridged(|out| write(out, 2..N));
        });
    }
}

/// Each narrow member is given with its padding, so that the 32-bit layout is the same in halves.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sysinfo {
    uptime: u64,
    loads: [u64; 3],
    totalram: u64,
    freeram: u64,
    sharedram: u64,
    bufferram: u64,
    totalswap: u64,
    freeswap: u64,
    procs: u64,
    totalhigh: u64,
    freehigh: u64,
    mem_unit: u64,
}

impl Struct for Sysinfo {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("uptime").uint(self.uptime);
            out.field("loads")
                .list_of(self.loads, 0, |out, load| out.uint(load));
            members!(out.uint, self: totalram freeram sharedram bufferram totalswap freeswap);
            out.field("procs").uint(self.procs as u16);
            members!(out.uint, self: totalhigh freehigh);
            out.field("mem_unit").uint(self.mem_unit as u32);
        });
    }
}

const NEW_NAME: Arg = &Custom {
    capture: |asm, address| buffer_in(Len::Int(1)).capture(asm, address),
    decode: |cx, address, out| match cx.arg(1) as u32 as usize {
        ..=NAME_LENGTH => buffer_in(Len::Int(1)).decode(cx, address, out),
        _ => out.address(address),
    },
};

const LOG_ACTION: Arg = &Always(&Scalar(|_, action, out| {
    let number = Leaf::Int((action as i32).into());
    out.numbered(&SYSLOG_ACTIONS, (action as u32).into(), number);
}));

const LOG_LEVEL: Arg = &Scalar(|_, level, out| {
    let number = Leaf::Int((level as i32).into());
    out.numbered(&LOG_LEVELS, (level as u32).into(), number);
});

#[rustfmt::skip]
static LOG_ACTIONS: Commands = Commands {
    on: 0,
    first: 1,
    mask: u32::MAX,
    cases: &[
        (values!(SYSLOG_ACTIONS: SYSLOG_ACTION_READ SYSLOG_ACTION_READ_ALL SYSLOG_ACTION_READ_CLEAR), &[&buffer_out(Len::Ret), INT]),
        (values!(SYSLOG_ACTIONS: SYSLOG_ACTION_CONSOLE_LEVEL), &[ADDRESS, LOG_LEVEL]),
        (values!(SYSLOG_ACTIONS: SYSLOG_ACTION_CLOSE SYSLOG_ACTION_OPEN SYSLOG_ACTION_CLEAR SYSLOG_ACTION_CONSOLE_OFF
            SYSLOG_ACTION_CONSOLE_ON SYSLOG_ACTION_SIZE_UNREAD SYSLOG_ACTION_SIZE_BUFFER), &[]),
    ],
    default: &[ADDRESS, INT],
};

const BARRIERS: Arg = &Scalar(|cx, result, out| match (cx.arg(0) as u32, result) {
    (0, 1..) => out.flags_result(&MEMBARRIER_COMMANDS, result),
    _ => out.uint(result),
});

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KexecSegment {
    buf: u64,
    bufsz: u64,
    mem: u64,
    memsz: u64,
}

impl Struct for KexecSegment {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("buf").address(self.buf);
            out.field("bufsz").uint(self.bufsz);
            out.field("mem").address(self.mem);
            out.field("memsz").uint(self.memsz);
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SysctlArgs {
    name: u64,
    /// An `int` and its padding.
    nlen: u64,
    oldval: u64,
    oldlenp: u64,
    newval: u64,
    newlen: u64,
    unused: [u64; 4],
}

impl Struct for SysctlArgs {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("name").address(self.name);
            out.field("nlen").int(self.nlen as i32);
            members!(out.address, self: oldval oldlenp newval);
            out.field("newlen").uint(self.newlen);
        });
    }
}

const RESTART_COMMAND: Arg = &switch(
    2,
    &[(values!(REBOOT_COMMANDS: LINUX_REBOOT_CMD_RESTART2), STRING)],
    UNUSED,
);

/// A number that the kernel keeps, with no call behind it.
const fn vacant(names: &'static str, classes: u8, arguments: usize) -> Row {
    const RAW: &[Arg] = &[HEX_LONG; 6];
    row(names, classes, RAW.split_at(arguments).0)
}

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("uname", NO_CLASS, &[&output::<Utsname<6>>()]),
    row("sysinfo", NO_CLASS, &[&output::<Sysinfo>()]),
    row("sethostname setdomainname", NO_CLASS, &[NEW_NAME, UINT]),
    row("getrandom", NO_CLASS, &[&buffer_out(Len::Ret).binary(), ULONG, &flags(&RANDOM_FLAGS)]),
    row("membarrier", NO_CLASS, &[&Always(&one_of(&MEMBARRIER_COMMANDS)), &flags(&MEMBARRIER_FLAGS), &IfAny(1, value!(MEMBARRIER_FLAGS: MEMBARRIER_CMD_FLAG_CPU), &Always(INT))])
        .returns(BARRIERS),
    row("syslog", NO_CLASS, &[LOG_ACTION, &Following(&LOG_ACTIONS, 1), &Following(&LOG_ACTIONS, 2)]),
    row("acct", FILE, &[PATH]),
    row("vhangup", NO_CLASS, &[]),
    row("reboot", NO_CLASS, &[&one_of(&REBOOT_MAGIC1).hint("LINUX_REBOOT_MAGIC1"), &one_of(&REBOOT_MAGIC2).hint("LINUX_REBOOT_MAGIC2"), &Always(&one_of(&REBOOT_COMMANDS)), RESTART_COMMAND]),
    row("init_module", NO_CLASS, &[ADDRESS, ULONG, STRING]),
    row("finit_module", DESC, &[FD, STRING, &flags(&MODULE_LOAD_FLAGS)]),
    row("delete_module", NO_CLASS, &[STRING, &flags(&MODULE_REMOVAL_FLAGS)]),
    row("kexec_load", NO_CLASS, &[ADDRESS, ULONG, &array_in::<KexecSegment>(Len::Arg(1)), &mixed(&KEXEC_ARCHITECTURES, 0xffff_0000, &KEXEC_FLAGS).long()]),
    row("kexec_file_load", DESC, &[FD, FD, ULONG, &buffer_in(Len::Arg(2)), &flags(&KEXEC_FILE_FLAGS).long()]),

    row("olduname", NO_CLASS, &[&output::<Utsname<5>>()]).partial("strace gives only the address"),
    row("oldolduname", NO_CLASS, &[&output::<Utsname<5, 9>>()]).partial("strace gives only the address"),

    row("_sysctl", NO_CLASS, &[&input::<SysctlArgs>()]).params(&["args"]),
    row("lookup_dcookie", NO_CLASS, &[ULONG, ADDRESS, ULONG]).params(&["cookie", "buf", "len"]),
    row("lookup_dcookie", NO_CLASS, &[&Split(1), HIGH_HALF, ADDRESS, ULONG]).params(&["cookie", "cookie_high", "buf", "len"]).only_on_32_bits(),
    vacant("ftime idle lock mpx prof", NO_CLASS, 0),
    vacant("break", MEMORY, 0),
    vacant("get_kernel_syms vm86old", NO_CLASS, 1),
    vacant("create_module bdflush ulimit gtty stty", NO_CLASS, 2),
    vacant("nfsservctl tuxcall security", NO_CLASS, 3),
    vacant("epoll_ctl_old epoll_wait_old profil", NO_CLASS, 4),
    vacant("query_module afs_syscall vserver vm86", NO_CLASS, 5),
    vacant("getpmsg putpmsg", NETWORK, 5),
];
