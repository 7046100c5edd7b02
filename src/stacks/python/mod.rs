//! CPython's frames. BPF walks them; this side tells it how, and names what it found.

mod blocked_frames;
mod code;
mod interpreter;
mod layout;
mod lines;

pub(super) use blocked_frames::BlockedFrames;
pub(super) use code::CodeObjects;
pub(super) use interpreter::{Build, Interpreter};

/// The evaluation loop, whose native frames give way to the Python frames that it runs.
pub(super) const EVALUATION_LOOP: &str = "_PyEval_EvalFrameDefault";
