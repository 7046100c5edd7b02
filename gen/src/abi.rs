//! Where each ABI's facts are in the kernel's tree.

#[derive(Debug, PartialEq, Eq)]
pub struct Abi {
    pub name: &'static str,
    /// Its folder under `arch/`.
    pub arch: &'static str,
    pub clang_target: &'static str,
    pub syscall_table: &'static str,
    /// The words in the table's second column that select a row.
    pub row_kinds: &'static [&'static str],
    /// Options that choose among several definitions of one syscall.
    pub options: &'static [&'static str],
}

pub const X86_64: Abi = Abi {
    name: "x86_64",
    arch: "x86",
    clang_target: "x86_64-linux-gnu",
    syscall_table: "arch/x86/entry/syscalls/syscall_64.tbl",
    row_kinds: &["common", "64"],
    options: &["CONFIG_X86_IOPL_IOPERM"],
};

const I386: Abi = Abi {
    name: "i386",
    arch: "x86",
    clang_target: "i386-linux-gnu",
    syscall_table: "arch/x86/entry/syscalls/syscall_32.tbl",
    row_kinds: &["i386"],
    options: &["CONFIG_X86_IOPL_IOPERM", "CONFIG_OLD_SIGSUSPEND3"],
};

const AARCH64: Abi = Abi {
    name: "aarch64",
    arch: "arm64",
    clang_target: "aarch64-linux-gnu",
    syscall_table: "scripts/syscall.tbl",
    row_kinds: &["common", "64", "renameat", "rlimit", "memfd_secret"],
    options: &["CONFIG_CLONE_BACKWARDS"],
};

pub const ALL: [&Abi; 3] = [&X86_64, &I386, &AARCH64];
