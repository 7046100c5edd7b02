//! The sets of `select`, and what was ready in them.

use crate::family::sigset::{Sigset, write_sigset_at};
use crate::family::waiting::{TimeLeft, write_timeout};
use crate::prelude::*;

/// The bytes that are kept of a set: descriptors below 65536.
const MAX_SET: u32 = 8192;
/// Descriptors are described below `FD_SETSIZE`.
const MAX_DESCRIBED: i64 = 1024;

/// Gives `build` the bytes that a set takes, from the number of descriptors in argument 0.
fn with_size(asm: &mut Asm, build: impl FnOnce(&mut Asm, Reg)) {
    Len::Int(0).with_reg(asm, |asm, size| {
        // The kernel reads whole words.
        let word = asm.word();
        asm.set(size, size, 1, (8 * word - 1).into());
        asm.bits(size, size, 3, !u64::from(word - 1));
        build(asm, size);
    });
}

fn describe_members(asm: &mut Asm, set: Reg, size: Reg) {
    asm.each(set, size, 1, MAX_DESCRIBED as u32 / 8, |asm, byte| {
        asm.with_temps(|asm, [bits, fd, lowest]| {
            let (again, done) = (asm.label(), asm.label());
            asm.load(bits, byte, 0, 1);
            asm.set(fd, byte, 1, 0);
            asm.sub(fd, set);
            asm.set(fd, fd, 8, -1);
            asm.place(again);
            asm.jump_if(Op::JumpEq, bits, Reg::ZERO, 0, done);
            asm.set(fd, fd, 1, 1);
            asm.bits(lowest, bits, 0, 1);
            asm.bits(bits, bits, 1, u64::MAX);
            asm.jump_if(Op::JumpEq, lowest, Reg::ZERO, 0, again);
            asm.listed_fd(fd);
            asm.jump(again);
            asm.place(done);
        });
    });
}

#[derive(Clone, Copy)]
struct FdSet<'a> {
    bytes: &'a [u8],
    limit: u32,
}

impl<'a> FdSet<'a> {
    fn read(cx: &Context<'a>, when: When, address: u64) -> Option<Self> {
        let limit = u32::try_from(cx.arg(0) as i32)
            .ok()
            .filter(|&limit| limit > 0)?;
        let bytes = cx.bytes(when, address, limit.div_ceil(8).into())?;
        Some(FdSet { bytes, limit })
    }

    fn members(self) -> impl Iterator<Item = i32> {
        let used = (0..).zip(self.bytes).filter(|&(_, &byte)| byte != 0);
        used.flat_map(|(index, byte)| {
            (0..8)
                .filter(move |bit| byte >> bit & 1 != 0)
                .map(move |bit| 8 * index + bit)
        })
        .take_while(move |&fd| (fd as u32) < self.limit)
    }

    fn write(self, out: &mut dyn Sink, write_fd: impl Fn(&mut dyn Sink, i32)) {
        out.group(Group::Set, |out| {
            for fd in self.members() {
                if out.cut_if_full() {
                    return;
                }
                write_fd(out, fd);
            }
            if self.bytes.len() < self.limit.div_ceil(8) as usize {
                out.more();
            }
        });
    }
}

pub const FD_SET: Arg = &Custom {
    capture: |asm, set| {
        asm.before_overwrite(|asm| {
            with_size(asm, |asm, size| {
                asm.array(set, size, 1, MAX_SET);
                describe_members(asm, set, size);
            });
        });
        asm.on_success(|asm| with_size(asm, |asm, size| asm.array(set, size, 1, MAX_SET)));
    },
    decode: |cx, address, out| {
        let write = |set: FdSet, out: &mut dyn Sink| {
            set.write(out, |out, fd| out.listed_fd(When::Entry, fd))
        };
        match [When::Entry, When::Exit].map(|when| FdSet::read(cx, when, address)) {
            // JSON has no room for the ready set beside the result.
            [Some(asked), Some(ready)] if out.shows(Part::Detail) => {
                out.group(Group::Change, |out| {
                    write(asked, out);
                    write(ready, out);
                })
            }
            [Some(asked), _] => write(asked, out),
            [None, _] => out.address(address),
        }
    },
};

/// The result, with the descriptors that were ready.
pub struct Selected<T>(pub TimeLeft<T>);

impl<T: Struct> Kind for Selected<T> {
    fn capture(&self, asm: &mut Asm, count: Reg) {
        self.0.capture(asm, count);
    }

    fn decode(&self, cx: &Context, count: u64, out: &mut dyn Sink) {
        out.uint(count);
        out.group(Group::Aside, |out| {
            if count == 0 {
                return write_timeout(out);
            }
            for (index, name) in (1..).zip(["in", "out", "except"]) {
                let set = FdSet::read(cx, When::Exit, cx.arg(index));
                if let Some(ready) = set.filter(|set| set.members().next().is_some()) {
                    out.group(Group::Phrase, |out| {
                        out.word(format_args!("{name}"));
                        ready.write(out, |out, fd| out.int(fd));
                    });
                }
            }
            self.0.write(cx, out);
        });
    }
}

/// The sixth argument of `pselect6`, which had no register left for a size.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct MaskArgument {
    mask: u64,
    size: u64,
}

impl Struct for MaskArgument {
    layouts!(UnsignedLongs);

    fn capture_members(asm: &mut Asm, address: Reg) {
        asm.member(address, 0, asm.word(), |asm, mask| {
            asm.fixed(mask, size_of::<Sigset>() as u32)
        });
    }

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            write_sigset_at(cx, when, self.mask, self.size, out.field("sigmask"));
            out.field("sigsetsize").uint(self.size);
        });
    }
}

/// All the arguments of i386's first `select`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct OldSelect {
    count: i32,
    pointers: [u32; 4],
}

impl Struct for OldSelect {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("n").int(self.count);
            for (name, pointer) in ["inp", "outp", "exp", "tvp"].into_iter().zip(self.pointers) {
                out.field(name).address(pointer);
            }
        });
    }
}
