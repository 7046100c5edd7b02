//! What each Linux syscall means: its arguments, what to capture for it, and how to print it.
//!
//! This crate has no BPF, does no I/O and needs no privilege.

#![forbid(unsafe_code)]

pub mod abi;
pub mod call;
mod context;
mod defaults;
pub mod descriptor;
mod errno;
mod family;
mod fd_change;
mod flow;
mod generated;
mod ipc_call;
pub mod json;
mod kind;
mod layouts;
mod lookup;
mod operands;
pub mod operation;
pub mod plan;
mod prelude;
mod print;
mod registry;
mod row;
mod sink;
mod socketcall;
mod style;
pub mod table;
pub mod tracepoint;
mod visit;
pub mod x32;

pub use call::{Abi, Call, Captured, Exec, NothingCaptured, Snapshot, When};
pub use descriptor::Descriptor;
pub use errno::{errno_by_name, errno_name};
pub use family::signal::signal_name;
pub use fd_change::{FdChange, fd_changes};
pub use flow::Transfer;
pub use ipc_call::ipc_operations;
pub use kind::Operand;
pub use layouts::{EnumLayout, Layouts, Member, MemberKind, StructLayout};
pub use lookup::constants;
pub use operands::{operands, transfer};
pub use plan::wanted_structs;
pub use print::{
    write_call, write_descriptor, write_result, write_signal, write_signal_on, write_text,
};
pub use registry::{Syscall, syscall, syscalls};
pub use row::{Class, Coverage};
/// What only rtrace itself uses. Any release may change it.
#[doc(hidden)]
pub use sink::append;
pub use socketcall::multiplexed;
pub use style::{AnyStyle, Constants, Dialect, FdWording, Hex, SpelledStyle, Spelling, Style};
pub use table::Param;
pub use visit::{Shape, Value, Visitor, visit_arguments, visit_result};
