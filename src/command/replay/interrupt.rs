//! Lets a replay that is interrupted print its summary.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static HAS_COME: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: libc::c_int) {
    HAS_COME.store(true, Ordering::Relaxed);
}

pub fn survive_the_first() -> nix::Result<()> {
    let flags = SaFlags::SA_RESETHAND | SaFlags::SA_RESTART;
    let action = SigAction::new(SigHandler::Handler(note), flags, SigSet::empty());
    // SAFETY: the handler only stores to an atomic, and the old one is not used.
    unsafe { sigaction(Signal::SIGINT, &action) }.map(drop)
}

pub fn has_come() -> bool {
    HAS_COME.load(Ordering::Relaxed)
}
