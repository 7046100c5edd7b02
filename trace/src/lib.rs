//! Reads the recordings that `rtrace --record` makes. It needs no libbpf, no clang and no root.
//!
//! This program totals the bytes that were read from each file:
//!
//! ```no_run
#![doc = include_str!("../examples/bytes_read.rs")]
//! ```
//!
//! A [`Recording`] gives [`Event`]s in order. A [`Call`] gives its decoded arguments to a
//! [`Visitor`], as [`Value`]s.

#![forbid(unsafe_code)]

mod arch;
mod event;
mod recording;
mod select;
mod timeline;
mod wire;

pub use event::{Call, Event, KernelEvent, Task};
pub use recording::Recording;
pub use rtrace_beauty::abi::Abi;
pub use rtrace_beauty::{Descriptor, Shape, Transfer, Value, Visitor};
pub use wire::recording::ReadError;

/// What only rtrace itself uses. Any release may change it.
#[doc(hidden)]
pub mod internal {
    pub mod arch {
        pub use crate::arch::*;
    }
    pub mod select {
        pub use crate::select::*;
    }
    pub mod timeline {
        pub use crate::timeline::*;
    }
    pub mod wire {
        pub use crate::wire::*;
    }
}
