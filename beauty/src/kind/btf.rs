//! Structs that are printed from the layout that the running kernel gives.

use super::Kind;
use crate::call::When;
use crate::context::{Context, padded};
use crate::layouts::{Member, MemberKind, StructLayout};
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::{Leaf, Sink};

/// Layouts may come from a file, so a struct may hold itself, many times over.
const MAX_DEPTH: u32 = 8;
const MAX_VALUES: u32 = 4096;

/// A pointer to the struct of this name. BTF has no 32-bit layouts, so there it is an address.
pub struct Btf(pub When, pub &'static str);

impl Kind for Btf {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        if let Some(size) = asm.struct_size(self.1)
            && asm.abi.is_native()
        {
            asm.at(self.0, |asm| asm.fixed(value, size));
        }
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        if cx.abi().is_native()
            && cx.has(self.0)
            && let Some(layout) = cx.layouts.find(self.1)
            && let Some(bytes) = cx.bytes(self.0, value, layout.size.into())
        {
            let mut walk = Walk {
                cx,
                bytes,
                left: MAX_VALUES,
            };
            out.record(|out| walk.members(layout, 0, 0, out));
        } else {
            out.address(value);
        }
    }
}

struct Walk<'a> {
    cx: &'a Context<'a>,
    bytes: &'a [u8],
    left: u32,
}

impl<'a> Walk<'a> {
    fn layout(&self, member: &Member, depth: u32) -> Option<&'a StructLayout> {
        match member.kind {
            MemberKind::Struct(index) if depth < MAX_DEPTH => {
                self.cx.layouts.structs.get(index as usize)
            }
            _ => None,
        }
    }

    fn spend(&mut self) -> bool {
        self.left = self.left.saturating_sub(1);
        self.left > 0
    }

    /// `base` and all other positions are in bits.
    fn members(&mut self, layout: &StructLayout, base: u64, depth: u32, out: &mut dyn Sink) {
        for member in &layout.members {
            let at = base + u64::from(member.bit_offset);
            let width = u64::from(member.bits) * u64::from(member.count.unwrap_or(1));
            if !self.spend() {
                return;
            }
            if out.cut_if_full() {
                // An anonymous member shares its parent's group, which takes one such mark.
                self.left = 0;
                return;
            }
            if width == 0 || at.saturating_add(width) > self.bytes.len() as u64 * 8 {
                continue;
            }
            if member.name.is_empty() {
                if let Some(inner) = self.layout(member, depth) {
                    self.members(inner, at, depth + 1, out);
                }
                continue;
            }
            out.field(member.name.as_str());
            match (member.count, member.kind) {
                (Some(_), MemberKind::Char) => {
                    out.chars(&self.bytes[at as usize / 8..(at + width) as usize / 8]);
                }
                (Some(count), _) => {
                    let count = u64::from(count);
                    let shown = count.min(self.cx.strsize as u64).min(self.left.into());
                    out.list_of(0..shown, count, |out, index| {
                        self.spend();
                        self.value(member, at + index * u64::from(member.bits), depth, out);
                    });
                }
                (None, _) => self.value(member, at, depth, out),
            }
        }
    }

    fn value(&mut self, member: &Member, at: u64, depth: u32, out: &mut dyn Sink) {
        let spare = 64 - member.bits.min(64);
        let window = u128::from_le_bytes(padded(&self.bytes[at as usize / 8..]));
        let aligned = ((window >> (at % 8)) as u64) << spare;
        let (unsigned, signed) = (aligned >> spare, aligned as i64 >> spare);
        match member.kind {
            MemberKind::Signed | MemberKind::Char => out.int(signed),
            MemberKind::Unsigned => out.uint(unsigned),
            MemberKind::Pointer => out.address(unsigned),
            MemberKind::Enum(index) => {
                let values = self
                    .cx
                    .layouts
                    .enums
                    .get(index as usize)
                    .map(|layout| &layout.values);
                let matches = |entry: &&(u64, String)| entry.0 << spare == aligned;
                match values.into_iter().flatten().find(matches) {
                    Some((_, name)) => out.symbol(name),
                    None => out.leaf(Leaf::Unknown(unsigned, "")),
                }
            }
            MemberKind::Struct(_) => match self.layout(member, depth) {
                Some(inner) => out.record(|out| self.members(inner, at, depth + 1, out)),
                None => out.more(),
            },
        }
    }
}
