//! Keyrings.

use crate::family::signal::write_errno;
use crate::generated::security::{
    DEFAULT_KEYRINGS, KEY_COMMANDS, KEY_MOVE_FLAGS, KEY_PERMISSIONS, SPECIAL_KEYS,
};
use crate::prelude::*;

const KEY: Arg = &one_of_or_int(&SPECIAL_KEYS);
const PAYLOAD: Arg = &buffer_in(Len::Arg(3));
const READ: Arg = &buffer_out(Len::RetUpTo(3));
const ERROR: Arg = &Scalar(|_, error, out| write_errno(error as u32, out));

/// Text whose length counts its NUL.
const DESCRIPTION: Arg = &Custom {
    capture: |asm, address| READ.capture(asm, address),
    decode: |cx, address, out| match cx.result() {
        Some(length @ 1..) if length <= cx.arg(3) => {
            write_buffer(cx, When::Exit, address, length - 1, Form::Quoted, out);
        }
        _ => READ.decode(cx, address, out),
    },
};

#[rustfmt::skip]
static COMMANDS: Commands = Commands {
    on: 0,
    first: 1,
    mask: u32::MAX,
    cases: &[
        (values!(KEY_COMMANDS: KEYCTL_SESSION_TO_PARENT), &[]),
        (values!(KEY_COMMANDS: KEYCTL_REVOKE KEYCTL_CLEAR KEYCTL_INVALIDATE KEYCTL_ASSUME_AUTHORITY), &[KEY]),
        (values!(KEY_COMMANDS: KEYCTL_LINK KEYCTL_UNLINK), &[KEY, KEY]),
        (values!(KEY_COMMANDS: KEYCTL_MOVE), &[KEY, KEY, KEY, &flags(&KEY_MOVE_FLAGS)]),
        (values!(KEY_COMMANDS: KEYCTL_GET_KEYRING_ID), &[KEY, INT]),
        (values!(KEY_COMMANDS: KEYCTL_JOIN_SESSION_KEYRING), &[STRING]),
        (values!(KEY_COMMANDS: KEYCTL_UPDATE), &[KEY, PAYLOAD, ULONG]),
        (values!(KEY_COMMANDS: KEYCTL_CHOWN), &[KEY, &Always(ID), &Always(ID)]),
        (values!(KEY_COMMANDS: KEYCTL_SETPERM), &[KEY, &flags(&KEY_PERMISSIONS)]),
        (values!(KEY_COMMANDS: KEYCTL_DESCRIBE KEYCTL_GET_SECURITY), &[KEY, DESCRIPTION, ULONG]),
        (values!(KEY_COMMANDS: KEYCTL_READ), &[KEY, READ, ULONG]),
        (values!(KEY_COMMANDS: KEYCTL_SEARCH), &[KEY, STRING, STRING, KEY]),
        (values!(KEY_COMMANDS: KEYCTL_RESTRICT_KEYRING), &[KEY, STRING, STRING]),
        (values!(KEY_COMMANDS: KEYCTL_INSTANTIATE), &[KEY, PAYLOAD, ULONG, KEY]),
        (values!(KEY_COMMANDS: KEYCTL_INSTANTIATE_IOV), &[KEY, &iovecs_in(Len::Arg(3)), ULONG, KEY]),
        (values!(KEY_COMMANDS: KEYCTL_NEGATE), &[KEY, UINT, KEY]),
        (values!(KEY_COMMANDS: KEYCTL_REJECT), &[KEY, UINT, ERROR, KEY]),
        (values!(KEY_COMMANDS: KEYCTL_SET_TIMEOUT), &[KEY, UINT]),
        (values!(KEY_COMMANDS: KEYCTL_SET_REQKEY_KEYRING), &[&Always(&one_of_or_int(&DEFAULT_KEYRINGS))]),
        (values!(KEY_COMMANDS: KEYCTL_GET_PERSISTENT), &[&Always(ID), KEY]),
        (values!(KEY_COMMANDS: KEYCTL_CAPABILITIES), &[&buffer_out(Len::RetUpTo(2)).binary(), ULONG]),
        (values!(KEY_COMMANDS: KEYCTL_DH_COMPUTE), &[ADDRESS, READ, ULONG, ADDRESS]),
        (values!(KEY_COMMANDS: KEYCTL_PKEY_QUERY), &[KEY, HEX_LONG, STRING, ADDRESS]),
        (values!(KEY_COMMANDS: KEYCTL_PKEY_ENCRYPT KEYCTL_PKEY_DECRYPT KEYCTL_PKEY_SIGN KEYCTL_PKEY_VERIFY), &[ADDRESS, STRING, ADDRESS, ADDRESS]),
    ],
    default: &[HEX_LONG, HEX_LONG, HEX_LONG, HEX_LONG],
};

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("add_key", NO_CLASS, &[STRING, STRING, PAYLOAD, ULONG, KEY]),
    row("request_key", NO_CLASS, &[STRING, STRING, STRING, KEY]),
    row("keyctl", NO_CLASS, &[&Always(&one_of(&KEY_COMMANDS)), &Following(&COMMANDS, 1), &Following(&COMMANDS, 2), &Following(&COMMANDS, 3), &Following(&COMMANDS, 4)])
        .partial("the structs of the DH_COMPUTE and PKEY commands are addresses, and CAPABILITIES gives bytes"),
];
