//! Numbers that stand for something that the kernel can name: descriptors and tasks.

use super::{Arg, Kind, Operand, Presence};
use crate::call::When;
use crate::context::Context;
use crate::plan::asm::Asm;
use crate::plan::{Reg, Step};
use crate::sink::{FdRole, Leaf, Sink};

pub const FD: Arg = &Descriptor(When::Entry);
/// A descriptor that the call made: a result, or a member of an output.
pub const NEW_FD: Arg = &Descriptor(When::Exit);
/// A descriptor in a struct that may be unused, and so is described only under `describe_fds`.
pub const OPTIONAL_FD: Arg = &super::Custom {
    capture: |asm, fd| asm.at_entry(|asm| asm.listed_fd(fd)),
    decode: |_, fd, out| out.listed_fd(When::Entry, fd as i32),
};
/// The directory of a `path_at`.
pub const DIRFD: Arg = &Directory;
pub const PID: Arg = &Task(When::Entry);
/// A task's id as a result, or in an output.
pub const RETURNED_PID: Arg = &Task(When::Exit);

struct Descriptor(When);

impl Kind for Descriptor {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at(self.0, |asm| asm.fd(value));
    }

    fn decode(&self, _: &Context, value: u64, out: &mut dyn Sink) {
        out.leaf(Leaf::Fd(value as i32, FdRole::Plain(self.0)));
    }

    fn presence(&self, _: &Context) -> Presence {
        Presence::Always
    }

    fn operand<'a>(&self, _: &Context<'a>, value: u64) -> Option<Operand<'a>> {
        (value as i32 >= 0).then_some(Operand::Fd(value as i32))
    }
}

struct Directory;

impl Kind for Directory {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at_entry(|asm| {
            let flags = if asm.options.cwd { 0 } else { Step::UNLESS_CWD };
            asm.flagged(flags, |asm| asm.fd(value));
        });
    }

    fn decode(&self, _: &Context, value: u64, out: &mut dyn Sink) {
        out.leaf(Leaf::Fd(value as i32, FdRole::Directory));
    }

    fn presence(&self, _: &Context) -> Presence {
        Presence::Always
    }
}

struct Task(When);

impl Kind for Task {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at(self.0, |asm| asm.pid(value));
    }

    fn decode(&self, _: &Context, value: u64, out: &mut dyn Sink) {
        out.pid(value as i32);
    }
}
