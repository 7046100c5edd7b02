//! How calls move data.

use crate::abi::Call;
use crate::call::When;
use crate::context::pod;
use crate::plan::Reg;
use crate::plan::asm::Asm;

/// The data that one call moved, and between which descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub from: Option<i32>,
    pub to: Option<i32>,
    pub bytes: u64,
}

/// The indexes of the arguments that hold those descriptors.
#[derive(Clone, Copy)]
pub struct Flow {
    pub from: Option<u8>,
    pub to: Option<u8>,
    /// The result counts the `mmsghdr`s of argument 1, not bytes.
    pub messages: bool,
    /// The data goes the other way if argument 0 is not open for writing.
    pub is_reversible: bool,
}

/// `UIO_MAXIOV`.
const MAX_MESSAGES: u32 = 1024;
/// An `mmsghdr` is a `msghdr` of seven words, and then `msg_len` in an eighth.
const MESSAGE_WORDS: u32 = 8;

impl Flow {
    pub fn capture(self, asm: &mut Asm) {
        if self.is_reversible {
            asm.at_entry(|asm| asm.access(Reg::arg(0)));
        }
        let size = MESSAGE_WORDS * asm.word();
        if self.messages && asm.options.paths {
            asm.on_success(|asm| {
                asm.for_paths(|asm| asm.array(Reg::arg(1), Reg::RET, size, MAX_MESSAGES));
            });
        }
    }

    pub fn transfer(self, call: &Call) -> Option<Transfer> {
        let mut bytes = call.result()?;
        if self.messages && bytes > 0 {
            let word = call.abi.word() as usize;
            let vector = call.memory(When::Exit, call.args[1])?;
            let messages = vector.chunks_exact(MESSAGE_WORDS as usize * word);
            let lengths = messages.take(bytes as usize);
            bytes = lengths
                .filter_map(|message| pod::<u32>(&message[message.len() - word..]))
                .map(u64::from)
                .sum();
        }
        let fd = |index: u8| call.args[usize::from(index)] as i32;
        let (from, to) = match self.is_reversible && call.snapshot.is_read_only(fd(0)) {
            true => (self.to, self.from),
            false => (self.from, self.to),
        };
        Some(Transfer {
            from: from.map(fd),
            to: to.map(fd),
            bytes,
        })
    }
}
