//! Pieces of output that several views share.

pub mod buffer;
pub mod call;
pub mod clock;
pub mod folding;
pub mod kernel_event;
pub mod loss;
mod ownership;
pub mod screen;
pub mod stack;
pub mod status;
pub mod task_text;
pub mod text;
pub mod waker;
pub mod why;
