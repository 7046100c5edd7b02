//! System V IPC and POSIX message queues.

mod status;

use self::status::*;
use super::open::{HUGE_SHIFT, OPEN};
use super::sigevent::Sigevent;
use super::timespec::{Timespec, Timespec64};
use crate::generated::files::OPEN_FLAGS;
use crate::generated::ipc::*;
use crate::prelude::*;

const PERMISSIONS: u64 = 0o777;
const IPC_64: u64 = value!(VERSIONS: IPC_64);

const ID: Arg = &Always(INT);
const KEY: Arg = &Always(&one_of(&KEYS).hint(""));

const GET: Arg = &Scalar(|_, value, out| {
    out.group(Group::Flags, |out| {
        out.all_bits(&GET_FLAGS, u64::from(value as u32) & !PERMISSIONS);
        out.octal(value & PERMISSIONS);
    });
});

const SHM_GET: Arg = &Scalar(|_, value, out| {
    let page_order = value as u32 >> HUGE_SHIFT;
    out.group(Group::Flags, |out| {
        out.all_bits(
            &SHM_GET_FLAGS,
            value & ((1 << HUGE_SHIFT) - 1) & !PERMISSIONS,
        );
        if page_order != 0 {
            out.word(format_args!("{page_order}<<SHM_HUGE_SHIFT"));
        }
        out.octal(value & PERMISSIONS);
    });
});

/// A command of a `*ctl` call: its table, and the prefix of its own commands.
struct Command(&'static Table, &'static str);

impl Kind for Command {
    fn decode(&self, _: &Context, value: u64, out: &mut dyn Sink) {
        out.group(Group::Flags, |out| {
            out.all_bits(&VERSIONS, value & IPC_64);
            out.named_or(self.0, u64::from(value as u32) & !IPC_64, self.1);
        });
    }

    fn presence(&self, _: &Context) -> Presence {
        Presence::Always
    }
}

/// What the command in the argument of this index takes.
struct Controlled(u8, Switch);

const fn operand(command: u8, cases: &'static [(&'static [u64], Arg)]) -> Controlled {
    let by_command = switch(command, cases, ADDRESS);
    Controlled(command, by_command.mask(u32::MAX as u64 & !IPC_64))
}

impl Kind for Controlled {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        self.1.capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        // Without this bit, 32-bit Arm has older structs, which no C library still uses.
        if cx.abi() == Abi::Arm && cx.arg(self.0) & IPC_64 == 0 {
            return out.address(value);
        }
        self.1.decode(cx, value, out);
    }
}

#[rustfmt::skip]
const MSG_OPERANDS: &[(&[u64], Arg)] = &[
    (values!(MSG_COMMANDS: IPC_SET), &input::<Queue>()),
    (values!(MSG_COMMANDS: IPC_STAT MSG_STAT MSG_STAT_ANY), &output::<Queue>()),
    (values!(MSG_COMMANDS: IPC_INFO MSG_INFO), &output::<QueueLimits>()),
];

#[rustfmt::skip]
const SEM_OPERANDS: &[(&[u64], Arg)] = &[
    (values!(SEM_COMMANDS: IPC_SET), &input::<SemaphoreSet>()),
    (values!(SEM_COMMANDS: IPC_STAT SEM_STAT SEM_STAT_ANY), &output::<SemaphoreSet>()),
    (values!(SEM_COMMANDS: IPC_INFO SEM_INFO), &output::<SemaphoreLimits>()),
];

#[rustfmt::skip]
const SHM_OPERANDS: &[(&[u64], Arg)] = &[
    (values!(SHM_COMMANDS: IPC_SET), &input::<Segment>()),
    (values!(SHM_COMMANDS: IPC_STAT SHM_STAT SHM_STAT_ANY), &output::<Segment>()),
    (values!(SHM_COMMANDS: IPC_INFO), &output::<SegmentLimits>()),
    (values!(SHM_COMMANDS: SHM_INFO), &output::<SegmentUsage>()),
];

/// A `msgbuf`, with room for as much text as argument 2 says.
struct Message(When);

