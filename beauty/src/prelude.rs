//! What every family of syscalls is written with.

pub use bytemuck::{Pod, Zeroable};

pub use crate::abi::Abi;
pub use crate::call::When;
pub use crate::context::{Context, padded, pod, unsigned, until_nul};
pub use crate::defaults::AUTO;
pub use crate::fd_change::OnExec::{Closes, ClosesIf, Stays};
pub(crate) use crate::fd_change::rules::{self as fd_rules, O_CLOEXEC};
pub use crate::kind::*;
pub use crate::lookup::{AbiValues, ByAbi};
pub(crate) use crate::lookup::{value, values, values_by_abi};
pub use crate::plan::asm::{Asm, Size};
pub use crate::plan::{Op, Reg};
pub use crate::row::{DESC, FILE, IPC, MEMORY, NETWORK, NO_CLASS, PROCESS, Row, SIGNAL, row};
pub(crate) use crate::sink::members;
pub use crate::sink::{AT_FDCWD, Form, Group, Leaf, Part, Sink};
pub use crate::table::Table;
