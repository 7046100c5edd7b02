//! Sends the Python code objects that the reader lacks.

use rustc_hash::FxHashSet;

use crate::stacks::records::{self, CODE_GENERATION_BYTES, CodeHead, StackHead};
use crate::wire::{Head, push_record};

/// The code objects of this generation. The reader drops old ones, so those are sent again.
#[derive(Default)]
pub(super) struct SentCodes {
    ids: FxHashSet<u64>,
    size: usize,
}

impl SentCodes {
    /// `code` and its `data` are for a frame of `stack`, which belongs to `call`.
    pub(super) fn send(
        &mut self,
        call: &Head,
        stack: &StackHead,
        mut code: CodeHead,
        data: &[u8],
        out: &mut Vec<u8>,
    ) {
        if self.size >= CODE_GENERATION_BYTES {
            *self = Self::default();
        }
        if self.ids.insert(code.id) {
            self.size += size_of::<CodeHead>() + data.len();
            (code.process, code.changed) = (stack.process, stack.changed);
            let kind = records::PYTHON_CODE;
            push_record(
                out,
                Head { kind, ..*call },
                &[bytemuck::bytes_of(&code), data],
            );
        }
    }
}
