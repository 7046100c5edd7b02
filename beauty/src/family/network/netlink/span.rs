//! Parts of a buffer that may not have been captured whole.

use crate::prelude::*;

/// What was captured of a part, and how long the part is.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub bytes: &'a [u8],
    pub length: usize,
    pub address: u64,
}

impl<'a> Span<'a> {
    pub fn skip(self, count: usize) -> Self {
        Span {
            bytes: self.bytes.get(count..).unwrap_or_default(),
            length: self.length.saturating_sub(count),
            address: self.address.wrapping_add(count as u64),
        }
    }

    pub fn up_to(self, length: usize) -> Self {
        Span {
            bytes: &self.bytes[..self.bytes.len().min(length)],
            length: self.length.min(length),
            ..self
        }
    }

    pub fn whole(self) -> Option<&'a [u8]> {
        (self.bytes.len() == self.length).then_some(self.bytes)
    }

    pub fn write_bytes(self, cx: &Context, out: &mut dyn Sink) {
        let shown = self.up_to(cx.text_size).bytes;
        out.text(Form::Binary, shown, shown.len() < self.length);
    }
}

/// How the items of a sequence say where they end. Each starts with a header, whose first member
/// is the item's length without its padding.
#[derive(Clone, Copy)]
pub struct Framing {
    pub header: usize,
    pub length_size: usize,
}

impl Framing {
    /// The length that the first item claims.
    fn claimed(self, items: Span) -> Option<usize> {
        let header = items.bytes.get(..self.header)?;
        Some(unsigned(&header[..self.length_size]) as usize)
    }

    /// What the first item has after its header.
    pub fn payload(self, items: Span) -> Span {
        let claimed = self.claimed(items).unwrap_or(0);
        items.up_to(claimed).skip(self.header)
    }

    /// The items after the first, if there are any.
    pub fn rest(self, items: Span) -> Option<Span> {
        let claimed = self
            .claimed(items)
            .filter(|&claimed| claimed >= self.header)?;
        Some(items.skip(claimed.next_multiple_of(4))).filter(|rest| rest.length > 0)
    }

    /// Inside a group: calls `write` with the rest of the buffer from each item on.
    pub fn each<'a>(
        self,
        cx: &Context,
        items: Span<'a>,
        out: &mut dyn Sink,
        mut write: impl FnMut(&mut Span<'a>, &mut dyn Sink),
    ) {
        let mut items = items;
        for _ in 0..cx.strsize {
            if out.cut_if_full() {
                return;
            }
            write(&mut items, out);
            let Some(rest) = self.rest(items) else {
                return;
            };
            items = rest;
        }
        out.more();
    }
}
