//! The shapes of the generated data.

/// Named constants: the values of an enum, or the bits of a flag word.
#[derive(Debug)]
pub struct Table {
    /// What the perf format drops from the front of a name, if the name has it: `O_`.
    pub prefix: &'static str,
    /// Full names in the order of the table's definition, which is the order of printing flags.
    /// A constant of a 32-bit type is zero-extended, so an `int` of -1 is `0xffff_ffff`.
    pub entries: &'static [(u64, &'static str)],
}

/// A syscall as the kernel's source declares it.
#[derive(Debug)]
pub struct Signature {
    pub nr: u32,
    /// The name in the architecture's syscall table.
    pub name: &'static str,
    /// The function behind it, without `sys_`: `newstat`, `compat_execve`. Empty if there is none.
    pub entry_point: &'static str,
    pub params: &'static [Param],
}

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    /// The C type without `__user`, spaced as in `const char *`.
    pub c_type: &'static str,
}

/// An error number, as a syscall returns it negated.
#[derive(Debug)]
pub struct Errno {
    pub number: u16,
    pub name: &'static str,
    /// glibc's wording; for a restart code, what the kernel will do.
    pub message: &'static str,
}
