//! i386's `socketcall`, through which the C library makes every socket call. It is traced as the
//! call that it stands for.

use crate::abi::Abi;
use crate::call::{Call, When};
use crate::context::padded;
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::registry::{Syscall, syscall};

/// By the number of the inner call, from 1: the syscall that does the same, and how many arguments
/// are given. `accept`, `send` and `recv` have no number of their own, and the kernel too makes
/// them `accept4`, `sendto` and `recvfrom`.
#[rustfmt::skip]
const INNER: [(i32, u8); 20] = [
    (359, 3), (361, 3), (362, 3), (363, 2), // socket, bind, connect, listen
    (364, 3), (367, 3), (368, 3), (360, 4), // accept, getsockname, getpeername, socketpair
    (369, 4), (371, 4), (369, 6), (371, 6), // send, recv, sendto, recvfrom
    (373, 2), (366, 5), (365, 5), (370, 3), // shutdown, setsockopt, getsockopt, sendmsg
    (372, 3), (364, 4), (337, 5), (345, 4), // recvmsg, accept4, recvmmsg, sendmmsg
];

#[inline]
fn is_socketcall(abi: Abi, nr: i32) -> bool {
    abi.facts().socketcall == Some(nr)
}

impl<A: Copy + Into<Abi>> Call<'_, A> {
    /// The call that a `socketcall` stands for. Any other call stays as it is, and so does one whose
    /// arguments could not be read.
    #[inline]
    #[must_use]
    pub fn direct(self) -> Self {
        if is_socketcall(self.abi.into(), self.nr) {
            self.inner().unwrap_or(self)
        } else {
            self
        }
    }

    fn inner(self) -> Option<Self> {
        let &(nr, count) = INNER.get(usize::try_from(self.args[0]).ok()?.checked_sub(1)?)?;
        let array = self.memory(When::Entry, self.args[1])?;
        let args = padded::<[u32; 6]>(array.get(..4 * usize::from(count))?).map(u64::from);
        Some(Call { nr, args, ..self })
    }
}

/// The numbers of the syscalls that a call of this number can stand for.
pub fn multiplexed(abi: impl Into<Abi>, nr: i32) -> impl Iterator<Item = i32> {
    let inner = is_socketcall(abi.into(), nr).then_some(INNER);
    inner.into_iter().flatten().map(|(nr, _)| nr)
}

/// Adds the plans of the inner calls, if `outer` is `socketcall`.
pub fn capture(outer: &Syscall, asm: &mut Asm) {
    if !is_socketcall(outer.abi, outer.nr() as i32) {
        return;
    }
    let cases = (1..).zip(INNER.map(Some));
    asm.if_useful(|asm| {
        asm.switch(Reg::arg(0), cases, None, |asm, case| {
            if let Some((nr, count)) = case
                && let Some(inner) = syscall(outer.abi, nr)
            {
                capture_inner(inner, count, asm);
            }
        });
    });
}

fn capture_inner(inner: &Syscall, count: u8, asm: &mut Asm) {
    let (array, options) = (Reg::arg(1), asm.options);
    // Even a summary needs the array, to tell the call from one that failed to read it.
    asm.options.memory = true;
    asm.at_entry(|asm| asm.fixed(array, 4 * u32::from(count)));
    asm.options = options;

    // A vector of messages takes all the registers, and so stays an address here.
    let has_vector = inner.row.flow.is_some_and(|flow| flow.messages);
    for argument in inner.arguments.iter().take(count.into()) {
        if !(has_vector && argument.index == 1) {
            let value = Reg::arg(argument.index);
            asm.with_arguments_at(array, count, |asm| argument.kind.capture(asm, value));
        }
    }
    asm.with_arguments_at(array, count, |asm| {
        asm.at_exit(|asm| inner.row.ret.capture(asm, Reg::RET));
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generated::net::SOCKETCALLS;

    #[test]
    fn inner_calls_are_those_of_the_kernel() {
        let name = |nr| syscall(Abi::I386, nr).unwrap().name();
        assert_eq!(name(Abi::I386.facts().socketcall.unwrap()), "socketcall");
        assert_eq!(INNER.len(), SOCKETCALLS.entries.len());
        for (number, (nr, _)) in (1..).zip(INNER) {
            let inner = SOCKETCALLS.name(number).unwrap()["SYS_".len()..].to_lowercase();
            let expected = match inner.as_str() {
                "accept" => "accept4",
                "send" => "sendto",
                "recv" => "recvfrom",
                same => same,
            };
            assert_eq!(name(nr), expected);
        }
    }
}
