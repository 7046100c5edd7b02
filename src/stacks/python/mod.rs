//! CPython's frames. BPF walks them; this side tells it how, and names what it found.

mod code;
mod interpreter;
mod layout;
mod lines;
mod sleeper;

pub(super) use code::CodeObjects;
pub(super) use interpreter::{Build, Interpreter};
pub(super) use layout::Layout;
pub(super) use sleeper::SleeperFrames;

/// The evaluation loop, whose native frames give way to the Python frames that it runs.
pub(super) const EVALUATION_LOOP: &str = "_PyEval_EvalFrameDefault";
