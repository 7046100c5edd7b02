//! Where each ABI's facts are in the kernel's tree.

#[derive(Debug, PartialEq, Eq)]
pub struct Abi {
    pub name: &'static str,
    /// The folder under `arch/` of the kernel that serves it.
    pub arch: &'static str,
    /// The folder under `arch/` that has its programs' headers.
    pub header_arch: &'static str,
    /// Also the folder under `/usr` in which Debian has its headers for cross-compiling.
    pub clang_target: &'static str,
    /// The package that has those headers.
    pub headers_package: &'static str,
    /// A 64-bit kernel serves it, through the compat entry points of its table.
    pub is_compat: bool,
    pub syscall_table: &'static str,
    /// The words in the table's second column that select a row.
    pub row_kinds: &'static [&'static str],
    /// Options that choose among several definitions of one syscall.
    pub options: &'static [&'static str],
}

const X86_64: Abi = Abi {
    name: "x86_64",
    arch: "x86",
    header_arch: "x86",
    clang_target: "x86_64-linux-gnu",
    headers_package: "libc6-dev-amd64-cross",
    is_compat: false,
    syscall_table: "arch/x86/entry/syscalls/syscall_64.tbl",
    row_kinds: &["common", "64"],
    options: &["CONFIG_X86_IOPL_IOPERM"],
};

const I386: Abi = Abi {
    name: "i386",
    arch: "x86",
    header_arch: "x86",
    clang_target: "i686-linux-gnu",
    headers_package: "libc6-dev-i386-cross",
    is_compat: true,
    syscall_table: "arch/x86/entry/syscalls/syscall_32.tbl",
    row_kinds: &["i386"],
    options: &["CONFIG_X86_IOPL_IOPERM", "CONFIG_OLD_SIGSUSPEND3"],
};

const AARCH64: Abi = Abi {
    name: "aarch64",
    arch: "arm64",
    header_arch: "arm64",
    clang_target: "aarch64-linux-gnu",
    headers_package: "libc6-dev-arm64-cross",
    is_compat: false,
    syscall_table: "scripts/syscall.tbl",
    row_kinds: &["common", "64", "renameat", "rlimit", "memfd_secret"],
    options: &["CONFIG_CLONE_BACKWARDS"],
};

const ARM: Abi = Abi {
    name: "arm",
    arch: "arm64",
    header_arch: "arm",
    clang_target: "arm-linux-gnueabihf",
    headers_package: "libc6-dev-armhf-cross",
    is_compat: true,
    syscall_table: "arch/arm64/tools/syscall_32.tbl",
    row_kinds: &["common"],
    options: &["CONFIG_CLONE_BACKWARDS", "CONFIG_OLD_SIGSUSPEND3"],
};

/// In the order of `Abi` in rtrace-beauty.
pub const ALL: [&Abi; 4] = [&X86_64, &I386, &AARCH64, &ARM];
