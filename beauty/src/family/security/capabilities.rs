//! The arguments of `capget` and `capset`.

use crate::generated::security::{CAPABILITIES, CAPABILITY_VERSIONS};
use crate::prelude::*;

pub const HEADER: Arg = &fields_in(&[
    field("version", 4, const { &one_of(&CAPABILITY_VERSIONS) }),
    field("pid", 4, PID),
]);

const NAMES: [&str; 3] = ["effective", "permitted", "inheritable"];
/// The versions that have a second word for each set.
const WIDE: &[u64] =
    values!(CAPABILITY_VERSIONS: _LINUX_CAPABILITY_VERSION_2 _LINUX_CAPABILITY_VERSION_3);

/// The three sets, whose size the header in the first argument gives.
pub struct Sets(pub When);

impl Kind for Sets {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        asm.at(self.0, |asm| {
            asm.member(Reg::arg(0), 0, 4, |asm, version| {
                let wide = WIDE.iter().map(|&version| (version, 24));
                asm.switch(version, wide, 12, |asm, size| asm.fixed(address, size));
            });
        });
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        let has_header = cx.bytes(When::Entry, cx.arg(0), 8).is_some();
        let Some(bytes) = cx
            .bytes(self.0, address, 24)
            .filter(|_| has_header && cx.has(self.0))
        else {
            return out.address(address);
        };
        let [low, high]: [[u32; 3]; 2] = padded(bytes);
        out.record(|out| {
            for (index, name) in NAMES.into_iter().enumerate() {
                let set = u64::from(high[index]) << 32 | u64::from(low[index]);
                write_set(set, out.field(name));
            }
        });
    }
}

fn write_set(mut set: u64, out: &mut dyn Sink) {
    let high = set >> 32;
    out.group(Group::Flags, |out| {
        for &(number, name) in CAPABILITIES.entries {
            if set >> number & 1 == 0 {
                continue;
            }
            set &= !(1 << number);
            if out.shows(Part::Strace) {
                out.word(format_args!("1<<{name}"));
            } else {
                out.leaf(Leaf::Constant(name, CAPABILITIES.prefix));
            }
        }
        // Only the high word has bits without a name, and strace shows that word alone.
        match set >> 32 {
            0 => {}
            _ if out.shows(Part::Native) => out.hex(set),
            rest if rest == high => out.leaf(Leaf::Unknown(rest, CAPABILITIES.prefix)),
            rest => out.hex(rest),
        }
    });
}
