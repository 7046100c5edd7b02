//! The skeletons that `build.rs` generates, one for each `src/bpf/NAME.bpf.c`.

// The generator writes no comments on its unsafe blocks, and copies the kernel's names.
#![allow(clippy::all, clippy::undocumented_unsafe_blocks)]

pub mod core {
    include!(concat!(env!("OUT_DIR"), "/core.skel.rs"));
}

pub mod events {
    include!(concat!(env!("OUT_DIR"), "/events.skel.rs"));
}

pub mod stacks {
    include!(concat!(env!("OUT_DIR"), "/stacks.skel.rs"));
}

pub mod symbols {
    include!(concat!(env!("OUT_DIR"), "/symbols.skel.rs"));
}

pub mod trial {
    include!(concat!(env!("OUT_DIR"), "/trial.skel.rs"));
}

pub mod wakers {
    include!(concat!(env!("OUT_DIR"), "/wakers.skel.rs"));
}

pub mod why {
    include!(concat!(env!("OUT_DIR"), "/why.skel.rs"));
}

/// This object is never loaded. It is built for its types.
pub mod twins {
    include!(concat!(env!("OUT_DIR"), "/twins.skel.rs"));
}
