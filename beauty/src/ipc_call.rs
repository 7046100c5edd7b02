//! i386's `ipc`, through which the C library makes the System V calls.

use std::sync::LazyLock;

use crate::abi::Abi;
use crate::generated::ipc::CALLS;
use crate::registry::{Syscall, syscalls};

/// If this is `ipc`: each value of its first argument's low 16 bits, with the call that it stands
/// for. That is x86-64's, since i386 lacks some.
pub fn ipc_operations(abi: impl Into<Abi>, nr: i32) -> &'static [(u16, &'static Syscall)] {
    static OPERATIONS: LazyLock<Vec<(u16, &Syscall)>> = LazyLock::new(|| {
        let pair = |&(operation, name): &(u64, &str)| {
            let call = syscalls(Abi::X86_64).find(|call| call.name().eq_ignore_ascii_case(name))?;
            Some((operation as u16, call))
        };
        CALLS.entries.iter().filter_map(pair).collect()
    });
    if abi.into().facts().ipc == Some(nr) {
        &OPERATIONS
    } else {
        &[]
    }
}

impl Abi {
    /// Whether it has the syscall `ipc`.
    pub fn has_ipc_call(self) -> bool {
        self.facts().ipc.is_some()
    }
}
