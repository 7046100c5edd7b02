//! Records, recordings, the selection of calls, and the timeline that turns records into events.
//!
//! This crate needs no libbpf, no clang and no privilege.

#![forbid(unsafe_code)]

mod arch;
mod select;
mod timeline;
mod wire;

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