impl Kind for Message {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        let word = asm.word();
        let most = asm.options.strsize.saturating_add(word);
        let read = |asm: &mut Asm, count| {
            let (scale, extra) = (1, word.into());
            asm.sized(
                address,
                Size {
                    count,
                    scale,
                    extra,
                },
                most,
            );
        };
        asm.at(self.0, |asm| read(asm, Reg::arg(2)));
        if self.0 == When::Exit {
            // The room beyond the text may not be resident.
            asm.on_success(|asm| read(asm, Reg::RET));
        }
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        let bytes = cx
            .readable(self.0, address, u64::MAX)
            .filter(|_| cx.has(self.0));
        let Some((kind, text)) =
            bytes.and_then(|bytes| bytes.split_at_checked(cx.abi().word() as usize))
        else {
            return out.address(address);
        };
        // strace shows all the room, filled or not.
        let length = match cx.result() {
            Some(received) if self.0 == When::Exit && out.shows(Part::Native) => received,
            _ => cx.arg(2),
        };
        let shown = length.min(text.len().min(cx.text_size) as u64);
        out.record(|out| {
            out.field("mtype").int(cx.long(unsigned(kind)));
            let out = out.field("mtext");
            let is_whole = text.len() as u64
                >= length.min(cx.text_size as u64 + u64::from(out.shows(Part::Strace)));
            match cx.before_fault(self.0, address) {
                Some(_) if !is_whole => out.address(address.wrapping_add(kind.len() as u64)),
                _ => out.string(&text[..shown as usize], shown < length),
            }
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sembuf {
    number: u16,
    operation: i16,
    flags: u16,
}

impl Struct for Sembuf {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("sem_num").uint(self.number);
            out.field("sem_op").int(self.operation);
            out.field("sem_flg").flags(&SEM_FLAGS, self.flags);
        });
    }
}

/// `struct mq_attr`, without its reserved end.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct QueueAttributes {
    flags: u64,
    sizes: [i64; 3],
}

impl Struct for QueueAttributes {
    layouts!(Longs);

    fn decode(&self, cx: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            // `mq_open` ignores the flags, so strace does not name them.
            let is_opening = || {
                crate::syscall(cx.abi(), cx.call.nr).is_some_and(|call| call.name() == "mq_open")
            };
            if out.shows(Part::Strace) && is_opening() {
                out.field("mq_flags").hex(self.flags);
            } else {
                out.field("mq_flags").flags(&QUEUE_FLAGS, self.flags);
            }
            for (name, size) in ["mq_maxmsg", "mq_msgsize", "mq_curmsgs"]
                .into_iter()
                .zip(self.sizes)
            {
                out.field(name).int(size);
            }
        });
    }
}

const OPERATIONS: Arg = &array_in::<Sembuf>(Len::Int(2));
const MSG: Arg = &flags(&MSG_FLAGS);
const O_CREAT: u64 = value!(OPEN_FLAGS: O_CREAT);
const ATTRIBUTES: Arg = &Padded(&input::<QueueAttributes>(), 64);
const SENT: Arg = &buffer_in(Len::Arg(2));
const RECEIVED: Arg = &buffer_out(Len::Ret);
const TIMEOUT: Arg = &input::<Timespec>();
const TIMEOUT64: Arg = &input::<Timespec64>();

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("msgget", IPC, &[KEY, GET]),
    row("msgsnd", IPC, &[ID, &Message(When::Entry), ULONG, MSG]),
    row("msgrcv", IPC, &[ID, &Message(When::Exit), ULONG, LONG, MSG]),
    row("msgctl", IPC, &[ID, &Command(&MSG_COMMANDS, "MSG_"), &operand(1, MSG_OPERANDS)]),
    row("semget", IPC, &[KEY, INT, GET]),
    row("semop", IPC, &[ID, OPERATIONS, UINT]),
    row("semtimedop", IPC, &[ID, OPERATIONS, UINT, TIMEOUT]),
    row("semtimedop_time64", IPC, &[ID, OPERATIONS, UINT, TIMEOUT64]),
    row("semctl", IPC, &[ID, INT, &Command(&SEM_COMMANDS, "SEM_"), &operand(2, SEM_OPERANDS)]),
    row("shmget", IPC, &[KEY, ULONG, SHM_GET]),
    row("shmat", IPC | MEMORY, &[ID, ADDRESS, &flags(&SHM_ATTACH_FLAGS)]).returns(HEX_LONG),
    row("shmdt", IPC | MEMORY, &[ADDRESS]),
    row("shmctl", IPC, &[ID, &Command(&SHM_COMMANDS, "SHM_"), &operand(1, SHM_OPERANDS)]),
    row("ipc", IPC, &[&one_of_or_int(&CALLS), HEX, HEX, HEX, HEX, HEX])
        .partial("names the call that it stands for, whose arguments are numbers"),
    row("mq_open", DESC, &[WHOLE_STRING, OPEN, &IfAny(1, O_CREAT, MODE), &IfAny(1, O_CREAT, ATTRIBUTES)]).opens(Closes),
    row("mq_unlink", NO_CLASS, &[WHOLE_STRING]),
    row("mq_timedsend", DESC, &[FD, SENT, ULONG, UINT, TIMEOUT]),
    row("mq_timedsend_time64", DESC, &[FD, SENT, ULONG, UINT, TIMEOUT64]),
    row("mq_timedreceive", DESC, &[FD, RECEIVED, ULONG, &output::<Uint>(), TIMEOUT]).reads(),
    row("mq_timedreceive_time64", DESC, &[FD, RECEIVED, ULONG, &output::<Uint>(), TIMEOUT64]).reads(),
    row("mq_notify", DESC, &[FD, &input::<Sigevent>()]),
    row("mq_getsetattr", DESC, &[FD, ATTRIBUTES, &output::<QueueAttributes>()]),
];
