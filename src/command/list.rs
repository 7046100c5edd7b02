//! `--list`: the syscalls, their arguments, and how fully each is decoded.

use rtrace_beauty::{Coverage, Syscall};

use crate::arch;
use crate::select::Selection;

pub fn list(selection: &Selection) -> String {
    let mut syscalls: Vec<&Syscall> = selection.syscalls(arch::NATIVE).collect();
    syscalls.sort_by_key(|syscall| syscall.name());
    syscalls.into_iter().map(line).collect()
}

fn line(syscall: &Syscall) -> String {
    let params = syscall.params().iter().map(|param| {
        let gap = if param.c_type.ends_with('*') { "" } else { " " };
        format!("{}{gap}{}", param.c_type, param.name)
    });
    let coverage = match syscall.coverage() {
        Coverage::Exact => "exact".to_owned(),
        Coverage::Partial(what) => format!("partial: {what}"),
    };
    format!(
        "{}({})  {coverage}\n",
        syscall.name(),
        params.collect::<Vec<_>>().join(", ")
    )
}
