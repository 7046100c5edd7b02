//! The description of one syscall.

use crate::abi::Abi;
use crate::context::Context;
use crate::fd_change::{FdRule, OnExec, Tell};
use crate::flow::Flow;
use crate::kind::{Arg, LONG, NEW_FD};

/// A group of syscalls that `-e %name` selects, with strace's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    File,
    Network,
    Process,
    Desc,
    Memory,
    Signal,
    Ipc,
}

impl Class {
    pub const ALL: [Class; 7] = [
        Class::File,
        Class::Network,
        Class::Process,
        Class::Desc,
        Class::Memory,
        Class::Signal,
        Class::Ipc,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Class::File => "file",
            Class::Network => "network",
            Class::Process => "process",
            Class::Desc => "desc",
            Class::Memory => "memory",
            Class::Signal => "signal",
            Class::Ipc => "ipc",
        }
    }

    pub(crate) const fn bit(self) -> u8 {
        1 << self as u8
    }
}

pub const NO_CLASS: u8 = 0;
pub const FILE: u8 = Class::File.bit();
pub const NETWORK: u8 = Class::Network.bit();
pub const PROCESS: u8 = Class::Process.bit();
pub const DESC: u8 = Class::Desc.bit();
pub const MEMORY: u8 = Class::Memory.bit();
pub const SIGNAL: u8 = Class::Signal.bit();
pub const IPC: u8 = Class::Ipc.bit();

/// How a syscall's line in the strace dialect compares with strace's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Exact,
    /// Says what is missing.
    Partial(&'static str),
}

#[derive(Clone, Copy)]
pub struct Row {
    /// The names of the syscalls that the row describes, parted by spaces.
    pub names: &'static str,
    pub classes: u8,
    pub args: &'static [Arg],
    pub ret: Arg,
    pub params: &'static [&'static str],
    pub strace: &'static [(u8, &'static str)],
    pub flow: Option<Flow>,
    pub fds: Option<FdRule>,
    pub coverage: Coverage,
    /// A bit for the code of each ABI that the row is for, or 0 for all.
    pub only_on: u8,
}

/// `args` gives the kinds of the first arguments. The others, and any that is `AUTO`, get theirs
/// from the kernel's type and name for them.
pub const fn row(names: &'static str, classes: u8, args: &'static [Arg]) -> Row {
    Row {
        names,
        classes,
        args,
        ret: LONG,
        params: &[],
        strace: &[],
        flow: None,
        fds: None,
        coverage: Coverage::Exact,
        only_on: 0,
    }
}

impl Row {
    pub const fn returns(mut self, kind: Arg) -> Row {
        self.ret = kind;
        self
    }

    /// The result is a new descriptor.
    pub const fn opens(mut self, on_exec: OnExec) -> Row {
        self.fds = Some(FdRule::Opens(on_exec));
        self.returns(NEW_FD)
    }

    /// It opens, closes or copies descriptors in another way, which `rule` tells.
    pub const fn changes_fds(mut self, rule: fn(&Context, Tell)) -> Row {
        self.fds = Some(FdRule::Other(rule));
        self
    }

    pub const fn partial(mut self, missing: &'static str) -> Row {
        self.coverage = Coverage::Partial(missing);
        self
    }

    /// The row is for this ABI only, where it goes before any other of its name.
    pub const fn only_on(mut self, abi: Abi) -> Row {
        self.only_on = 0;
        self.and_on(abi)
    }

    /// After `only_on`: it is for this ABI too.
    pub const fn and_on(mut self, abi: Abi) -> Row {
        self.only_on |= 1 << abi.code();
        self
    }

    pub const fn only_on_32_bits(self) -> Row {
        self.only_on(Abi::I386).and_on(Abi::Arm)
    }

    /// Names all the arguments, where the kernel's source has no names or misleading ones.
    pub const fn params(mut self, names: &'static [&'static str]) -> Row {
        self.params = names;
        self
    }

    /// The arguments that strace shows, in its order: each one's index, and its label if it has one.
    pub const fn strace_order(mut self, order: &'static [(u8, &'static str)]) -> Row {
        self.strace = order;
        self
    }

    /// The result is a number of bytes that moved between the descriptors in these arguments.
    pub const fn moves(mut self, from: Option<u8>, to: Option<u8>) -> Row {
        self.flow = Some(Flow {
            from,
            to,
            messages: false,
            is_reversible: false,
        });
        self
    }

    pub const fn reads(self) -> Row {
        self.moves(Some(0), None)
    }

    pub const fn writes(self) -> Row {
        self.moves(None, Some(0))
    }

    /// After `writes`: the call reads instead if its descriptor is not open for writing.
    pub const fn or_reads(mut self) -> Row {
        if let Some(flow) = &mut self.flow {
            flow.is_reversible = true;
        }
        self
    }

    /// After `reads` or `writes`: the result is a number of `mmsghdr`s.
    pub const fn in_messages(mut self) -> Row {
        if let Some(flow) = &mut self.flow {
            flow.messages = true;
        }
        self
    }
}
