//! Which files a call touches, and how much data it moves.

use crate::abi::Abi;
use crate::call::Call;
use crate::context::Context;
use crate::flow::Transfer;
use crate::kind::Operand;
use crate::layouts::Layouts;
use crate::style::Spelling;

/// Calls `visit` with each path and descriptor among the arguments. A directory descriptor comes
/// with its path, or alone if that is empty.
pub fn operands<'a>(call: &'a Call<'a, impl Copy + Into<Abi>>, visit: &mut dyn FnMut(Operand<'a>)) {
    static NO_LAYOUTS: Layouts = Layouts {
        structs: Vec::new(),
        enums: Vec::new(),
    };
    let Some(syscall) = call.syscall() else {
        return;
    };
    let cx = Context::new(call.under_any_abi(), 0, &NO_LAYOUTS, Spelling::default());
    let arguments = syscall.arguments.iter();
    arguments
        .filter_map(|argument| argument.kind.operand(&cx, cx.arg(argument.index)))
        .for_each(visit);
}

/// `None` if the call failed, has not returned, or is not one that moves data.
pub fn transfer(call: &Call<impl Copy + Into<Abi>>) -> Option<Transfer> {
    call.syscall()?
        .row
        .flow?
        .transfer(&call.under_any_abi().laid_out())
}
