//! The payload of a message: a struct that starts with a family, and then attributes.

use super::data::{Data, FAMILY, Members, Scope, size_of_members, write_members};
use super::span::Span;
use crate::prelude::*;

pub struct Body {
    pub members: Members,
    /// What follows the struct and its padding.
    pub rest: Data,
}

impl Body {
    /// Inside the message's list.
    pub fn write(&self, cx: &Context, payload: Span, out: &mut dyn Sink) {
        let [start, hardware]: [u16; 2] = padded(payload.bytes);
        let scope = &Scope {
            hardware,
            ..Scope::new(cx, start as u8)
        };
        let size = size_of_members(self.members);
        if payload.bytes.len() < size {
            return out.record(|out| {
                write_members(&self.members[..1], scope, payload, out);
                out.more();
            });
        }
        out.record(|out| write_members(self.members, scope, payload, out));
        let rest = payload.skip(size.next_multiple_of(4));
        if rest.length > 0 {
            self.rest.write(scope, rest, out);
        }
    }
}

/// A payload of which only the family is known.
pub fn write_unknown_body(cx: &Context, payload: Span, out: &mut dyn Sink) {
    if out.shows(Part::Detail) {
        return payload.write_bytes(cx, out);
    }
    out.record(|out| {
        FAMILY.write(&Scope::new(cx, 0), payload, out.field("family"));
        if payload.length > 1 {
            payload.skip(1).write_bytes(cx, out.field("data"));
        }
    });
}
