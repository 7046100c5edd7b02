//! What a call does to its caller's table of descriptors. Rows say it with `opens` and `changes_fds`.

pub(crate) mod rules;

use crate::abi::Abi;
use crate::call::Call;
use crate::context::Context;
use crate::layouts::Layouts;
use crate::registry::Syscall;
use crate::style::Spelling;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FdChange {
    Opened {
        fd: u32,
        closes_on_exec: bool,
    },
    /// `fd` is a new copy of another descriptor. If that number was in use, its file was closed.
    Duplicated {
        fd: u32,
        closes_on_exec: bool,
    },
    /// Both ends belong to the range.
    Closed {
        first: u32,
        last: u32,
    },
    Marked {
        first: u32,
        last: u32,
        closes_on_exec: bool,
    },
    /// The caller has a copy of the table to itself from now on.
    Unshared,
    /// The call made a task.
    Cloned {
        is_thread: bool,
        shares_table: bool,
    },
    /// The call may have changed the table, but the memory that says how was not captured.
    Unknown,
}

pub(crate) type Tell<'a> = &'a mut dyn FnMut(FdChange);

/// Whether a new descriptor is closed by an exec.
#[derive(Clone, Copy)]
pub enum OnExec {
    Stays,
    Closes,
    /// If the argument of this index has this flag.
    ClosesIf(u8, u64),
}

impl OnExec {
    fn closes(self, cx: &Context) -> bool {
        match self {
            OnExec::Stays => false,
            OnExec::Closes => true,
            OnExec::ClosesIf(index, flag) => cx.arg(index) & flag != 0,
        }
    }
}

#[derive(Clone, Copy)]
pub enum FdRule {
    /// The result is a new descriptor.
    Opens(OnExec),
    Other(fn(&Context, Tell)),
}

impl Syscall {
    /// Whether [`fd_changes`] can have anything to say of it.
    pub fn changes_fds(&self) -> bool {
        self.row.fds.is_some()
    }
}

/// Calls `tell` with each change that a call has made, in order. A `close` that has no result counts
/// as done, since the kernel frees the number before it can block.
pub fn fd_changes(call: &Call<impl Copy + Into<Abi>>, tell: &mut dyn FnMut(FdChange)) {
    static NO_LAYOUTS: Layouts = Layouts {
        structs: Vec::new(),
        enums: Vec::new(),
    };
    let Some(syscall) = call.syscall() else {
        return;
    };
    let rule = match syscall.row.fds {
        Some(rule) => rule,
        None if call.nr < 0 && syscall.name() == "fixed_fd_install" => {
            FdRule::Other(rules::fixed_fd_install)
        }
        None => return,
    };
    let cx = Context::new(
        call.under_any_abi(),
        u32::MAX,
        &NO_LAYOUTS,
        Spelling::default(),
    );
    match rule {
        FdRule::Opens(on_exec) => rules::result(&cx, on_exec.closes(&cx), tell),
        FdRule::Other(rule) => rule(&cx, tell),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::NothingCaptured;
    use crate::{Value, syscalls, visit_result};

    #[test]
    fn every_row_that_returns_a_descriptor_says_what_it_does_to_the_table() {
        for &abi in Abi::ALL {
            for syscall in syscalls(abi) {
                let call = Call {
                    abi,
                    nr: syscall.nr() as i32,
                    args: [0; 6],
                    ret: Some(3),
                    snapshot: &NothingCaptured,
                };
                let mut visit = |_: Option<&str>, value: Value| {
                    let is_fd = matches!(value, Value::Fd { .. });
                    assert!(!is_fd || syscall.changes_fds(), "{}", syscall.name());
                };
                visit_result(&call, 0, &Layouts::default(), &mut visit);
            }
        }
    }
}
