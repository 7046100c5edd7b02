//! Disk quotas.

use crate::generated::system::{
    QUOTA_COMMANDS, QUOTA_FLAGS, QUOTA_FORMATS, QUOTA_INFO_MEMBERS, QUOTA_TYPES, XFS_QUOTA_STATES,
    XFS_QUOTA_TYPES,
};
use crate::prelude::*;

const COMMAND: Arg = &Scalar(|_, command, out| {
    out.group(Group::Macro("QCMD"), |out| {
        out.named(&QUOTA_COMMANDS, command as u32 >> 8);
        out.named_or(&QUOTA_TYPES, command & 0xff, "???QUOTA");
    });
});

scalar!(Format(u32), Same, |format, out| out
    .named(&QUOTA_FORMATS, format));
scalar!(States(u32), Same, |states, out| out
    .flags(&XFS_QUOTA_STATES, states));
scalar!(Types(u32), Same, |types, out| out.flags_or(
    &XFS_QUOTA_TYPES,
    types.into(),
    "FS_???_QUOTA"
));

const INFO: &[Field] = &[
    field("dqi_bgrace", 8, ULONG),
    field("dqi_igrace", 8, ULONG),
    field("dqi_flags", 4, const { &flags(&QUOTA_FLAGS) }),
    field("dqi_valid", 4, const { &flags(&QUOTA_INFO_MEMBERS) }),
];

const NEXT_LIMITS: &[Field] = &[
    field("dqb_bhardlimit", 8, ULONG),
    field("dqb_bsoftlimit", 8, ULONG),
    field("dqb_curspace", 8, ULONG),
    field("dqb_ihardlimit", 8, ULONG),
    field("dqb_isoftlimit", 8, ULONG),
    field("dqb_curinodes", 8, ULONG),
    gap(20),
    field("dqb_id", 4, UINT),
];
const LIMITS: &[Field] = NEXT_LIMITS.split_at(6).0;

const XFS_LIMITS: &[Field] = &[
    field(
        "d_version",
        1,
        const { &Scalar(|_, version, out| out.int(version as i8)) },
    ),
    field(
        "d_flags",
        1,
        const { &flags(&XFS_QUOTA_TYPES).hint("FS_???_QUOTA") },
    ),
    field("d_fieldmask", 2, HEX),
    field("d_id", 4, UINT),
    field("d_blk_hardlimit", 8, ULONG),
    field("d_blk_softlimit", 8, ULONG),
    field("d_ino_hardlimit", 8, ULONG),
    field("d_ino_softlimit", 8, ULONG),
    field("d_bcount", 8, ULONG),
    field("d_icount", 8, ULONG),
];
const XFS_STATUS: &[Field] = &[field("qs_version", 1, INT)];

/// The values of commands in the upper bits of the argument.
macro_rules! commands {
    ($($name:ident)+) => {
        &[$(value!(QUOTA_COMMANDS: $name) << 8),+]
    };
}

const OWNER: Arg = &Always(ID);

#[rustfmt::skip]
const CASES: &[(&[u64], &[Arg])] = &[
    (commands!(Q_SYNC Q_QUOTAOFF Q_XQUOTASYNC), &[]),
    (commands!(Q_QUOTAON), &[&one_of(&QUOTA_FORMATS), PATH]),
    (commands!(Q_GETFMT), &[UNUSED, &output::<Format>()]),
    (commands!(Q_GETINFO), &[UNUSED, &fields_out(INFO)]),
    (commands!(Q_SETINFO), &[UNUSED, &fields_in(INFO)]),
    (commands!(Q_GETQUOTA), &[OWNER, &fields_out(LIMITS).abridged()]),
    (commands!(Q_GETNEXTQUOTA), &[OWNER, &fields_out(NEXT_LIMITS).abridged()]),
    (commands!(Q_SETQUOTA), &[OWNER, &fields_in(LIMITS).abridged()]),
    (commands!(Q_XQUOTAON Q_XQUOTAOFF), &[UNUSED, &input::<States>()]),
    (commands!(Q_XQUOTARM), &[UNUSED, &input::<Types>()]),
    (commands!(Q_XGETQUOTA Q_XGETNEXTQUOTA), &[OWNER, &fields_out(XFS_LIMITS).abridged()]),
    (commands!(Q_XSETQLIM), &[OWNER, &fields_in(XFS_LIMITS).abridged()]),
    (commands!(Q_XGETQSTAT Q_XGETQSTATV), &[UNUSED, &fields_out(XFS_STATUS).abridged()]),
];

/// The command is first in one call and second in the other; what it governs is third in both.
const fn governed_by(on: u8) -> Commands {
    Commands {
        on,
        first: 2,
        mask: !0xff,
        cases: CASES,
        default: &[OWNER, ADDRESS],
    }
}

static BY_PATH: Commands = governed_by(0);
static BY_FD: Commands = governed_by(1);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("quotactl", FILE, &[COMMAND, PATH, &Following(&BY_PATH, 2), &Following(&BY_PATH, 3)]),
    row("quotactl_fd", DESC, &[FD, COMMAND, &Following(&BY_FD, 2), &Following(&BY_FD, 3)]),
];
