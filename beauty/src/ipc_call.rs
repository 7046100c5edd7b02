//! i386's `ipc`, through which the C library makes the System V calls.

use std::sync::LazyLock;

use crate::call::Abi;
use crate::generated::ipc::CALLS;
use crate::registry::syscalls;

const IPC: i32 = 117;

/// If this is `ipc`: each value of its first argument's low 16 bits, with the x86-64 number of the
/// call that it stands for. i386 has no numbers for some.
pub fn ipc_operations(abi: Abi, nr: i32) -> &'static [(u16, i32)] {
    static OPERATIONS: LazyLock<Vec<(u16, i32)>> = LazyLock::new(|| {
        let number = |&(operation, name): &(u64, &str)| {
            let call = syscalls(Abi::X86_64).find(|call| call.name().eq_ignore_ascii_case(name))?;
            Some((operation as u16, call.nr() as i32))
        };
        CALLS.entries.iter().filter_map(number).collect()
    });
    if (abi, nr) == (Abi::I386, IPC) {
        &OPERATIONS
    } else {
        &[]
    }
}
