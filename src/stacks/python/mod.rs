//! CPython's frames. This side tells BPF how to walk them, walks them where BPF cannot, and names them.

mod code;
mod interpreter;
mod layout;
mod lines;
mod order;
mod walk;

pub(super) use code::CodeObjects;
pub(super) use interpreter::{Build, Interpreter};
pub(super) use order::in_stack_order;
pub(super) use walk::{PythonStack, PythonThread};

/// The evaluation loop, whose native frames give way to the Python frames that it runs.
pub(super) const EVALUATION_LOOP: &str = "_PyEval_EvalFrameDefault";
