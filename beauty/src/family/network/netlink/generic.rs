//! Generic netlink. Its families get their numbers at run time, so only the controller is known.

use super::attribute::{Attributes, attributes, numbered};
use super::body::Body;
use super::data::{Data::*, *};
use super::span::Span;
use crate::context::until_nul;
use crate::generated::netlink::GENERIC_TYPES;
use crate::generated::netlink_generic::*;
use crate::lookup::{value, values};
use crate::sink::Sink;

pub fn body(family: u16) -> &'static Body {
    if u64::from(family) == value!(GENERIC_TYPES: nlctrl) {
        &CONTROLLER_BODY
    } else {
        &OTHER_BODY
    }
}

static OTHER_BODY: Body = Body {
    members: &[("cmd", X8), ("version", U8), ("reserved", IfSet(2, Hex))],
    rest: Nested(&numbered(Bytes)),
};

#[rustfmt::skip]
static CONTROLLER_BODY: Body = Body {
    members: &[("cmd", Number(1, Named(&COMMANDS))), ("version", U8), ("reserved", IfSet(2, Hex))],
    rest: Nested(&attributes!(CONTROLLER {
        X16 => CTRL_ATTR_FAMILY_ID;
        Custom(note_family) => CTRL_ATTR_FAMILY_NAME;
        U32 => CTRL_ATTR_VERSION CTRL_ATTR_HDRSIZE CTRL_ATTR_MAXATTR CTRL_ATTR_OP;
        Nested(&numbered(Custom(write_operation))) => CTRL_ATTR_OPS;
        Nested(&numbered(Nested(&OF_GROUP))) => CTRL_ATTR_MCAST_GROUPS;
        Nested(&numbered(Nested(&numbered(Nested(&OF_POLICY))))) => CTRL_ATTR_POLICY;
        Nested(&numbered(Nested(&OF_OPERATION_POLICY))) => CTRL_ATTR_OP_POLICY;
    })),
};

/// The operations that follow are those of this family, and only the controller's own have names.
fn note_family(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    let is_other = until_nul(span.bytes) != b"nlctrl";
    scope.of_kinds[0].set(is_other.then_some(&OF_OTHER_OPERATION));
    Text.try_write(scope, span, out)
}

fn write_operation(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    Nested(scope.of_kinds[0].get().unwrap_or(&OF_OPERATION)).try_write(scope, span, out)
}

static OF_OTHER_OPERATION: Attributes = attributes!(OPERATION {
    X32 => CTRL_ATTR_OP_ID;
    Short(4, Flags(&OPERATION_FLAGS)) => CTRL_ATTR_OP_FLAGS;
});

static OF_OPERATION: Attributes = attributes!(OPERATION {
    Short(4, Named(&COMMANDS)) => CTRL_ATTR_OP_ID;
    Short(4, Flags(&OPERATION_FLAGS)) => CTRL_ATTR_OP_FLAGS;
});

static OF_OPERATION_POLICY: Attributes = attributes!(OPERATION_POLICY {
    U32 => CTRL_ATTR_POLICY_DO CTRL_ATTR_POLICY_DUMP;
});

static OF_GROUP: Attributes = attributes!(GROUP {
    Text => CTRL_ATTR_MCAST_GRP_NAME;
    X32 => CTRL_ATTR_MCAST_GRP_ID;
});

static OF_POLICY: Attributes = attributes!(POLICY {
    Short(4, Named(&POLICY_TYPES)) => NL_POLICY_TYPE_ATTR_TYPE;
    Number(8, Signed) => NL_POLICY_TYPE_ATTR_MIN_VALUE_S NL_POLICY_TYPE_ATTR_MAX_VALUE_S;
    U64 => NL_POLICY_TYPE_ATTR_MIN_VALUE_U NL_POLICY_TYPE_ATTR_MAX_VALUE_U;
    U32 => NL_POLICY_TYPE_ATTR_MIN_LENGTH NL_POLICY_TYPE_ATTR_MAX_LENGTH;
    X32 => NL_POLICY_TYPE_ATTR_POLICY_IDX NL_POLICY_TYPE_ATTR_POLICY_MAXTYPE NL_POLICY_TYPE_ATTR_BITFIELD32_MASK;
    X64 => NL_POLICY_TYPE_ATTR_MASK;
});
