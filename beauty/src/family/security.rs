//! Capabilities, seccomp, Landlock and security modules.

mod capabilities;
pub mod keys;
mod modules;

use crate::generated::security::*;
use crate::prelude::*;
use capabilities::{HEADER, Sets};
use modules::{CONTEXTS, ModuleId, NEW_CONTEXT, ROOM};

pub const CAPABILITY: Arg = &Always(&one_of(&CAPABILITIES).long());
pub const FILTER: Arg = &input::<Program>();

/// `struct sock_fprog`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Program {
    /// A `short` and its padding.
    len: u64,
    filter: u64,
}

impl Struct for Program {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("len").uint(self.len as u16);
            out.field("filter").address(self.filter);
        });
    }
}

scalar!(Action(u32), Same, |action, out| out
    .named(&SECCOMP_ACTIONS, action));

const NOTIFICATION_SIZES: &[Field] = &[
    field("seccomp_notif", 2, UINT),
    field("seccomp_notif_resp", 2, UINT),
    field("seccomp_data", 2, UINT),
];

#[rustfmt::skip]
static SECCOMP: Commands = Commands {
    on: 0,
    first: 1,
    mask: u32::MAX,
    cases: &[
        (values!(SECCOMP_OPERATIONS: SECCOMP_SET_MODE_FILTER), &[&flags(&SECCOMP_FLAGS), FILTER]),
        (values!(SECCOMP_OPERATIONS: SECCOMP_GET_ACTION_AVAIL), &[HEX, &input::<Action>()]),
        (values!(SECCOMP_OPERATIONS: SECCOMP_GET_NOTIF_SIZES), &[HEX, &fields_out(NOTIFICATION_SIZES)]),
    ],
    default: &[HEX, ADDRESS],
};

const FILES: Arg = &flags(&FILE_ACCESS).long();
const PORTS: Arg = &flags(&NETWORK_ACCESS).long();
const SCOPED: Arg = &flags(&SCOPES).long();

const RULESET: &[Field] = &[
    field("handled_access_fs", 8, FILES),
    field("handled_access_net", 8, PORTS).added(),
    field("scoped", 8, SCOPED).added(),
    field("quiet_access_fs", 8, FILES).added(),
    field("quiet_access_net", 8, PORTS).added(),
    field("quiet_scoped", 8, SCOPED).added(),
];

#[rustfmt::skip]
const RULE: Arg = &switch(1, &[
    (values!(RULE_TYPES: LANDLOCK_RULE_PATH_BENEATH), &fields_in(&[field("allowed_access", 8, FILES), field("parent_fd", 4, FD)])),
    (values!(RULE_TYPES: LANDLOCK_RULE_NET_PORT), &fields_in(&[field("allowed_access", 8, PORTS), field("port", 8, ULONG)])),
], ADDRESS);

const ATTRIBUTE: Arg = &one_of(&LSM_ATTRIBUTES);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("capget", NO_CLASS, &[HEADER, &Sets(When::Exit)]),
    row("capset", NO_CLASS, &[HEADER, &Sets(When::Entry)]),
    row("seccomp", NO_CLASS, &[&Always(&one_of(&SECCOMP_OPERATIONS)), &Following(&SECCOMP, 1), &Following(&SECCOMP, 2)])
        .changes_fds(fd_rules::seccomp),
    // With a flag, the result is a version and no descriptor.
    row("landlock_create_ruleset", DESC, &[&fields_in(RULESET).sized(Len::Arg(1), 8), ULONG, &flags(&RULESET_FLAGS)])
        .returns(&switch(2, &[(&[0], NEW_FD)], LONG)).changes_fds(fd_rules::result_if_fd),
    row("landlock_add_rule", DESC, &[FD, &one_of(&RULE_TYPES), RULE, &flags(&RULE_FLAGS)]),
    row("landlock_restrict_self", DESC, &[FD, HEX]),
    row("lsm_get_self_attr", NO_CLASS, &[ATTRIBUTE, CONTEXTS, ROOM, &flags(&LSM_FLAGS)]),
    row("lsm_set_self_attr", NO_CLASS, &[ATTRIBUTE, NEW_CONTEXT, UINT, HEX]),
    row("lsm_list_modules", NO_CLASS, &[&array_out::<ModuleId>(Len::Ret), ROOM, HEX]),
];
